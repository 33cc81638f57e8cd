"""The service without HTTP. Every request is in the log before it changes anything or is answered.

One thread must make all the calls.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from tripfit.data.log_records import EventsReceived, OffersReceived
from tripfit.data.messages import (
    CATALOGUED,
    EPOCH,
    MICROSECOND,
    Event,
    Item,
    Offer,
    RankRequest,
    RecommendRequest,
    microseconds,
)
from tripfit.errors import TripfitError
from tripfit.market.arms import assign
from tripfit.market.policy import Policy
from tripfit.market.storefront import Storefront
from tripfit.model.live import Visit, on_offer, rank_lists, recommend_lists
from tripfit.model.model import Model, load
from tripfit.ranker.timeline import LiveList
from tripfit.recommender.recommender import Recommender
from tripfit.service import store
from tripfit.service.answers import Budget, ListAnswer, Receipt
from tripfit.service.completion import complete
from tripfit.service.log_writer import LogWriter, claim_folder
from tripfit.service.metrics import Tally
from tripfit.service.rounds import ListRequest, Round, Visitor
from tripfit.service.settings import ServeSettings
from tripfit.service.snapshots import Snapshots
from tripfit.service.state import State, delay_after, history

#: A list with no timestamp follows all its visitor's events, even from a clock this far ahead.
CLOCK_SKEW = 86_400 * 10**6  # µs
#: How many lists, and how much of each, the console may borrow.
SAMPLES, SAMPLE_ITEMS = 50, 25
#: More lists at once would gain nothing, and keep the first one waiting.
MOST_AT_ONCE = 32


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
        """``rank`` for each in turn. Take all the answers before the next call."""
        return self._serve(self._rank_together, requests, degraded)

    def recommend(self, request: RecommendRequest, degraded: bool = False) -> ListAnswer:
        """The best of the whole catalogue, by the visitor's bookings and session."""
        (answer,) = self.recommend_each([request], degraded)
        return answer

    def recommend_each(
        self, requests: Sequence[RecommendRequest], degraded: bool = False
    ) -> Iterator[ListAnswer]:
        """``recommend`` for each in turn. Take all the answers before the next call."""
        return self._serve(self._recommend_together, requests, degraded)

    def record(self, events: Sequence[Event]) -> Receipt:
        """Keep events. Those with no timestamp happened now, in the order given."""
        now = self._tick(len(events))
        received = EventsReceived(at=now, events=self.completed(events, now))
        duplicates, orphans = self.state.add_events(received, self.log.append(received))
        receipt = Receipt(accepted=len(events) - duplicates, duplicates=duplicates, orphans=orphans)
        self.tally.received(receipt)
        return receipt

    def completed(self, events: Sequence[Event], now: datetime) -> list[Event]:
        """The events as they would be kept, with what their lists and bookings say of them."""
        return complete(events, now, self.log.folder, self.contenders[None].model.recommender)

    def offer(self, offers: Sequence[Offer]) -> Receipt:
        """Keep offers. The very next list follows them."""
        self.state.offers.check_room(offers)
        # Later than every offer known here, even one from a host whose clock runs ahead.
        self._last = max(self._last, self.state.last_offer_at)
        received = OffersReceived(
            at=self._tick(len(offers)), offers=list(map(self._news_of, offers))
        )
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

    def _serve[Asked: ListRequest](
        self, work: Callable[[Round[Asked]], None], requests: Sequence[Asked], degraded: bool
    ) -> Iterator[ListAnswer]:
        """Lists of different visitors are scored and logged together: all of them, or none.

        They are remembered after their answers have been taken, so that no caller waits for that.
        """
        done = 0
        while done < len(requests):
            now = self._tick()
            visitors = self._visitors(requests[done : done + MOST_AT_ONCE], now.timestamp())
            work(made := Round(visitors, self.log.draft(now), now, degraded))
            self.log.write(made.draft)
            done += len(visitors)
            try:
                yield from made.answers()
            finally:
                for served, ranked in made.lists.values():
                    self.state.add_list(served, ranked.packed)
                    self.tally.served(ranked, served.arm, degraded)

    def _visitors[Asked: ListRequest](
        self, requests: Sequence[Asked], now: float
    ) -> list[Visitor[Asked]]:
        """Who asks, until a visitor comes again and must see their earlier list."""
        found: list[Visitor[Asked]] = []
        sessions, users = set(), set()
        for request in requests:
            session_id = request.session_id
            user_id = request.user_id or self.state.user_of(session_id, now)
            if (session_id and session_id in sessions) or (user_id and user_id in users):
                break
            sessions.add(session_id)
            users.add(user_id)
            found.append(visitor := Visitor(request, user_id))
            if self._weights:  # signing in must not change what a visit looks like
                late = bool(user_id and session_id and self.state.has_own_arm(session_id, now))
                name = session_id if late else user_id or session_id
                visitor.arm = self._arm(name or f"{self.log.place.list_id} {len(found)}")
                visitor.signed_in_late = late
        return found

    def _rank_together(self, made: Round[RankRequest]) -> None:
        for arm, lists in self._recall(made.visitors, made.now).items():
            model, policy, _ = self.contenders[arm]
            ordered = rank_lists(
                model.ranker,
                model.recommender,
                list(lists.values()),
                policy,
                made.next_seed,
                model.listed,
            )
            for (number, live), ranked in zip(lists.items(), ordered, strict=True):
                made.add(number, "rank", live.request, ranked)
                if model.recommender is None:
                    self._keep_sample(live.request)

    def _recall(
        self, visitors: list[Visitor[RankRequest]], now: datetime
    ) -> dict[str | None, dict[int, LiveList]]:
        """The requests with their histories, by arm and number."""
        state, seconds, time = self.state, now.timestamp(), microseconds(now)
        by_arm: dict[str | None, dict[int, LiveList]] = defaultdict(dict)
        for number, visitor in enumerate(visitors):
            request, user_id, arm = visitor.request, visitor.user_id, visitor.arm
            if (timestamp := request.timestamp) is None:
                folders = state.folders(request.session_id, user_id, seconds)
                delay = delay_after(folders, time, CLOCK_SKEW)
                timestamp = now + delay * MICROSECOND if delay else now
                until = store.moment(time + delay, request.step)
            else:
                until = store.moment(microseconds(timestamp), request.step)
                folders = state.folders(request.session_id, user_id, seconds, until)
            model, policy, _ = self.contenders[arm]
            by_arm[arm][number] = on_offer(
                replace(request, user_id=user_id, timestamp=timestamp),
                history(folders, until),
                state.offers,
                policy,
                now,
                model.listed,
            )
        return by_arm

    def _recommend_together(self, made: Round[RecommendRequest]) -> None:
        now, seconds, delays = made.now, made.now.timestamp(), []
        alike: dict[tuple[str | None, date | None, int, bool], dict[int, Visit]] = defaultdict(dict)
        for number, visitor in enumerate(made.visitors):
            request, user_id = visitor.request, visitor.user_id
            folders = self.state.folders(request.session_id, user_id, seconds)
            delays.append(delay_after(folders, microseconds(now), CLOCK_SKEW) * MICROSECOND)
            events = self.state.events(folders, user_id, seconds)
            visit = Visit(replace(request, user_id=user_id), events)
            alike[visitor.arm, *visit.kind][number] = visit
        for (arm, check_in, *_), visits in alike.items():
            contender = self.contenders[arm]
            lists = recommend_lists(
                contender.recommender(check_in, now),
                list(visits.values()),
                contender.policy,
                contender.model.ranker.examination,
                made.next_seed,
                now.date(),
            )
            for (number, (request, _)), ranked in zip(visits.items(), lists, strict=True):
                as_ranked = RankRequest(
                    session_id=request.session_id or "",
                    items=ranked.candidates,
                    user_id=request.user_id,
                    timestamp=now + delays[number],
                    check_in=check_in,
                    context={"destination": request.destination} if request.destination else None,
                )
                made.add(number, "recommend", as_ranked, ranked)

    def _news_of(self, offer: Offer) -> Offer:
        """As it is kept. An offer for an item of the catalogue must not list it once retired."""
        recommenders = (contender.model.recommender for contender in self.contenders.values())
        if all(own and own.shelf.is_listed(offer.item_id) for own in recommenders):
            return replace(offer, name=None, destination=None, tags=None, description=CATALOGUED)
        return replace(offer, description=None) if offer.description == CATALOGUED else offer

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
