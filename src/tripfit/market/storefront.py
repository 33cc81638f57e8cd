"""The recommender as today's offers leave it."""

from collections.abc import Iterable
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

    def __init__(
        self, recommender: Recommender, book: OfferBook, policy: Policy, mark: int = 0
    ) -> None:
        """``mark`` is that of the book's changes which ``recommender`` already reflects."""
        self._book, self._policy = book, policy
        self._undated, self._mark = recommender, mark
        self._dated: dict[date, tuple[Recommender, int]] = {}  # the latest used last

    def at(self, check_in: date | None, now: datetime) -> Recommender:
        """The recommender with each item at its chosen offer, and without those that are gone."""
        changed, self._mark = self._book.changes(self._mark, now)
        self._undated = self._patched(self._undated, changed, None, now)
        if check_in is None or not (dated := self._book.dated(check_in)):
            return self._undated
        if check_in in self._dated:
            view, mark = self._dated.pop(check_in)
            view = self._patched(view, self._book.changes(mark, now)[0], check_in, now)
        else:
            view = self._patched(self._undated, dated, check_in, now)
        self._dated[check_in] = (view, self._mark)
        if len(self._dated) > MOST_VIEWS:
            del self._dated[next(iter(self._dated))]
        return view

    def _patched(
        self, view: Recommender, item_ids: Iterable[str], check_in: date | None, now: datetime
    ) -> Recommender:
        chosen = (
            self._book.best_offer(id_, check_in, now, self._policy, view.shelf.suppliers_of)
            for id_ in sorted(item_ids)
        )
        offers = [offer for offer in chosen if offer is not None]
        return view.with_offers(offers) if offers else view
