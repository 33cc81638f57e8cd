"""Item statistics, tallied by period so that training can read them as they stood earlier.

A tally's terms are multiples of 2⁻¹⁰, so those of a log's parts add up to exactly the whole's.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from tripfit.data.arrays import Doubles, Floats, Ints, Longs, Stored, require, require_indices
from tripfit.data.messages import NO_TIME
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import UNKNOWN, stable_keys
from tripfit.kernels.threads import spans
from tripfit.ranker.features.popularity import destination_key
from tripfit.ranker.features.tables import COUNTS, EVERYWHERE, CountArrays
from tripfit.ranker.features.touches import FILING_DELAY
from tripfit.ranker.replay import shown_positions
from tripfit.ranker.shelf import Shelf, logs_of, on_grid
from tripfit.ranker.timeline import DAY
from tripfit.ranker.visitors import (
    TIME,
    draw,
    session_owners,
    slices_of,
    teaching_lists,
    visitors_of,
)
from tripfit.recommender.links import offsets_of

PERIODS = 32
#: A long log has fewer snapshots, as each one costs memory for every item in it.
LONG_LOG_LISTS, LONG_LOG_PERIODS = 50_000, 8
HALF_LIFE = 120 * DAY
LISTS_AT_ONCE = 20_000


class Schedule(Stored, kw_only=True):
    """When the snapshots are taken. A log without times is dealt into periods by session."""

    #: The end of each period. The first ends where the log begins, and the last never does.
    ends: Longs
    timed: bool

    @classmethod
    def of(cls, lists: pl.DataFrame) -> Schedule:
        """Periods that hold equally many lists."""
        periods = PERIODS if lists.height < LONG_LOG_LISTS else LONG_LOG_PERIODS
        times = lists["timestamp"].drop_nulls().dt.epoch("us").to_numpy()
        if not times.size or times.min() == times.max():
            return cls(ends=np.zeros(periods + 1, np.int64), timed=False)
        ends = np.quantile(times, np.linspace(0, 1, periods + 1), method="lower")
        # One mistyped year must not make all the rest look ancient.
        ends[-1] = min(ends[-1], ends[-2] + HALF_LIFE)
        return cls(ends=ends.astype(np.int64), timed=True)

    def period_at(self, times: Longs) -> Longs:
        return np.searchsorted(self.ends[:-1], times, side="right")

    def period_of(self, table: pl.DataFrame) -> Longs:
        """The period in which each list or action is counted."""
        if self.timed:
            return self.period_at(table.select(TIME).to_series().to_numpy())
        sessions = stable_keys(table.select(pl.coalesce("session_id", "list_id")).to_series())
        return 1 + (draw(sessions, 0) * (len(self.ends) - 1)).astype(np.int64)

    def period_read_by(self, searches: Searches) -> Longs:
        """The period in which each list's session began: it reads only those before."""
        if not self.timed:
            return self.period_of(searches.lists)
        moments = [searches.lists, searches.actions.filter(pl.col("timestamp").is_not_null())]
        began = (
            pl.concat([table.select("session_id", TIME) for table in moments])
            .group_by("session_id")
            .agg(began=pl.col("time").min())
        )
        lists = searches.lists.join(began, on="session_id", how="left", maintain_order="left")
        return self.period_at(lists.select(pl.coalesce("began", TIME)).to_series().to_numpy())


def tally(
    searches: Searches,
    bookings: pl.DataFrame | None,
    schedule: Schedule,
    shelf: Shelf,
    examination: Floats,
    unit: float,
) -> pl.DataFrame:
    """``key``, ``period`` and ``COUNTS`` of a log, or of any part that holds whole visitors."""
    lists = searches.lists.select("destination", "length", "settled").with_columns(
        period=schedule.period_of(searches.lists),
        counted=teaching_lists(searches, visitors_of(searches.lists, session_owners(searches))),
    )
    offsets = offsets_of(lists["length"].to_numpy())
    parts = [_visits(searches.actions, schedule)]
    for start, stop in spans(lists.height, LISTS_AT_ONCE):
        rows = searches.impressions[int(offsets[start]) : int(offsets[stop])]
        part = Searches(lists[start:stop], rows, searches.actions)
        parts.append(_showings(part, shelf, examination, unit))
        # Adding up whenever the backlog matches the sum bounds both the work and the memory.
        if sum(map(len, parts[1:])) > len(parts[0]):
            parts = [added(parts)]
    if bookings is not None and schedule.timed:
        parts.append(_sales(bookings, schedule))
    return added(parts)


