"""One pass that measures many ranked lists.

A list is never sorted. Its few positives are, and every item is then placed among them by binary
search. Tied items take every order with equal chance, and each metric is its expectation over them.
"""

import numpy as np

from tripfit.data.arrays import Doubles, Longs
from tripfit.kernels.jit import kernel, subroutine

#: The columns of the kernel's output.
METRICS = ("ndcg", "mrr", "map", "recall", "precision")


@subroutine
def _sort_descending(keys: Doubles, riders: Doubles, count: int) -> None:
    """Shell sort: it compiles in a fraction of the time that NumPy's sorts take."""
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, count):
            key, rider, j = keys[i], riders[i], i
            while j >= gap and keys[j - gap] < key:
                keys[j], riders[j] = keys[j - gap], riders[j - gap]
                j -= gap
            keys[j], riders[j] = key, rider


@subroutine
def _count_above(keys: Doubles, count: int, score: float) -> int:
    """How many of ``count`` > 0 descending keys exceed ``score``."""
    low = 0
    while count > 1:
        half = count // 2
        low += half * (keys[low + half - 1] > score)
        count -= half
    return int(low + (keys[low] > score))


@subroutine
def _reciprocal_rank(ahead: int, tied: int, hits: int, cutoff: int) -> float:
    """E[1 / rank of the first of ``hits`` positives] among ``tied`` items that follow ``ahead``."""
    expected, none_yet = 0.0, 1.0
    for place in range(min(tied - hits + 1, cutoff - ahead)):
        here = hits / (tied - place)
        expected += none_yet * here / (ahead + place + 1)
        none_yet *= 1.0 - here
    return expected


@kernel
def measure_lists(
    grades: Doubles, scores: Doubles, offsets: Longs, k: int, discounts: Doubles, out: Doubles
) -> None:
    """Fill ``out[list]`` with the metrics named in ``METRICS``; ``out`` comes zeroed.

    ``k`` is 0 for no cutoff. ``discounts`` has an entry for each place of the longest list.
    """
    room = len(discounts) + 1
    keys, gains = np.empty(room), np.empty(room)
    between, level = np.empty(room), np.empty(room)
    for row in range(len(offsets) - 1):
        positives = returned = 0
        for i in range(offsets[row], offsets[row + 1]):
            returned += scores[i] > -np.inf
            if grades[i] > 0:
                keys[positives] = scores[i] if scores[i] > -np.inf else -np.inf
                gains[positives] = 2.0 ** grades[i] - 1.0
                between[positives] = level[positives] = 0.0
                positives += 1
        if positives == 0 or returned == 0:
            continue
        _sort_descending(keys, gains, positives)
        keys[positives] = -np.inf
        for i in range(offsets[row], offsets[row + 1]):
            if scores[i] > -np.inf:
                slot = _count_above(keys, positives, scores[i])
                level[slot] += scores[i] == keys[slot]
                between[slot] += scores[i] > keys[slot]

        cutoff = k if k > 0 else returned
        dcg = precisions = found = 0.0
        first = ahead = 0
        while first < positives and keys[first] > -np.inf:  # one group of ties at a time
            ahead += int(between[first])
            tied, hits, gain = int(level[first]), 0, 0.0
            while keys[first + hits] == keys[first]:
                gain += gains[first + hits]
                hits += 1
            if first == 0:
                out[row, 1] = _reciprocal_rank(ahead, tied, hits, cutoff)
            for place in range(min(tied, cutoff - ahead)):
                hits_so_far = first + 1 + place * (hits - 1) / max(tied - 1, 1)
                dcg += gain / tied * discounts[ahead + place]
                precisions += hits / tied * hits_so_far / (ahead + place + 1)
                found += hits / tied
            ahead += tied
            first += hits

        _sort_descending(gains, keys, positives)
        ideal = 0.0
        for place in range(min(positives, k) if k > 0 else positives):
            ideal += gains[place] * discounts[place]
        out[row, 0] = dcg / ideal
        out[row, 2] = precisions / positives
        out[row, 3] = found / positives
        out[row, 4] = found / cutoff
