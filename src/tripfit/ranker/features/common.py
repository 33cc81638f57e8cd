"""The few tools that every group of features uses."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tripfit.data.arrays import Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import LANES, pointer
from tripfit.ranker.timeline import SECOND, Tape

#: Logarithms are rounded to this many steps a unit. A change of currency then alters no bit of a
#: feature, and sums of them are exact in any order.
GRID = 1024.0


@subroutine
def on_grid(value: float) -> float:
    return float(np.rint(value * GRID) / GRID)


@subroutine
def log_of(amount: float, unit: float) -> float:
    """Log of a price or a length of stay. What is free or unknown has none."""
    return on_grid(math.log(amount / unit)) if 0 < amount < math.inf else math.nan


@subroutine
def log_one_plus(value: float) -> float:
    """``math.log1p`` from 0 up, in half its time. The second term undoes the sum's rounding."""
    total = 1.0 + value
    return math.log(total) + (value - (total - 1.0)) / total


@subroutine
def log_seconds(earlier: int, later: int) -> float:
    return math.nan if earlier == NO_TIME else log_one_plus((later - earlier) / SECOND)


@subroutine
def ratio(total: float, count: float) -> float:
    return total / count if count > 0 else math.nan


@subroutine
def in_lanes(items: int) -> int:
    """A list's length in whole vectors. A loop over that many, innermost, compiles to vectors."""
    return -(-items // LANES) * LANES


@subroutine
def first_at_least(keys: Longs, key: int) -> int:
    """Where ``key`` is, or would be, in the sorted ``keys``."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@subroutine
def firsts_at_least(keys: Longs, records: Tape) -> Longs:
    """``first_at_least`` for each record's item.

    The searches step together and without branches, so that their waits for memory overlap.
    """
    found, count, table = np.zeros(len(records), np.int64), len(keys), pointer(keys, 0)
    while count:
        half = (count + 1) >> 1
        for index in range(len(records)):
            found[index] += half & -np.int64(table[found[index] + half - 1] < records[index].item)
        count -= half
    return found


@subroutine
def rows_of(keys: Longs, records: Tape) -> Longs:
    """Where each record's item is in the sorted ``keys``, if it is there."""
    found = firsts_at_least(keys, records)
    for index in range(len(records)):
        if found[index] == len(keys) or keys[found[index]] != records[index].item:
            found[index] = UNKNOWN
    return found


@subroutine
def sort_by(precedes: Callable[[Any, int, int], bool], table: Any, order: Longs) -> None:
    """Shell sort of the indices in ``order``. NumPy's sorts take seconds to compile."""
    gap = 1
    while gap < len(order) // 8:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, len(order)):
            moved, at = order[start], start
            while at >= gap and precedes(table, moved, order[at - gap]):
                order[at] = order[at - gap]
                at -= gap
            order[at] = moved
        gap //= 3
