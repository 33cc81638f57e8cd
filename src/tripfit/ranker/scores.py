"""What the ranker says of each item."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Longs
from tripfit.kernels.jit import kernel
from tripfit.ranker.calibration import TERMS, Calibration, list_terms
from tripfit.ranker.features.describe import FEATURES

#: An item is new until it has been shown about this often.
NEW_SHOWINGS = 3
_NEW = math.log1p(NEW_SHOWINGS)
_SHOWINGS, _UNCERTAINTY = FEATURES.index("showings"), FEATURES.index("uncertainty")


class Scores(NamedTuple):
    """An array for each figure, in the caller's order."""

    #: Log-odds against the list's other items. Order by this; at a tie, keep the caller's order.
    score: Doubles
    #: The chance of a click at the top of the list. It rises with the score.
    relevance: Doubles
    #: The chance of a click where the item was shown, or live, at the caller's position.
    click_probability: Doubles
    #: The chance of a booking at the top of the list; ``relevance`` if the log had no bookings.
    booking_probability: Doubles
    #: The standard deviation of the item's click rate, as a share of its destination's rate.
    uncertainty: Doubles
    is_new: Bools


def scores_of(
    score: Doubles,
    named: Floats,
    offsets: Longs,
    positions: Longs,
    calibration: Calibration,
    bias: Floats,
) -> Scores:
    """Complete the scores of the lists between ``offsets``. Position 0 is not shown."""
    terms, figures = np.empty((len(score), TERMS)), np.empty((4, len(score)))
    is_new = np.empty(len(score), np.bool_)
    list_terms(score, offsets, terms)
    _complete(terms, named, positions, calibration.weights, bias, figures, is_new)
    return Scores(score, figures[0], figures[1], figures[2], figures[3], is_new)


@kernel
def _complete(
    terms: Doubles,
    named: Floats,
    positions: Longs,
    weights: Doubles,
    bias: Floats,
    figures: Doubles,
    is_new: Bools,
) -> None:
    for row in range(len(terms)):
        click = booking = 0.0
        for term in range(TERMS):
            click += weights[0, term] * terms[row, term]
            booking += weights[1, term] * terms[row, term]
        relevance, position = 1 / (1 + math.exp(-click)), min(positions[row], len(bias))
        figures[0, row] = relevance
        figures[1, row] = relevance * bias[position - 1] if position > 0 else 0.0
        figures[2, row] = relevance / (1 + math.exp(-booking))
        figures[3, row] = min(named[row, _UNCERTAINTY], 1.0)
        is_new[row] = named[row, _SHOWINGS] < _NEW
