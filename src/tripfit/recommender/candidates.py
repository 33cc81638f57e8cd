"""Which items may be recommended. This is settled before scoring, so that no filter can leak."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from tripfit.data.arrays import Bools, Floats, Ints, Longs
from tripfit.data.tables import QUERIES, conform
from tripfit.data.vocabulary import UNKNOWN, Vocabulary
from tripfit.errors import SettingsError, did_you_mean
from tripfit.recommender.listing import Listing
from tripfit.recommender.shelf import HUGE, PRICE, Shelf


class Filters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Conditions that every recommended item meets.

    An unknown price or length fails any limit on it. An item with no ``start_date`` can be booked
    for any day, so it passes the limits on departure.
    """

    destination: str | None = None
    #: An item needs all of these, in any case.
    tags: Sequence[str] = ()
    min_price: float | None = None
    max_price: float | None = None
    max_days: float | None = None
    depart_from: date | None = None
    depart_to: date | None = None
    #: If given, the only items that may be listed.
    only: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    #: Whether travellers may be offered what they have already booked.
    include_booked: bool = False
    #: Departures before this day are gone. By default, the real today.
    today: date | None = None

    def __post_init__(self) -> None:
        for name in ("min_price", "max_price", "max_days"):
            limit = getattr(self, name)
            if limit is not None and not limit >= 0:
                raise SettingsError(f"{name} is {limit}. Give a number that is 0 or more.")
        for name in ("tags", "only", "exclude"):
            if isinstance(text := getattr(self, name), str):
                raise SettingsError(f"{name} takes a list. Write {name}=[{text!r}].")


class Wishes(NamedTuple):
    """The filters that may differ between the travellers of one batch. ∞ and -1 are no limit."""

    max_price: Floats
    max_days: Floats
    place: Ints

    @classmethod
    def of(cls, filters: Sequence[Filters], listing: Listing) -> Wishes:
        """From each traveller's filters."""
        max_price, max_days = (
            np.array([np.inf if cap is None else min(cap, HUGE) for cap in caps], np.float32)
            for caps in ([own.max_price for own in filters], [own.max_days for own in filters])
        )
        places = [listing.place_of(own.destination) for own in filters]
        return cls(max_price, max_days, np.array(places, np.int32))

    @classmethod
    def of_queries(cls, queries: pl.DataFrame, filters: Filters, listing: Listing) -> Wishes:
        """Each query's own limits, which hold as well as the filters."""
        queries, common = conform(queries, QUERIES), cls.of([filters], listing)
        max_price, max_days = (
            np.fmin(queries[name].cast(pl.Float32).to_numpy(), cap)
            for name, cap in (("max_price", common.max_price), ("max_days", common.max_days))
        )
        names = Vocabulary.of(queries["destination"])
        places = np.array([*map(listing.place_of, names.ids), UNKNOWN], np.int32)
        own, nowhere = places[names.encode(queries["destination"])], len(listing.destinations)
        clash = (own >= 0) & (common.place >= 0) & (own != common.place)
        return cls(max_price, max_days, np.where(clash, nowhere, np.maximum(own, common.place)))

    def take(self, travellers: Longs | slice) -> Wishes:
        return Wishes(self.max_price[travellers], self.max_days[travellers], self.place[travellers])


class Terms(NamedTuple):
    """The filters that decide which departure stands for a product."""

    tags: tuple[str, ...]
    min_price: float | None
    max_days: float
    depart_from: date
    depart_to: date | None
    only: tuple[str, ...] | None
    exclude: tuple[str, ...]

    @classmethod
    def of(cls, filters: Filters, max_days: float = np.inf) -> Terms:
        today = filters.today or date.today()
        return cls(
            tags=tuple(filters.tags),
            min_price=filters.min_price,
            max_days=max_days,
            depart_from=max(today, filters.depart_from or today),
            depart_to=filters.depart_to,
            only=None if filters.only is None else tuple(filters.only),
            exclude=tuple(filters.exclude),
        )


class Stock(NamedTuple):
    """Each product at its cheapest departure that passes the filters."""

    rows: Longs
    eligible: Bools
    prices: Floats
    days: Floats
    places: Ints


