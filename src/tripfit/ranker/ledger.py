"""What the ranker keeps of the bookings on file."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tripfit.data.arrays import Floats, Longs, Stored, require
from tripfit.data.messages import NO_TIME
from tripfit.data.tables import BOOKINGS, Searches
from tripfit.data.vocabulary import stable_keys
from tripfit.ranker.features.tables import LedgerArrays
from tripfit.ranker.features.touches import FILING_DELAY, MAX_BOOKINGS
from tripfit.ranker.shelf import logs_of
from tripfit.ranker.visitors import TIME


class Ledger(Stored, kw_only=True):
    """Each traveller's bookings, oldest first."""

    users: Longs
    times: Longs
    items: Longs
    log_prices: Floats
    log_days: Floats

    def __post_init__(self) -> None:
        require({column.shape for column in self.arrays()} == {(len(self.users),)}, "a ledger")

    @classmethod
    def of(
        cls, bookings: pl.DataFrame | None, unit: float, timed: bool, taught: Searches | None = None
    ) -> Ledger:
        """The ledger to rank with or, given the log that is ``taught``, the one to train with.

        ``timed`` says whether lists have timestamps. Where they or a booking have none, there is
        no telling whether a list led to it, so training hides every item shown to its traveller.
        """
        table = (BOOKINGS.to_frame() if bookings is None else bookings).with_columns(TIME)
        table = table.with_columns(user=stable_keys(table["user_id"]))
        table = table.sort("user", "time", "item_id", "price", "days")
        if not timed:
            table = table.with_columns(time=pl.lit(NO_TIME, pl.Int64))
        if taught is None:
            table = table.filter(pl.int_range(pl.len(), 0, -1).over("user") <= 2 * MAX_BOOKINGS)
        elif (table["time"] == NO_TIME).any():
            viewers = taught.lists.select("list_id", "user_id")
            shown = taught.impressions.join(viewers, on="list_id").select(
                "user_id", "item_id", time=pl.lit(NO_TIME, pl.Int64)
            )
            table = table.join(shown, on=shown.columns, how="anti", maintain_order="left")
        return cls(
            users=table["user"].to_numpy().copy(),
            times=table["time"].to_numpy().copy(),
            items=stable_keys(table["item_id"]),
            log_prices=logs_of(table["price"], unit),
            log_days=logs_of(table["days"]),
        )

    @classmethod
    def concat(cls, parts: Sequence[Ledger]) -> Ledger:
        """Join the ledgers of several parts of a log."""
        return cls._from(pl.concat([part._table() for part in parts]))

    def with_new(self, new: Ledger) -> Ledger:
        """Add the bookings that this lacks. They count at once, without the filing delay."""
        old = self._table()
        fresh = new._table().join(old, on=["users", "times", "items"], how="anti")
        early = (pl.col("times") - FILING_DELAY).clip(NO_TIME)
        return self._from(pl.concat([old, fresh.with_columns(early)]))

    def without(self, cancelled: Ledger) -> Ledger:
        """Each cancellation undoes its traveller's latest booking of the item, up to its time."""
        kept = np.ones(len(self.users), bool)
        for user, time, item in zip(cancelled.users, cancelled.times, cancelled.items, strict=True):
            own = slice(*(np.searchsorted(self.users, user, side) for side in ("left", "right")))
            earlier = (self.times[own] <= time) | (time == NO_TIME)
            undone = np.flatnonzero(kept[own] & earlier & (self.items[own] == item))
            kept[own.start + undone[-1:]] = False
        return self._from(self._table().filter(kept))

    def _table(self) -> pl.DataFrame:
        return pl.DataFrame(self.arrays()._asdict())

    @classmethod
    def _from(cls, table: pl.DataFrame) -> Ledger:
        ordered = table.sort("users", "times", maintain_order=True)
        return cls(**{column.name: column.to_numpy().copy() for column in ordered})

    def arrays(self) -> LedgerArrays:
        return LedgerArrays(self.users, self.times, self.items, self.log_prices, self.log_days)
