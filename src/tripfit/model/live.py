"""One list from end to end: offers, scores, policy. Python calls and the service share it."""

from collections.abc import Sequence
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
from tripfit.market.policy import Policy, shortlist_size
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.timeline import MAX_SHOWN, pack_items
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Recommender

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


class RankedList(NamedTuple):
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
    #: What ``pack_list`` would give, where scoring has made it already.
    packed: bytes | None = None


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
    if offers is None:
        items = bookable(request.items, policy)
    else:
        items = offers.resolve(request.items, request.check_in, now or datetime.now(UTC), policy)
    if not items:
        return RankedList([], [], [], fallback=NOTHING_ELIGIBLE)
    if items is not request.items:
        request = replace(request, items=items)

    packed = propensities = None
    if request.sort or policy.is_plain:  # no probabilities are needed
        packed = pack_items(request, range(len(items)))
        values = ranker.score_packed(packed, request, history, recommender)
        shown = list(range(len(items))) if request.sort else by_score(values).tolist()
    else:
        scores = ranker.score_list(request, history, recommender)
        arranged = arrange(policy, listed.candidates(items, scores), ranker.examination, seed)
        values, shown = scores.score, arranged.order.tolist()
        propensities = arranged.propensity.tolist() if policy.exploration else None

    score = values.tolist()
    ranked = [
        RankedItem((item := items[row]).item_id, rank, score[row], item.price, item.supplier_id)
        for rank, row in enumerate(shown, 1)
    ]
    if request.explain:
        names, terms, reasons = ranker.explain_list(request, history, recommender)
        for entry, row in zip(ranked, shown, strict=True):
            entry.reason = reasons[row]
            entry.terms = dict(zip(names, terms[row].tolist(), strict=True))
    fallback = None if ranker.learned else NO_RANKER
    record = packed if len(items) <= MAX_SHOWN else None
    return RankedList(ranked, items, shown, propensities, fallback, record)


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
    filters = Filters(
        destination=request.destination,
        max_price=request.max_price,
        max_days=request.max_days,
        depart_from=request.check_in,
        depart_to=request.check_in,
        today=today,
    )
    size = shortlist_size(policy, request.k)
    best = recommender.shortlist(request.user_id, events, size, filters, request.explain)
    if not best.item_ids:
        return RankedList([], [], [], fallback=NOTHING_ELIGIBLE)
    order, propensities = list(range(len(best.item_ids))), None
    if not policy.is_plain:
        columns = {name: getattr(best, name, None) for name in Candidates.__struct_fields__}
        arranged = arrange(policy, Candidates(**columns), examination, seed, request.k)  # type: ignore[arg-type]
        order = arranged.order.tolist()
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
    return RankedList(ranked, candidates, shown, propensities, best.fallback)
