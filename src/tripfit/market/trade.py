"""How one list's allowance of relevance is spent: on diversity, exposure, and then revenue."""

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import borrowed
from tripfit.market.exposure import debts, raise_exposure, robs, shortfall, transfer
from tripfit.market.page import fill_page
from tripfit.market.slate import (
    DEPTH,
    Rows,
    Slate,
    breaks_cap,
    copy_into,
    expected,
    sort_by,
    swap_loss,
)

_DIVERSITY_HALVINGS = 5
_REVENUE_HALVINGS = 7
_MOST_SWAPS = 100


@subroutine
def affordable_diversity(slate: Slate, ranked: Rows, asked: float, least_relevance: float) -> float:
    """The diversity asked for or, failing that, the most found that keeps the guardrail."""
    trial = np.empty(len(ranked), np.uint32)
    low, high, diversity = 0.0, asked, asked
    for _ in range(1 + _DIVERSITY_HALVINGS):
        if low == high:
            break
        fill_page(slate, slate.relevance, ranked, diversity, trial)
        if expected(slate.relevance, slate.attention, trial) >= least_relevance:
            low = diversity
        else:
            high = diversity
        diversity = (low + high) / 2
    return low


@subroutine
def trade(
    slate: Slate,
    ranked: Rows,
    diversity: float,
    least_relevance: float,
    click_worth: float,
    order: Rows,
) -> None:
    """Write to ``order`` the best-earning list found that keeps the guardrail.

    Sorting by (1 − w) × relevance + w × value gives the most revenue for the relevance that it
    keeps, so w is found by bisection. The list at w = 0 shows how much exposure can be had, and no
    later one may have less. w stops where a unit of relevance would sell for under ``click_worth``.
    ``ranked`` comes sorted by relevance, and is used up.
    """
    slate, ranked, order = borrowed((slate, ranked, order))
    n = len(order)
    relevance, relevance_unit = _unit_scaled(slate.relevance)
    value, value_unit = _unit_scaled(slate.value)
    earn = click_worth < np.inf and _varies(value)
    owes = shortfall(slate.owed) > 0
    key, trial = np.empty(n), np.empty(n, np.uint32)
    low, weight = 0.0, 0.0
    high = value_unit / (value_unit + click_worth * relevance_unit)
    most_revenue, most_shortfall = -np.inf, np.inf
    for attempt in range(1 + _REVENUE_HALVINGS * earn):
        for row in range(n):
            key[row] = (1 - weight) * relevance[row] + weight * value[row]
        sort_by(key, ranked)
        fill_page(slate, key, ranked, diversity, trial)
        short = raise_exposure(slate, key, least_relevance, trial) if owes else 0.0
        kept = expected(slate.relevance, slate.attention, trial) >= least_relevance
        if kept and short <= most_shortfall:
            low = weight
            revenue = expected(value, slate.attention, trial)
            if revenue > most_revenue:
                most_revenue = revenue
                copy_into(order, trial)
        else:
            high = weight
        if attempt == 0:
            most_shortfall = short + 1e-12
        weight = (low + high) / 2
    if earn:
        _spend_remainder(slate, least_relevance, click_worth, diversity > 0, order)


@subroutine
def _unit_scaled(amounts: Doubles) -> tuple[Doubles, float]:
    """The amounts moved into [0, 1], and their unit. Zero stays zero unless some are negative."""
    low = high = 0.0
    for amount in amounts:
        low, high = min(low, amount), max(high, amount)
    scaled = np.zeros(len(amounts))
    if high > low:
        for row in range(len(amounts)):
            scaled[row] = (amounts[row] - low) / (high - low)
    return scaled, high - low


@subroutine
def _varies(amounts: Doubles) -> bool:
    differing = 0
    for amount in amounts:
        differing += amount != amounts[0]
    return differing > 0


@subroutine
def _spend_remainder(
    slate: Slate, least_relevance: float, click_worth: float, keep_page: bool, order: Rows
) -> None:
    """Swap neighbours while any swap earns and fits, the best earner per relevance lost first.

    Bisection stops at the first swap that is too dear, which near the top of a list can leave most
    of the allowance unspent.
    """
    slate, order = borrowed((slate, order))
    relevance, value, attention = slate.relevance, slate.value, slate.attention
    supplier, novelty = slate.supplier, slate.novelty
    room = expected(relevance, attention, order) - least_relevance
    debt = debts(slate, order)
    for _ in range(_MOST_SWAPS):
        best, best_gain, best_loss = -1, click_worth, 1.0
        for place in range(min(len(order), DEPTH) - 1):
            upper, lower = order[place], order[place + 1]
            gain = -swap_loss(value, attention, place, upper, lower)
            loss = swap_loss(relevance, attention, place, upper, lower)
            if gain <= 0 or loss > room or gain * best_loss <= best_gain * max(loss, 0.0):
                continue
            taken = attention[place] - attention[place + 1]
            if not (
                robs(debt, supplier, upper, lower, taken)
                or robs(debt, novelty, upper, lower, taken)
                or (keep_page and place == slate.page - 1)
                or breaks_cap(supplier, order, place, lower, slate.page, slate.cap)
            ):
                best, best_gain, best_loss = place, gain, max(loss, 0.0)
        if best < 0:
            break
        upper, lower = order[best], order[best + 1]
        room -= swap_loss(relevance, attention, best, upper, lower)
        transfer(debt, supplier, upper, lower, attention[best] - attention[best + 1])
        transfer(debt, novelty, upper, lower, attention[best] - attention[best + 1])
        order[best], order[best + 1] = lower, upper
