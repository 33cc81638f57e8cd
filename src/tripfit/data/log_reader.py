"""The service's log as the canonical tables, ready to train on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from tripfit.data import log_records
from tripfit.data.journal import counted
from tripfit.data.log_records import EventsReceived, Header, ListServed, Place
from tripfit.data.log_tables import (
    AttributeCells,
    event_rows,
    impression_rows,
    list_rows,
    serving_rows,
)
from tripfit.data.messages import EPOCH, MICROSECOND, Event
from tripfit.data.outcomes import known_user, link_to_lists, link_to_users_lists
from tripfit.data.tables import (
    ACTIONS,
    BOOKINGS,
    IMPRESSIONS,
    LISTS,
    SERVINGS,
    WHEN,
    Deal,
    Searches,
    conform,
)
from tripfit.progress import notices, task

#: A list with no click yet, served this shortly before the log ends, may still get one.
CLICK_WINDOW = timedelta(minutes=1)

_BLOCK_ROWS = 100_000
_SHOWN = ["list_id", "item_id"]


@dataclass(frozen=True)
class ServiceLog:
    """Everything that training and estimation need from the service."""

    searches: Searches
    #: The bookings of known travellers, once each, the cancelled ones marked.
    bookings: pl.DataFrame
    #: Every booking id that was cancelled, whether or not the booking itself is in this log.
    cancelled_ids: pl.Series


def is_service_log(path: Path) -> bool:
    """Whether ``path`` is one of the service's files, or a folder that has some."""
    if path.is_dir():
        return any(map(Place.of_file, path.iterdir()))
    if Place.of_file(path):
        return True
    with path.open("rb") as file:
        return file.read(len(log_records.SIGNATURE)) == log_records.SIGNATURE


def read_service_log(paths: Path | Iterable[Path]) -> ServiceLog:
    """Read log files and folders of them. The service may still be writing."""
    gathered = _Gathered()
    files = _files([paths] if isinstance(paths, Path) else paths)
    with task("Reading the service's log", len(files)) as advance:
        for file in files:
            gathered.read(file)
            advance(1)
    lists, impressions, events = gathered.tables()

    events = _with_lists(_once_each(events), lists)
    events = _with_cancellations(events)
    return ServiceLog(
        _searches(lists, impressions, events, gathered),
        _bookings(events, lists),
        events.filter(pl.col("action") == "cancel")["booking_id"].drop_nulls().unique().sort(),
    )


def _files(paths: Iterable[Path]) -> list[Path]:
    """Each file once, though it be named twice or also lie there compressed."""
    files: dict[Place | Path, Path] = {}
    for path in paths:
        for file in filter(Place.of_file, sorted(path.iterdir())) if path.is_dir() else [path]:
            files.setdefault(Place.of_file(file) or file.resolve(), file)
    return sorted(files.values(), key=lambda file: file.name)


