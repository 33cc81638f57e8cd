"""Lists that are served together, as records for the log and as answers."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from tripfit.data.log_records import ListServed, Route
from tripfit.data.messages import RankRequest, RecommendRequest
from tripfit.data.vocabulary import stable_key
from tripfit.model.live import RankedList
from tripfit.service.answers import ListAnswer
from tripfit.service.log_writer import Draft

type ListRequest = RankRequest | RecommendRequest


class Visitor[Asked: ListRequest](Struct, gc=False):
    """A request, and whose it is."""

    request: Asked
    user_id: str | None
    arm: str | None = None
    #: Whether the arm is the session's, although the user is known by now.
    signed_in_late: bool = False


class Round[Asked: ListRequest]:
    """A list for each of some visitors, numbered from 0. They may be added in any order."""

    def __init__(
        self, visitors: list[Visitor[Asked]], draft: Draft, now: datetime, degraded: bool
    ) -> None:
        self.visitors: list[Visitor[Asked]] = visitors
        self.draft = draft
        self.now = now
        self.lists: dict[int, tuple[ListServed, RankedList]] = {}
        self._degraded = degraded

    def next_seed(self) -> int:
        """For the exploration of the list that is added next. Its id alone settles the draw."""
        return stable_key(self.draft.next_id())

    def add(self, number: int, route: Route, request: RankRequest, ranked: RankedList) -> None:
        """``request`` is the visitor's as it was scored."""
        visitor = self.visitors[number]
        served = ListServed(
            at=self.now,
            list_id=self.draft.next_id(),
            route=route,
            session_id=request.session_id or None,
            user_id=request.user_id,
            timestamp=request.timestamp or self.now,
            step=request.step,
            check_in=request.check_in,
            sort=request.sort or None,
            context=request.context,
            arm=visitor.arm,
            signed_in_late=visitor.signed_in_late,
            degraded=self._degraded,
            items=ranked.candidates,
            shown=ranked.shown,
            propensities=ranked.propensities,
            steered=ranked.steered,
        )
        self.draft.add(served)
        self.lists[number] = served, ranked

    def answers(self) -> Iterator[ListAnswer]:
        """In order of number."""
        for number in range(len(self.lists)):
            served, ranked = self.lists[number]
            yield ListAnswer(
                list_id=served.list_id,
                items=ranked.items,
                degraded=served.degraded,
                fallback=ranked.fallback,
                arm=served.arm,
            )
