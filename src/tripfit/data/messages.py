"""What callers tell tripfit, alike in Python, over HTTP and in the service's log."""

from datetime import UTC, date, datetime, timedelta
from operator import attrgetter
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tripfit.errors import DataError

MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 20_000
MAX_ITEMS = 20_000
MAX_BATCH = 20_000
MAX_ATTRIBUTES = 256
MAX_K = 5_000
#: Far above any price in any currency, and far below where float32 arithmetic overflows.
MAX_NUMBER = 1e15

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_INSTANT = datetime(2200, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
#: In microseconds since 1970, the time of what has none. It is earlier than any other.
NO_TIME = -(2**62)

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Label = Annotated[str, Meta(max_length=1_000)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Money = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
Days = Annotated[float, Meta(ge=0, le=100_000)]
Step = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Instant = Annotated[datetime, Meta(tz=True)]

Action = Literal["view", "click", "book", "cancel", "search", "filter", "sort"]
Attributes = Annotated[dict[Id, Number | bool | Text | None], Meta(max_length=MAX_ATTRIBUTES)]


class Message(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A message in which a misspelt field is an error."""


class Item(Message, kw_only=True):
    """One candidate of a list to rank."""

    item_id: Id
    price: Money | None = None
    days: Days | None = None
    margin: Number | None = None
    bid: Money | None = None
    supplier_id: Id | None = None
    available: bool | None = None
    attributes: Attributes | None = None


class Event(Message, kw_only=True):
    """Something that a visitor did."""

    action: Action
    session_id: Id | None = None
    user_id: Id | None = None
    event_id: Id | None = None
    timestamp: Instant | None = None
    step: Step | None = None
    item_id: Id | None = None
    list_id: Id | None = None
    booking_id: Id | None = None
    price: Money | None = None
    days: Days | None = None
    detail: Text | None = None

    def __post_init__(self) -> None:
        _require_plausible(self.timestamp, "timestamp")


class Offer(Message, kw_only=True):
    """Today's terms for an item. The last five fields describe one that the catalogue lacks."""

    item_id: Id
    price: Money | None = None
    available: bool | None = None
    margin: Number | None = None
    bid: Money | None = None
    supplier_id: Id | None = None
    check_in: date | None = None
    expires_at: Instant | None = None
    name: Label | None = None
    days: Days | None = None
    destination: Label | None = None
    tags: Annotated[list[Label], Meta(max_length=MAX_ATTRIBUTES)] | None = None
    description: Text | None = None


#: What an offer may say in words. They are the item's own, whichever supplier states them.
WORDS = ("name", "destination", "tags", "description")
words_of = attrgetter(*WORDS)
#: The service keeps this as the only words of an offer for an item that its catalogue lists.
CATALOGUED = ""


class RankRequest(Message, kw_only=True):
    """A list to re-order, with its items in the caller's order."""

    session_id: Id
    items: Annotated[list[Item], Meta(max_length=MAX_ITEMS)]
    user_id: Id | None = None
    timestamp: Instant | None = None
    step: Step | None = None
    check_in: date | None = None
    sort: Label | None = None
    #: Attributes of the search, such as the device. ``destination`` is understood as such.
    context: Attributes | None = None
    explain: bool = False

    def __post_init__(self) -> None:
        _require_plausible(self.timestamp, "timestamp")


class RecommendRequest(Message, kw_only=True):
    """A request for the best items of the whole catalogue."""

    user_id: Id | None = None
    session_id: Id | None = None
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 10
    destination: Label | None = None
    max_price: Money | None = None
    max_days: Days | None = None
    check_in: date | None = None
    explain: bool = False


class EventBatch(Message, kw_only=True):
    """Events in any order. All are accepted, or none."""

    events: Annotated[list[Event], Meta(max_length=MAX_BATCH)]


class OfferBatch(Message, kw_only=True):
    """Offers, of which a later one replaces an earlier one for its item, supplier and check-in."""

    offers: Annotated[list[Offer], Meta(max_length=MAX_BATCH)]


def parse[Parsed](kind: type[Parsed], value: object) -> Parsed:
    """Build a message from dicts and lists, with the checks that HTTP applies.

    A message's own constructor checks no types or limits, so one that is passed in is checked too.
    """
    try:
        return msgspec.convert(msgspec.to_builtins(value), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise DataError(f"{error}.") from None


def microseconds(instant: datetime) -> int:
    """The exact time since 1970."""
    return (instant - EPOCH) // MICROSECOND


def as_text(value: float | bool | str) -> str:
    """A JSON value as a file would spell it, so that ``7`` names the category ``"7"``."""
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _require_plausible(instant: datetime | None, field: str) -> None:
    if instant is not None and not (instant.tzinfo and EPOCH <= instant < _LAST_INSTANT):
        raise DataError(f"Expected `{field}` to have a UTC offset and lie between 1970 and 2200")
