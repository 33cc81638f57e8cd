"""The linear score under the trees. On a small log it does most of the work."""

import math
from collections.abc import Sequence

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Stored, require
from tripfit.kernels.jit import kernel, subroutine
from tripfit.ranker.describer import Column
from tripfit.ranker.logit import Choices, fit_choices

#: Rows of ``Linear.table``. A value is clipped, centred and weighted; a missing one adds MISSING.
LOW, HIGH, CENTRE, WEIGHT, MISSING = range(5)
#: The prior precision of the weight of a term with unit variance.
PRECISION = 200.0
#: What is believed before any data, as weights of the raw features. These columns are kept even
#: if the log never varies them, so a log without sessions still gives a ranker that follows one.
PRIOR_WEIGHTS = {
    "recency": 0.5,
    "budget_fit": 0.3,
    "days_fit": 0.3,
    "shared_tags": 0.5,
    "click_lift": 0.5,
}
#: The same for the caller's order, which a small log should not overturn.
ORDER_WEIGHTS = {"log_place": -0.5}


class Linear(Stored, kw_only=True):
    """A weighted sum of clipped features."""

    table: Doubles

    def __post_init__(self) -> None:
        require(self.table.ndim == 2 and len(self.table) == 5, "five numbers per column")
        require(np.isfinite(self.table).all(), "finite weights")

    def predict(self, features: Floats) -> Doubles:
        require(features.shape[1:] == self.table.shape[1:], "a weight per column")
        scores = np.empty(len(features))
        _predict(self.table, features, scores)
        return scores

    def contributions(self, features: Floats) -> Doubles:
        """Each column's part of each score."""
        low, high, centre, weight, missing = self.table
        parts = weight * (np.clip(features, low, high) - centre)
        return np.where(np.isnan(features), missing, parts)


@subroutine
def linear_score(table: Doubles, features: Floats, row: int) -> float:
    score = 0.0
    for column in range(table.shape[1]):
        value = features[row, column]
        clipped = min(max(value, table[LOW, column]), table[HIGH, column])
        part = table[WEIGHT, column] * (clipped - table[CENTRE, column])
        score += table[MISSING, column] if math.isnan(value) else part
    return score


@kernel
def _predict(table: Doubles, features: Floats, scores: Doubles) -> None:
    for row in range(len(features)):
        scores[row] = linear_score(table, features, row)


class Design:
    """The terms of a linear fit: standardised columns, then flags for those that go missing."""

    def __init__(self, features: Floats, choices: Choices, columns: dict[str, Column]) -> None:
        self._table = np.zeros((5, len(columns)))
        self._scales = np.ones(len(columns))
        self._valued: list[int] = []
        self._flagged: list[int] = []
        values, flags = [], []
        for at, (name, column) in enumerate(columns.items()):
            feature = features[:, at].astype(np.float64)
            missing = np.isnan(feature)
            if name in PRIOR_WEIGHTS or (not column.categorical and _varies(feature, choices)):
                self._valued.append(at)
                values.append(self._standardise(at, feature, missing, name in PRIOR_WEIGHTS))
            if _varies(missing * 1.0, choices) and not any(
                np.array_equal(missing, f) for f in flags
            ):
                self._flagged.append(at)
                flags.append(missing)
        width = len(values) + len(flags)
        self.terms: Floats = (
            np.array([*values, *flags], np.float32).reshape(width, len(features)).T.copy()
        )
        beliefs = [(PRIOR_WEIGHTS | ORDER_WEIGHTS).get(name, 0.0) for name in columns]
        self.centre = np.append((beliefs * self._scales)[self._valued], np.zeros(len(flags)))
        self.precision = np.append(
            np.full(len(values), PRECISION), np.full(len(flags), PRECISION / 10)
        )

    def _standardise(self, at: int, feature: Doubles, missing: Doubles, believed: bool) -> Floats:
        known = feature[~missing]
        low, high = np.quantile(known, [0.002, 0.998]) if known.size else (0.0, 0.0)
        if low == high:
            low, high = (-3.0, 3.0) if believed else (known.min(), known.max())
        known = np.clip(known, low, high)
        centre = 0.0 if believed else known.mean()
        self._table[[LOW, HIGH, CENTRE], at] = low, high, centre
        self._scales[at] = (known.std() if known.size else 0.0) or 1.0
        standard = (np.clip(feature, low, high) - centre) / self._scales[at]
        return np.where(missing, 0, standard).astype(np.float32)

    def linear(self, weights: Sequence[float] | Doubles) -> Linear:
        """The score that has these weights on ``terms``."""
        table = self._table.copy()
        table[WEIGHT, self._valued] = weights[: len(self._valued)] / self._scales[self._valued]
        table[MISSING, self._flagged] = weights[len(self._valued) :]
        return Linear(table=table)


def _varies(feature: Doubles, choices: Choices) -> bool:
    """Whether it differs within any list. If not, it cancels from every choice."""
    highest, lowest = (reduce.reduceat(feature, choices.starts) for reduce in (np.fmax, np.fmin))
    return bool((highest > lowest).any())


def fit_linear(features: Floats, choices: Choices, columns: dict[str, Column]) -> Linear:
    """The conditional logit of ``choices``."""
    design = Design(features, choices, columns)
    return design.linear(fit_choices(design.terms, choices, design.centre, design.precision))
