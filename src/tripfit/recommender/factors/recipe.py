"""The settings of one training run, with tripfit's defaults where the paper gives none."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Floats, Longs, Stored, require
from tripfit.errors import DataError, SettingsError
from tripfit.kernels.similarity import CONSTANT, QUADRATIC, Similarity
from tripfit.recommender.factors.descent import HINGE, LOGISTIC, SQUARED, Objective, Rates
from tripfit.settings import Loss, ModelName, TrainSettings


class _Defaults(NamedTuple):
    factors: int
    #: For each of ``_MODELS``. With no penalty, only stopping short keeps SVD from memorising the
    #: bookings. GcPMF's density, which peaks above 1, lengthens its steps.
    learning_rates: tuple[float, float, float, float]
    user_penalty: float
    item_penalty: float
    #: Far enough below zero that plausible items need a positive U·V, so that a poor cost fit,
    #: which shrinks it, lowers them. Squared loss uses the mean rating's logit instead.
    offset: float


#: Squared loss has the paper's factors and penalties. The rest were chosen on held-out bookings.
_DEFAULTS = {
    "squared": _Defaults(10, (0.5, 0.5, 0.5, 0.5), 0.05, 0.005, math.nan),
    "logistic": _Defaults(64, (0.03, 0.3, 0.3, 0.2), 0.15, 0.2, -6.0),
    "hinge": _Defaults(64, (0.013, 0.03, 0.03, 0.02), 0.3, 0.2, -3.0),
}
_MODELS = ("svd", "pmf", "cpmf", "gcpmf")
_LOSS_CODES = {"squared": SQUARED, "logistic": LOGISTIC, "hinge": HINGE}
_EPOCHS, _NEGATIVES = 30, 16
#: The costs' learning rate as a share of the factors'. They span only the unit square.
_COST_PACE = 0.02
#: The paper counts each row's penalty once. With sampled items that leaves busy rows all but free,
#: so there it counts once per booking's worth of examples, and for a user so many times more.
#: Without those, a traveller with one booking would be fitted as closely as one with fifty.
_PRIOR_BOOKINGS = 30


class Recipe(Stored):
    """Everything that fixes the objective and the descent, but the costs' scale."""

    model: ModelName
    loss: Loss
    seed: int
    factors: int
    epochs: int
    learning_rate: float
    negatives: int
    user_penalty: float
    item_penalty: float
    cost_penalty: float
    cost_variance: float
    #: The score of a pair about which the factors say nothing.
    offset: float
    #: The ratings that squared loss maps to 0 and to 1.
    lowest_rating: float
    highest_rating: float

    def __post_init__(self) -> None:
        counts = self.factors > 0 and self.epochs > 0 and self.negatives >= 0 and self.seed >= 0
        require(counts and self.cost_variance > 0, "possible training settings")

    @classmethod
    def of(cls, settings: TrainSettings, ratings: Floats) -> Recipe:
        if settings.model not in _MODELS:
            raise SettingsError(f"{settings.model!r} is none of svd, pmf, cpmf and gcpmf.")
        if not len(ratings):
            raise DataError("There are no bookings to learn from. Give a table with at least one.")
        loss, penalised = settings.loss or "logistic", settings.model != "svd"
        defaults = _DEFAULTS[loss]
        rate = defaults.learning_rates[_MODELS.index(settings.model)]
        offset, lowest, highest = defaults.offset, 0.0, 1.0
        if loss == "squared":
            lowest, highest = _rating_range(ratings)
            mean = (float(ratings.mean(dtype=np.float64)) - lowest) / (highest - lowest)
            # The logistic is flat near its ends, where counts of bookings lie, so step further.
            rate *= min(0.5 / math.sqrt(mean * (1 - mean)), 10)
            offset = math.log(mean / (1 - mean))
        return cls(
            model=settings.model,
            loss=loss,
            seed=settings.seed,
            factors=settings.factors or defaults.factors,
            epochs=settings.epochs or _EPOCHS,
            learning_rate=settings.learning_rate or rate,
            negatives=0 if loss == "squared" else settings.negatives or _NEGATIVES,
            user_penalty=_given(settings.user_penalty, defaults.user_penalty) * penalised,
            item_penalty=_given(settings.item_penalty, defaults.item_penalty) * penalised,
            cost_penalty=settings.cost_penalty * (settings.model == "gcpmf"),
            cost_variance=settings.cost_variance,
            offset=offset,
            lowest_rating=lowest,
            highest_rating=highest,
        )

    def targets(self, ratings: Floats) -> Floats:
        """What the logistic of each booked pair's score should be."""
        if self.loss != "squared":
            return np.ones_like(ratings)
        shares = (ratings - self.lowest_rating) / (self.highest_rating - self.lowest_rating)
        return np.asarray(shares.clip(0, 1), np.float32)

    def similarity(self, cost_dimensions: int) -> Similarity:
        if self.model == "gcpmf" and cost_dimensions:
            return Similarity.density(self.cost_variance, cost_dimensions)
        return QUADRATIC if self.model == "cpmf" and cost_dimensions else CONSTANT

    def objective(self, cost_dimensions: int) -> Objective:
        similarity = self.similarity(cost_dimensions)
        return Objective(_LOSS_CODES[self.loss], similarity, self.offset, float(self.cost_penalty))

    def rates(self, epoch: int) -> Rates:
        """The learning rates of an epoch from 0. They fall in a line towards nothing."""
        rate = self.learning_rate * (1 - epoch / self.epochs)
        return Rates(rate, rate, rate * _COST_PACE)

    def user_penalties(self, pairs: Longs) -> Floats:
        """Each user's penalty per example, given how many pairs they have."""
        counted = 1 if self.loss == "squared" else pairs + _PRIOR_BOOKINGS
        examples = np.maximum(pairs, 1) * (1 + self.negatives)
        return np.asarray(self.user_penalty * counted / examples, np.float32)

    def item_penalties(self, pairs: Longs) -> Floats:
        """Each item's penalty per example, given how many pairs it has."""
        examples = np.maximum(pairs, 1) if self.loss == "squared" else 1 + self.negatives
        return np.full(len(pairs), self.item_penalty / examples, np.float32)


def _given(value: float | None, default: float) -> float:
    return default if value is None else float(value)


def _rating_range(ratings: Floats) -> tuple[float, float]:
    """The paper's 1 and K, or a lower start where some rating is below 1."""
    if ratings.min() == ratings.max():
        raise SettingsError(
            f"Every rating is {ratings[0]:g}, so squared loss has nothing to learn. "
            "Use --loss logistic, the default, or give a rating column."
        )
    return min(1.0, float(ratings.min())), float(ratings.max())
