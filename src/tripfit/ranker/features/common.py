"""The few tools that every group of features uses."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tripfit.data.arrays import Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.ranker.timeline import NO_TIME, SECOND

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
def log_seconds(earlier: int, later: int) -> float:
    return math.nan if earlier == NO_TIME else math.log1p((later - earlier) / SECOND)


@subroutine
def ratio(total: float, count: float) -> float:
    return total / count if count > 0 else math.nan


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
def row_of(keys: Longs, key: int) -> int:
    at = first_at_least(keys, key)
    return at if at < len(keys) and keys[at] == key else UNKNOWN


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
