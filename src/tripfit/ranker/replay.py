"""Lay a log out on tapes, so that the kernel sees each list as the service would have.

A list reads one *stream*: its user's, or its session's if it has no user. A user's stream holds
their sessions, each record visible from the later of its own moment and their signing in.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import UNKNOWN, stable_keys
from tripfit.ranker.features.describe import QUERY
from tripfit.ranker.timeline import (
    BURIED,
    DETAILS,
    KINDS,
    LIST,
    MAX_EVENTS,
    MAX_LISTS,
    MAX_SHOWN,
    NO_STEP,
    RECORD,
    SESSION_KEYS,
    Tape,
)
from tripfit.ranker.visitors import STEP, TIME, rows_of
from tripfit.recommender.links import offsets_of

#: Records a tape, which bounds memory and is the unit of work of a thread.
TAPE_RECORDS = 150_000
#: A session that is shared by more users than this joins the history of only the first.
MAX_USERS_OF_SESSION = 4
#: The kernel is handed this many times what it keeps, as a sign-in can make old records visible.
SLACK = 4


@dataclass(frozen=True)
class Reel:
    """Some lists with all that came before them."""

    tape: Tape
    queries: Tape
    lists: Longs  # the row of ``Searches.lists`` behind each query
    rows: Longs  # the row of ``Searches.impressions`` behind each of their items
    offsets: Longs  # where each list's items start in ``rows``


class Replay:
    """The chosen lists of a log, cut into reels that can be wound independently."""

    def __init__(self, searches: Searches, wanted: Bools | None = None) -> None:
        self._lengths = searches.lists["length"].to_numpy().astype(np.int64)
        self._starts = offsets_of(self._lengths)[:-1]
        self._impressions = _item_columns(searches)
        records = pl.concat([_events(searches.actions), _heads(searches.lists)], how="diagonal")
        wanted = np.ones(len(self._lengths), bool) if wanted is None else wanted
        entries = _streams(records, np.append(np.zeros(searches.actions.height, bool), wanted))
        self._records, self._order = records, entries["record"].to_numpy()
        self._first_list = searches.actions.height

        is_list = self._order >= self._first_list
        self._lists_before = offsets_of(is_list)
        self._events_before = np.arange(len(is_list) + 1) - self._lists_before
        self._event_records = self._order[~is_list]
        self._list_rows = self._order[is_list].astype(np.int64) - self._first_list
        self._asking = np.flatnonzero(entries["asks"].to_numpy())
        streams = entries["stream"].to_numpy()
        self._stream_starts = np.searchsorted(streams, streams[self._asking])

        sizes = np.ones(len(is_list), np.int64)
        sizes[is_list] += self._lengths[self._list_rows]
        reel_of = np.cumsum(sizes)[self._asking] // TAPE_RECORDS
        cuts = np.flatnonzero(np.diff(reel_of, prepend=-1, append=-1))
        #: The arguments for ``reel``.
        self.spans: list[tuple[int, int]] = list(pairwise(cuts.tolist()))

    def reel(self, span: tuple[int, int]) -> Reel:
        """Events first, then lists with their items."""
        asking, since = self._asking[slice(*span)], self._stream_starts[slice(*span)]
        events_stop, lists_stop = self._events_before[asking], self._lists_before[asking]
        events_start = np.maximum(self._events_before[since], events_stop - SLACK * MAX_EVENTS)
        lists_start = np.maximum(self._lists_before[since], lists_stop - SLACK * MAX_LISTS)
        events = self._event_records[events_start[0] : events_stop[-1]]
        lists = self._list_rows[lists_start[0] : lists_stop[-1] + 1]

        lengths = self._lengths[lists]
        heads = len(events) + offsets_of(lengths + 1)
        tape = np.zeros(heads[-1], RECORD)
        _write(tape, slice(len(events)), self._records[events])
        _write(tape, heads[:-1], self._records[lists + self._first_list])
        items = self._impressions[rows_of(self._starts[lists], lengths)]
        _write(tape, rows_of(heads[:-1] + 1, lengths), items)

        own = self._list_rows[lists_stop]
        queries = np.zeros(len(own), QUERY)
        queries["head"] = queries["lists_stop"] = heads[lists_stop - lists_start[0]]
        queries["lists_start"] = heads[lists_start - lists_start[0]]
        queries["events_start"] = events_start - events_start[0]
        queries["events_stop"] = events_stop - events_start[0]
        queries["user"] = self._records["user"].gather(own + self._first_list)
        rows = rows_of(self._starts[own], self._lengths[own])
        return Reel(tape, queries, own, rows, offsets_of(self._lengths[own]))


def _write(tape: Tape, where: slice | Longs, records: pl.DataFrame) -> None:
    for name in RECORD.fields or ():
        if name in records.columns:
            tape[name][where] = records[name].to_numpy()


def _identified(table: pl.DataFrame, item: str, **columns: pl.Expr) -> pl.DataFrame:
    visit = stable_keys(table["session_id"])
    return table.select(TIME, STEP, **columns).with_columns(
        item=stable_keys(table[item]),
        user=stable_keys(table["user_id"]),
        visit=visit,
        session=np.where(visit == UNKNOWN, UNKNOWN, visit % SESSION_KEYS).astype(np.int32),
    )


def _events(actions: pl.DataFrame) -> pl.DataFrame:
    return _identified(
        actions,
        "item_id",
        price=pl.col("price"),
        days=pl.col("days"),
        kind=pl.col("action").replace_strict(KINDS, return_dtype=pl.Int16),
        detail=pl.col("detail").replace_strict(DETAILS, default=0, return_dtype=pl.Int16),
        place=pl.zeros(pl.len(), pl.Int32),
    )


def _heads(lists: pl.DataFrame) -> pl.DataFrame:
    return _identified(
        lists,
        "destination",
        days=pl.col("check_in").cast(pl.Float64),
        kind=pl.repeat(LIST, pl.len(), dtype=pl.Int16),
        detail=(pl.col("sort").fill_null("") != "").cast(pl.Int16),
        place=pl.col("length"),
    )


def _item_columns(searches: Searches) -> pl.DataFrame:
    impressions = searches.impressions
    buried = ~(shown_positions(searches) > 0) | (shown_positions(searches) > MAX_SHOWN)
    return impressions.select(
        "price", "days", place=pl.col("input_position").fill_null(0)
    ).with_columns(item=stable_keys(impressions["item_id"]), kind=buried.astype(np.int16) * BURIED)


def shown_positions(searches: Searches) -> Longs:
    """Where each item was shown, or 0 if it was left out. A list with no positions is as given."""
    positions = searches.impressions["position"].fill_null(0).to_numpy().astype(np.int64)
    if positions.all():
        return positions
    lengths = searches.lists["length"].to_numpy().astype(np.int64)
    placed = np.diff(offsets_of(positions > 0)[offsets_of(lengths)]) > 0
    return np.where(np.repeat(placed, lengths), positions, rows_of(np.ones_like(lengths), lengths))


def _streams(records: pl.DataFrame, wanted: Bools) -> pl.DataFrame:
    """``stream``, ``record`` and whether it ``asks`` for features, in the order of visibility."""
    user, visit, record = pl.col("user"), pl.col("visit"), pl.col("record").cast(pl.Int64)
    rows = records.lazy().select("user", "visit", "time", "step").with_row_index("record")
    rows = rows.with_columns(wanted=pl.lit(pl.Series(wanted)))
    sign_ins = (
        rows.filter(user != UNKNOWN, visit != UNKNOWN)
        .group_by("visit", stream=user)
        .agg(
            since=pl.col("time").min(),
            since_step=pl.col("step").filter(pl.col("time") == pl.col("time").min()).min(),
        )
        .sort("visit", "since", "since_step", "stream")
        .filter(pl.int_range(pl.len()).over("visit") < MAX_USERS_OF_SESSION)
        .collect()
        .lazy()
    )
    joined = rows.join(sign_ins, on="visit").with_columns(
        asks=pl.col("wanted") & (user == pl.col("stream"))
    )
    # A user's stream has their key. A session's, and a lone list's, have negative ones.
    guests = rows.filter("wanted", visit != UNKNOWN).join(
        sign_ins, left_on=["visit", "user"], right_on=["visit", "stream"], how="anti"
    )
    own_session = (
        rows.join(guests, on="visit", how="semi")
        .join(guests.select("record", asks=True), on="record", how="left")
        .with_columns(stream=-1 - visit, asks=pl.col("asks").fill_null(False))
    )
    sessionless = rows.filter(visit == UNKNOWN, (user != UNKNOWN) | pl.col("wanted")).with_columns(
        stream=pl.when(user != UNKNOWN).then(user).otherwise(-1 - record), asks="wanted"
    )
    always = {"since": pl.lit(NO_TIME, pl.Int64), "since_step": pl.lit(NO_STEP, pl.Int32)}
    columns = ("stream", "time", "step", "since", "since_step", "record", "asks")
    parts = (joined, own_session.with_columns(**always), sessionless.with_columns(**always))
    before = (pl.col("time") < pl.col("since")) | (
        (pl.col("time") == pl.col("since")) & (pl.col("step") < pl.col("since_step"))
    )
    return (
        pl.concat([part.select(columns) for part in parts])
        .with_columns(
            time=pl.max_horizontal("time", "since"),
            step=pl.when(before).then("since_step").otherwise("step"),
            on_time=~before,
        )
        .select("stream", "time", "step", "on_time", "record", "asks")
        .sort("stream", "time", "step", "on_time", "record")
        .select("stream", "record", "asks")
        .collect()
    )
