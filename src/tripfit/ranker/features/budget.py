"""An item's price and length, against what this traveller booked, clicked and viewed."""

import math

import numpy as np

from tripfit.budget.belief import EVIDENCE, LENGTH, observe, predictive, price_at
from tripfit.data.arrays import Doubles, Longs
from tripfit.kernels.jit import subroutine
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


@subroutine
def _norm(shelf: ShelfArrays, shelf_row: int, otherwise: float) -> float:
    known = shelf_row >= 0 and not math.isnan(shelf.costs[shelf_row, NORM])
    return float(shelf.costs[shelf_row, NORM]) if known else otherwise


@subroutine
def _log_density(gap: float, variance: float) -> float:
    """Of Student's t with 4 degrees of freedom, but for a constant: people do stray from habit."""
    return -2.5 * math.log1p(gap * gap / (2 * variance)) - 0.5 * math.log(variance)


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
    days, days_variance = predictive(evidence, terms, LENGTH)
    usual_days, usual_days_variance = predictive(stranger, terms, LENGTH)
    for index in range(len(rows)):
        row = rows[index]
        row.budget_evidence = math.log1p(evidence[0])
        if evidence[0]:
            norm = _norm(shelf, shelf_rows[index], row.median_price)
            mean, variance = price_at(evidence, terms, norm)
            usual, usual_variance = price_at(stranger, terms, norm)
            row.over_budget = (row.log_price - mean) / math.sqrt(variance)
            row.budget_fit = _log_density(row.log_price - mean, variance) - _log_density(
                row.log_price - usual, usual_variance
            )
        if evidence[3 * LENGTH]:
            row.over_usual_days = (row.log_days - days) / math.sqrt(days_variance)
            row.days_fit = _log_density(row.log_days - days, days_variance) - _log_density(
                row.log_days - usual_days, usual_days_variance
            )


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
