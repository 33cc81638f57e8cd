"""The tour paper's models behind the common interface. Strangers get what is popular."""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Ints, require
from tripfit.kernels.panels import ItemPanels
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.topk import top_k
from tripfit.recommender import reasons
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.factors.model import FactorModel, Tastes
from tripfit.recommender.history import Histories
from tripfit.recommender.links import owners_of
from tripfit.recommender.listing import Listing
from tripfit.recommender.popular import Popular
from tripfit.recommender.scorer import Asking, Clue, Judgement, Listed, Scene, Scorer, limits
from tripfit.settings import TrainSettings


def rated_pairs(histories: Histories, size: int, usual_rating: float | None) -> Sparse:
    """Each traveller's distinct products with their mean rating or, in an unrated log, their count.

    In a rated log, a product that its traveller did not rate has the ``usual_rating``.
    """
    known = histories.products >= 0
    cells = histories.owners[known] * size + histories.products[known]
    pairs, numbers, values = np.unique(cells, return_inverse=True, return_counts=True)
    if usual_rating is not None:
        ratings = histories.ratings[known]
        given = np.bincount(numbers, ~np.isnan(ratings), len(pairs))
        totals = np.bincount(numbers, np.nan_to_num(ratings), len(pairs))
        values = np.where(given > 0, totals / np.maximum(given, 1), usual_rating)
    offsets = np.searchsorted(pairs, np.arange(histories.size + 1) * size)
    return Sparse(offsets, (pairs % size).astype(np.int32), values.astype(np.float32))


def usual_rating_of(histories: Histories) -> float | None:
    """The mean rating, or None if nothing was rated."""
    ratings = histories.ratings[~np.isnan(histories.ratings)]
    return float(ratings.mean(dtype=np.float64)) if ratings.size else None


class Profile(NamedTuple):
    asking: Asking
    tastes: Tastes
    strangers: Bools


class Paper(Scorer, kw_only=True, tag="paper"):
    """The score is the paper's, before its logistic function."""

    model: FactorModel
    popular: Popular
    #: Each product's (price, days) in training, from which a new traveller's own are learned.
    costs: Floats
    usual_rating: float | None

    def __post_init__(self) -> None:
        require(self.costs.shape == (len(self), 2), "costs by product")

    @classmethod
    def fit(
        cls, histories: Histories, stock: Stock, popular: Popular, settings: TrainSettings
    ) -> Paper:
        usual_rating, costs = usual_rating_of(histories), _costs(stock)
        offsets, products, ratings = rated_pairs(histories, len(costs), usual_rating)
        users = owners_of(offsets).astype(np.int32)
        model = FactorModel.fit(
            users, products, ratings, costs, histories.size, len(costs), settings
        )
        return cls(model=model, popular=popular, costs=costs, usual_rating=usual_rating)

    def __len__(self) -> int:
        return len(self.popular)

    @property
    def term_names(self) -> tuple[str, ...]:
        return ("base", "taste", "cost fit", "popularity")

    @property
    def embedding(self) -> Floats:
        return self.model.item_factors

    def check(self, scene: Scene, travellers: int) -> None:
        require(len(self.model.item_factors) <= len(self), "a product for each item's factors")
        require(len(self.model.user_factors) <= travellers, "a traveller for each user's factors")

    def grown(self, listing: Listing) -> Self:
        listed = listing.leads[len(self) :].select("price", "days").to_numpy()
        costs = np.vstack([self.costs, listed], dtype=np.float32)
        return msgspec.structs.replace(self, popular=self.popular.grown(listing), costs=costs)

    def pack(self, scene: Scene, stock: Stock, repeats: bool) -> tuple[ItemPanels, ItemPanels]:
        by_taste = self.model.pack(_costs(stock), stock.places, stock.prices, stock.days)
        return by_taste, self.popular.pack(scene, stock, repeats)

    def profile(self, scene: Scene, asking: Asking) -> Profile:
        histories = asking.histories
        tastes = Tastes(*(learned[histories.trained] for learned in self.model.trained))
        changed = np.flatnonzero(histories.trained < 0)
        if changed.size:
            pairs = rated_pairs(histories.take(changed), len(self), self.usual_rating)
            tastes.factors[changed], tastes.costs[changed] = self.model.fold_in(*pairs, self.costs)
        return Profile(asking, tastes, asking.strangers)

    def retrieve(
        self,
        profile: Profile,
        packed: tuple[ItemPanels, ItemPanels],
        stock: Stock,
        wishes: Wishes,
        k: int,
    ) -> Ints:
        asking, (factors, costs), strangers = profile
        barred = asking.exclusions()
        products, _ = top_k(
            packed[0], factors, k, item_terms=barred, user_costs=costs, **limits(stock, wishes)
        )
        if strangers.any():
            popular = self.popular.retrieve(asking, packed[1], stock, wishes, k)
            products[strangers] = popular[strangers]
        return products

    def judge(self, profile: Profile, scene: Scene, listed: Listed) -> Judgement:
        products, strangers = listed.products, profile.strangers[:, None]
        users = np.arange(len(products), dtype=np.int32).repeat(products.shape[1])
        costs = np.full((len(self) + 1, 2), np.nan, np.float32)
        costs[products, 0], costs[products, 1] = listed.prices, listed.days
        parts = self.model.terms(profile.tastes, users, products.ravel() % len(costs), costs)
        personal = np.reshape(list(parts.values()), (len(parts), *products.shape)) * ~strangers
        terms = np.vstack([personal, self.popular.log_shares[products][None] * strangers])
        liked = np.asarray(personal[1] > 0, np.float32)
        return Judgement(
            terms.astype(np.float32), lambda at: [Clue(reasons.TASTE, liked[at], products[at])]
        )

    def chances(self, profile: Profile, scores: Doubles) -> Doubles:
        """The predicted rating on a scale from 0 to 1. Unlike ``auto``'s, it is not calibrated."""
        return self.model.probability(scores)


def _costs(stock: Stock) -> Floats:
    return np.column_stack([stock.prices, stock.days])
