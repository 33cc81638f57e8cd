"""How good single predictions are: values, probabilities and intervals."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles
from tripfit.metrics.inputs import mean, share, vectors

#: Probabilities are kept this far from 0 and 1, so that one sure miss is not an infinite loss.
EPSILON = 1e-15


def rmse(observed: ArrayLike, predicted: ArrayLike) -> float:
    """√mean((observed − predicted)²)."""
    truth, guess = vectors(observed=observed, predicted=predicted)
    return float(np.sqrt(mean((truth - guess) ** 2)))


def log_loss(outcomes: ArrayLike, probabilities: ArrayLike) -> float:
    """−mean(y ln p + (1 − y) ln(1 − p)), in nats."""
    y, p = vectors(outcomes=outcomes, probabilities=probabilities)
    p = p.clip(EPSILON, 1 - EPSILON)
    return -mean(y * np.log(p) + (1 - y) * np.log1p(-p))


def auc(outcomes: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outscores a negative, a tie being half. NaN with only one kind."""
    y, score = vectors(outcomes=outcomes, scores=scores)
    positives, negatives = np.sort(score[y > 0]), np.sort(score[y <= 0])
    if len(negatives) == 0:
        return np.nan
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return mean(beaten) / (2 * len(negatives))


def calibration(outcomes: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> pl.DataFrame:
    """Mean ``predicted`` and ``observed`` rate, and ``count``, in bins of about equal size."""
    y, p = vectors(outcomes=outcomes, probabilities=probabilities)
    edges = np.quantile(p, np.arange(1, bins) / bins) if len(p) else p
    bin_of = edges.searchsorted(p)
    count = np.bincount(bin_of)
    used = count > 0
    return pl.DataFrame(
        {
            "predicted": np.bincount(bin_of, p)[used] / count[used],
            "observed": np.bincount(bin_of, y)[used] / count[used],
            "count": count[used],
        }
    )


def calibration_error(outcomes: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> float:
    """The mean gap between predicted and observed rate over ``calibration``'s bins."""
    predicted, observed, count = calibration(outcomes, probabilities, bins).to_numpy().T
    return mean(abs(predicted - observed) * count) / mean(count)


def interval_coverage(observed: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """The share of observations from ``low`` to ``high``."""
    value, lower, upper = vectors(observed=observed, low=low, high=high)
    return mean((lower <= value) & (value <= upper))


def interval_score(
    observed: ArrayLike, low: ArrayLike, high: ArrayLike, level: float = 0.8
) -> float:
    """Mean of width + 2 / (1 − level) × distance outside. Lowest for narrow, honest intervals."""
    value, lower, upper = vectors(observed=observed, low=low, high=high)
    outside = np.maximum(lower - value, 0) + np.maximum(value - upper, 0)
    return mean(upper - lower + 2 / (1 - level) * outside)


def relative_ranks(scores: ArrayLike, rivals: ArrayLike) -> Doubles:
    """The share of its row of ``rivals`` that outscores each item, a tie being half."""
    own, others = np.asarray(scores)[:, None], np.asarray(rivals)
    ahead = (others > own).sum(axis=1) + (others == own).sum(axis=1) / 2
    return share(ahead, others.shape[1])


def rank_distribution(ranks: ArrayLike, at: ArrayLike) -> Doubles:
    """The tour paper's cumulative distribution: the share of ``ranks`` up to each of ``at``."""
    ordered = np.sort(np.asarray(ranks))
    # Ranks and grid points are both fractions such as 7/200, which may differ in the last bit.
    return share(ordered.searchsorted(np.asarray(at) + 1e-12, "right"), len(ordered))
