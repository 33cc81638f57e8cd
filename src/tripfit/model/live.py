"""Lists from end to end: offers, scores, policy. Python calls and the service share it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tripfit.data.arrays import Floats
from tripfit.data.messages import Event, Item, RankRequest, RecommendRequest
from tripfit.market.arrange import Candidates, arrange, by_score
from tripfit.market.choice import bookable
from tripfit.market.listed import NOTHING_LISTED, ListedTerms
from tripfit.market.offers import OfferBook
from tripfit.market.policy import Policy
from tripfit.market.shortlist import shortlist_size, shortlist_spread
from tripfit.ranker.explanation import Explanation
from tripfit.ranker.ranker import Ranker, Scores
from tripfit.ranker.timeline import MAX_SHOWN, LiveList
from tripfit.recommender.candidates import Filters
from tripfit.recommender.output import Shortlist
from tripfit.recommender.recommender import Inquiry, Recommender

#: The fallback of a model that was trained without searches.
NO_RANKER = "no ranker: the recommender blended with the caller's order"
NOTHING_ELIGIBLE = "no item that can be booked passes the filters"


class RankedItem(Struct, omit_defaults=True, gc=False):
    """An item in its place. A higher score is better; it is comparable within one list only."""

    item_id: str
    rank: int
    score: float
    price: float | None
    #: Whose offer was chosen.
    supplier_id: str | None = None
    name: str | None = None
    days: float | None = None
    reason: str | None = None
    #: With ``explain``: the parts of the score, which add up to it.
    terms: dict[str, float] | None = None


class RankedList(Struct, gc=False):
    """An answer, and what a log needs to know of how it came about."""

    #: From the top of the page down.
    items: list[RankedItem]
    #: What was scored: bookable, each item once, on today's terms, in the order before the policy.
    candidates: list[Item]
    #: For each of ``items``, its index in ``candidates``.
    shown: list[int]
    #: For each of ``items``, the chance that it had of its place, unless all are 1.
    propensities: list[float] | None = None
    fallback: str | None = None
    #: Whether the policy, if there is one, moved items from the order of score.
    steered: bool | None = None
    #: What ``pack_list`` would give, where scoring has made it already.
    packed: bytes | None = None


class Visit(NamedTuple):
    """A request for recommendations, and what its visitor has done."""

    request: RecommendRequest
    events: Sequence[Event]

    @property
    def kind(self) -> tuple[date | None, int, bool]:
        """What requests must share to be scored together."""
        return self.request.check_in, self.request.k, self.request.explain


def rank_list(
    ranker: Ranker,
    recommender: Recommender | None,
    request: RankRequest,
    history: bytes,
    offers: OfferBook | None,
    policy: Policy,
    seed: int,
    now: datetime | None = None,
    listed: ListedTerms = NOTHING_LISTED,
) -> RankedList:
    """Order a caller's list. ``seed`` settles exploration, and ``now`` what has expired."""
    live = on_offer(request, history, offers, policy, now or datetime.now(UTC), listed)
    return next(rank_lists(ranker, recommender, [live], policy, lambda: seed, listed))


def on_offer(
    request: RankRequest,
    history: bytes,
    offers: OfferBook | None,
    policy: Policy,
    now: datetime,
    listed: ListedTerms,
) -> LiveList:
    """The part of a caller's list that can be booked, on today's terms."""
    if offers is None:
        items = bookable(request.items, policy)
    else:
        items = offers.resolve(request.items, request.check_in, now, policy, listed.suppliers_of)
    return LiveList.of(
        request if items is request.items else replace(request, items=items), history
    )


