"""What the visitor did with each item, which items they were shown, and where the visit stands."""

import math

from tripfit.data.arrays import Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import log_of, log_one_plus, log_seconds, ratio
from tripfit.ranker.features.history import index_of, items_of
from tripfit.ranker.features.touches import kind_of
from tripfit.ranker.timeline import CLICK, DAY, FILTER, SHOWN, SORT, Record, Tape

FEATURES = (
    "touched_ago",
    "recency",
    "seconds_since_touch",
    "seconds_since_click",
    "last_kind_here",
    "touched_this_session",
    "images",
    "reads",
    "clicks",
    "searched_for",
    "dwell",
    "booked",
    "times_shown",
    "in_last_list",
    "times_ignored",
    "last_log_place",
    "price_change",
    "reclick_habit",
)
#: These are the same for every item of a list. Trees use them to tell when the others matter.
CONTEXT = (
    "length",
    "sorted",
    "lead_days",
    "last_kind",
    "seconds_since_event",
    "seconds_since_list",
    "events",
    "lists",
    "refinements",
    "touched_here",
    "overlap",
    "last_event_here",
)


@subroutine
def add_touches(rows: Tape, now: Record, touches: Tape) -> None:
    """Counts are in logs, as the first photo says more than the twentieth."""
    for row in rows:
        row.recency = row.touched_this_session = row.booked = row.reclick_habit = 0.0
        row.images = row.reads = row.clicks = row.searched_for = row.dwell = 0.0
    clicks, clicked = 0.0, 0
    for touch in touches:
        clicks += touch.clicks
        clicked += touch.clicks > 0
    for ago in range(len(touches)):
        touch = touches[ago]
        if touch.index < 0:
            continue
        row = rows[touch.index]
        row.booked = log_one_plus(touch.bookings + touch.booked_on_file)
        if math.isnan(touch.events_ago):
            continue
        row.touched_ago, row.recency = ago, 1 / (ago + 1)
        row.seconds_since_touch = log_seconds(touch.time, now.time)
        row.seconds_since_click = log_seconds(touch.click_time, now.time)
        row.last_kind_here, row.touched_this_session = touch.last_kind, touch.this_session
        row.images, row.reads = log_one_plus(touch.images), log_one_plus(touch.reads)
        row.clicks, row.searched_for = log_one_plus(touch.clicks), touch.searches > 0
        row.dwell = log_one_plus(touch.dwell)
        row.reclick_habit = (touch.clicks > 0) * (clicks - clicked) / (clicks + 1)


@subroutine
def add_showings(
    rows: Tape, items: Tape, slots: Longs, tape: Tape, lists: Longs, unit: float
) -> None:
    """An item that was shown before and left alone is less likely to be wanted now."""
    for row in rows:
        row.times_shown = row.in_last_list = row.times_ignored = 0.0
    for ago in range(len(lists)):
        for item in items_of(tape, lists[ago]):
            index = index_of(slots, items, item.item) if item.kind == SHOWN else UNKNOWN
            if index == UNKNOWN:
                continue
            row = rows[index]
            if not row.times_shown:
                row.in_last_list = ago == 0
                row.price_change = row.log_price - log_of(item.price, unit)
                row.last_log_place = log_of(item.place, 1.0)
            row.times_shown += 1
    for row in rows:
        row.times_shown = math.sqrt(row.times_shown)
        row.times_ignored = row.times_shown * math.isnan(row.touched_ago)


@subroutine
def add_context(rows: Tape, now: Record, tape: Tape, events: Longs, lists: Longs) -> None:
    overlap = touched = refinements = last_event_here = 0.0
    for row in rows:
        overlap += row.in_last_list
        touched += not math.isnan(row.touched_ago)
        last_event_here += row.touched_ago == 0 and tape[events[0]].item != UNKNOWN
    for at in events:
        if tape[at].kind == CLICK or tape[at].session != now.session:
            break
        refinements += tape[at].kind == FILTER or tape[at].kind == SORT
    lead_days = math.nan if now.time == NO_TIME else now.days - now.time // DAY
    last_kind = since_event = since_list = math.nan
    if len(events):
        last_kind = kind_of(tape[events[0]])
        since_event = log_seconds(tape[events[0]].time, now.time)
    if len(lists):
        since_list = log_seconds(tape[lists[0]].time, now.time)
    for row in rows:
        row.length, row.sorted, row.lead_days = len(rows), now.detail, lead_days
        row.last_kind, row.last_event_here = last_kind, last_event_here
        row.seconds_since_event, row.seconds_since_list = since_event, since_list
        row.events, row.lists, row.refinements = len(events), len(lists), refinements
        row.touched_here, row.overlap = touched, ratio(overlap, len(rows) * (len(lists) > 0))