def added(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The sum of tallies, which is itself one."""
    empty = pl.DataFrame(
        schema={"key": pl.Int64, "period": pl.Int32} | dict.fromkeys(COUNTS, pl.Float64)
    )
    together = pl.concat([empty, *tallies], how="diagonal_relaxed")
    return together.group_by("key", "period").agg(pl.col(COUNTS).sum())


def _showings(part: Searches, shelf: Shelf, examination: Floats, unit: float) -> pl.DataFrame:
    positions, rows = shown_positions(part), part.impressions
    lists = part.lists.with_columns(destination=stable_keys(part.lists["destination"]))
    lists = lists[np.repeat(np.arange(lists.height), lists["length"].to_numpy())]
    items, destinations = stable_keys(rows["item_id"]), lists["destination"].to_numpy()
    if len(shelf.items):
        listed = np.append(shelf.destinations, UNKNOWN)[shelf.rows(items)]
        destinations = np.where(destinations == UNKNOWN, listed, destinations)
    exposure = on_grid(examination)[np.minimum(positions, len(examination)) - 1]
    settled = lists["settled"].fill_null(True).to_numpy()
    booked = rows["booked"].fill_null(False).to_numpy()
    prices, places = logs_of(rows["price"], unit), logs_of(rows["input_position"])
    counts = pl.DataFrame(
        {
            "key": items,
            "local": destination_key(destinations),
            "period": lists["period"],
            "showings": np.ones(len(items)),
            "exposure": exposure,
            "clicks": rows["clicked"].fill_null(False).to_numpy() | booked,
            "settled_exposure": exposure * settled,
            "bookings": booked & settled,
            "priced": ~np.isnan(prices),
            "prices": np.nan_to_num(prices),
            "placed": ~np.isnan(places),
            "places": np.nan_to_num(places),
        }
    ).filter(lists["counted"].to_numpy() & (positions > 0))
    sums = pl.exclude("key", "local", "period").cast(pl.Float64).sum()
    by_item = counts.group_by("key", "local", "period").agg(sums)
    local = by_item.group_by("local", "period").agg(sums).rename({"local": "key"})
    everywhere = local.with_columns(key=pl.lit(EVERYWHERE, pl.Int64))
    local = local.filter(pl.col("key") != EVERYWHERE)
    return pl.concat([by_item.drop("local"), local, everywhere], how="diagonal")


def _visits(actions: pl.DataFrame, schedule: Schedule) -> pl.DataFrame:
    """Sessions that touched each item. Each counts once, so a robot's clicks count little."""
    placed = pl.col("timestamp").is_not_null() if schedule.timed else pl.lit(True)

    def earliest(touches: pl.DataFrame) -> pl.DataFrame:
        touches = touches.select("session_id", "item_id", "timestamp").filter(placed)
        return touches.drop_nulls(["session_id", "item_id"]).group_by("session_id", "item_id").min()

    first = earliest(pl.concat(map(earliest, slices_of(actions))))
    first = first.with_columns(list_id=pl.lit(None, pl.String))
    keys = {"key": stable_keys(first["item_id"]), "period": schedule.period_of(first)}
    return pl.DataFrame(keys).group_by("key", "period").len("visits")


def _sales(bookings: pl.DataFrame, schedule: Schedule) -> pl.DataFrame:
    times = bookings.select(TIME).to_series().to_numpy() + FILING_DELAY
    periods = schedule.period_at(times)
    ages = np.maximum(schedule.ends[periods] - times, 0) / HALF_LIFE
    sales = {
        "key": stable_keys(bookings["item_id"]),
        "period": periods,
        "sales": on_grid(0.5**ages),
    }
    return pl.DataFrame(sales).filter(times > NO_TIME + FILING_DELAY)


class Counts(Stored, kw_only=True):
    """Running totals of items, destinations and everything. ``CountArrays`` has the layout."""

    keys: Longs
    periods: Ints
    totals: Floats
    half_lives: Doubles

    def __post_init__(self) -> None:
        require(self.keys.shape == self.periods.shape, "a period per key")
        require(self.totals.shape == (len(self.keys), len(COUNTS)), "a row of totals per key")
        require(self.half_lives.ndim == 1, "a time for each period")
        require_indices(self.periods, len(self.half_lives), "periods")

    @classmethod
    def of(cls, tallies: Iterable[pl.DataFrame], schedule: Schedule) -> Counts:
        """Every snapshot, from the tallies of a log's parts."""
        table = added(tallies).sort("key", "period")
        keys, periods = table["key"].to_numpy().copy(), table["period"].to_numpy().astype(np.int32)
        totals = table.select(pl.col(COUNTS).cast(pl.Float32)).to_numpy(order="c", writable=True)
        half_lives = (schedule.ends - schedule.ends[0]) / HALF_LIFE
        follows = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
        for period in range(1, len(half_lives)):
            rows = np.flatnonzero(follows & (periods == period))
            decay = 0.5 ** (half_lives[period] - half_lives[periods[rows - 1]])
            totals[rows] += decay[:, None] * totals[rows - 1]
        return cls(keys=keys, periods=periods, totals=totals, half_lives=half_lives)

    def final(self) -> Counts:
        """Only what is needed to read the last snapshot."""
        last = np.append(self.keys[1:] != self.keys[:-1], True)[: len(self.keys)]
        return Counts(
            keys=self.keys[last],
            periods=self.periods[last],
            totals=self.totals[last],
            half_lives=self.half_lives,
        )

    def arrays(self) -> CountArrays:
        return CountArrays(self.keys, self.periods, self.totals, self.half_lives)
