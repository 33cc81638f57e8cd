"""The first page of a list: the cap per supplier, and diversity."""

import math

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import borrowed
from tripfit.market.slate import Rows, Slate, copy_into

_DOUBLE = math.log(2)
_PLACED = -1.0


@subroutine
def fillable(supplier: Rows, page: int, cap: int) -> int:
    """How many of the page's places can be filled under the cap. Beyond them the cap yields."""
    n = len(supplier)
    present = np.zeros(n + 1, np.int64)
    allowed = 0
    for group in supplier:
        present[group] += 1
        allowed += group == n or present[group] <= cap
    return min(page, allowed)


@subroutine
def fill_page(slate: Slate, key: Doubles, ranked: Rows, diversity: float, order: Rows) -> None:
    """Write ``ranked`` to ``order``, giving each place on the page to the best row allowed.

    ``ranked`` is sorted by ``key``, which is at least 0. Each row placed multiplies the others'
    keys by 1 − diversity × likeness. Without diversity, no order under the cap has a higher
    expected key: the cap is a matroid.
    """
    slate, key, ranked, order = borrowed((slate, key, ranked, order))
    n, supplier = len(ranked), slate.supplier
    if not slate.page:
        copy_into(order, ranked)
        return
    worth = np.empty(n)
    present = np.zeros(n + 1, np.int64)
    for row in range(n):
        worth[row] = key[row]
    for place in range(slate.page):
        best, most = 0, _PLACED
        for row in ranked:
            if key[row] <= most:  # no later row has a higher key, and none is worth more than that
                break
            if worth[row] > most and present[supplier[row]] < slate.cap:
                best, most = row, worth[row]
        order[place], worth[best] = best, _PLACED
        present[supplier[best]] += supplier[best] < n
        if diversity > 0 and place + 1 < slate.page:
            _discount_likes(slate, best, diversity, worth)
    place = slate.page
    for row in ranked:
        if worth[row] != _PLACED:
            order[place] = row
            place += 1


@subroutine
def _discount_likes(slate: Slate, placed: int, diversity: float, worth: Doubles) -> None:
    """Likeness is a third each for destination, supplier and price; double the price is unlike."""
    destination, supplier, log_price = slate.destination, slate.supplier, slate.log_price
    its_supplier = supplier[placed] if supplier[placed] < len(worth) else -1
    its_destination, its_price = destination[placed], log_price[placed]
    for row in range(len(worth)):
        nearness = 1 - abs(log_price[row] - its_price) * (1 / _DOUBLE)
        likeness = nearness if nearness > 0 else 0.0  # an unknown price is like no other
        likeness += (destination[row] == its_destination) + (supplier[row] == its_supplier)
        kept = max(0.0, 1 - diversity * likeness * (1 / 3))
        worth[row] *= kept if worth[row] > 0 else 1.0
