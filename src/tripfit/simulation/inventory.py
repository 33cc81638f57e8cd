"""What is for sale: the items, their hidden quality, and their price and stock on any day."""

from dataclasses import dataclass, fields

import numpy as np

from tripfit.simulation import rules
from tripfit.simulation.chance import fate, pick
from tripfit.simulation.places import DEARNESS, FAME, THEME_SHARES, season

SUPPLIERS = (
    "sunward", "atlas-tours", "bluebird", "meridian", "wanderwell", "northlight",
    "cobalt-travel", "tern", "juniper-trips", "farthing", "oriole", "kite-and-key",
)  # fmt: skip
_COMMISSION = np.array([0.10, 0.14, 0.08, 0.18, 0.12, 0.07, 0.20, 0.11, 0.16, 0.09, 0.22, 0.13])


@dataclass(frozen=True)
class Inventory:
    """A row per item."""

    place: np.ndarray
    is_hotel: np.ndarray
    theme: np.ndarray
    second_theme: np.ndarray
    stars: np.ndarray
    days: np.ndarray
    usual_price: np.ndarray
    #: Hidden. It multiplies everyone's appeal.
    quality: np.ndarray
    review_score: np.ndarray
    #: Hidden. How often the item comes to a traveller's notice.
    prominence: np.ndarray
    #: Hidden. The growth of log quality in a year.
    trend: np.ndarray
    supplier: np.ndarray
    commission: np.ndarray
    bid: np.ndarray
    launch_day: np.ndarray
    withdrawn: np.ndarray
    #: The seller's own multiple of the usual price.
    markup: np.ndarray
    #: Seeds what is particular to the item: its name, its sales, who takes to it.
    salt: np.ndarray

    def __len__(self) -> int:
        return len(self.place)

    def joined(self, more: Inventory) -> Inventory:
        """These items, then ``more``."""
        names = [field.name for field in fields(self)]
        return Inventory(*(np.concatenate([getattr(self, n), getattr(more, n)]) for n in names))

    def price(self, item: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Whole dollars. Prices follow the season, move each week, and now and then go on sale."""
        luck = fate(self.salt[item], _week(day))
        weekly = 1 + np.float32(rules.WEEKLY_PRICE_SWING) * (2 * luck - 1)
        weekly[luck < rules.SALE_SHARE] = rules.SALE_PRICE
        seasonal = 1 + rules.SEASONAL_PRICE_SWING * season(
            self.place[item], day + rules.MEAN_LEAD_DAYS
        )
        asked = (self.usual_price * self.markup)[item] * weekly * seasonal
        return np.asarray(np.rint(asked).clip(rules.LOWEST_PRICE, rules.HIGHEST_PRICE))

    def available(self, item: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Launched, and not sold out that week."""
        in_stock = fate(~self.salt[item], _week(day)) >= rules.SOLD_OUT_SHARE
        return np.asarray(in_stock & (self.launch_day[item] <= day) & ~self.withdrawn[item])

    def quality_on(self, item: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Quality, which drifts."""
        years = (day / 365).astype(np.float32)
        return np.asarray(self.quality[item] * np.exp(self.trend[item] * years))

    def margin(self, item: np.ndarray, price: np.ndarray) -> np.ndarray:
        """The platform's dollars from one booking at this price."""
        return np.asarray(np.round(self.commission[item] * price, 2))

    def notice(self, rng: np.random.Generator, place: np.ndarray, count: int) -> np.ndarray:
        """``count`` items of each place, drawn by prominence with replacement."""
        # Each item fills slots of a table in proportion to its prominence, so a draw is a look-up.
        order = np.argsort(self.place, kind="stable")
        slots = np.repeat(order, np.ceil(8 * self.prominence[order]).astype(np.int64))
        sizes = np.bincount(self.place[slots])
        starts = np.cumsum(sizes) - sizes
        within = rng.random((*place.shape, count)) * sizes[place][..., None]
        return np.asarray(slots[starts[place][..., None] + within.astype(np.int64)])


def _week(day: np.ndarray) -> np.ndarray:
    return np.asarray(np.floor(day / 7), np.int64)


def draw_inventory(
    rng: np.random.Generator, count: int, places: int, launch_day: float | None = None
) -> Inventory:
    """``count`` items. Without a ``launch_day`` they are the opening stock, in every place."""
    place = rng.choice(places, count, p=FAME[:places] / FAME[:places].sum())
    if launch_day is None:
        even = max(places, count // 2)
        place[:even] = np.arange(even) % places
        late = (rng.random(count) < rules.LATE_LAUNCH_SHARE) & (np.arange(count) >= places)
        launch = -rules.HISTORY_DAYS * np.where(late, rng.random(count), 1.0)
    else:
        launch = np.full(count, launch_day)
    is_hotel = rng.random(count) < 0.45
    known_for = np.where(THEME_SHARES.min() < THEME_SHARES, THEME_SHARES, 0)[place]
    theme = pick(rng, known_for)
    others = known_for * (np.arange(known_for.shape[1]) != theme[:, None])
    stars = rng.choice([2, 3, 4, 5], count, p=[0.17, 0.36, 0.32, 0.15])
    days = np.rint(rng.lognormal(np.where(is_hotel, 1.15, 2.05), 0.5)).clip(1, rules.LONGEST_TRIP)
    rate = np.array(rules.DAY_RATE_BY_STARS)[stars - 2] * DEARNESS[place]
    price = rate * days**0.9 * np.where(is_hotel, 1.0, 1.3) * rng.lognormal(0, 0.18, count)
    price = price.clip(rules.LOWEST_PRICE, rules.HIGHEST_PRICE)
    merit = rng.normal(size=count)
    supplier = pick(rng, np.tile(1 / np.arange(2.0, len(SUPPLIERS) + 2), (count, 1)))
    commission = _COMMISSION[supplier] * rng.lognormal(0, 0.2, count)
    return Inventory(
        place=place,
        is_hotel=is_hotel,
        theme=theme,
        second_theme=pick(rng, others),
        stars=stars,
        days=days.astype(np.float32),
        usual_price=price.astype(np.float32),
        quality=np.exp(0.5 * merit).astype(np.float32),
        review_score=np.round(8 + 0.35 * merit + rng.normal(0, 0.55, count), 1).clip(5, 10),
        prominence=np.exp(0.35 * merit + rng.normal(0, 0.6, count)),
        trend=rng.normal(0, 0.2, count).astype(np.float32),
        supplier=supplier,
        commission=commission,
        bid=np.round(0.03 * np.sqrt(price) * rng.lognormal(0, 0.4, count), 2),
        launch_day=launch,
        withdrawn=np.zeros(count, np.bool_),
        markup=np.ones(count, np.float32),
        salt=rng.integers(2**32, size=count, dtype=np.uint32),
    )
