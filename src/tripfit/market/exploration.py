"""Exploration: the list that gives uncertain items the most attention, and the draw."""

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine
from tripfit.market.slate import Rows, Slate, copy_into, expected
from tripfit.market.trade import trade


@subroutine
def find_trial(
    slate: Slate, best: Rows, variance: Doubles, least_relevance: float, order: Rows
) -> bool:
    """Write to ``order`` the list that teaches most within the guardrail and the cap.

    A look at an item teaches in proportion to the variance of its click rate, so this is the search
    for revenue, with variance for money. False if no list teaches more than ``best``.
    """
    curious = Slate(
        slate.relevance,
        variance,
        slate.log_price,
        slate.destination,
        slate.supplier,
        slate.novelty,
        slate.attention,
        np.zeros(len(slate.owed)),
        slate.page,
        slate.cap,
    )
    ranked = np.empty(len(best), np.uint32)
    copy_into(ranked, best)
    copy_into(order, best)
    trade(curious, ranked, 0.0, least_relevance, 0.0, order)
    return expected(variance, slate.attention, order) > expected(variance, slate.attention, best)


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
