"""The examination curve: the chance that each position is looked at, relative to the first.

Its log is piecewise linear in log position. It is fitted together with an additive score, so that
an item's merit is not mistaken for its position's, and each row is weighted by 1 / propensity, so
that a rare placement counts as much as the usual one. Lists in random order need no such help, and
have the last word.
"""

from dataclasses import replace

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.ranker.additive import Design
from tripfit.ranker.describer import Column
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.logit import Choices, fit_choices

POSITIONS = 100
KNOTS = np.log([1, 2, 3, 5, 8, 13, 25, 50, POSITIONS])
#: Before any data the curve is position ** -0.6, give or take 0.4 overall and 0.25 on a stretch.
USUAL_SLOPE = 0.6
CENTRE = np.append(USUAL_SLOPE, np.zeros(len(KNOTS) - 1))
PRECISION = np.append(0.4**-2, np.full(len(KNOTS) - 1, 0.25**-2))
MIN_PROPENSITY = 0.05
#: With fewer lists shown in another order than the caller's, the two positions are taken as one.
MIN_REORDERED = 20

FLAT = np.ones(POSITIONS, np.float32)


def curve_of(weights: Doubles) -> Floats:
    """The curve with an overall slope and each stretch's departure from it. It never rises."""
    slopes = np.maximum(weights[0] + weights[1:], 0)
    return np.asarray(np.exp(_terms(np.arange(1, POSITIONS + 1))[:, 1:] @ slopes), np.float32)


def usual_curve() -> Floats:
    """The curve to assume without any log."""
    return curve_of(CENTRE)


def positions_differ(lessons: Lessons) -> bool:
    """Whether the log can tell the position shown from the caller's order."""
    reordered = lessons.reordered[lessons.instructive]
    return bool(reordered.sum() >= min(MIN_REORDERED, len(reordered)))


def fit_examination(lessons: Lessons, columns: dict[str, Column]) -> Floats:
    """Estimate the curve from lists that had a click.

    Where the two positions are one, whatever the caller's order knows and the features do not is
    put down to position, so the curve errs on the steep side.
    """
    features = lessons.features
    if not len(features):
        return usual_curve()
    if not positions_differ(lessons):
        kept = [column.term != "order" for column in columns.values()]
        features = features[:, kept]
        columns = {name: column for name, column in columns.items() if column.term != "order"}
    weights = 1 / np.clip(lessons.propensities, MIN_PROPENSITY, 1).astype(np.float64)
    weights /= weights.mean()
    plain = Choices(lessons.lengths, lessons.clicked.astype(np.float64), lessons.log_exposure(FLAT))
    weighted = Choices(lessons.lengths, plain.gains * weights, plain.bias + np.log(weights))
    design, position_terms = Design(features, plain, columns), _terms(lessons.positions)
    fitted = fit_choices(
        np.hstack([position_terms, design.terms]),
        weighted,
        np.append(CENTRE, design.centre),
        np.append(PRECISION, design.precision),
    )
    curve, merit = np.split(fitted, [len(CENTRE)])
    rows = np.repeat(lessons.randomised, lessons.lengths)
    bias = plain.bias[rows] + design.additive(merit).predict(features[rows])
    random = replace(
        plain, lengths=lessons.lengths[lessons.randomised], gains=plain.gains[rows], bias=bias
    )
    return curve_of(fit_choices(position_terms[rows], random, curve, PRECISION))


def _terms(positions: Longs) -> Floats:
    logs = np.log(np.clip(positions, 1, POSITIONS))[:, None]
    stretches = np.clip(logs - KNOTS[:-1], 0, np.diff(KNOTS))
    return -np.hstack([logs, stretches]).astype(np.float32)
