"""Shortlists from which a page can be filled without giving one supplier too much of it.

Where a few suppliers hold all of a traveller's best products, the search is repeated without them.
A longer search would not do: the next supplier may stand at the far end of the catalogue.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Ints, Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.recommender.candidates import Stock

#: A supplier found further down brings so many products for each place that it may fill, since
#: judging and the policy may prefer others than the search did.
CHOICE = 3

#: The shortlists of some travellers among the products flagged, best first and padded with -1.
type Search = Callable[[Longs, Bools], Ints]


class Spread(NamedTuple):
    """So many ``places`` to fill, at most ``cap`` by one supplier. An unnamed one has no cap."""

    places: int
    cap: int


class Suppliers:
    """Who supplies each product of a stock. Nothing is worked out until a cap needs it."""

    def __init__(self, of_rows: Ints, stock: Stock) -> None:
        self._of_rows, self._stock = of_rows, stock

    def widened(self, found: Ints, spread: Spread, search: Search) -> Ints:
        """The shortlists, with other suppliers' best products for those that cannot fill a page.

        Each round rules out a further supplier or is the traveller's last, so there are at most
        ``places / cap``.
        """
        places, fillable = min(spread.places, found.shape[1]), self._fillable(found, spread.cap)
        if (fillable >= places).all():
            return found
        places = min(places, self._capacity(spread.cap))
        # A shortlist with padding already holds all that its traveller may be offered.
        short = np.flatnonzero((fillable < places) & (found[:, -1] >= 0))
        if not short.size:
            return found
        lists = dict(zip(short.tolist(), found[short].tolist(), strict=True))
        waiting = list(lists)
        while waiting:
            alike: dict[frozenset[int], list[int]] = {}
            for traveller in waiting:
                if self._fillable(np.array([lists[traveller]]), spread.cap)[0] < places:
                    alike.setdefault(self._full(lists[traveller], spread.cap), []).append(traveller)
            waiting = []
            for full, travellers in alike.items():
                others = self._stock.eligible & ~np.isin(self._of[:-1], list(full))
                further = search(np.array(travellers), others)
                for traveller, products in zip(travellers, further, strict=True):
                    self._extend(lists[traveller], products[products >= 0], CHOICE * spread.cap)
                    if products[-1] >= 0:
                        waiting.append(traveller)
        wider = np.full((len(found), max(map(len, lists.values()))), UNKNOWN, found.dtype)
        wider[:, : found.shape[1]] = found
        for traveller, own in lists.items():
            wider[traveller, : len(own)] = own
        return wider

    @cached_property
    def _of(self) -> Ints:
        """The supplier of each product, and last nobody, for padding."""
        return np.append(self._of_rows[self._stock.rows], np.int32(UNKNOWN))

    @cached_property
    def _sizes(self) -> tuple[int, Longs]:
        """How many eligible products have no supplier, and how many each supplier has."""
        counts = np.bincount(self._of[:-1][self._stock.eligible] + 1, minlength=1)
        return int(counts[0]), counts[1:]

    def _capacity(self, cap: int) -> int:
        """The places that the whole stock could fill. No search can do better."""
        unnamed, sizes = self._sizes
        return unnamed + int(np.minimum(sizes, cap).sum())

    def _fillable(self, found: Ints, cap: int) -> Longs:
        """The places that each shortlist can fill."""
        ordered = np.sort(self._of[found], axis=1)
        surplus = (ordered[:, cap:] == ordered[:, :-cap]) & (ordered[:, cap:] >= 0)
        return np.asarray((found >= 0).sum(axis=1) - surplus.sum(axis=1))

    def _full(self, shortlist: list[int], cap: int) -> frozenset[int]:
        """The suppliers that have all the places that they may."""
        counts = Counter(self._of[shortlist].tolist())
        return frozenset(name for name, count in counts.items() if name >= 0 and count >= cap)

    def _extend(self, shortlist: list[int], products: Ints, most: int) -> None:
        """Add those that are new to it, until their supplier has ``most``."""
        listed, counts = set(shortlist), Counter(self._of[shortlist].tolist())
        for product, supplier in zip(products.tolist(), self._of[products].tolist(), strict=True):
            if product not in listed and (supplier < 0 or counts[supplier] < most):
                shortlist.append(product)
                counts[supplier] += 1
