"""One list as the policy's kernels see it, and the measures and moves that they share.

An *order* holds the list's rows, best place first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine

#: Steps that move one place at a time stay within this many places, which bounds their cost.
DEPTH = 200

#: Rows and groups are unsigned, which spares Numba a test for a negative index at each use.
type Rows = NDArray[np.uint32]

_RUN = 32  # a power of two


class Slate(NamedTuple):
    """A list of n candidates.

    Exposure is owed to *groups*. A supplier's group is the first of its rows; n is the group of
    nobody, which is owed nothing and has no cap; n + 1 is that of new items.
    """

    relevance: Doubles
    value: Doubles  # expected money, once looked at
    log_price: Doubles
    destination: Doubles  # a code, or NaN
    supplier: Rows  # group
    novelty: Rows  # group
    attention: Doubles  # by place; 0 for places that are not shown
    owed: Doubles  # attention, by group
    page: int  # the places to which the cap and diversity apply
    cap: int


@subroutine
def expected(amounts: Doubles, attention: Doubles, order: Rows) -> float:
    """The sum over places of attention × the amount of the item there."""
    total = 0.0
    for place in range(len(order)):
        total += attention[place] * amounts[order[place]]
    return total


@subroutine
def swap_loss(amounts: Doubles, attention: Doubles, place: int, upper: int, lower: int) -> float:
    """What ``expected`` loses if row ``lower`` takes ``place`` from ``upper``, just above it."""
    return float((attention[place] - attention[place + 1]) * (amounts[upper] - amounts[lower]))


@subroutine
def breaks_cap(supplier: Rows, order: Rows, place: int, row: int, page: int, cap: int) -> bool:
    """Whether ``row``, rising to ``place`` from just below, overfills its supplier's page."""
    if place != page - 1 or supplier[row] == len(order):
        return False
    present = 0
    for above in range(place):
        present += supplier[order[above]] == supplier[row]
    return present >= cap


@subroutine
def copy_into(target: Rows, source: Rows) -> None:
    """``target[:] = source``, which takes Numba seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@subroutine
def sort_by(key: Doubles, order: Rows) -> None:
    """Sort ``order`` by falling key, keeping ties as they are. Quickest when nearly sorted."""
    n = len(order)
    for index in range(1, n):
        row, place = order[index], index
        own, first = key[row], index & -_RUN
        while place > first and key[order[place - 1]] < own:
            order[place] = order[place - 1]
            place -= 1
        order[place] = row
    width = _RUN
    while width < n:
        _merge_runs(key, order, width)
        width *= 2


@subroutine
def _merge_runs(key: Doubles, order: Rows, width: int) -> None:
    n = len(order)
    runs = np.empty(n, np.uint32)
    copy_into(runs, order)
    for start in range(0, n - width, 2 * width):
        left, middle, stop = start, start + width, min(start + 2 * width, n)
        right = middle
        for place in range(start, stop):
            if left < middle and (right == stop or key[runs[left]] >= key[runs[right]]):
                order[place] = runs[left]
                left += 1
            else:
                order[place] = runs[right]
                right += 1
