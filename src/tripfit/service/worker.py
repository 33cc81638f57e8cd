"""One serving process: the engine, its link to the other workers, and its chores."""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from tripfit.data.messages import EventBatch, OfferBatch, RankRequest, RecommendRequest
from tripfit.progress import notices
from tripfit.service import metrics
from tripfit.service.answers import Budget, Health, ListAnswer, Receipt
from tripfit.service.engine import Engine
from tripfit.service.log_writer import Unavailable
from tripfit.service.reloading import ModelFiles, stocked
from tripfit.service.settings import ServeSettings
from tripfit.service.state import keys_of

if TYPE_CHECKING:
    from tripfit.service.relay import Relay
    from tripfit.service.shared import Shared

CHORE_SECONDS = 0.25
SYNC_SECONDS = 1.0
#: No time zone is further behind than this, so an earlier check-in is past everywhere.
_YESTERDAY = timedelta(days=1)
_EXPIRIES_AT_ONCE = 200
_BYTES_PER_OFFER = 200

type Chore = Callable[[], Awaitable[None]]


class Worker:
    """What the routes call."""

    def __init__(self, model: Path, settings: ServeSettings, board: Path | None = None) -> None:
        self.files = ModelFiles(model, settings)
        main, arm_models = self.files.load_all()
        self.engine = Engine(main, settings, arm_models=arm_models)
        self.shared: Shared | None = None
        self._relay: Relay | None = None
        if settings.redis is not None:
            from tripfit.service import relay, shared

            self.shared = shared.Shared(self.engine, settings.redis)
            self._relay = relay.Relay(self.engine, self.shared)
        self._board = metrics.Noticeboard(board) if board else None
        self._failing: set[Chore] = set()
        self._synced = self.engine.log.place
        #: ``log.bytes_written`` at the last snapshot. A tail read at the start counts as written.
        self._snapshot_at = -self.engine.snapshots.tail_bytes

    async def rank(self, request: RankRequest) -> ListAnswer:
        """Re-order a list by what its visitor has done, and leave out what cannot be booked."""
        if self._relay is None:
            return self.engine.rank(request)
        return await self._relay.ranks.join(request, len(request.items))

    async def recommend(self, request: RecommendRequest) -> ListAnswer:
        """The best bookable items of the whole catalogue for a traveller or a session."""
        if self._relay is None:
            return self.engine.recommend(request)
        return await self._relay.recommendations.join(request, request.k)

    async def events(self, batch: EventBatch) -> Receipt:
        """Report what visitors did. A retried event counts once, and order does not matter."""
        if self._relay is None:
            return self.engine.record(batch.events)
        return await self._relay.events.join(batch.events, len(batch.events))

    async def offers(self, batch: OfferBatch) -> Receipt:
        """Change prices and availability, or add items. The very next list follows."""
        if self._relay is None:
            return self.engine.offer(batch.offers)
        return await self._relay.offers.join(batch.offers, len(batch.offers))

    async def budget(self, user_id: str) -> Budget:
        if self.shared is not None:
            await self.shared.pull(keys_of(None, user_id))
        return self.engine.budget(user_id)

    def health(self) -> Health:
        problems = sorted(set(self.files.refusals.values()))
        if self.shared is not None and not self.shared.whole:
            problems.append("Redis is being refilled." if self.shared.up else "Redis is down.")
        if self._failing:
            problems.append("Housekeeping is failing. The service's standard error says why.")
        fault = self.engine.log.fault
        return Health(
            status="unavailable" if fault else "degraded" if problems else "ok",
            model_trained_at=self.engine.contenders[None].model.trained_at,
            problems=[fault, *problems] if fault else problems,
        )

    def scrape(self) -> bytes:
        own = list(self._samples())
        return metrics.exposition(self._board.read(own) if self._board else {"": own})

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Do the chores for as long as this is open, then put everything away."""
        chores = [
            self._repeat(CHORE_SECONDS, lambda: self.files.refresh(self.engine)),
            self._repeat(CHORE_SECONDS, self._snapshot_if_due),
            self._repeat(SYNC_SECONDS, self._tidy),
            self._repeat(SYNC_SECONDS, self._sync),
        ]
        if self.shared is not None:
            await self.shared.beat()
            chores.append(self._repeat(CHORE_SECONDS, self.shared.beat))
        for arm, (model, policy, _) in self.engine.contenders.items():
            self.engine.contenders[arm] = await stocked(self.engine, model, policy)
        gc.freeze()  # the collector would otherwise walk the libraries' objects during a request
        tasks = list(map(asyncio.create_task, chores))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._attempt(self._sync)
            await self._attempt(self._snapshot)
            if self.shared is not None:
                await self.shared.close()
            self.engine.close()
            gc.unfreeze()

    async def _repeat(self, seconds: float, chore: Chore) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self._attempt(chore)

    async def _attempt(self, chore: Chore) -> None:
        """A chore that fails, on a full disk say, must not end the chores or the shutdown."""
        try:
            await chore()
            self._failing.discard(chore)
        except Exception as error:
            self._failing.add(chore)
            notices.warning(f"Housekeeping failed, and will be tried again: {error!r}")

    async def _tidy(self) -> None:
        now, state = self.engine.clock(), self.engine.state
        self.engine.log.review(now)
        if self.engine.log.fault:  # a load balancer sends nothing until /healthz has recovered
            with suppress(Unavailable):
                self.engine.record([])
        for store in (state.sessions, state.bookings):
            while store.expire(now.timestamp(), _EXPIRIES_AT_ONCE) == _EXPIRIES_AT_ONCE:
                await asyncio.sleep(0)
        state.offers.forget_before((now - _YESTERDAY).date())
        if self.shared is not None and self.shared.up:
            await self.shared.forget_offers_before((now - _YESTERDAY).date())
        if self._board is not None:
            self._board.post(list(self._samples()))

    async def _sync(self) -> None:
        if (place := self.engine.log.place) != self._synced:
            await asyncio.to_thread(self.engine.log.sync, self._synced)
            self._synced = place

    async def _snapshot_if_due(self) -> None:
        """Once the tail outweighs the state: so snapshots cost a fixed share of the writing."""
        state = self.engine.state
        size = state.sessions.size + state.bookings.size + _BYTES_PER_OFFER * len(state.offers)
        tail = self.engine.log.bytes_written - self._snapshot_at
        if tail >= max(self.engine.settings.log_megabytes * 2**20, 2 * size):
            await self._attempt(self._snapshot)  # so that a failure stands until one succeeds

    async def _snapshot(self) -> None:
        self._snapshot_at = self.engine.log.bytes_written
        await self.engine.snapshots.save(self.engine.state, self.engine.log.place)

    def _samples(self) -> Iterator[metrics.Sample]:
        engine, state = self.engine, self.engine.state
        yield from engine.tally.samples()
        for arm, contender in engine.contenders.items():
            age = engine.clock() - contender.model.trained_at
            yield "model_age_seconds", "", (arm or "",), age.total_seconds()
        for name, store in (("sessions", state.sessions), ("bookings", state.bookings)):
            for cause, count in store.evictions.items():
                yield "evictions", "_total", (name, cause), count
        yield "log_bytes", "_total", (), engine.log.bytes_written
        yield "sessions", "", (), len(state.sessions.folders)
        yield "session_bytes", "", (), state.sessions.size
        yield "offers", "", (), len(state.offers)
        if self.shared is not None:
            yield "redis_up", "", (), float(self.shared.up)