def select(shelf: Shelf, terms: Terms) -> Stock:
    """Choose each product's departure. Of equally cheap ones, the first listed is taken."""
    listing, prices = shelf.listing, shelf.money[PRICE]
    passes = _passing(shelf, terms)
    rows = listing.offsets[:-1]
    if len(rows) < len(passes):
        unpriced = np.finfo(np.float64).max
        cost = np.where(passes, np.fmin(prices, unpriced), np.inf)
        cheapest = np.flatnonzero(cost == np.minimum.reduceat(cost, rows)[listing.products])
        rows = cheapest[np.searchsorted(cheapest, rows)]
    paid = np.minimum(prices[rows], HUGE).astype(np.float32)
    return Stock(rows, passes[rows], paid, listing.days[rows], listing.row_places[rows])


def whole_stock(shelf: Shelf) -> Stock:
    """Every product, the retired and the departed too: they were on sale when they were booked."""
    stock = select(shelf, Terms.of(Filters(today=date.min)))
    return stock._replace(eligible=np.ones_like(stock.eligible))


def why_nothing(shelf: Shelf, filters: Filters) -> str:
    """The likeliest cause of an empty list, and its remedy."""
    if cause := _unmeetable(shelf.listing, filters):
        return cause
    if not shelf.available.any():
        return "nothing in the catalogue is available."
    if not select(shelf, Terms.of(Filters(today=filters.today))).eligible.any():
        return "every departure is in the past. Give today's catalogue with --catalog."
    return "no item passes their filters, or they have booked all that do (see --include-booked)."


def _unmeetable(listing: Listing, filters: Filters) -> str | None:
    """A filter that no item could pass, whatever is on sale."""
    wanted = filters.destination
    for column, limits in (
        ("destination", [wanted]),
        ("price", [filters.min_price, filters.max_price]),
        ("days", [filters.max_days]),
    ):
        if any(limit is not None for limit in limits) and not listing.table[column].count():
            return f"the catalogue has no {column} to filter by. Give one that has, with --catalog."
    for low, high in (("min_price", "max_price"), ("depart_from", "depart_to")):
        least, most = getattr(filters, low), getattr(filters, high)
        if least is not None and most is not None and least > most:
            return f"{low} ({least}) is beyond {high} ({most}). Swap them."
    tags = listing.table["tags"].explode().drop_nulls().str.to_lowercase().unique().sort()
    for tag in filters.tags:
        if tag.strip().lower() not in tags:
            return f"no item has the tag {tag!r}.{did_you_mean(tag.lower(), tags)}"
    if wanted is not None and listing.place_of(wanted) == len(listing.destinations):
        return f"no item is in {wanted!r}.{did_you_mean(wanted, listing.destinations.ids)}"
    return None


def granted(stock: Stock, wishes: Wishes) -> Bools:
    """Which products meet the wishes of one traveller."""
    (max_price,), (max_days,), (place,) = wishes
    affordable = np.fmin(stock.prices, np.inf) <= max_price
    short = np.fmin(stock.days, np.inf) <= max_days
    return np.asarray(stock.eligible & affordable & short & ((place < 0) | (stock.places == place)))


def _passing(shelf: Shelf, terms: Terms) -> Bools:
    table, passes = shelf.listing.table, shelf.available.copy()
    if terms.min_price is not None:
        passes &= shelf.money[PRICE] >= terms.min_price
    if terms.max_days < np.inf:
        passes &= shelf.listing.days <= terms.max_days
    tags = pl.col("tags").list.eval(pl.element().str.to_lowercase())
    conditions = [tags.list.contains(tag.strip().lower()).fill_null(False) for tag in terms.tags]
    if table["start_date"].null_count() < table.height:
        within = pl.col("start_date").is_between(terms.depart_from, terms.depart_to or date.max)
        conditions.append(within.fill_null(True))
    if terms.only is not None:
        conditions.append(pl.col("item_id").is_in(list(terms.only)))
    if terms.exclude:
        conditions.append(~pl.col("item_id").is_in(list(terms.exclude)))
    if conditions:
        passes &= table.select(pl.all_horizontal(conditions)).to_series().to_numpy()
    return passes
