"""Every traveller's bookings. Nothing else is stored per traveller: taste and budget follow."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tripfit.data.arrays import Floats, Ints, Longs, Stored, require, require_indices
from tripfit.data.messages import NO_TIME
from tripfit.data.vocabulary import UNKNOWN, Vocabulary, stable_key
from tripfit.kernels.sparse import plain
from tripfit.kernels.threads import parallel_map, spans
from tripfit.recommender.history import Histories, revised
from tripfit.recommender.links import offsets_of, runs
from tripfit.recommender.shelf import PRICE, Shelf

#: The columns of a booking, each with the value that means "unknown".
_BLANKS: dict[str, Any] = {
    "products": np.int32(UNKNOWN),
    "times": np.int64(NO_TIME),
    "prices": np.float32(np.nan),
    "days": np.float32(np.nan),
    "ratings": np.float32(np.nan),
    "keys": np.int64(UNKNOWN),
}
#: Row order must not matter, so every column has a place in the order of a history.
_ORDER = ("user", "times", "products", "prices", "days", "ratings", "keys")


class Ledger(Stored, kw_only=True):
    """A run of bookings for each traveller. A column in which nothing is known is None."""

    users: Vocabulary
    #: Each traveller's run, and then an empty one for strangers.
    starts: Longs
    stops: Longs
    #: Runs that end after this row were written since training.
    trained_rows: int
    products: Ints
    times: Longs | None
    prices: Floats | None
    days: Floats | None
    ratings: Floats | None
    keys: Longs | None

    def __post_init__(self) -> None:
        rows = len(self.products)
        require(self.starts.shape == self.stops.shape == (len(self.users) + 1,), "a run per user")
        require_indices(self.starts, rows + 1, "starts of histories")
        require_indices(self.stops, rows + 1, "ends of histories")
        require((self.starts <= self.stops).all(), "histories that end after they start")
        shapes = {column.shape for column in self._columns.values()}
        require(shapes == {(rows,)}, "columns of one length")

    @classmethod
    def of(cls, bookings: pl.DataFrame, shelf: Shelf) -> Ledger:
        """A booking with no price or length of its own is taken to have had the catalogue's."""
        users = Vocabulary.of(bookings["user_id"])
        rows = shelf.listing.rows_of(bookings["item_id"])
        owners = users.encode(bookings["user_id"])
        table = bookings.select(
            products=shelf.listing.products_at(rows),
            times=pl.col("timestamp").dt.epoch("us").fill_null(NO_TIME),
            prices=_or_listed("price", shelf.money[PRICE], rows),
            days=_or_listed("days", shelf.listing.days, rows),
            ratings=pl.col("rating").cast(pl.Float32),
            keys=_keys(bookings["booking_id"]),
        )
        offsets = offsets_of(np.bincount(owners, minlength=len(users)))
        columns = _filed(table, owners)
        return cls._of_runs(users, offsets[:-1], offsets[1:], table.height, columns)

    @classmethod
    def concat(cls, parts: Sequence[Ledger]) -> Ledger:
        """Join the ledgers of different travellers, numbering them as ``of`` would."""
        ids = pl.concat([part.users.ids for part in parts])
        order = ids.arg_sort().to_numpy()
        lengths = np.concatenate([(part.stops - part.starts)[:-1] for part in parts])
        wholes = [part.everyone() for part in parts]
        bounds = offsets_of(lengths)
        offsets, rows = runs(bounds[order], bounds[order + 1])
        columns = {n: np.concatenate([getattr(w, n) for w in wholes])[rows] for n in _BLANKS}
        users = Vocabulary(ids.gather(order))
        return cls._of_runs(users, offsets[:-1], offsets[1:], len(rows), columns)

    @classmethod
    def _of_runs(
        cls, users: Vocabulary, starts: Longs, stops: Longs, trained_rows: int, columns: Any
    ) -> Ledger:
        for name in list(_BLANKS)[1:]:
            values = columns[name]
            if (np.isnan(values) if values.dtype.kind == "f" else values == _BLANKS[name]).all():
                columns[name] = None
        starts, stops = np.append(starts, 0), np.append(stops, 0)
        return cls(users=users, starts=starts, stops=stops, trained_rows=trained_rows, **columns)

    @cached_property
    def extremes(self) -> Ints:
        """The lowest and the highest product booked."""
        return np.array([self.products.min(initial=0), self.products.max(initial=0)], np.int32)

    def take(self, users: Ints) -> Histories:
        """The histories of these travellers; an empty one for ``UNKNOWN``."""
        stops = self.stops[users]
        offsets, rows = runs(self.starts[users], stops)
        trained = np.where(stops <= self.trained_rows, users, np.int32(UNKNOWN))
        columns = {name: column[rows] for name, column in self._columns.items()}
        return Histories(offsets, trained, intents=np.ones(len(rows), np.float32), **columns)

    def everyone(self) -> Histories:
        """Everybody's history. Unless some were revised, it shares the ledger's arrays."""
        users = np.arange(len(self.users), dtype=np.int32)
        offsets = np.append(0, self.stops[:-1])
        if self.trained_rows < len(self.products) or (offsets[:-1] != self.starts[:-1]).any():
            return self.take(users)
        columns = {name: plain(column, column.dtype, -1) for name, column in self._columns.items()}
        return Histories(offsets, users, intents=np.ones(offsets[-1], np.float32), **columns)

    @cached_property
    def _columns(self) -> dict[str, NDArray[Any]]:
        """Every column at full length; an absent one as a view of a single blank."""
        columns = {name: getattr(self, name) for name in _BLANKS}
        for name, blank in _BLANKS.items():
            if columns[name] is None:
                columns[name] = np.broadcast_to(blank, self.products.shape)
        return columns

    def with_bookings(self, bookings: pl.DataFrame, shelf: Shelf) -> Ledger:
        """Add bookings, and remove cancelled ones. Each changed history is written anew."""
        ids = Vocabulary.of(bookings["user_id"])
        cancelled = bookings["cancelled"].fill_null(False)
        added, removed = (
            ledger.take(ledger.users.encode(ids.ids))
            for ledger in (Ledger.of(bookings.filter(f), shelf) for f in (~cancelled, cancelled))
        )
        numbers = self.users.encode(ids.ids)
        known = self.take(numbers)
        news = Histories.of(
            [
                revised(known.entries(at), added.entries(at), removed.entries(at))
                for at in range(len(ids))
            ]
        )
        strangers = numbers < 0
        users = Vocabulary(pl.concat([self.users.ids, ids.ids.filter(strangers)]))
        numbers[strangers] = np.arange(len(self.users), len(users))
        starts, stops = np.resize(self.starts, len(users)), np.resize(self.stops, len(users))
        # One unused row comes first, so that even an emptied history ends after ``trained_rows``.
        offsets = news.offsets + len(self.products) + 1
        starts[numbers], stops[numbers] = offsets[:-1], offsets[1:]
        columns = {
            name: np.concatenate([old, [_BLANKS[name]], getattr(news, name)])
            for name, old in self._columns.items()
        }
        return self._of_runs(users, starts, stops, self.trained_rows, columns)

    def find(self, booking_id: str) -> tuple[int, int] | None:
        """The traveller and product of a booking."""
        keys, owners, products = self._by_key
        key = stable_key(booking_id)
        at = int(np.searchsorted(keys, key))
        return (int(owners[at]), int(products[at])) if at < len(keys) and keys[at] == key else None

    @cached_property
    def _by_key(self) -> tuple[Longs, Longs, Ints]:
        everyone = self.everyone() if self.keys is not None else Histories.of([])
        order = np.argsort(everyone.keys)
        return everyone.keys[order], everyone.owners[order], everyone.products[order]


