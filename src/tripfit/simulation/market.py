"""A seeded travel market with known truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tripfit.data.messages import Offer
from tripfit.data.tables import Dataset, Searches
from tripfit.data.vocabulary import UNKNOWN, Vocabulary
from tripfit.errors import SettingsError
from tripfit.simulation import browsing, history, logs, rules
from tripfit.simulation.brochure import brochure
from tripfit.simulation.chance import OPENING, SECONDS_A_DAY, ids, stream
from tripfit.simulation.demand import World, draw_travellers
from tripfit.simulation.inventory import draw_inventory
from tripfit.simulation.places import PLACES
from tripfit.simulation.visits import Visit, visits

TRAVELLERS, ITEMS, SESSIONS = 3_000, 480, 4_000
BOOKINGS_A_PART, SESSIONS_A_PART = 50_000, 20_000
_LIMITS = {
    "travellers": (1, 20_000_000),
    "items": (10, 1_000_000),
    "sessions": (1, 1_000_000_000),
    "bookings": (1, 1_000_000_000),
    "seed": (0, 2**32 - 1),
}


def check_sizes(**sizes: int) -> None:
    """Refuse a size that the simulator cannot make."""
    for name, size in sizes.items():
        least, most = _LIMITS[name]
        if not least <= size <= most:
            raise SettingsError(f"Choose {name} from {least:,} to {most:,}, not {size:,}.")


@dataclass(frozen=True)
class Truth:
    """What was planted, which no log shows."""

    #: ``user_id``, ``segment``, ``budget``, ``days``, ``region`` and a ``taste_*`` for each theme.
    travellers: pl.DataFrame
    #: ``item_id``, ``quality`` today, ``prominence`` and ``usual_price``.
    items: pl.DataFrame
    #: The chance that each position is looked at.
    examination: np.ndarray


class Market:
    """Simulated travellers and items, their past logs, and a future that reacts to what is shown.

    The past depends only on the sizes and the seed. The future begins at ``now``, and moves with
    ``visits`` and ``advance``: two markets that get the same calls meet the same visitors.
    """

    def __init__(self, travellers: int = TRAVELLERS, items: int = ITEMS, seed: int = 0) -> None:
        check_sizes(travellers=travellers, items=items, seed=seed)
        places = min(max(items // rules.ITEMS_A_PLACE, 1), len(PLACES))
        self.seed = seed
        self.past = World(
            draw_travellers(stream(seed, "travellers"), travellers, places),
            draw_inventory(stream(seed, "items"), items, places),
            fashion=stream(seed, "fashion").normal(0, 0.25, places),
        )
        self._world = self.past
        self._day = 0.0
        # Live sessions are numbered past any log's, so that the two can be trained on together.
        self._next_session = _LIMITS["sessions"][1]

    def __repr__(self) -> str:
        travellers, items = len(self._world.travellers), len(self._world.inventory)
        return f"<Simulated market: {travellers:,} travellers, {items:,} items, seed {self.seed}>"

    @property
    def now(self) -> datetime:
        """The market's clock."""
        return OPENING + timedelta(days=self._day)

    @property
    def truth(self) -> Truth:
        """The planted budgets, tastes, qualities and examination curve."""
        stock = self._world.inventory
        item = np.arange(len(stock))
        items = {
            "item_id": ids("i", item),
            "quality": stock.quality_on(item, np.array([self._day])),
            "prominence": stock.prominence,
            "usual_price": stock.usual_price,
        }
        curve = rules.examination(np.arange(1, rules.LIST_LENGTH + 1))
        return Truth(self._world.travellers.table(), pl.DataFrame(items), curve)

    def catalog(self) -> pl.DataFrame:
        """Today's catalogue."""
        return brochure(self._world.inventory, self._day).sort("item_id")

    def booking_parts(self, count: int | None = None) -> Iterator[pl.DataFrame]:
        """Two years of bookings made outside the logged sessions, whole travellers at a time."""
        people = self.past.travellers
        count = rules.BOOKINGS_A_TRAVELLER * len(people) if count is None else count
        check_sizes(bookings=count)
        each = int(count >= len(people))
        rng = stream(self.seed, "booking counts")
        counts = each + rng.multinomial(count - each * len(people), people.activity)
        for first, traveller in history.parts(counts, BOOKINGS_A_PART):
            trips, item = history.book(self.past, stream(self.seed, "bookings", first), traveller)
            booking_ids = ids("b", first + np.arange(len(item)))
            yield history.booking_table(self.past, trips, item, booking_ids)

    def bookings(self, count: int | None = None) -> pl.DataFrame:
        """``booking_parts`` as one table; by default four bookings a traveller."""
        return pl.concat(self.booking_parts(count))

    def log_parts(self, sessions: int = SESSIONS) -> Iterator[logs.Log]:
        """The last two months' search sessions, whole visitors at a time."""
        check_sizes(sessions=sessions)
        rng = stream(self.seed, "session counts")
        counts = rng.multinomial(sessions, self.past.travellers.activity)
        for first, traveller in history.parts(counts, SESSIONS_A_PART):
            rng = stream(self.seed, "sessions", first)
            day = _session_starts(rng, len(traveller), -rules.SEARCH_DAYS, rules.SEARCH_DAYS)
            lists = browsing.draw_lists(self.past, rng, self.past.plan(rng, traveller, day), first)
            yield logs.record(self.past, rng, lists)

    def log(self, sessions: int = SESSIONS) -> logs.Log:
        """``log_parts`` as one, with the planted relevance of every impression."""
        return logs.combine(list(self.log_parts(sessions)))

    def searches(self, sessions: int = SESSIONS) -> Searches:
        """The search log alone."""
        return self.log(sessions).searches

    def dataset(self, sessions: int = SESSIONS) -> Dataset:
        """All that an agency would bring. What was booked in a session is among the bookings."""
        log = self.log(sessions)
        bookings = pl.concat([self.bookings(), log.bookings])
        return Dataset(bookings, self.catalog(), log.searches, catalog_given=True)

    def visits(self, sessions: int, days: float = 1.0) -> Iterator[Visit]:
        """The lists asked for in the next ``days``, in order of time. The clock moves past them."""
        check_sizes(sessions=sessions)
        if days <= 2 * browsing.LONGEST_SESSION_DAYS:
            raise SettingsError(f"Sessions do not fit into {days} days. Allow at least 0.1.")
        world, rng = self._world, stream(self.seed, "visits", self._next_session)
        traveller = rng.choice(len(world.travellers), sessions, p=world.travellers.activity)
        trips = world.plan(rng, traveller, _session_starts(rng, sessions, self._day, days))
        lists = browsing.draw_lists(world, rng, trips, self._next_session)
        self._next_session += sessions
        self.advance(days)
        return visits(world.inventory, lists)

    def advance(self, days: float) -> None:
        """Let time pass. Each week brings new prices, sales and sell-outs."""
        self._day += days

    def add_items(self, count: int) -> list[str]:
        """Launch new items now, drawn like the old ones, and return their ids."""
        stock = self._world.inventory
        rng = stream(self.seed, "new items", len(stock))
        new = draw_inventory(rng, count, len(self._world.fashion), self._day)
        self._world = replace(self._world, inventory=stock.joined(new))
        return ids("i", len(stock) + np.arange(count)).to_list()

    def move_prices(self, item_ids: Sequence[str], factor: float) -> None:
        """Multiply these items' prices from now on."""
        stock = self._world.inventory
        markup = np.where(self._among(item_ids), stock.markup * np.float32(factor), stock.markup)
        self._world = replace(self._world, inventory=replace(stock, markup=markup))

    def sell_out(self, item_ids: Sequence[str]) -> None:
        """Take these items off sale for good."""
        stock = self._world.inventory
        withdrawn = stock.withdrawn | self._among(item_ids)
        self._world = replace(self._world, inventory=replace(stock, withdrawn=withdrawn))

    def offers(self) -> list[Offer]:
        """Today's terms for every item, with the description that a new one needs."""
        stock = self._world.inventory
        table = brochure(stock, self._day).with_columns(bid=stock.bid)
        told = table.select(name for name in Offer.__struct_fields__ if name in table.columns)
        return [Offer(**row) for row in told.iter_rows(named=True)]

    def _among(self, item_ids: Sequence[str]) -> np.ndarray:
        every = np.arange(len(self._world.inventory))
        rows = Vocabulary(ids("i", every)).encode(pl.Series(item_ids, dtype=pl.String))
        if UNKNOWN in rows:
            stranger = item_ids[int(rows.argmin())]
            raise SettingsError(f"This market has no item {stranger!r}. Take ids from catalog().")
        return np.isin(every, rows)


def _session_starts(rng: np.random.Generator, count: int, start: float, days: float) -> np.ndarray:
    """Whole seconds, early enough for each session to end within the period."""
    seconds = (days - browsing.LONGEST_SESSION_DAYS) * SECONDS_A_DAY
    return start + rng.integers(10, int(seconds), count) / SECONDS_A_DAY
