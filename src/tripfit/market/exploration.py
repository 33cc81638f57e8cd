"""Exploration: a few explicit lists, each of which tries out one uncertain item."""

import numpy as np

from tripfit.data.arrays import Doubles, Longs
from tripfit.kernels.jit import subroutine
from tripfit.market.slate import Slate, breaks_cap, copy_into, swap_loss

MOST_TRIALS = 5


@subroutine
def add_trials(
    slate: Slate,
    best: Longs,
    uncertainty: Doubles,
    allowance: float,
    share: float,
    orders: Longs,
    chances: Doubles,
) -> int:
    """Put trial lists after ``orders[0]``, share out the chances, and count the lists.

    A trial is the most relevant list with one of the most uncertain items lifted as far as the
    allowance and the cap let it go. Its chance goes with what it can teach: the item's uncertainty
    × the attention that it gains.
    """
    count, total = 1, 0.0
    tried = np.zeros(len(best), np.bool_)
    for _ in range(2 * MOST_TRIALS):
        start, most = 0, 0.0
        for place in range(1, len(best)):
            if uncertainty[best[place]] > most and not tried[place]:
                start, most = place, uncertainty[best[place]]
        if start == 0 or count > MOST_TRIALS:
            break
        tried[start] = True
        copy_into(orders[count], best)
        end = _lift(slate, start, allowance, orders[count])
        chances[count] = most * (slate.attention[end] - slate.attention[start])
        if chances[count] > 0:
            total += chances[count]
            count += 1
    for trial in range(1, count):
        chances[trial] = share * (chances[trial] / total)
    chances[0] = 1 - share if count > 1 else 1.0
    return count


@subroutine
def _lift(slate: Slate, start: int, room: float, order: Longs) -> int:
    """Move the row at ``start`` up while it fits, and return where it ends."""
    row = order[start]
    for place in range(start - 1, -1, -1):
        upper = order[place]
        room -= swap_loss(slate.relevance, slate.attention, place, upper, row)
        if room < 0 or breaks_cap(slate.supplier, order, place, row, slate.page, slate.cap):
            return place + 1
        order[place], order[place + 1] = row, upper
    return 0


@subroutine
def draw(chances: Doubles, count: int, seed: int) -> int:
    """Pick one of the first ``count`` lists. SplitMix64 makes consecutive seeds independent."""
    bits = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    point = float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
    for option in range(count - 1):
        point -= chances[option]
        if point < 0:
            return option
    return count - 1