def _filed(table: pl.DataFrame, owners: Ints) -> dict[str, NDArray[Any]]:
    """The columns in ``_ORDER``. Most logs come in order of time, and need only be dealt out."""
    rows = owners.astype(np.int64) << 32
    rows |= np.arange(len(rows))
    rows.sort()
    owners = (rows >> 32).astype(np.int32)
    rows &= 2**32 - 1
    gathered = parallel_map(lambda column: column.to_numpy()[rows], table.get_columns())
    columns = dict(zip(table.columns, gathered, strict=True))
    early = (owners[1:] == owners[:-1]) & (columns["times"][1:] <= columns["times"][:-1])
    unsettled = np.flatnonzero(np.isin(owners, owners[1:][early], kind="table"))
    some = {name: column[unsettled] for name, column in {"user": owners, **columns}.items()}
    for column in pl.DataFrame(some).sort(_ORDER).drop("user"):
        columns[column.name][unsettled] = column.to_numpy()
    return columns


def _keys(booking_ids: pl.Series) -> Longs:
    """As ``stable_keys``, which is slower for ids that never repeat."""
    keys, given = np.full(len(booking_ids), UNKNOWN, np.int64), booking_ids.drop_nulls()
    texts = chain.from_iterable(given[a:b].to_list() for a, b in spans(len(given), 65_536))
    keys[booking_ids.is_not_null().to_numpy()] = np.fromiter(map(stable_key, texts), np.int64)
    return keys


def _or_listed(name: str, listed: NDArray[Any], rows: Ints) -> pl.Expr:
    fallback = pl.Series(np.append(listed, np.nan).astype(np.float32)[rows])
    return pl.col(name).cast(pl.Float32).fill_null(fallback)
