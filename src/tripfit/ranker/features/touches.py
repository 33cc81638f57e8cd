"""What a history says of each item that the traveller viewed, clicked or booked."""

import math

import numpy as np

from tripfit.budget.belief import CLICK_WEIGHT, VIEW_WEIGHT
from tripfit.data.arrays import Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import first_at_least, log_of, ratio
from tripfit.ranker.features.history import items_of, recall
from tripfit.ranker.features.tables import LedgerArrays
from tripfit.ranker.timeline import (
    BOOK,
    CANCEL,
    CLICK,
    DAY,
    IMAGE,
    SEARCH,
    SECOND,
    SHOWN,
    VIEW,
    Record,
    Tape,
)

#: Only the items touched most recently are followed, and only the latest bookings on file.
MAX_TOUCHED = 48
MAX_BOOKINGS = 16
#: A longer pause is a visitor who has walked away, not one who is reading.
MAX_DWELL_SECONDS = 600.0
#: A booking on file is seen only this long after its timestamp. That is often a bare date, or in
#: local time, and so seems to precede the very list that led to it.
FILING_DELAY = 3 * DAY // 2

#: All that a visitor did with one item.
TOUCH = np.dtype(
    [
        *[(name, "i8") for name in ("item", "time", "click_time", "book_time")],
        ("index", "i8"),  # in the list being ranked, or -1
        ("shelf_row", "i8"),  # in the catalogue, or -1
        *[(name, "f8") for name in ("events_ago", "last_kind", "this_session", "dwell")],
        *[(name, "f8") for name in ("images", "reads", "clicks", "searches", "bookings")],
        *[(name, "f8") for name in ("cancellations", "booked_on_file", "interest")],
        # What the item cost then, where it stood, and what its list cost on average.
        *[(name, "f8") for name in ("log_price", "log_days", "place", "list_log_price")],
    ]
)


@subroutine
def look_back(
    tape: Tape, query: Record, ledger: LedgerArrays, unit: float
) -> tuple[Longs, Longs, Tape]:
    """The events, the lists and the touches that a query may see, each newest first."""
    now = tape[query.head]
    events = recall(tape, now, query.events_start, query.events_stop, np.bool_(False))
    lists = recall(tape, now, query.lists_start, query.lists_stop, np.bool_(True))
    touches = np.empty(MAX_TOUCHED + MAX_BOOKINGS, TOUCH)
    count = follow_events(tape, now, events, unit, touches)
    find_in_lists(tape, lists, unit, touches[:count])
    return events, lists, touches[: add_bookings(ledger, query.user, now, touches, count)]


@subroutine
def touch_of(touches: Tape, count: int, item: int, time: int) -> int:
    """The item's row among the first ``count``. If it has none, row ``count`` is made ready."""
    for row in range(count):
        if touches[row].item == item:
            return row
    touch = touches[count]
    touch.item, touch.time, touch.click_time, touch.book_time = item, time, NO_TIME, NO_TIME
    touch.events_ago = touch.last_kind = touch.place = math.nan
    touch.log_price = touch.log_days = touch.list_log_price = math.nan
    touch.this_session = touch.dwell = touch.images = touch.reads = 0.0
    touch.clicks = touch.searches = touch.bookings = 0.0
    touch.cancellations = touch.booked_on_file = 0.0
    return count


@subroutine
def follow_events(tape: Tape, now: Record, events: Longs, unit: float, touches: Tape) -> int:
    """Sum the events by item into ``touches``, newest first, and say how many items there are."""
    count, next_time = 0, now.time
    for ago in range(len(events)):
        event = tape[events[ago]]
        if event.item != UNKNOWN and count < MAX_TOUCHED:
            row = touch_of(touches, count, event.item, event.time)
            touch = touches[row]
            if row == count:
                count += 1
                touch.events_ago, touch.last_kind = ago, kind_of(event)
                touch.this_session = event.session == now.session
            if event.time != NO_TIME:
                touch.dwell += min((next_time - event.time) / SECOND, MAX_DWELL_SECONDS)
            if math.isnan(touch.log_price):
                touch.log_price = log_of(event.price, unit)
            if math.isnan(touch.log_days):
                touch.log_days = log_of(event.days, 1.0)
            _count(event, touch)
        next_time = event.time
    return count


@subroutine
def kind_of(event: Record) -> float:
    """An event's kind, with the kinds of view told apart."""
    return float(VIEW - event.detail if event.kind == VIEW else event.kind)


@subroutine
def _count(event: Record, touch: Record) -> None:
    if event.kind == VIEW:
        touch.images += event.detail == IMAGE
        touch.reads += event.detail != IMAGE
    elif event.kind == CLICK:
        touch.clicks += 1
        touch.click_time = max(touch.click_time, event.time)
    elif event.kind == SEARCH:
        touch.searches += 1
    elif event.kind == CANCEL:
        touch.cancellations += 1
    elif event.kind == BOOK:
        touch.book_time = event.time
        # Time runs backwards here, so a cancellation is met before the booking that it undoes.
        if touch.cancellations:
            touch.cancellations -= 1
        else:
            touch.bookings += 1


@subroutine
def interest(touch: Record) -> float:
    """What a touch says of the traveller, where one booking says 1."""
    bookings = touch.bookings + touch.booked_on_file
    if bookings:
        return float(bookings)
    if touch.clicks:
        return CLICK_WEIGHT
    return VIEW_WEIGHT if touch.images + touch.reads + touch.searches else 0.0


@subroutine
def add_bookings(ledger: LedgerArrays, user: int, now: Record, touches: Tape, count: int) -> int:
    """Add the traveller's bookings on file, but for those that the events already told of."""
    first, stop = first_at_least(ledger.users, user), first_at_least(ledger.users, user + 1)
    stop = first + first_at_least(
        ledger.times[first:stop], max(now.time - FILING_DELAY, NO_TIME) + 1
    )
    for at in range(stop - 1, max(first, stop - MAX_BOOKINGS) - 1, -1):
        row = touch_of(touches, count, ledger.items[at], ledger.times[at])
        touch = touches[row]
        count += row == count
        if touch.book_time != NO_TIME and ledger.times[at] >= touch.book_time - FILING_DELAY:
            continue
        if touch.cancellations:
            touch.cancellations -= 1
            continue
        touch.booked_on_file += 1
        if math.isnan(touch.log_price):
            touch.log_price = ledger.log_prices[at]
        if math.isnan(touch.log_days):
            touch.log_days = ledger.log_days[at]
    return count


@subroutine
def find_in_lists(tape: Tape, lists: Longs, unit: float, touches: Tape) -> None:
    """Note where, and at what price, each touched item stood when it was touched."""
    for head in lists:
        items = items_of(tape, head)
        list_log_price = math.inf
        for touch in touches:
            if not math.isnan(touch.place) or tape[head].time > touch.time:
                continue
            for item in items:
                if item.item == touch.item and item.kind == SHOWN:
                    if list_log_price == math.inf:
                        list_log_price = _mean_log_price(items, unit)
                    touch.place, touch.list_log_price = item.place, list_log_price
                    if math.isnan(touch.log_price):
                        touch.log_price = log_of(item.price, unit)
                    if math.isnan(touch.log_days):
                        touch.log_days = log_of(item.days, 1.0)


@subroutine
def _mean_log_price(items: Tape, unit: float) -> float:
    total = count = 0.0
    for item in items:
        if item.kind == SHOWN and 0 < item.price < math.inf:
            total += log_of(item.price, unit)
            count += 1
    return ratio(total, count)
