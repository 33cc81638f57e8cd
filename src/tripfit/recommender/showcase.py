"""From histories and filters to ordered lists. Batch and live requests both come through here."""

from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.recommender.candidates import Filters, Stock, Terms, Wishes, select
from tripfit.recommender.reasons import Reasons
from tripfit.recommender.scorer import Asking, Listed, Scene, Scorer
from tripfit.recommender.shelf import Shelf
from tripfit.recommender.spread import Spread, Suppliers

MOST_SELECTIONS = 16


class Picks(NamedTuple):
    """Lists one after another, with an entry in each array for each item listed."""

    travellers: Longs
    ranks: Longs
    #: Rows of the listing's table.
    rows: Longs
    scores: Doubles
    chances: Doubles
    #: Terms × items.
    terms: Floats
    #: The fields of ``Reasons`` × items, if they were asked for.
    reasons: Ints

    def by_traveller(self, count: int) -> list[Picks]:
        """The list of each of ``count`` travellers, who may have got none."""
        starts = np.searchsorted(self.travellers, np.arange(count + 1)).tolist()
        return [Picks._make(column[..., a:b] for column in self) for a, b in pairwise(starts)]


class Showcase:
    """A shelf laid out for a model, with the latest layouts kept for the next request."""

    def __init__(self, shelf: Shelf, scene: Scene, scorer: Scorer, standings: Ints) -> None:
        self._shelf, self._scene, self._scorer, self._standings = shelf, scene, scorer, standings
        self._displays: dict[tuple[Terms, bool], tuple[Stock, Any, Suppliers]] = {}
        self._latest: dict[bool, tuple[Stock, Any]] = {}
        self._lock = Lock()

    def restocked(self, shelf: Shelf) -> Showcase:
        """For the same listing on other terms. Only the products that changed are laid out anew."""
        showcase = Showcase(shelf, self._scene, self._scorer, self._standings)
        showcase._latest = dict(self._latest)
        return showcase

    def stock(self, terms: Terms) -> Stock:
        """What passes these filters."""
        return self._display(terms, repeats=False)[0]

    def pick(
        self,
        asking: Asking,
        wishes: Wishes,
        filters: Filters,
        k: int,
        reasons: bool,
        spread: Spread | None = None,
    ) -> Picks:
        """Each traveller's best ``k`` of what passes the filters and their own wishes.

        Where those cannot fill the ``spread``, other suppliers' best are listed too.
        """
        if not self._shelf.listing.lengths_vary:
            return self._pick(asking, wishes, Terms.of(filters), k, reasons, spread)
        # The cheapest departure may be too long where a dearer one is not.
        parts = []
        for limit in np.unique(wishes.max_days).tolist() or [np.inf]:
            alike = np.flatnonzero(wishes.max_days == limit)
            some, terms = asking.take(alike), Terms.of(filters, limit)
            part = self._pick(some, wishes.take(alike), terms, k, reasons, spread)
            parts.append(part._replace(travellers=alike[part.travellers]))
        columns = [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Picks(*(column[..., order] for column in columns))

    def _pick(
        self,
        asking: Asking,
        wishes: Wishes,
        terms: Terms,
        k: int,
        reasons: bool,
        spread: Spread | None,
    ) -> Picks:
        scorer, scene = self._scorer, self._scene
        stock, packed, suppliers = self._display(terms, asking.repeats)
        profile = scorer.profile(scene, asking)
        depth = min(k, len(scorer))
        found = scorer.retrieve(profile, packed, stock, wishes, depth)
        if spread is not None:

            def search(some: Longs, eligible: Bools) -> Ints:
                theirs = scorer.profile(scene, asking.take(some))
                rest = stock._replace(eligible=eligible)
                return scorer.retrieve(theirs, packed, rest, wishes.take(some), depth)

            found = suppliers.widened(found, spread, search)
            k = found.shape[1]  # any that were cut might be the ones that the page needs
        listed = Listed(found, stock.prices[found], stock.days[found])
        judged = scorer.judge(profile, scene, listed)
        products, scores, places = listed.best(judged.scores)
        chances = scorer.chances(profile, scores)
        travellers, ranks = np.nonzero(products[:, :k] >= 0)
        products, cells = products[travellers, ranks], (travellers, places[travellers, ranks])
        why = np.zeros((len(Reasons._fields), len(products)), np.int32)
        if reasons:
            budgets = scene.prior.intervals(asking.evidence)[:, [0, 2]]
            budgets[asking.evidence[:, 0] == 0] = np.nan
            standings, prices = self._standings[products], stock.prices[products]
            why[:] = Reasons.choose(
                judged.clues(cells), products, standings, prices, budgets[travellers]
            )
        return Picks(
            travellers=travellers,
            ranks=ranks + 1,
            rows=stock.rows[products],
            scores=scores[travellers, ranks],
            chances=chances[travellers, ranks],
            terms=judged.terms[:, *cells],
            reasons=why,
        )

    def _display(self, terms: Terms, repeats: bool) -> tuple[Stock, Any, Suppliers]:
        with self._lock:
            display = self._displays.pop((terms, repeats), None)
            if display is None:
                stock = select(self._shelf, terms)
                self._latest[repeats] = stock, self._lay_out(stock, repeats)
                display = *self._latest[repeats], Suppliers(self._shelf.suppliers, stock)
            self._displays[terms, repeats] = display
            if len(self._displays) > MOST_SELECTIONS:
                del self._displays[next(iter(self._displays))]
            return display

    def _lay_out(self, stock: Stock, repeats: bool) -> Any:
        if repeats not in self._latest:
            return self._scorer.pack(self._scene, stock, repeats)
        before, packed = self._latest[repeats]
        # As bits, so that an unknown price equals an unknown price.
        moved = stock.prices.view(np.int32) != before.prices.view(np.int32)
        changed = np.flatnonzero(moved | (stock.rows != before.rows))
        if not changed.size:
            return packed
        return self._scorer.repack(packed, self._scene, stock, repeats, changed)
