"""Minimum exposure for suppliers and for new items."""

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import borrowed
from tripfit.market.slate import DEPTH, Rows, Slate, breaks_cap, copy_into, expected, swap_loss

# Keys lie between 0 and 1. The step passes 1 in round 12, which leaves 8 to settle rival claims.
_FIRST_STEP, _GROWTH, _ROUNDS = 0.01, 1.5, 20


@subroutine
def debts(slate: Slate, order: Rows) -> Doubles:
    """The attention still owed to each group; negative where it has more than its due."""
    supplier, novelty, attention = slate.supplier, slate.novelty, slate.attention
    debt = np.empty(len(slate.owed))
    for group in range(len(debt)):
        debt[group] = slate.owed[group]
    for place in range(len(order)):
        debt[supplier[order[place]]] -= attention[place]
        debt[novelty[order[place]]] -= attention[place]
    return debt


@subroutine
def shortfall(debt: Doubles) -> float:
    """The attention owed to all groups together."""
    total = 0.0
    for amount in debt:
        total += max(amount, 0.0)
    return total


@subroutine
def transfer(debt: Doubles, groups: Rows, upper: int, lower: int, attention: float) -> None:
    """Book the attention that row ``lower`` takes from ``upper`` in passing it."""
    debt[groups[lower]] -= attention
    debt[groups[upper]] += attention


@subroutine
def robs(debt: Doubles, groups: Rows, upper: int, lower: int, attention: float) -> bool:
    """Whether that transfer would leave the upper row's group owed."""
    return bool(groups[upper] != groups[lower] and debt[groups[upper]] + attention > 1e-12)


@subroutine
def raise_exposure(slate: Slate, key: Doubles, least_relevance: float, order: Rows) -> float:
    """Lift the items of groups that are owed attention, and return the shortfall that remains.

    This is dual ascent: a group's keys get a bonus that grows each round while it is owed, so the
    places that cost least are taken first. Only every third round may take attention that another
    group needs: if all did, two groups could trade one place for ever.
    """
    slate, key, order = borrowed((slate, key, order))
    debt = debts(slate, order)
    least = shortfall(debt)
    room = expected(slate.relevance, slate.attention, order) - least_relevance
    if least <= 0 or room < 0:
        return least
    bonus, trial = np.zeros(len(debt)), np.empty(len(order), np.uint32)
    copy_into(trial, order)
    step, wanting = _FIRST_STEP, 0.0
    for round_ in range(_ROUNDS):
        for group in range(len(debt)):
            bonus[group] += step if debt[group] > 0 else 0.0
        wanting -= step
        step *= _GROWTH
        if wanting > 1e-9:  # no row could move yet
            continue
        room, wanting = _lift_owed(slate, key, bonus, debt, room, round_ % 3 == 2, trial)
        remaining = shortfall(debt)
        if remaining < least - 1e-12:
            least = remaining
            copy_into(order, trial)
        if least <= 0 or room < 0 or wanting == np.inf:
            break
    return least


@subroutine
def _lift_owed(
    slate: Slate,
    key: Doubles,
    bonus: Doubles,
    debt: Doubles,
    room: float,
    may_rob: bool,
    order: Rows,
) -> tuple[float, float]:
    """One pass of insertion sort for the owed rows.

    Returns the relevance left to spend, and how much more bonus it takes before a row can move.
    """
    slate, key, bonus, debt, order = borrowed((slate, key, bonus, debt, order))
    supplier, novelty = slate.supplier, slate.novelty
    relevance, attention, wanting = slate.relevance, slate.attention, np.inf
    for start in range(1, min(len(order), DEPTH)):
        row = order[start]
        for place in range(start - 1, -1, -1):
            owed = (debt[supplier[row]] > 0) + (debt[novelty[row]] > 0)
            if not owed:
                break
            upper = order[place]
            loss = swap_loss(relevance, attention, place, upper, row)
            if loss > room or breaks_cap(supplier, order, place, row, slate.page, slate.cap):
                break
            claim = key[row] + bonus[supplier[row]] + bonus[novelty[row]]
            rival = key[upper] + bonus[supplier[upper]] + bonus[novelty[upper]]
            if claim <= rival:
                gaining = owed - (debt[supplier[upper]] > 0) - (debt[novelty[upper]] > 0)
                wanting = min(wanting, (rival - claim) / gaining if gaining > 0 else np.inf)
                break
            wanting, gained = 0.0, attention[place] - attention[place + 1]
            if not may_rob and (
                robs(debt, supplier, upper, row, gained) or robs(debt, novelty, upper, row, gained)
            ):
                break
            room -= loss
            transfer(debt, supplier, upper, row, gained)
            transfer(debt, novelty, upper, row, gained)
            order[place], order[place + 1] = row, upper
    return room, wanting
