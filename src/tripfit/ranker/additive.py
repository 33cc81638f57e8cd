"""The additive score under the trees: a broken line for each column. On a small log it is most.

A column enters the conditional logit as its quantile, which tames any skew or outlier, as that
quantile's square, which lets it bend, and as a flag where it is missing.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Stored, require
from tripfit.kernels.jit import kernel
from tripfit.kernels.vector import (
    LANES,
    broadcast,
    load,
    padded_rows,
    pointer,
    select,
    to_double,
    total,
)
from tripfit.ranker.describer import Column
from tripfit.ranker.logit import Choices

SEGMENTS = 8
QUANTILES = np.linspace(0.002, 0.998, SEGMENTS + 1)
#: The prior precision of the weights of a standardised quantile, of its square, and of a flag.
PRECISION, BEND_PRECISION, FLAG_PRECISION = 250.0, 800.0, 150.0
#: What is believed before any data, as weights of the raw features. These columns are kept even
#: if the log never varies them, so a log without sessions still gives a ranker that follows one.
PRIOR_WEIGHTS = {
    "recency": 0.5,
    "budget_fit": 0.3,
    "days_fit": 0.3,
    "shared_tags": 0.5,
    "click_lift": 0.5,
}
#: A small log should not overturn the caller's order either, where there is one.
BELIEFS = PRIOR_WEIGHTS | {"log_place": -0.5}
#: The range of a believed feature that the log never varies.
BELIEVED_RANGE = np.array([-3.0, 0.0, 3.0])


class Additive(Stored, kw_only=True):
    """For each column, a line that is 0 up to its first knot and flat after its last."""

    knots: Floats  # (SEGMENTS + 1) × columns
    slopes: Floats  # SEGMENTS × columns
    missing: Floats  # what a missing value counts

    def __post_init__(self) -> None:
        width = len(self.missing)
        shapes = (self.knots.shape, self.slopes.shape, self.missing.shape)
        require(shapes == ((SEGMENTS + 1, width), (SEGMENTS, width), (width,)), "whole lines")
        require(np.isfinite(self.slopes).all() and np.isfinite(self.missing).all(), "finite lines")

    def scaled(self, factor: float) -> Additive:
        return Additive(
            knots=self.knots, slopes=self.slopes * factor, missing=self.missing * factor
        )

    def predict(self, features: Floats) -> Doubles:
        require(features.shape[1:] == self.missing.shape, "a line for each column")
        scores = np.empty(len(features))
        _add_up(self._lines, np.ascontiguousarray(features, np.float32), scores)
        return scores

    @cached_property
    def _lines(self) -> Floats:
        """The three arrays as one, padded with lines that are 0 everywhere."""
        return padded_rows(np.vstack([self.knots, self.slopes, self.missing]))

    def contributions(self, features: Floats) -> Doubles:
        """Each column's part of each score."""
        parts = np.zeros(features.shape)
        for low, high, slope in zip(self.knots, self.knots[1:], self.slopes, strict=False):
            parts += slope * (np.clip(features, low, high) - low)
        return np.where(np.isnan(features), self.missing, parts)


@kernel
def _add_up(lines: Floats, features: Floats, out: Doubles) -> None:
    width, stride = features.shape[1], lines.shape[1]
    values = np.empty(stride, np.float32)
    for row in range(len(features)):
        for column in range(width):
            values[column] = features[row, column]
        sums = broadcast(0.0, LANES)
        for first in range(0, width, LANES):
            x, line = load(values, first, LANES), pointer(lines, first)
            part = broadcast(np.float32(0), LANES)
            for segment in range(SEGMENTS):
                low = load(line, segment * stride, LANES)
                high = load(line, (segment + 1) * stride, LANES)
                above = select(x > low, x, low)
                slope = load(line, (SEGMENTS + 1 + segment) * stride, LANES)
                part += slope * (select(above < high, above, high) - low)
            missing = load(line, (2 * SEGMENTS + 1) * stride, LANES)
            sums += to_double(select(x != x, missing, part))  # true of NaN alone
        out[row] = total(sums)


