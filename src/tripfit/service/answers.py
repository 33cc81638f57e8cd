"""What the service says back."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tripfit.model.live import RankedItem


class Answer(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A reply, in which a field that has nothing to say is left out."""


class ListAnswer(Answer, kw_only=True):
    """A list, best first."""

    #: Send it back with the clicks and bookings that the list leads to.
    list_id: str
    items: list[RankedItem]
    #: Whether it was made without the sessions and offers that other workers hold.
    degraded: bool
    #: Why the list is less personal than usual, or empty.
    fallback: str | None = None
    arm: str | None = None


class Receipt(Answer, kw_only=True):
    """Everything sent is in the log."""

    accepted: int
    #: Events that had been received before. They count once, and are not among ``accepted``.
    duplicates: int = 0
    #: Accepted events that could not be tied to a visitor or booking, as yet.
    orphans: int = 0


class Budget(Answer, kw_only=True):
    """What a traveller is likely to spend next. Low to high is an 80% interval."""

    user_id: str
    n_bookings: int
    price_low: float | None
    price: float | None
    price_high: float | None
    days_low: float | None
    days: float | None
    days_high: float | None


class Health(Answer, kw_only=True):
    """Whether this worker can do its job."""

    status: Literal["ok", "degraded", "unavailable"]
    model_trained_at: datetime
    problems: list[str]


class Problem(Answer, kw_only=True):
    """Why a request was refused."""

    status_code: int
    detail: str
