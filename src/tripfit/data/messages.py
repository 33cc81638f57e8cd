"""What callers tell tripfit, alike in Python, over HTTP and in the service's log."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Action = Literal["view", "click", "book", "cancel", "search", "filter", "sort"]
Attributes = dict[str, float | bool | str | None]


class Message(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A message in which a misspelt field is an error."""


class Item(Message, kw_only=True):
    """One candidate of a list to rank."""

    item_id: str
    price: float | None = None
    days: float | None = None
    margin: float | None = None
    bid: float | None = None
    supplier_id: str | None = None
    available: bool | None = None
    attributes: Attributes | None = None


class Event(Message, kw_only=True):
    """Something that a visitor did."""

    action: Action
    session_id: str | None = None
    user_id: str | None = None
    event_id: str | None = None
    timestamp: datetime | None = None
    step: int | None = None
    item_id: str | None = None
    list_id: str | None = None
    booking_id: str | None = None
    price: float | None = None
    days: float | None = None
    detail: str | None = None


class Offer(Message, kw_only=True):
    """Today's terms for an item. The last five fields describe one that the model never saw."""

    item_id: str
    price: float | None = None
    available: bool | None = None
    margin: float | None = None
    bid: float | None = None
    supplier_id: str | None = None
    check_in: date | None = None
    expires_at: datetime | None = None
    name: str | None = None
    days: float | None = None
    destination: str | None = None
    tags: list[str] | None = None
    description: str | None = None


class RankRequest(Message, kw_only=True):
    """A list to re-order, with its items in the caller's order."""

    session_id: str
    items: list[Item]
    user_id: str | None = None
    timestamp: datetime | None = None
    step: int | None = None
    check_in: date | None = None
    sort: str | None = None
    #: Attributes of the search, such as the device. ``destination`` is understood as such.
    context: Attributes | None = None
    explain: bool = False


class RecommendRequest(Message, kw_only=True):
    """A request for the best items of the whole catalogue."""

    user_id: str | None = None
    session_id: str | None = None
    k: int = 10
    destination: str | None = None
    max_price: float | None = None
    max_days: float | None = None
    check_in: date | None = None
    explain: bool = False
