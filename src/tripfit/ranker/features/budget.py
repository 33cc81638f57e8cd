"""An item's price and length, against what this traveller booked, clicked and viewed."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.budget.belief import EVIDENCE, LENGTH, LEVEL, observe, predictive, price_lift
from tripfit.data.arrays import Doubles, Longs
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import log_one_plus
from tripfit.ranker.features.tables import NORM, ShelfArrays
from tripfit.ranker.timeline import Tape

FEATURES = (
    "over_budget",
    "budget_fit",
    "budget_evidence",
    "over_usual_days",
    "days_fit",
    "price_over_last",
    "price_from_last",
    "price_from_nearest",
    "price_habit",
)


class _Spread(NamedTuple):
    """A belief on one axis, with what every item's features need of it worked out."""

    mean: float
    variance: float
    deviation: float
    log_deviation: float


@subroutine
def _spread(evidence: Doubles, terms: Doubles, axis: int) -> _Spread:
    mean, variance = predictive(evidence, terms, axis)
    return _Spread(mean, variance, math.sqrt(variance), 0.5 * math.log(variance))


@subroutine
def _norm(shelf: ShelfArrays, shelf_row: int, otherwise: float) -> float:
    known = shelf_row >= 0 and not math.isnan(shelf.costs[shelf_row, NORM])
    return float(shelf.costs[shelf_row, NORM]) if known else otherwise


@subroutine
def _log_density(gap: float, spread: _Spread) -> float:
    """Of Student's t with 4 degrees of freedom, but for a constant: people do stray from habit."""
    return -2.5 * log_one_plus(gap * gap / (2 * spread.variance)) - spread.log_deviation


@subroutine
def evidence_of(touches: Tape, shelf: ShelfArrays, terms: Doubles) -> Doubles:
    evidence = np.zeros(EVIDENCE)
    for touch in touches:
        price, days = math.exp(touch.log_price), math.exp(touch.log_days)
        norm = _norm(shelf, touch.shelf_row, touch.list_log_price)
        observe(evidence, terms, price, days, norm, touch.interest)
    return evidence


@subroutine
def add_budget(
    rows: Tape, touches: Tape, shelf: ShelfArrays, shelf_rows: Longs, terms: Doubles
) -> None:
    """How likely the item's cost is under the traveller's belief, against a stranger's."""
    evidence, stranger = evidence_of(touches, shelf, terms), np.zeros(EVIDENCE)
    price, usual_price = _spread(evidence, terms, LEVEL), _spread(stranger, terms, LEVEL)
    days, usual_days = _spread(evidence, terms, LENGTH), _spread(stranger, terms, LENGTH)
    weight = log_one_plus(evidence[0])
    for index in range(len(rows)):
        row = rows[index]
        row.budget_evidence = weight
        if evidence[0]:
            lift = price_lift(terms, _norm(shelf, shelf_rows[index], row.median_price))
            gap = row.log_price - (price.mean + lift)
            usual_gap = row.log_price - (usual_price.mean + lift)
            row.over_budget = gap / price.deviation
            row.budget_fit = _log_density(gap, price) - _log_density(usual_gap, usual_price)
        if evidence[3 * LENGTH]:
            gap, usual_gap = row.log_days - days.mean, row.log_days - usual_days.mean
            row.over_usual_days = gap / days.deviation
            row.days_fit = _log_density(gap, days) - _log_density(usual_gap, usual_days)


@subroutine
def add_recent_prices(rows: Tape, touches: Tape) -> None:
    """Against the prices touched last, and against how dear those were within their own lists."""
    last = math.nan
    premiums = weights = 0.0
    for touch in touches:
        if math.isnan(last) and not math.isnan(touch.events_ago):
            last = touch.log_price
        if not math.isnan(touch.log_price - touch.list_log_price):
            premiums += touch.interest * (touch.log_price - touch.list_log_price)
            weights += touch.interest
    for index in range(len(rows)):
        row = rows[index]
        row.price_over_last = row.log_price - last
        row.price_from_last = abs(row.price_over_last)
        row.price_habit = row.price_over_median * premiums / (weights + 1)
        nearest = math.inf
        for touch in touches:
            if touch.index != index and abs(row.log_price - touch.log_price) < nearest:
                nearest = abs(row.log_price - touch.log_price)
        row.price_from_nearest = nearest if nearest < math.inf else math.nan
