"""Requests where Redis is shared: learn what the other workers know, answer, then tell them.

Requests that arrive together share those two round trips.
"""

from collections.abc import Callable, Iterable
from functools import partial

from tripfit.data.messages import Event, Offer, RankRequest, RecommendRequest
from tripfit.service.answers import ListAnswer, Receipt
from tripfit.service.bulk import Gathering, outcomes
from tripfit.service.engine import Engine
from tripfit.service.log_writer import Unavailable
from tripfit.service.rounds import ListRequest
from tripfit.service.shared import Shared
from tripfit.service.state import BOOKING, keys_of


class Relay:
    """The engine's four kinds of request, each to be joined."""

    def __init__(self, engine: Engine, shared: Shared) -> None:
        self._engine = engine
        self._shared = shared
        self.ranks = Gathering(self._rank)
        self.recommendations = Gathering(self._recommend)
        self.events = Gathering(self._record)
        self.offers = Gathering(self._offer)

    async def _rank(self, requests: list[RankRequest]) -> list[ListAnswer | Exception]:
        degraded = await self._recall(requests)
        return await self._told(partial(self._engine.rank_each, degraded=degraded), requests)

    async def _recommend(self, requests: list[RecommendRequest]) -> list[ListAnswer | Exception]:
        degraded = await self._recall(requests)
        return await self._told(partial(self._engine.recommend_each, degraded=degraded), requests)

    async def _record(self, batches: list[list[Event]]) -> list[Receipt | Exception]:
        now = self._engine.clock()
        keys = {
            key
            for events in batches
            for event in self._engine.completed(events, now)
            for key in keys_of(event.session_id, event.user_id, event.booking_id)
        }
        await self._require(keys)
        receipts = await self._told(partial(map, self._engine.record), batches)
        # Another worker may have taken a booking's other half at this very moment.
        bookings = [key for key in keys if key[0] == BOOKING]
        if bookings and await self._shared.pull(bookings):
            for key in bookings:
                self._engine.state.pair(key, self._engine.clock().timestamp())
            await self._shared.push()
        return receipts

    async def _offer(self, batches: list[list[Offer]]) -> list[Receipt | Exception]:
        await self._require(())
        return await self._told(partial(map, self._engine.offer), batches)

    async def _recall(self, requests: Iterable[ListRequest]) -> bool:
        """Fetch what is known of the visitors, and say whether their lists will be degraded."""
        await self._shared.pull(
            {key for request in requests for key in keys_of(request.session_id, request.user_id)}
        )
        return not self._shared.whole

    async def _require(self, keys: Iterable[str]) -> None:
        """Refuse writes that the other workers could not learn of, before they reach the log."""
        if not await self._shared.pull(keys):
            raise Unavailable("Redis is down, so this could not be shared. Send it again later.")

    async def _told[Asked, Answered](
        self, in_bulk: Callable[[list[Asked]], Iterable[Answered]], requests: list[Asked]
    ) -> list[Answered | Exception]:
        """The outcomes, once the other workers can know of them."""
        done = list(outcomes(in_bulk, requests))
        await self._shared.push()
        return done
