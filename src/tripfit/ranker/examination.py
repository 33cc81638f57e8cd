"""The examination curve: the chance that each position is looked at, relative to the first.

Its log is piecewise linear in log position. It is fitted together with an additive score, so that
an item's merit is not mistaken for its position's, and each row is weighted by 1 / propensity, so
that a rare placement counts as much as the usual one. Lists in random order need no such help, and
have the last word. Without them, the score that the old ranker gave gets a free curve of its own.
The evidence is then that items with like scores stood higher in one list than in another.
"""

from dataclasses import replace

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.ranker.additive import Design
from tripfit.ranker.describer import Column
from tripfit.ranker.imitation import ShownOrder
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
#: With fewer lists in random order, the curve rests on the order that a ranker chose.
MIN_RANDOMISED = 20
#: The quantiles of the old score at which its own curve may bend, and its slopes' slight prior.
OLD_SCORE_KNOTS, OLD_SCORE_PRECISION = (0, 0.2, 0.5, 0.8, 0.95, 1), 1.0
IMITATION_ROUNDS = 10

FLAT = np.ones(POSITIONS, np.float32)


def curve_of(weights: Doubles) -> Floats:
    """The curve with an overall slope and each stretch's departure from it. It never rises."""
    slopes = np.maximum(weights[0] + weights[1:], 0)
    return np.asarray(
        np.exp(position_terms(np.arange(1, POSITIONS + 1))[:, 1:] @ slopes), np.float32
    )


def usual_curve() -> Floats:
    """The curve to assume without any log."""
    return curve_of(CENTRE)


def positions_differ(lessons: Lessons) -> bool:
    """Whether the log can tell the position shown from the caller's order."""
    reordered = lessons.reordered[lessons.instructive]
    return bool(reordered.sum() >= min(MIN_REORDERED, len(reordered)))


def fit_examination(lessons: Lessons, columns: dict[str, Column]) -> Floats:
    """Estimate the curve from lists that had a click or a view.

    Where the two positions are one, whatever the caller's order knows and the features do not is
    put down to position, so the curve errs on the steep side.
    """
    features = lessons.features
    if not len(features):
        return usual_curve()
    differ = positions_differ(lessons)
    if not differ:
        kept = [column.term != "order" for column in columns.values()]
        features = features[:, kept]
        columns = {name: column for name, column in columns.items() if column.term != "order"}
    weights = 1 / np.clip(lessons.propensities, MIN_PROPENSITY, 1).astype(np.float64)
    weights /= weights.mean()
    plain = Choices(lessons.lengths, lessons.interest(), lessons.log_exposure(FLAT))
    weighted = Choices(lessons.lengths, plain.gains * weights, plain.bias + np.log(weights))
    design, placing = Design(features, plain, columns), position_terms(lessons.positions)
    old = np.empty((len(features), 0), np.float32)
    if differ and lessons.randomised.sum() < MIN_RANDOMISED:
        old = _old_score_terms(lessons, design.terms)
    free = old.shape[1]
    fitted = fit_choices(
        np.hstack([placing, old, design.terms]),
        weighted,
        np.concatenate([CENTRE, np.zeros(free), design.centre]),
        np.concatenate([PRECISION, np.full(free, OLD_SCORE_PRECISION), design.precision]),
    )
    curve, opinion, merit = np.split(fitted, [len(CENTRE), len(CENTRE) + free])
    rows = np.repeat(lessons.randomised, lessons.lengths)
    bias = plain.bias[rows] + design.additive(merit).predict(features[rows])
    bias += (old[rows] * opinion).sum(axis=1)
    random = replace(
        plain, lengths=lessons.lengths[lessons.randomised], gains=plain.gains[rows], bias=bias
    )
    return curve_of(fit_choices(placing[rows], random, curve, PRECISION))


def _old_score_terms(lessons: Lessons, terms: Floats) -> Floats:
    """Stretches of the score that the old ranker gave each row, as far as its orders tell.

    The additive score cannot stand for it: its prior holds it back, and it does not bend as a
    whole. What it missed would be put down to position.
    """
    order = ShownOrder(lessons, lessons.instructive)
    places = lessons.positions / np.repeat(lessons.lengths, lessons.lengths)
    weights = order.imitate(terms, -places, IMITATION_ROUNDS)
    old = order.deal(np.einsum("rt,t->r", terms, weights))
    knots = np.quantile(old[lessons.positions > 0], OLD_SCORE_KNOTS)
    return _stretches(old, knots).astype(np.float32)


def position_terms(positions: Longs) -> Floats:
    logs = np.log(np.clip(positions, 1, POSITIONS))
    return -np.column_stack([logs, _stretches(logs, KNOTS)]).astype(np.float32)


def _stretches(values: Floats | Doubles, knots: Doubles) -> Doubles:
    """How far each value has come between each knot and the next."""
    return np.asarray(np.clip(values[:, None] - knots[:-1], 0, np.diff(knots)))
