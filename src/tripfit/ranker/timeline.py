"""A visitor's past as bytes: what the service stores, and what the features are computed from.

An event is one fixed-width record. A list is one record followed by one for each item. Records hold
ids as ``stable_key`` and nothing from a model, so they outlive a retraining.

A list's history is every packed value, joined in any order, from its own session, from the sessions
in which its user had appeared by then, and from that user's events that name no session. The
features read the part that came strictly before the list, within the three limits below.
"""

import struct
from collections.abc import Iterable, Sequence
from datetime import datetime
from math import nan
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tripfit.data.messages import (
    EPOCH,
    NO_TIME,
    Action,
    Event,
    Item,
    RankRequest,
    as_text,
    microseconds,
)
from tripfit.data.vocabulary import UNKNOWN, stable_key

#: Changes with the layout of a record, so that a store can tell stale bytes.
TIMELINE_FORMAT = 1
#: Older events and lists are forgotten.
HISTORY_SECONDS = 7 * 86_400
#: Only the latest so many events, and lists, are read. A store may drop the others.
MAX_EVENTS = 256
MAX_LISTS = 8
#: An item placed lower than this is not remembered as shown.
MAX_SHOWN = 50

RECORD = np.dtype(
    [
        ("item", "<i8"),  # of a list: its destination
        ("price", "<f8"),
        ("days", "<f8"),  # of a list: its check-in, in days since 1970
        ("place", "<i4"),  # of an item: its input position, or 0; of a list: how many items follow
        ("session", "<i4"),
        ("time", "<i8"),  # microseconds since 1970
        ("step", "<i4"),
        ("kind", "<i2"),
        ("detail", "<i2"),  # of a list: 1 if the visitor sorted it
    ]
)
type Tape = NDArray[np.void]
#: One element of a tape. Inside a kernel its fields are attributes.
type Record = Any

SHOWN, BURIED, LIST, VIEW, CLICK, BOOK, CANCEL, SEARCH, FILTER, SORT = range(10)
KINDS: dict[Action, int] = {
    "view": VIEW,
    "click": CLICK,
    "book": BOOK,
    "cancel": CANCEL,
    "search": SEARCH,
    "filter": FILTER,
    "sort": SORT,
}
IMAGE, INFO, RATING, DEALS = range(1, 5)
DETAILS: dict[str | None, int] = {"image": IMAGE, "info": INFO, "rating": RATING, "deals": DEALS}

#: A missing step comes before all others, as a missing time does.
NO_STEP = -(2**31)
MAX_STEP = 2**31 - 1
SECOND = 1_000_000
DAY = 86_400 * SECOND
#: A session's key only has to tell it from the same traveller's other sessions.
SESSION_KEYS = 2**31 - 1

_pack_record = struct.Struct("<qddiiqihh").pack
_pack_item = struct.Struct("<8sddi20x").pack
_FIRST_DAY = EPOCH.toordinal()
#: The packed keys of the first items seen, which are mostly those seen most. Looking one up takes
#: a third of the time of making it. None is evicted, so a large catalogue causes no churn.
_item_keys: dict[str, bytes] = {}
_KEYS_KEPT = 2**15


class LiveList(Struct, gc=False):
    """A list to score now."""

    request: RankRequest
    history: bytes
    #: The list's own record, then one for each of its items.
    packed: bytes

    @classmethod
    def of(cls, request: RankRequest, history: bytes) -> Self:
        return cls(request, history, _pack_placed(request, enumerate(request.items, 1)))


def pack_event(event: Event) -> bytes:
    """One event. A cancellation undoes a booking only if it names the item."""
    return _pack_record(
        UNKNOWN if event.item_id is None else stable_key(event.item_id),
        nan if event.price is None else event.price,
        nan if event.days is None else event.days,
        0,
        _session_key(event.session_id),
        _time(event.timestamp),
        _step(event.step),
        KINDS[event.action],
        DETAILS.get(event.detail, 0),
    )


def pack_list(request: RankRequest, shown: Sequence[int] | None = None) -> bytes:
    """A list that was served. ``shown`` has the indices of ``request.items``, top first."""
    top = range(len(request.items))[:MAX_SHOWN] if shown is None else sorted(shown[:MAX_SHOWN])
    return _pack_placed(request, [(index + 1, request.items[index]) for index in top])


def _pack_placed(request: RankRequest, items: Iterable[tuple[int, Item]]) -> bytes:
    """A list's own record, then those of some items, each with its place in the caller's order."""
    records = [
        _pack_item(
            _item_keys.get(item.item_id) or _item_key(item.item_id),
            nan if item.price is None else item.price,
            nan if item.days is None else item.days,
            place,
        )
        for place, item in items
    ]
    destination = request.context.get("destination") if request.context else None
    head = _pack_record(
        UNKNOWN if destination is None else stable_key(as_text(destination)),
        nan,
        nan if request.check_in is None else request.check_in.toordinal() - _FIRST_DAY,
        len(records),
        _session_key(request.session_id),
        _time(request.timestamp),
        _step(request.step),
        LIST,
        bool(request.sort),
    )
    return head + b"".join(records)


def _item_key(item_id: str) -> bytes:
    key = stable_key(item_id).to_bytes(8, "little")
    if len(_item_keys) < _KEYS_KEPT:
        _item_keys[item_id] = key
    return key


def _session_key(session_id: str | None) -> int:
    return UNKNOWN if session_id is None else stable_key(session_id) % SESSION_KEYS


def _time(instant: datetime | None) -> int:
    return NO_TIME if instant is None else microseconds(instant)


def _step(step: int | None) -> int:
    return NO_STEP if step is None else min(max(step, NO_STEP), MAX_STEP)