class _Gathered:
    """The records read so far, turned into columns before they pile up as Python objects."""

    def __init__(self) -> None:
        self.end = EPOCH
        self.booking_window = timedelta(0)
        self.deals = [Deal("", {})]
        self.servings: list[pl.DataFrame] = []
        self._served: list[ListServed] = []
        self._dealt: list[tuple[int, bool]] = []
        self._events: list[Event] = []
        self._pending_rows = 0
        self._blocks: list[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]] = []
        self._contexts = AttributeCells([*LISTS, "at"], ["destination"])
        self._attributes = AttributeCells(IMPRESSIONS)

    def read(self, file: Path) -> None:
        deal = 0, False
        for _, _, record in log_records.read_records(file):
            self.end = max(self.end, record.at)
            if isinstance(record, ListServed) and record.items:
                self._served.append(record)
                self._dealt.append(deal)
                self._pending_rows += len(record.items)
            elif isinstance(record, EventsReceived):
                self._events += record.events
                self._pending_rows += len(record.events)
            elif isinstance(record, Header):
                self.booking_window = timedelta(days=record.booking_window_days)
                deal = self._deal_of(record), record.experiment is not None
            if self._pending_rows >= _BLOCK_ROWS:
                self._convert()

    def tables(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        self._convert()
        lists, impressions, events = map(pl.concat, zip(*self._blocks, strict=True))
        return (
            lists.with_columns(self._contexts.columns()),
            impressions.with_columns(self._attributes.columns()),
            events,
        )

    def _deal_of(self, header: Header) -> int:
        total = sum(header.arms.values())
        shares = {name: weight / total for name, weight in header.arms.items() if weight}
        if (deal := Deal(header.experiment or "", shares)) not in self.deals:
            self.deals.append(deal)
        return self.deals.index(deal)

    def _convert(self) -> None:
        served = self._served
        self.servings.append(serving_rows(served, self._dealt))
        self._blocks.append((list_rows(served), impression_rows(served), event_rows(self._events)))
        self._contexts.add([record.context for record in served])
        self._attributes.add([item.attributes for record in served for item in record.items])
        self._served, self._dealt, self._events, self._pending_rows = [], [], [], 0


def _once_each(events: pl.DataFrame) -> pl.DataFrame:
    """Events in time order, with only the earliest of each that was sent more than once."""
    events = events.sort(*WHEN, pl.exclude(WHEN))
    once = events.filter(pl.col("identity").is_null() | pl.col("identity").is_first_distinct())
    if repeats := events.height - once.height:
        notices.info(f"Left out {repeats:,} repeats of events that the log already had.")
    return once.with_row_index("event")


def _with_lists(events: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Give an event that names only its list the list's visitor, if another host served it."""
    visitors = lists.select("list_id", its_session="session_id", its_user="user_id")
    orphans = events.drop_nulls("list_id").join(visitors, on="list_id", how="anti").height
    if orphans:
        notices.warning(f"{orphans:,} events name a list that is not in this log.")
    unplaced = pl.col("session_id").is_null()
    return events.join(visitors, on="list_id", how="left", maintain_order="left").with_columns(
        session_id=pl.coalesce("session_id", "its_session"),
        user_id=pl.coalesce("user_id", pl.when(unplaced).then("its_user")),
    )


def _with_cancellations(events: pl.DataFrame) -> pl.DataFrame:
    """Mark the bookings that were cancelled, and tell each cancellation whose booking it was."""
    books = events.filter(pl.col("action") == "book")
    cancels = events.filter(pl.col("action") == "cancel")
    # Without a booking id, a cancellation is of that visitor's latest earlier booking of the item.
    pairs = [cancels.join(books, on="booking_id", suffix="_booked")]
    for visitor in ("session_id", "user_id"):
        unnamed = cancels.filter(pl.col("booking_id").is_null())
        earlier = unnamed.join(books, on=[visitor, "item_id"], suffix="_booked")
        pairs.append(earlier.filter(pl.col("timestamp_booked") <= pl.col("timestamp")))
    undone = (
        pl.concat(pair.select("event", "event_booked") for pair in pairs).group_by("event").max()
    )
    inherited = ("session_id", "user_id", "item_id")
    theirs = books.select(pl.col("event", "timestamp", *inherited).name.suffix("_booked"))
    # As in the live state: only one that could not stand alone is completed, and put after it.
    bare = pl.col("item_id").is_null() | pl.coalesce("session_id", "user_id").is_null()
    after = pl.when(bare).then(pl.col("timestamp_booked") + MICROSECOND)
    matches = undone.join(theirs, on="event_booked")
    return (
        events.join(matches, on="event", how="left")
        .with_columns(
            *(pl.coalesce(name, pl.when(bare).then(f"{name}_booked")) for name in inherited),
            timestamp=pl.max_horizontal("timestamp", after),
            cancelled=pl.col("event").is_in(undone["event_booked"].implode()),
        )
        .sort(*WHEN, "event")
    )


def _unlabelled(
    lists: pl.DataFrame, impressions: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both tables in their canonical order."""
    lengths = impressions.group_by("list_id").len("length")
    lists = lists.join(lengths, on="list_id").sort(*WHEN, "list_id")
    impressions = lists.select("list_id").join(
        impressions, on="list_id", maintain_order="left_right"
    )
    return conform(lists, LISTS), conform(impressions, IMPRESSIONS)


def _outcomes(
    lists: pl.DataFrame, impressions: pl.DataFrame, events: pl.DataFrame, window: timedelta
) -> pl.DataFrame:
    """For each impression, true if it was clicked or booked, and otherwise null.

    A booking counts as a click, and still does once it is cancelled.
    """
    actions = events.with_columns(detail=pl.when("cancelled").then(pl.lit("cancelled")))
    log = Searches(lists, impressions, actions.select(*ACTIONS))
    linked = link_to_users_lists(replace(log, actions=link_to_lists(log)), window)
    is_booking = (pl.col("action") == "book") & pl.col("detail").is_null()
    if unlisted := linked.filter(is_booking).join(impressions, on=_SHOWN, how="anti").height:
        notices.info(f"No list in this log led to {counted(unlisted, 'booking')}.")
    labels = (
        linked.filter(pl.col("action").is_in(["click", "book"]))
        .group_by(_SHOWN)
        .agg(clicked=True, booked=pl.when(is_booking.any()).then(True))
    )
    return impressions.select(_SHOWN).join(labels, on=_SHOWN, how="left", maintain_order="left")


def _searches(
    lists: pl.DataFrame, impressions: pl.DataFrame, events: pl.DataFrame, gathered: _Gathered
) -> Searches:
    """Label the lists. "No" is said only of one that is old enough for a yes to have arrived."""
    lists, impressions = _unlabelled(lists, impressions)
    outcomes = _outcomes(lists, impressions, events, gathered.booking_window)
    age = pl.lit(gathered.end) - pl.min_horizontal("timestamp", "at")
    has_click = pl.col("list_id").is_in(outcomes.filter("clicked")["list_id"].implode())
    is_recent = pl.col("list_id").is_in(lists.filter(age < CLICK_WINDOW)["list_id"].implode())
    lists = lists.with_columns(
        labelled=has_click | ~is_recent,
        settled=age >= gathered.booking_window,
        randomised=False,
    ).drop("at")
    known = lists.select(clicked="labelled", booked="settled")[
        np.repeat(np.arange(lists.height), lists["length"])
    ]
    impressions = impressions.with_columns(
        pl.coalesce(outcomes[label], pl.when(known[label]).then(False)) for label in known.columns
    )
    servings = pl.concat(gathered.servings).with_columns(is_recent=is_recent).select(*SERVINGS)
    return Searches(lists, impressions, events.select(*ACTIONS), servings, gathered.deals)


def _bookings(events: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Bookings with their traveller, who may have signed in elsewhere in the session."""
    books = events.filter(pl.col("action") == "book")
    bookings = books.with_columns(known_user(lists, events)).drop_nulls(["user_id", "item_id"])
    if nameless := books.height - bookings.height:
        notices.info(
            f"{nameless:,} bookings in the service's log lack a user or an item. They count for "
            "their list, and for no traveller."
        )
    return conform(bookings.select(name for name in BOOKINGS if name in bookings), BOOKINGS)
