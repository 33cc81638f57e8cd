"""A trained factor model: score = offset + S(user cost, item cost) · U·V."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles, Floats, Ints, Longs, Stored, require, require_indices
from tripfit.kernels.panels import ItemPanels, pack_items
from tripfit.kernels.similarity import Similarity
from tripfit.kernels.sparse import Sparse, plain
from tripfit.kernels.vector import padded_rows
from tripfit.progress import notices, task
from tripfit.recommender.factors import folding
from tripfit.recommender.factors.costs import CostScale, average_costs
from tripfit.recommender.factors.descent import Side
from tripfit.recommender.factors.recipe import Recipe
from tripfit.recommender.factors.training import Trainer
from tripfit.settings import Loss, TrainSettings


class Tastes(NamedTuple):
    """What the model holds about some users: their factors, and their costs on the unit square."""

    factors: Floats
    costs: Floats


class FactorModel(Stored):
    """SVD, PMF, cPMF or GcPMF.

    Every method takes ``item_costs``, today's (price, days) of each item in real units with NaN
    for unknown. It may have rows for items newer than the model, whose factors count as zero.
    """

    recipe: Recipe
    scale: CostScale
    user_factors: Floats
    #: cPMF's cost vectors or GcPMF's Gaussian means, scaled. Otherwise each user's average cost.
    user_points: Floats
    item_factors: Floats
    #: The average traveller, who stands in for one with no history.
    average_factors: Floats
    average_point: Floats

    def __post_init__(self) -> None:
        factors, users = self.recipe.factors, len(self.user_factors)
        require(self.user_factors.shape == (users, factors), "factors for each user")
        require(self.user_points.shape == (users, 2), "a cost for each user")
        require(self.item_factors.shape[1:] == (factors,), "factors for each item")
        require(len(self.item_factors) > 0, "an item")
        average = (self.average_factors.shape, self.average_point.shape)
        require(average == ((factors,), (2,)), "an average user")

    @classmethod
    def fit(
        cls,
        users: Ints,
        items: Ints,
        ratings: Floats,
        item_costs: ArrayLike,
        n_users: int,
        n_items: int,
        settings: TrainSettings,
        on_epoch: Callable[[int, FactorModel], object] | None = None,
    ) -> FactorModel:
        """Learn from one rating for each distinct pair, in any order.

        ``on_epoch`` gets each epoch's number, from 1, and the model so far.
        """
        pairs = _by_user(users, items, ratings, n_users, n_items)
        costs = plain(item_costs, np.float64, n_items, 2)
        recipe, scale = Recipe.of(settings, pairs.values), CostScale.fit(costs)
        if recipe.model in ("cpmf", "gcpmf") and not scale.dimensions:
            notices.warning("No two items differ in price or days, so %s is pmf.", recipe.model)
        pairs = pairs._replace(values=recipe.targets(pairs.values))
        trainer = Trainer(recipe, recipe.objective(scale.dimensions), pairs, scale.scaled(costs))
        with task(f"Training {recipe.model}", recipe.epochs) as advance:
            for epoch in trainer.epochs():
                if on_epoch:
                    on_epoch(epoch, cls._from_trainer(trainer, scale))
                advance(1)
        return cls._from_trainer(trainer, scale)

    @classmethod
    def _from_trainer(cls, trainer: Trainer, scale: CostScale) -> FactorModel:
        recipe, seen = trainer.recipe, trainer.user_pairs > 0
        factors, points = trainer.users.unpacked(recipe.factors)
        average_factors, average_point = (
            values.mean(axis=0, dtype=np.float64, where=seen[:, None]).astype(np.float32)
            for values in (factors, points)
        )
        factors[~seen], points[~seen] = average_factors, average_point
        item_factors, _ = trainer.items.unpacked(recipe.factors)
        if not recipe.negatives:  # An item that was in no example still has its random start.
            item_factors[trainer.item_pairs == 0] = 0
        return cls(
            recipe=recipe,
            scale=scale,
            user_factors=factors,
            user_points=points,
            item_factors=item_factors,
            average_factors=average_factors,
            average_point=average_point,
        )

    @property
    def loss(self) -> Loss:
        return self.recipe.loss

    @property
    def similarity(self) -> Similarity:
        return self.recipe.similarity(self.scale.dimensions)

    @property
    def trained(self) -> Tastes:
        """The users that the model was trained on."""
        return Tastes(self.user_factors, self.user_points)

    @property
    def user_costs(self) -> Doubles:
        """Each user's learned (price, days) in real units. NaN where no item had that cost."""
        return self.scale.real(self.user_points)

    def predict(self, users: Ints, items: Ints, item_costs: ArrayLike) -> Doubles:
        """For each pair of a trained user and an item, the ``response``."""
        return self.response(self.score(self.trained, users, items, item_costs))

    def score(self, tastes: Tastes, users: Ints, items: Ints, item_costs: ArrayLike) -> Floats:
        """The raw score of each pair, as ``top_k`` finds it. ``users`` are rows of ``tastes``."""
        base, taste, cost_fit = self.terms(tastes, users, items, item_costs).values()
        return base + taste + cost_fit

    def terms(
        self, tastes: Tastes, users: Ints, items: Ints, item_costs: ArrayLike
    ) -> dict[str, Floats]:
        """Parts that add up to ``score``. Taste is what the item would get at the user's cost."""
        users, items, costs = np.asarray(users), np.asarray(items), np.asarray(item_costs)
        require_indices(users, len(tastes.factors), "users")
        require_indices(items, len(costs), "items")
        dots = np.einsum("pf,pf->p", tastes.factors[users], self._factors_of(items))
        similarity = self.similarity
        alike = similarity.between(tastes.costs[users], self.scale.scaled(costs[items]))
        return {
            "base": np.full(len(dots), self.recipe.offset, np.float32),
            "taste": similarity.peak * dots,
            "cost fit": (alike - similarity.peak) * dots,
        }

    def probability(self, scores: ArrayLike) -> Doubles:
        """Raw scores through the logistic function. It is not calibrated to a booking rate."""
        return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(scores, np.float64))))

    def response(self, scores: ArrayLike) -> Doubles:
        """Raw scores as ratings under squared loss, and otherwise on a scale from 0 to 1."""
        lowest, highest = self.recipe.lowest_rating, self.recipe.highest_rating
        return lowest + (highest - lowest) * self.probability(scores)

    def pack(
        self,
        item_costs: ArrayLike,
        groups: ArrayLike | None = None,
        prices: ArrayLike | None = None,
        days: ArrayLike | None = None,
    ) -> ItemPanels:
        """The items, for ``top_k(panels, tastes.factors, k, user_costs=tastes.costs)``."""
        points = self.scale.scaled(item_costs)
        factors, bias = (
            self._factors_of(np.arange(len(points))),
            np.full(len(points), self.recipe.offset),
        )
        return pack_items(factors, bias, groups, prices, days, points, self.similarity)

    def fold_in(
        self, offsets: Longs, items: Ints, ratings: Floats, item_costs: ArrayLike
    ) -> Tastes:
        """Learn users from their runs of distinct items, starting from the average traveller.

        The model does not change, and a user comes out the same alone as among others.
        """
        recipe, points = self.recipe, self.scale.scaled(item_costs)
        given = Sparse(offsets, items, ratings).checked(len(points))
        count, used = given.n_rows, slice(given.offsets[0], given.offsets[-1])
        owners = np.repeat(np.arange(count), np.diff(given.offsets))
        pairs = _by_user(owners, given.columns[used], given.values[used], count, len(points))
        costs = average_costs(pairs, points[pairs.columns], self.average_point)

        n_items = min(len(points), len(self.item_factors))
        known = pairs.columns < n_items  # A newer item tells only what the user spends.
        targets = recipe.targets(pairs.values[known])
        pairs = _by_user(owners[known], pairs.columns[known], targets, count, n_items)
        penalties = recipe.user_penalties(np.diff(pairs.offsets))
        users = Side.of(padded_rows(np.tile(self.average_factors, (count, 1))), costs, penalties)
        fixed = Side.of(self._padded_items[:n_items], points[:n_items], 0)
        folding.fold_in(recipe, recipe.objective(self.scale.dimensions), users, fixed, pairs)
        return Tastes(*users.unpacked(recipe.factors))

    @cached_property
    def _padded_items(self) -> Floats:
        return padded_rows(self.item_factors)

    def _factors_of(self, items: Ints | Longs) -> Floats:
        factors = self.item_factors.take(items, axis=0, mode="clip")
        factors[items >= len(self.item_factors)] = 0
        return factors


def _by_user(
    users: ArrayLike, items: ArrayLike, ratings: ArrayLike, n_users: int, n_items: int
) -> Sparse:
    """The pairs sorted by user and item, so that the order in which they came is forgotten."""
    users = plain(users, np.int64, -1)
    items, ratings = plain(items, np.int32, len(users)), plain(ratings, np.float32, len(users))
    require_indices(users, n_users, "users")
    require_indices(items, n_items, "items")
    require(np.isfinite(ratings).all(), "a finite rating for each pair")
    order = np.argsort(users * n_items + items, kind="stable")
    offsets = np.zeros(n_users + 1, np.int64)
    np.cumsum(np.bincount(users, minlength=n_users), out=offsets[1:])
    return Sparse(offsets, items[order], ratings[order])
