"""The settings of one training run, with tripfit's defaults where the paper gives none."""

import math

import numpy as np

from tripfit.data.arrays import Floats, Longs, Stored, require
from tripfit.errors import SettingsError
from tripfit.kernels.similarity import CONSTANT, QUADRATIC, Similarity
from tripfit.recommender.factors.descent import HINGE, LOGISTIC, SQUARED, Objective, Rates
from tripfit.settings import Loss, ModelName, TrainSettings

_LOSSES = {"squared": SQUARED, "logistic": LOGISTIC, "hinge": HINGE}
_LEARNING_RATES = {"squared": 0.5, "logistic": 0.05, "hinge": 0.02}
#: The costs' learning rate as a share of the factors'. They span only the unit square.
_COST_PACE = 0.02
TUNE = dict(offset=-3.0, pen=1.0, cost=0.02, mean=1.0, sd=0.1, negpen=1.0, itempen=1.0)


class Recipe(Stored):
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

    def __post_init__(self) -> None:
        require(self.negatives >= 0 and self.cost_variance > 0, "possible training settings")

    @classmethod
    def of(cls, settings: TrainSettings) -> "Recipe":
        if settings.model not in ("svd", "pmf", "cpmf", "gcpmf"):
            raise SettingsError(f"{settings.model!r} is none of svd, pmf, cpmf and gcpmf.")
        loss, penalised = settings.loss or "logistic", settings.model != "svd"
        return cls(
            model=settings.model,
            loss=loss,
            seed=settings.seed,
            factors=settings.factors or (10 if loss == "squared" else 32),
            epochs=settings.epochs or 30,
            learning_rate=settings.learning_rate or _LEARNING_RATES[loss],
            negatives=0 if loss == "squared" else settings.negatives or 8,
            user_penalty=settings.user_penalty * penalised,
            item_penalty=settings.item_penalty * penalised,
            cost_penalty=settings.cost_penalty * (settings.model == "gcpmf"),
            cost_variance=settings.cost_variance,
        )

    def similarity(self, cost_dimensions: int) -> Similarity:
        if self.model == "gcpmf" and cost_dimensions:
            return Similarity.density(self.cost_variance, cost_dimensions)
        return QUADRATIC if self.model == "cpmf" and cost_dimensions else CONSTANT

    def objective(self, cost_dimensions: int, offset: float) -> Objective:
        similarity = self.similarity(cost_dimensions)
        return Objective(_LOSSES[self.loss], similarity, float(offset), float(self.cost_penalty))

    def offset(self, targets: Floats) -> float:
        """The score of a pair about which the factors say nothing."""
        if self.loss != "squared":
            return TUNE["offset"]
        mean = float(targets.mean(dtype=np.float64))
        return math.log(mean / (1 - mean))

    def rates(self, epoch: int) -> Rates:
        """The learning rates of an epoch from 0. They fall in a line towards nothing."""
        rate = self.learning_rate * (1 - epoch / self.epochs)
        return Rates(rate, rate, rate * TUNE["cost"])

    def penalty_shares(self, penalty: float, pairs: Longs) -> Floats:
        """Each row's penalty per example, given how many pairs it has."""
        if self.loss == "squared":
            return (penalty / np.maximum(pairs, 1)).astype(np.float32)
        return np.full(len(pairs), penalty * TUNE["pen"] / (1 + self.negatives), np.float32)
