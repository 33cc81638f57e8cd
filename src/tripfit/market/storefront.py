"""The recommender as today's offers leave it."""

from datetime import date, datetime
from typing import TYPE_CHECKING

from tripfit.market.offers import OfferBook
from tripfit.market.policy import Policy

if TYPE_CHECKING:
    from tripfit.recommender.recommender import Recommender

#: Each view holds its own copy of the catalogue's prices.
MOST_VIEWS = 16


class Storefront:
    """Views of one recommender by check-in, each patched with what changed since its last use."""

    def __init__(self, recommender: "Recommender", book: OfferBook, policy: Policy) -> None:
        self._recommender, self._book, self._policy = recommender, book, policy
        self._views: dict[date | None, tuple[Recommender, int]] = {}  # the latest used last

    def at(self, check_in: date | None, now: datetime) -> "Recommender":
        """The recommender with each item at its chosen offer, and without those that are gone."""
        if not self._book.has_offers_for(check_in):
            check_in = None
        view, mark = self._views.pop(check_in, (self._recommender, 0))
        changed, mark = self._book.changes(mark, now)
        if changed:
            chosen = (self._book.best_offer(id_, check_in, now, self._policy) for id_ in changed)
            if offers := [offer for offer in chosen if offer is not None]:
                view = view.with_offers(offers)
        self._views[check_in] = (view, mark)
        if len(self._views) > MOST_VIEWS:
            del self._views[next(iter(self._views))]
        return view
