"""Filling in what an event leaves out, once, so that the log and the live state agree on it."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from tripfit.data.log_records import ListServed
from tripfit.data.messages import MICROSECOND, Event
from tripfit.recommender.recommender import Recommender
from tripfit.service.log_writer import find_list


def complete(
    events: Sequence[Event], now: datetime, log: Path, recommender: Recommender | None
) -> list[Event]:
    """Give each event a time, and what its list or its trained booking says of it."""
    find = lru_cache(maxsize=16)(partial(find_list, log))
    completed = []
    for index, event in enumerate(events):
        if event.timestamp is None:
            event = replace(event, timestamp=now + index * MICROSECOND)
        if event.list_id and (event.action == "book" or event.session_id is None):
            event = _from_list(event, find(event.list_id))
        if event.action == "cancel" and event.booking_id and not event.user_id and recommender:
            event = _from_booking(event, recommender.booking(event.booking_id))
        completed.append(event)
    return completed


def _from_list(event: Event, served: ListServed | None) -> Event:
    if served is None:
        return event
    event = replace(
        event,
        session_id=event.session_id or served.session_id,
        user_id=event.user_id or served.user_id,
    )
    item = next((item for item in served.items if item.item_id == event.item_id), None)
    if item is None or event.action != "book":
        return event
    return replace(
        event,
        price=item.price if event.price is None else event.price,
        days=item.days if event.days is None else event.days,
    )


def _from_booking(cancel: Event, booking: tuple[str, str] | None) -> Event:
    if booking is None:
        return cancel
    user_id, item_id = booking
    return replace(cancel, user_id=user_id, item_id=cancel.item_id or item_id)
