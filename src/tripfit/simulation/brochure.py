"""The catalogue as an agency would print it: names, tags and descriptions."""

import numpy as np
import polars as pl

from tripfit.data.tables import CATALOG, conform
from tripfit.simulation.chance import fate, ids, words
from tripfit.simulation.inventory import SUPPLIERS, Inventory
from tripfit.simulation.places import PLACES, THEMES

PLACE_NAMES = tuple(place.name for place in PLACES)

# Each theme's four tour titles, then its four things to do.
_TITLES = (
    "Sun and Sand", "Coves and Coast", "Seaside", "Blue Water",
    "Heritage", "Art and History", "Old Town", "Landmarks",
    "Food and Wine", "Markets and Kitchens", "Tasting", "Chef's Table",
    "Wildlife", "Scenic", "National Parks", "Wild Places",
    "Trekking", "Peaks and Rapids", "Off-Road", "Active",
    "Spa", "Yoga", "Slow Days", "Mind and Body",
    "After Dark", "Live Music", "Festival", "Rooftops",
    "Family", "Young Explorers", "All Ages", "School Holiday",
)  # fmt: skip
_PASTIMES = (
    "swimming off quiet beaches", "snorkelling", "a sunset sail", "lazy days by the water",
    "guided museum visits", "walks through historic quarters", "galleries", "local crafts",
    "a cookery class", "wine tastings", "street food tours", "dinner with a local chef",
    "wildlife watching", "scenic walks", "a day in a national park", "birdwatching at dawn",
    "guided treks", "rafting", "mountain biking", "a climbing lesson",
    "spa treatments", "morning yoga", "thermal baths", "massages",
    "rooftop bars", "live music", "late-night clubs", "cocktail tours",
    "a children's club", "pools and playgrounds", "treasure hunts", "easy family outings",
)  # fmt: skip
_FORMS = ("Escape", "Journey", "Discovery", "Tour", "Getaway", "Trail", "Holiday", "Experience")
_HOTEL_FIRSTS = (
    "Olive", "Amber", "Juniper", "Lantern", "Saffron", "Heron", "Cedar", "Marigold",
    "Indigo", "Willow", "Copper", "Magnolia", "Swallow", "Linden", "Coral", "Fig Tree",
)  # fmt: skip
_HOTEL_SECONDS = ("Court", "Garden", "Terrace", "Gate", "View", "Park", "Hill", "Corner")
# By stars, from two to five.
_HOTEL_KINDS = ("Guesthouse", "Inn", "Hotel", "Grand Hotel")
_TOUR_GRADES = ("Essential", "Classic", "Signature", "Private")
_COMFORT = ("budget", "standard", "premium", "luxury")


def brochure(inventory: Inventory, day: float) -> pl.DataFrame:
    """The canonical catalogue on one day, in the inventory's order."""
    item, today = np.arange(len(inventory)), np.array([day])
    price = inventory.price(item, today).astype(np.float64)
    table = _wording(inventory).with_columns(
        item_id=ids("i", item),
        price=price,
        margin=inventory.margin(item, price),
        supplier_id=words(SUPPLIERS, inventory.supplier),
        available=inventory.available(item, today),
        stars=inventory.stars.astype(np.float64),
        review_score=inventory.review_score,
    )
    return conform(table, CATALOG)


def _wording(inventory: Inventory) -> pl.DataFrame:
    def one_of(count: int, occasion: int) -> np.ndarray:
        return np.asarray(fate(inventory.salt, np.array([1 << 20 | occasion])) * count, np.int64)

    grade = inventory.stars - 2
    parts = pl.DataFrame(
        {
            "destination": words(PLACE_NAMES, inventory.place),
            "days": inventory.days.astype(np.int64),
            "kind": words(("package", "hotel"), inventory.is_hotel.astype(np.int64)),
            "theme": words(THEMES, inventory.theme),
            "second_theme": words(THEMES, inventory.second_theme),
            "comfort": words(_COMFORT, grade),
            "title": words(_TITLES, 4 * inventory.theme + one_of(4, 0)),
            "pastime": words(_PASTIMES, 4 * inventory.theme + one_of(4, 1)),
            "second_pastime": words(_PASTIMES, 4 * inventory.second_theme + one_of(4, 2)),
            "form": one_of(len(_FORMS), 3),
            "first": words(_HOTEL_FIRSTS, one_of(len(_HOTEL_FIRSTS), 4)),
            "house": words(_HOTEL_KINDS, grade),
            "grade": words(_TOUR_GRADES, grade),
        }
    )
    description = pl.format(
        "A {} {}-day {} in {}, with {} and {}.",
        "comfort",
        "days",
        pl.col("kind").replace({"hotel": "hotel stay", "package": "package tour"}),
        "destination",
        "pastime",
        "second_pastime",
    )
    tags = pl.concat_list("theme", "second_theme", "comfort", "kind").list.sort()
    return parts.select(
        "destination", "days", "kind", name=_name(), description=description, tags=tags
    )


def _name() -> pl.Expr:
    """Items that would share a name take the next last word in turn, and then a number too."""
    is_hotel = pl.col("kind") == "hotel"
    alike = ("destination", "grade", pl.when(is_hotel).then("first").otherwise("title"))
    earlier = pl.int_range(pl.len()).over(alike)
    form, lap = (pl.first("form").over(alike) + earlier) % len(_FORMS), earlier // len(_FORMS)
    number = pl.when(lap > 0).then(pl.format(" {}", lap + 1)).otherwise(pl.lit(""))
    second, last = (form.replace_strict(dict(enumerate(of))) for of in (_HOTEL_SECONDS, _FORMS))
    return (
        pl.when(is_hotel)
        .then(pl.format("{} {} {}{}, {}", "first", second, "house", number, "destination"))
        .otherwise(pl.format("{} {}: {} {}{}", "grade", "destination", "title", last, number))
    )
