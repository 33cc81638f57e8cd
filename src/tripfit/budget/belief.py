"""The budget belief: a pure function of the prices and lengths that a traveller chose.

A choice is read on four axes, each with a normal-inverse-gamma posterior:

    LEVEL   log price, less ``slope`` times its destination's premium
    PLACE   that premium: the destination's usual log price, less everybody's
    LENGTH  log days
    FREE    1 if the price was zero, so that its mean is a probability

*Evidence* is Σw, Σwx and Σwx² on each axis. It adds, so the evidence of bookings and of a
session's clicks can be gathered apart. ``terms`` is ``Prior.terms``. The subroutines can be called
from kernels; those without branches also take NumPy arrays, with travellers on the last axis.
"""

import math
from typing import Any

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.kernels.jit import kernel, subroutine

LEVEL, PLACE, LENGTH, FREE = range(4)
AXES = 4
#: The length of one traveller's evidence.
EVIDENCE = 3 * AXES

# Columns of ``terms``, which has a row per axis.
MEAN = 0  # the population's
WITHIN = 1  # variance of one traveller's choices
MEAN_STRENGTH = 2  # the population's mean counts as this many bookings
SPREAD_STRENGTH = 3  # and its variance as this many
REACH = 4  # a choice further than this from the mean counts as this far
SLOPE = 5  # on PLACE: the share of a destination's premium that travellers go along with
TERMS = 6

#: What a click and a view say about a budget, where a booking says 1.
CLICK_WEIGHT = 0.5
VIEW_WEIGHT = 0.25


@subroutine
def premium(terms: Doubles, norm: float) -> float:
    """How much dearer, in logs, than usual a destination is; 0 if its ``norm`` is NaN."""
    return 0.0 if math.isnan(norm) else norm - terms[PLACE, MEAN]


@subroutine
def _add(evidence: Doubles, terms: Doubles, axis: int, value: float, weight: float) -> None:
    reach = terms[axis, REACH]
    centred = min(max(value - terms[axis, MEAN], -reach), reach)
    evidence[3 * axis] += weight
    evidence[3 * axis + 1] += weight * centred
    evidence[3 * axis + 2] += weight * centred * centred


@subroutine
def observe(
    evidence: Doubles, terms: Doubles, price: float, days: float, norm: float, weight: float
) -> None:
    """Add one choice to ``evidence``. ``norm`` is its destination's usual log price.

    Whatever is unknown is NaN, and says nothing: a missing price is not a free one.
    """
    if price >= 0:
        _add(evidence, terms, FREE, 1.0 if price == 0 else 0.0, weight)
    if price > 0:
        extra = premium(terms, norm)
        _add(evidence, terms, LEVEL, math.log(price) - terms[PLACE, SLOPE] * extra, weight)
        _add(evidence, terms, PLACE, terms[PLACE, MEAN] + extra, weight)
    if days > 0:
        _add(evidence, terms, LENGTH, math.log(days), weight)


@subroutine
def predictive(evidence: Any, terms: Doubles, axis: int) -> tuple[Any, Any]:
    """The mean and variance of the next choice on one axis."""
    count, total, squares = evidence[3 * axis], evidence[3 * axis + 1], evidence[3 * axis + 2]
    strength = count + terms[axis, MEAN_STRENGTH]
    shift = total / strength
    prior_squares = terms[axis, SPREAD_STRENGTH] * terms[axis, WITHIN]
    within = (prior_squares + squares - total * shift) / (terms[axis, SPREAD_STRENGTH] + count)
    return terms[axis, MEAN] + shift, within * (1 + 1 / strength)


@subroutine
def price_lift(terms: Doubles, norm: float) -> float:
    """What a destination whose ``norm`` is known adds to the mean on LEVEL, to give a log price."""
    return float(terms[PLACE, SLOPE] * premium(terms, norm))


@subroutine
def price_anywhere(evidence: Any, terms: Doubles) -> tuple[Any, Any]:
    """The mean and variance of the next log price, wherever the traveller goes."""
    level, level_variance = predictive(evidence, terms, LEVEL)
    place, place_variance = predictive(evidence, terms, PLACE)
    slope = terms[PLACE, SLOPE]
    return level + slope * (place - terms[PLACE, MEAN]), level_variance + slope**2 * place_variance


@kernel
def _gather(
    offsets: Longs,
    prices: Floats,
    days: Floats,
    norms: Floats,
    weights: Floats,
    terms: Doubles,
    evidence: Doubles,
) -> None:
    for traveller in range(len(offsets) - 1):
        own = evidence[traveller]
        for row in range(offsets[traveller], offsets[traveller + 1]):
            price, length = np.float64(prices[row]), np.float64(days[row])
            observe(own, terms, price, length, norms[row], weights[row])


def gather(
    terms: Doubles, offsets: Longs, prices: Floats, days: Floats, norms: Floats, weights: Floats
) -> Doubles:
    """The evidence of each traveller, whose choices are the rows between two ``offsets``."""
    evidence = np.zeros((len(offsets) - 1, EVIDENCE))
    _gather(offsets, prices, days, norms, weights, terms, evidence)
    return evidence
