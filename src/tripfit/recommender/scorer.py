"""What every model does: find a shortlist in the whole catalogue, and judge given products."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from tripfit.budget.prior import Prior
from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs, Stored
from tripfit.kernels.sparse import Sparse
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.content import Content
from tripfit.recommender.history import Histories
from tripfit.recommender.links import offsets_of
from tripfit.recommender.listing import Listing


class Scene(NamedTuple):
    """What models share."""

    listing: Listing
    content: Content
    prior: Prior


class Asking(NamedTuple):
    """Some travellers, and whether they may be offered what they have booked."""

    histories: Histories
    evidence: Doubles
    repeats: bool

    @property
    def strangers(self) -> Bools:
        """Those about whom nothing is known."""
        return np.asarray(self.histories.offsets[1:] == self.histories.offsets[:-1])

    def take(self, travellers: Longs) -> Asking:
        return Asking(self.histories.take(travellers), self.evidence[travellers], self.repeats)

    def exclusions(self) -> Sparse:
        """-∞ for each product that a traveller may not be offered."""
        histories = self.histories
        barred = (histories.intents == 1) & (histories.products >= 0) & (not self.repeats)
        products = histories.products[barred]
        offsets = offsets_of(barred)[histories.offsets]
        return Sparse(offsets, products, np.full(len(products), -np.inf, np.float32))


class Listed(NamedTuple):
    """Products to judge, travellers × places. One that the model never saw is ``UNKNOWN``."""

    products: Ints
    prices: Floats
    days: Floats

    def best(self, scores: Doubles) -> tuple[Ints, Doubles, Longs]:
        """Each traveller's products best first, their scores, and the places where they stood.

        Ties go to the lower product. Padding comes last, with a score of -∞.
        """
        scores = np.where(self.products < 0, -np.inf, scores)
        travellers, places = np.arange(len(scores))[:, None], np.lexsort((self.products, -scores))
        return self.products[travellers, places], scores[travellers, places], places


#: Some of a ``Listed``: the traveller and the place of each.
type Cells = tuple[Longs, Longs]


class Clue(NamedTuple):
    """A possible reason for each of some cells. It holds where ``strength`` is positive."""

    reason: int
    strength: Floats
    #: The product that the reason's sentence names, or whose destination it names.
    subject: Ints


class Judgement(NamedTuple):
    """The parts of each score, terms × travellers × places, and what lies behind them."""

    terms: Floats
    clues: Callable[[Cells], list[Clue]] = lambda _: []

    @property
    def scores(self) -> Doubles:
        scores = np.zeros(self.terms.shape[1:])
        for term in self.terms:  # NumPy's own sum would choose an order by the batch's shape
            scores += term
        return scores


class Scorer(Stored, kw_only=True, tag_field="kind"):
    """A model's mathematics. It knows nothing of ids, filters or departures."""

    def __len__(self) -> int:
        """The number of products that it can score."""
        raise NotImplementedError

    @property
    def term_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def check(self, scene: Scene, travellers: int) -> None:
        """``require`` that the other parts of a model file have the shapes that this one reads."""

    def grown(self, listing: Listing) -> Self:
        """The same model with room for the listing's new products."""
        raise NotImplementedError

    def pack(self, scene: Scene, stock: Stock, repeats: bool) -> Any:
        """Whatever ``retrieve`` needs of the catalogue, which callers keep."""
        raise NotImplementedError

    def repack(self, packed: Any, scene: Scene, stock: Stock, repeats: bool, changed: Longs) -> Any:
        """As ``pack``, given its result for a stock that differs only in ``changed`` products."""
        return self.pack(scene, stock, repeats)

    def profile(self, scene: Scene, asking: Asking) -> Any:
        """Whatever the other methods need of these travellers."""
        raise NotImplementedError

    def retrieve(self, profile: Any, packed: Any, stock: Stock, wishes: Wishes, k: int) -> Ints:
        """Each traveller's shortlist: at least ``k`` products, padded with -1."""
        raise NotImplementedError

    def judge(self, profile: Any, scene: Scene, listed: Listed) -> Judgement:
        raise NotImplementedError

    def chances(self, profile: Any, scores: Doubles) -> Doubles:
        """From each traveller's falling scores, the chance that each is their next booking."""
        raise NotImplementedError

    @property
    def embedding(self) -> Floats | None:
        """A vector for each product, near those of products that the same people book."""
        return None


def limits(stock: Stock, wishes: Wishes) -> dict[str, Any]:
    """The filters as ``top_k`` takes them."""
    return {
        "eligible": stock.eligible,
        "max_price": wishes.max_price,
        "max_days": wishes.max_days,
        "group": wishes.place,
    }
