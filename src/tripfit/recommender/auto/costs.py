"""How a price and a length suit a budget, as dot products.

Budget fit is the log of a price's density under the traveller's belief, less that under a
stranger's. That is a quadratic in the log price, so it is the dot product of coefficients that
depend only on the traveller with columns that depend only on today's price.
"""

import math

import numpy as np

from tripfit.budget import belief
from tripfit.budget.belief import FREE, LENGTH, LEVEL, MEAN, PLACE, SLOPE
from tripfit.data.arrays import Doubles, Floats
from tripfit.kernels.jit import kernel, subroutine

#: For ``LEVEL``, ``PLACE`` and ``LENGTH``: 1, x and x², in a stranger's standard deviations, all 0
#: where unknown. Then whether the price is zero, and whether it is known.
COLUMNS = 11
_IS_FREE, _IS_PRICED = 9, 10
#: A fit and a lean on each axis and the odds of choosing what is free; then each column by itself.
PERSONAL_TERMS = (
    *(f"{axis} {term}" for axis in ("price", "premium", "length") for term in ("fit", "lean")),
    "free fit",
)
COMMON_TERMS = (
    *(f"{axis}{power}" for axis in ("price", "premium", "length") for power in ("?", "", "²")),
    "free",
)
#: A belief is never sharper than this share of a stranger's variance, nor wider than all of it.
_SHARPEST = 0.05


def cost_columns(terms: Doubles, prices: Floats, days: Floats, norms: Floats) -> Floats:
    """``COLUMNS`` × the shape of ``prices``."""
    columns = np.zeros((COLUMNS, prices.size), np.float32)
    _columns(terms, np.zeros(belief.EVIDENCE), prices.ravel(), days.ravel(), norms.ravel(), columns)
    return columns.reshape(COLUMNS, *prices.shape)


def cost_coefficients(terms: Doubles, evidence: Doubles) -> Floats:
    """Travellers × ``PERSONAL_TERMS`` × ``COLUMNS``."""
    coefficients = np.zeros((len(evidence), len(PERSONAL_TERMS), COLUMNS), np.float32)
    _coefficients(terms, np.zeros(belief.EVIDENCE), evidence, coefficients)
    return coefficients


@kernel
def _columns(
    terms: Doubles, nothing: Doubles, prices: Floats, days: Floats, norms: Floats, columns: Floats
) -> None:
    level = 1 / math.sqrt(belief.predictive(nothing, terms, LEVEL)[1])
    place = 1 / math.sqrt(belief.predictive(nothing, terms, PLACE)[1])
    length = 1 / math.sqrt(belief.predictive(nothing, terms, LENGTH)[1])
    for row in range(len(prices)):
        premium = belief.premium(terms, norms[row])
        if prices[row] > 0:
            value = math.log(prices[row]) - terms[PLACE, SLOPE] * premium - terms[LEVEL, MEAN]
            _powers(columns, row, LEVEL, value * level)
        if not math.isnan(norms[row]):
            _powers(columns, row, PLACE, premium * place)
        if days[row] > 0:
            _powers(columns, row, LENGTH, (math.log(days[row]) - terms[LENGTH, MEAN]) * length)
        columns[_IS_FREE, row], columns[_IS_PRICED, row] = prices[row] == 0, prices[row] >= 0


@subroutine
def _powers(columns: Floats, row: int, axis: int, deviations: float) -> None:
    x = min(max(deviations, -4.0), 4.0)
    columns[3 * axis, row], columns[3 * axis + 1, row], columns[3 * axis + 2, row] = 1, x, x * x


@kernel
def _coefficients(terms: Doubles, nothing: Doubles, evidence: Doubles, out: Floats) -> None:
    for traveller in range(len(evidence)):
        own, rows = evidence[traveller], out[traveller]
        for axis in range(FREE):
            usual, usual_variance = belief.predictive(nothing, terms, axis)
            mean, variance = belief.predictive(own, terms, axis)
            centre = (mean - usual) / math.sqrt(usual_variance)
            precision = 1 / min(max(variance / usual_variance, _SHARPEST), 1.0)
            fit, lean, first = 2 * axis, 2 * axis + 1, 3 * axis
            rows[fit, first] = (math.log(precision) - precision * centre * centre) / 2
            rows[fit, first + 1], rows[fit, first + 2] = precision * centre, (1 - precision) / 2
            rows[lean, first + 1] = centre
        usual, chance = terms[FREE, MEAN], belief.predictive(own, terms, FREE)[0]
        paying = math.log((1.01 - chance) / (1.01 - usual))
        rows[2 * FREE, _IS_FREE] = math.log((0.01 + chance) / (0.01 + usual)) - paying
        rows[2 * FREE, _IS_PRICED] = paying