class _Term(NamedTuple):
    """A function of one column: a broken line through points, or with none, its flag."""

    column: int
    knots: Doubles
    heights: Doubles
    centre: float
    precision: float


class Design:
    """The terms of a fit, a column of ``terms`` each, with their priors."""

    def __init__(self, features: Floats, choices: Choices, columns: dict[str, Column]) -> None:
        self._width = len(columns)
        self._terms: list[_Term] = []
        values, flags = [], set()
        for at, (name, column) in enumerate(columns.items()):
            feature = np.ascontiguousarray(features[:, at])
            missing = np.isnan(feature)
            if name in PRIOR_WEIGHTS or (not column.categorical and _varies(feature, choices)):
                for term in _lines(at, feature[~missing], BELIEFS.get(name)):
                    self._terms.append(term)
                    line = np.interp(feature, term.knots, term.heights).astype(np.float32)
                    values.append(np.where(missing, 0, line))
            if _varies(missing, choices) and (pattern := missing.tobytes()) not in flags:
                flags.add(pattern)
                self._terms.append(_Term(at, np.empty(0), np.empty(0), 0.0, FLAG_PRECISION))
                values.append(missing)
        self.terms: Floats = np.array(values, np.float32).reshape(len(values), len(features)).T
        self.centre = np.array([term.centre for term in self._terms])
        self.precision = np.array([term.precision for term in self._terms])

    def additive(self, weights: Doubles) -> Additive:
        """The score that has these weights on ``terms``, but for a constant."""
        knots, slopes = (np.zeros((SEGMENTS + more, self._width), np.float32) for more in (1, 0))
        missing = np.zeros(self._width, np.float32)
        for term, weight in zip(self._terms, weights, strict=True):
            if count := len(term.knots):
                knots[:, term.column] = np.pad(term.knots, (0, SEGMENTS + 1 - count), "edge")
                rises = np.diff(term.heights) / np.diff(term.knots)
                slopes[: count - 1, term.column] += weight * rises
            missing[term.column] += -weight * term.heights[0] if count else weight
        return Additive(knots=knots, slopes=slopes, missing=missing)


def _lines(column: int, values: Floats, belief: float | None) -> list[_Term]:
    """A column's main term and, if it has enough distinct values, its bend. Both are standard."""
    known = np.sort(values).astype(np.float64)
    knots = np.unique(known[(QUANTILES * len(known)).astype(int)]) if known.size else known
    if len(knots) < 2:
        knots = np.unique(known[:: max(len(known) - 1, 1)])
    if len(knots) < 2:
        return [_Term(column, BELIEVED_RANGE, BELIEVED_RANGE, belief or 0.0, PRECISION)]
    ranks = np.searchsorted(known, knots) + np.searchsorted(known, knots, side="right")
    heights = ranks.astype(np.float64) if belief is None else knots
    line = np.interp(known, knots, heights)
    mean, spread = line.mean(), line.std()
    heights, line = (heights - mean) / spread, (line - mean) / spread
    terms = [_Term(column, knots, heights, (belief or 0.0) * spread, PRECISION)]
    if len(knots) > 2:
        squares = np.interp(known, knots, heights**2)
        overlap = np.mean(squares * line)
        bend = squares - overlap * line
        bent = (heights**2 - overlap * heights - bend.mean()) / max(bend.std(), 0.1)
        terms.append(_Term(column, knots, bent, 0.0, BEND_PRECISION))
    return terms


def _varies(feature: Floats | Bools, choices: Choices) -> bool:
    """Whether it differs within any list. If not, it cancels from every choice."""
    highest, lowest = (reduce.reduceat(feature, choices.starts) for reduce in (np.fmax, np.fmin))
    return bool((highest > lowest).any())