def rank_lists(
    ranker: Ranker,
    recommender: Recommender | None,
    lists: Sequence[LiveList],
    policy: Policy,
    next_seed: Callable[[], int],
    listed: ListedTerms,
) -> Iterator[RankedList]:
    """Score the lists together, and order each. Its seed is asked for only when its turn comes."""
    scores = None if policy.is_plain else ranker.score_lists(lists, recommender)
    values = ranker.bare_scores(lists, recommender) if scores is None else scores.score
    fallback = None if ranker.learned else NO_RANKER
    stop = 0
    for live in lists:
        if not (items := live.request.items):
            yield RankedList([], [], [], fallback=NOTHING_ELIGIBLE)
            continue
        rows = slice(stop, stop := stop + len(items))
        own, propensities, steered = values[rows], None, None
        if live.request.sort:
            shown = list(range(len(items)))
        elif scores is None:
            shown = by_score(own).tolist()
        else:
            candidates = listed.candidates(items, Scores._make(column[rows] for column in scores))
            arranged = arrange(policy, candidates, ranker.examination, next_seed())
            shown = arranged.order.tolist()
            steered = shown != by_score(own).tolist()
            propensities = arranged.propensity.tolist() if policy.exploration else None

        score = own.tolist()
        ranked = [
            RankedItem((item := items[row]).item_id, rank, score[row], item.price, item.supplier_id)
            for rank, row in enumerate(shown, 1)
        ]
        if live.request.explain:
            _explain(ranked, shown, ranker.explain_list(live.request, live.history, recommender))
        packed = live.packed if len(items) <= MAX_SHOWN else None
        yield RankedList(ranked, items, shown, propensities, fallback, steered, packed)


def _explain(ranked: list[RankedItem], shown: list[int], explanation: Explanation) -> None:
    names, terms, reasons = explanation
    for entry, row in zip(ranked, shown, strict=True):
        entry.reason = reasons[row]
        entry.terms = dict(zip(names, terms[row].tolist(), strict=True))


def recommend_list(
    recommender: Recommender,
    request: RecommendRequest,
    events: Sequence[Event],
    policy: Policy,
    examination: Floats,
    seed: int,
    today: date,
) -> RankedList:
    """The best of the catalogue for one visitor. ``recommender`` already has today's offers."""
    visits = [Visit(request, events)]
    return next(recommend_lists(recommender, visits, policy, examination, lambda: seed, today))


def recommend_lists(
    recommender: Recommender,
    visits: Sequence[Visit],
    policy: Policy,
    examination: Floats,
    next_seed: Callable[[], int],
    today: date,
) -> Iterator[RankedList]:
    """``recommend_list`` for each of some visits that agree in ``Visit.kind``, scored together."""
    check_in, k, explain = visits[0].kind
    inquiries = [
        Inquiry(
            request.user_id,
            events,
            Filters(
                destination=request.destination,
                max_price=request.max_price,
                max_days=request.max_days,
                depart_from=check_in,
                depart_to=check_in,
                today=today,
            ),
        )
        for request, events in visits
    ]
    size, spread = shortlist_size(policy, k), shortlist_spread(policy, k)
    for best in recommender.shortlists(inquiries, size, explain, spread):
        yield _arranged(best, k, policy, examination, next_seed())


def _arranged(
    best: Shortlist, k: int, policy: Policy, examination: Floats, seed: int
) -> RankedList:
    if not best.item_ids:
        return RankedList([], [], [], fallback=NOTHING_ELIGIBLE)
    order, propensities, steered = list(range(len(best.item_ids))), None, None
    if not policy.is_plain:
        columns = {name: getattr(best, name, None) for name in Candidates.__struct_fields__}
        arranged = arrange(policy, Candidates(**columns), examination, seed, k)  # type: ignore[arg-type]
        order = arranged.order.tolist()
        steered = order != list(range(len(order)))
        propensities = arranged.propensity.tolist() if policy.exploration else None

    score = best.score.tolist()
    ranked = [
        RankedItem(
            best.item_ids[row],
            rank,
            score[row],
            best.price[row],
            best.supplier_id[row],
            best.name[row],
            best.days[row],
            best.reason[row] if best.reason else None,
            best.terms[row] if best.terms else None,
        )
        for rank, row in enumerate(order, 1)
    ]
    # Only what is shown counts as a candidate: the rest of the shortlist would swell the log.
    places = {row: place for place, row in enumerate(sorted(order))}
    candidates = [
        Item(
            item_id=best.item_ids[row],
            price=best.price[row],
            days=best.days[row],
            margin=best.margin[row],
            bid=best.bid[row],
            supplier_id=best.supplier_id[row],
        )
        for row in places
    ]
    shown = [places[row] for row in order]
    return RankedList(ranked, candidates, shown, propensities, best.fallback, steered)
