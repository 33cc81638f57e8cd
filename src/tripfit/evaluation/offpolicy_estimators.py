"""Importance-weighted estimates of a mean outcome under a policy other than the log's.

With weights w, outcomes y and n rows:

    IPS             Σ w y / n
    self-normalised Σ w y / Σ w
    clipped         Σ min(w, clip) y / n
    doubly robust   Σ (direct + w (y − predicted)) / n
"""

from dataclasses import dataclass

import numpy as np

from tripfit.data.arrays import Doubles, Longs
from tripfit.evaluation.estimates import LEAST_POSITIVES, LEAST_ROWS
from tripfit.metrics import Bootstrap, Interval

#: How far from 1 the whole interval of the mean weight may lie.
SUPPORT_TOLERANCE = 0.02
#: The share of the other policy's departures from the log's that must have been tried. A change in
#: few rows hardly moves the mean weight, yet its estimate would be the model's word alone.
LEAST_CHANGES_COVERED = 0.9


@dataclass(frozen=True)
class WeightedLog:
    """A row per item shown."""

    visitor: Longs
    outcome: Doubles
    weight: Doubles
    #: The row's part in the share of the other policy's choices that the log could have made. Where
    #: weights are ratios of propensities it is the weight, whose mean is that share.
    support: Doubles
    #: A model's expectation of the outcome as the item was shown, and under the other policy.
    predicted: Doubles
    direct: Doubles


def effective_size(weights: Doubles) -> float:
    """Kish's (Σ w)² / Σ w²: as many equally weighted rows would give the same precision."""
    largest = np.abs(weights).max(initial=0)
    if largest == 0:
        return 0.0
    shares = np.abs(weights) / largest
    return float(shares.sum() ** 2 / np.square(shares).sum())


def estimates(log: WeightedLog, clip: float, seed: int = 0) -> dict[str, Interval]:
    """Each estimate with its interval, clustered by visitor.

    ``logged`` is the log's own mean, ``change`` the doubly robust estimate less that, paired, and
    ``support`` the share of the other policy's choices that the log covers.

    What one policy takes from some choices, it gives to others. ``changes_covered`` is how much of
    that the log sees arrive: Σ (w − 1)⁺ / Σ (1 − w)⁺. It is NaN if the policies agree.
    """
    bootstrap = Bootstrap(log.visitor, seed)
    weighted = log.weight * log.outcome
    robust = log.direct + log.weight * (log.outcome - log.predicted)
    # Two equal policies must not come out apart by the sign of their rounding errors.
    change = np.where(np.isclose(robust, log.outcome, rtol=1e-6), 0, robust - log.outcome)
    shift = np.where(np.isclose(log.support, 1), 0, log.support - 1)
    return {
        "ips": bootstrap.mean(weighted),
        "snips": bootstrap.ratio(weighted, log.support),
        "clipped": bootstrap.mean(np.minimum(log.weight, clip) * log.outcome),
        "doubly_robust": bootstrap.mean(robust),
        "logged": bootstrap.mean(log.outcome),
        "change": bootstrap.mean(change),
        "support": bootstrap.mean(log.support),
        "changes_covered": bootstrap.ratio(np.maximum(shift, 0), np.maximum(-shift, 0)),
    }


def is_unexplored(intervals: dict[str, Interval]) -> bool:
    """Whether the other policy makes choices that the log's never could."""
    return (
        intervals["support"].high < 1 - SUPPORT_TOLERANCE
        or intervals["changes_covered"].high < LEAST_CHANGES_COVERED
    )


def doubts(log: WeightedLog, intervals: dict[str, Interval]) -> list[str]:
    """The reasons, if any, for which the log cannot support an answer."""
    rows, positives = effective_size(log.weight), effective_size(log.weight * log.outcome)
    visitors = len(np.unique(log.visitor))
    support, covered, reasons = intervals["support"], intervals["changes_covered"], []
    if is_unexplored(intervals):
        reasons.append(
            "The other policy lies outside what was explored: where it differs from the log's, "
            f"only {covered.value:.0%} of its choices could occur in this log."
        )
    if support.low > 1 + SUPPORT_TOLERANCE:
        reasons.append(
            f"The weights average {support.value:.2f}, where true propensities give 1. Check that "
            "each is the probability of that item at that position."
        )
    if rows < LEAST_ROWS:
        reasons.append(
            f"The {len(log.weight):,} rows count as {rows:,.0f} once weighted, and an estimate "
            f"needs {LEAST_ROWS}. Log for longer, or explore more."
        )
    elif positives < LEAST_POSITIVES:
        reasons.append(
            f"The {np.count_nonzero(log.outcome):,} rows with an outcome count as {positives:,.0f} "
            f"once weighted, and an estimate needs {LEAST_POSITIVES}. Log for longer."
        )
    elif visitors < LEAST_POSITIVES:
        reasons.append(f"The log has only {visitors} visitors. Log for longer.")
    return reasons
