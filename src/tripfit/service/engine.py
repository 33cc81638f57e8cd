"""The service without HTTP. Every request is in the log before it changes anything or is answered.

One thread must make all the calls.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import starmap
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from tripfit.data.log_records import EventsReceived, ListServed, OffersReceived, Route
from tripfit.data.messages import (
    EPOCH,
    MICROSECOND,
    Event,
    Item,
    Offer,
    RankRequest,
    RecommendRequest,
    microseconds,
)
from tripfit.data.vocabulary import stable_key
from tripfit.errors import TripfitError
from tripfit.market.arms import assign
from tripfit.market.policy import Policy
from tripfit.market.storefront import Storefront
from tripfit.model.live import RankedList, on_offer, rank_lists, recommend_list
from tripfit.model.model import Model, load
from tripfit.ranker.timeline import LiveList
from tripfit.recommender.recommender import Recommender
from tripfit.service import store
from tripfit.service.answers import Budget, ListAnswer, Receipt
from tripfit.service.completion import complete
from tripfit.service.log_writer import Draft, LogWriter, claim_folder
from tripfit.service.metrics import Tally
from tripfit.service.settings import ServeSettings
from tripfit.service.snapshots import Snapshots
from tripfit.service.state import State, delay_after, history

#: A list with no timestamp follows all its visitor's events, even from a clock this far ahead.
CLOCK_SKEW = 86_400 * 10**6  # µs
#: How many lists, and how much of each, the console may borrow.
SAMPLES, SAMPLE_ITEMS = 50, 25


class NoRecommender(TripfitError):
    """A request that only a model trained on bookings could answer."""


class Contender(NamedTuple):
    """What one arm serves."""

    model: Model
    policy: Policy
    storefront: Storefront | None

    def recommender(self, check_in: date | None, now: datetime) -> Recommender:
        if self.storefront is None:
            raise NoRecommender("This model was trained without bookings. Train with --bookings.")
        return self.storefront.at(check_in, now)


class Engine:
    """Lists, events and offers, over one log. ``seed`` and ``clock`` make a run repeatable."""

    def __init__(
        self,
        model: Model,
        settings: ServeSettings,
        *,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        seed: int | None = None,
        arm_models: Mapping[str, Model] | None = None,
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.state = State(settings)
        self.tally = Tally()
        #: The last list asked for in each of a few destinations, where the model has no catalogue.
        self.samples: dict[object, list[Item]] = {}
        self._weights = settings.arm_weights
        self._last = EPOCH
        #: By arm. That of ``None`` is the main model and policy, which serve where there are none.
        self.contenders: dict[str | None, Contender] = {}
        self.use(model)
        for path in settings.arm_models:
            self.use(arm_models[path] if arm_models else load(path), path)

        self._claim = claim_folder(Path(settings.log), shared=settings.redis is not None)
        try:
            self.snapshots = Snapshots(Path(settings.log))
            self.snapshots.restore(self.state)
            now = self._tick()
            name = f"{now:%Y%m%dT%H%M%S}{random.Random(seed).getrandbits(32):08x}"
            self.log = LogWriter(settings, name, now)
        except BaseException:
            self._claim.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def use(self, model: Model, path: str | None = None) -> None:
        """Serve ``model`` from now on: as the main one, or in the arms that name ``path``."""
        for arm, policy in self.settings.policies(path).items():
            front = None
            if model.recommender is not None:
                front = Storefront(model.recommender, self.state.offers, policy)
            self.contenders[arm] = Contender(model, policy, front)

    def rank(self, request: RankRequest, degraded: bool = False) -> ListAnswer:
        """Re-order a caller's list by what its visitor has done, on today's offers."""
        (answer,) = self.rank_each([request], degraded)
        return answer

    def rank_each(
        self, requests: Sequence[RankRequest], degraded: bool = False
    ) -> Iterator[ListAnswer]:
        """``rank`` for each in turn. Lists of different visitors are scored and logged together.

        They are remembered while the answers are on their way, so take all before the next call.
        """
        done = 0
        while done < len(requests):
            now = self._tick()
            logged = self._rank_together(self._recall(requests[done:], now), now, degraded)
            done += len(logged)
            try:
                yield from starmap(_answer, logged)
            finally:
                for served, ranked in logged:
                    self._remember(served, ranked)

    def recommend(self, request: RecommendRequest, degraded: bool = False) -> ListAnswer:
        """The best of the whole catalogue, by the visitor's bookings and session."""
        now = self._tick()
        draft = self.log.draft(now)
        list_id = draft.next_id()
        session_id, seconds = request.session_id, now.timestamp()
        user_id = request.user_id or self.state.user_of(session_id, seconds)
        folders = self.state.folders(session_id, user_id, seconds)

        arm = self._arm(user_id or session_id or list_id)
        contender = self.contenders[arm]
        ranked = recommend_list(
            contender.recommender(request.check_in, now),
            replace(request, user_id=user_id),
            self.state.events(folders, user_id, seconds),
            contender.policy,
            contender.model.ranker.examination,
            stable_key(list_id),
            now.date(),
        )
        as_ranked = RankRequest(
            session_id=session_id or "",
            items=ranked.candidates,
            user_id=user_id,
            timestamp=now + delay_after(folders, microseconds(now), CLOCK_SKEW) * MICROSECOND,
            check_in=request.check_in,
            context={"destination": request.destination} if request.destination else None,
        )
        served = _note(draft, "recommend", as_ranked, ranked, now, arm, degraded)
        self.log.write(draft)
        self._remember(served, ranked)
        return _answer(served, ranked)

    def record(self, events: Sequence[Event]) -> Receipt:
        """Keep events. Those with no timestamp happened now, in the order given."""
        now = self._tick(len(events))
        recommender = self.contenders[None].model.recommender
        received = EventsReceived(
            at=now, events=complete(events, now, self.log.folder, recommender)
        )
        duplicates, orphans = self.state.add_events(received, self.log.append(received))
        receipt = Receipt(accepted=len(events) - duplicates, duplicates=duplicates, orphans=orphans)
        self.tally.received(receipt)
        return receipt

    def offer(self, offers: Sequence[Offer]) -> Receipt:
        """Keep offers. The very next list follows them."""
        self.state.offers.check_room(offers)
        # Later than every offer known here, even one from a host whose clock runs ahead.
        self._last = max(self._last, self.state.last_offer_at)
        received = OffersReceived(at=self._tick(len(offers)), offers=list(offers))
        self.state.apply(received, self.log.append(received))
        return Receipt(accepted=len(offers))

    def budget(self, user_id: str) -> Budget:
        """A traveller's budget, from the bookings that were trained on and those made since."""
        now = self.clock()
        folders = self.state.folders(None, user_id, now.timestamp())
        events = self.state.events(folders, user_id, now.timestamp())
        bookings = [event for event in events if event.action in ("book", "cancel")]
        recommender = self.contenders[self._arm(user_id)].recommender(None, now)
        row = recommender.budgets([user_id], bookings).row(0, named=True)
        return Budget(**{field: row[field] for field in Budget.__struct_fields__})

    def close(self) -> None:
        """Let go of the log. Nothing is waiting to be written."""
        self.log.close()
        self._claim.close()

    def _recall(
        self, requests: Sequence[RankRequest], now: datetime
    ) -> dict[str | None, dict[int, LiveList]]:
        """The requests with their histories, by arm and number, until a visitor comes again.

        That visitor's next list must see this one, and so waits until this one is kept.
        """
        state, seconds, time = self.state, now.timestamp(), microseconds(now)
        by_arm: dict[str | None, dict[int, LiveList]] = defaultdict(dict)
        sessions, users = set(), set()
        for number, request in enumerate(requests):
            session_id = request.session_id
            user_id = request.user_id or state.user_of(session_id, seconds)
            if session_id in sessions or (user_id and user_id in users):
                break
            sessions.add(session_id)
            users.add(user_id)
            if (timestamp := request.timestamp) is None:
                folders = state.folders(session_id, user_id, seconds)
                delay = delay_after(folders, time, CLOCK_SKEW)
                timestamp = now + delay * MICROSECOND if delay else now
                until = store.moment(time + delay, request.step)
            else:
                until = store.moment(microseconds(timestamp), request.step)
                folders = state.folders(session_id, user_id, seconds, until)
            arm = self._arm(user_id or session_id)
            by_arm[arm][number] = on_offer(
                replace(request, user_id=user_id, timestamp=timestamp),
                history(folders, until),
                state.offers,
                self.contenders[arm].policy,
                now,
            )
        return by_arm

    def _rank_together(
        self, by_arm: dict[str | None, dict[int, LiveList]], now: datetime, degraded: bool
    ) -> list[tuple[ListServed, RankedList]]:
        """Rank and log the lists, in order of number. After an error, none is in the log."""
        draft, drafted = self.log.draft(now), {}
        for arm, lists in by_arm.items():
            model, policy, _ = self.contenders[arm]
            ordered = rank_lists(
                model.ranker,
                model.recommender,
                list(lists.values()),
                policy,
                lambda: stable_key(draft.next_id()),
                model.listed,
            )
            for (number, live), ranked in zip(lists.items(), ordered, strict=True):
                served = _note(draft, "rank", live.request, ranked, now, arm, degraded)
                drafted[number] = served, ranked
                if model.recommender is None:
                    self._keep_sample(live.request)
        self.log.write(draft)
        return [drafted[number] for number in range(len(drafted))]

    def _remember(self, served: ListServed, ranked: RankedList) -> None:
        self.state.add_list(served, ranked.packed)
        self.tally.served(ranked, served.arm, served.degraded)

    def _keep_sample(self, request: RankRequest) -> None:
        destination = request.context.get("destination") if request.context else None
        if destination in self.samples or len(self.samples) < SAMPLES:
            self.samples[destination] = request.items[:SAMPLE_ITEMS]

    def _arm(self, visitor: str) -> str | None:
        return assign(visitor, self._weights, self.settings.experiment) if self._weights else None

    def _tick(self, microseconds: int = 1) -> datetime:
        """The time, but later than any given before, with that many microseconds set aside."""
        now = max(self.clock(), self._last + MICROSECOND)
        self._last = now if microseconds <= 1 else now + (microseconds - 1) * MICROSECOND
        return now


def _answer(served: ListServed, ranked: RankedList) -> ListAnswer:
    return ListAnswer(
        list_id=served.list_id,
        items=ranked.items,
        degraded=served.degraded,
        fallback=ranked.fallback,
        arm=served.arm,
    )


def _note(
    draft: Draft,
    route: Route,
    request: RankRequest,
    ranked: RankedList,
    now: datetime,
    arm: str | None,
    degraded: bool,
) -> ListServed:
    """Add a list's record to the draft."""
    served = ListServed(
        at=now,
        list_id=draft.next_id(),
        route=route,
        session_id=request.session_id or None,
        user_id=request.user_id,
        timestamp=request.timestamp or now,
        step=request.step,
        check_in=request.check_in,
        sort=request.sort or None,
        context=request.context,
        arm=arm,
        degraded=degraded,
        items=ranked.candidates,
        shown=ranked.shown,
        propensities=ranked.propensities,
        steered=ranked.steered,
    )
    draft.add(served)
    return served
