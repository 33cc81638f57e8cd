"""Which records a list may see, in which order, and how to find an item in a list."""

import numpy as np

from tripfit.data.arrays import Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import sort_by
from tripfit.ranker.timeline import (
    HISTORY_SECONDS,
    LIST,
    MAX_EVENTS,
    MAX_LISTS,
    SECOND,
    Record,
    Tape,
)


@subroutine
def recall(tape: Tape, now: Record, start: int, stop: int, lists: np.bool_) -> Longs:
    """The latest events, or lists, of ``tape[start:stop]`` before ``now``, newest first."""
    found = np.empty(stop - start, np.int64)
    count, at = 0, start
    while at < stop:
        record = tape[at]
        following = max(record.place, 0) if record.kind == LIST else 0
        earlier = record.time < now.time or (record.time == now.time and record.step < now.step)
        recent = record.time == NO_TIME or now.time - record.time <= HISTORY_SECONDS * SECOND
        wanted = record.kind == LIST if lists else record.kind > LIST
        if earlier and recent and wanted and at + following < stop:
            count += 1
            found[-count] = at
        at += 1 + following
    found = found[len(found) - count :]
    sort_by(_is_newer, tape, found)
    return found[: MAX_LISTS if lists else MAX_EVENTS]


@subroutine
def _is_newer(tape: Tape, left: int, right: int) -> bool:
    """Order by time, then step. Ties go by content, so that arrival cannot matter."""
    a, b = tape[left], tape[right]
    if a.time != b.time:
        return bool(a.time > b.time)
    if a.step != b.step:
        return bool(a.step > b.step)
    if a.kind == LIST and a.place == b.place and a.place > 0 and a.session == b.session:
        a, b = tape[left + 1], tape[right + 1]
    if a.kind != b.kind:
        return bool(a.kind > b.kind)
    if a.item != b.item:
        return bool(a.item > b.item)
    if a.session != b.session:
        return bool(a.session > b.session)
    return bool(a.detail + a.place > b.detail + b.place or a.price > b.price)


@subroutine
def items_of(tape: Tape, head: int) -> Tape:
    return tape[head + 1 : head + 1 + max(tape[head].place, 0)]


@subroutine
def index_items(items: Tape) -> Longs:
    """A hash table from an item's key to its index in the list."""
    size = 16
    while size < 4 * len(items):
        size *= 2
    slots = np.empty(size, np.int64)
    for slot in range(size):
        slots[slot] = UNKNOWN
    for index in range(len(items)):
        slot = items[index].item & (size - 1)
        while slots[slot] != UNKNOWN and items[slots[slot]].item != items[index].item:
            slot = (slot + 1) & (size - 1)
        slots[slot] = index
    return slots


@subroutine
def index_of(slots: Longs, items: Tape, key: int) -> int:
    slot = key & (len(slots) - 1)
    while slots[slot] != UNKNOWN and items[slots[slot]].item != key:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slots[slot])
