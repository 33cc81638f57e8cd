"""The best k (score, row) pairs so far, as a heap of int64 keys with the worst at its root.

A short heap is kept wholly in order, by vectors, which spares the branches of sinking a key.
"""

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import LANES, Pointer, load, select, store

_LOW_BITS = 2**31 - 1
#: The lowest finite score, and its key with a row after every real one. An empty heap is all this.
LOWEST = np.finfo(np.float32).min
VACANT = (int(LOWEST.view(np.int32)) ^ _LOW_BITS) << 32
_SHORT = 64


def empty_heaps(count: int, size: int) -> NDArray[np.int64]:
    """A row for each. After a heap comes a vector of keys that no pair can reach."""
    heaps = np.full((count, size + LANES), 2**63 - 1)
    heaps[:, :size] = VACANT
    return heaps


@subroutine
def key_of(score: np.float32, row: int) -> int:
    """A key that is greater for a higher score, and among equal scores for a lower row."""
    bits = np.float32(score + np.float32(0)).view(np.int32)  # Adding zero turns -0 into 0.
    return int((bits ^ (bits >> 31 & _LOW_BITS)) << 32 | _LOW_BITS - row)


@subroutine
def score_of(key: int) -> np.float32:
    return np.int32(key >> 32 ^ (key >> 63 & _LOW_BITS)).view(np.float32)


@subroutine
def replace_worst(heap: Pointer, size: int, key: int) -> None:
    """Drop the root of a full heap, and put the greater ``key`` in its place."""
    if size <= _SHORT:
        for first in range(0, size, LANES):
            own, above = load(heap, first, LANES), load(heap, first + 1, LANES)
            raised = select(own > key, own, key)
            store(heap, first, select(above < raised, above, raised))
    else:
        _sink(heap, size, key)


@subroutine
def _sink(heap: Pointer, size: int, key: int) -> None:
    at, child = 0, 1
    while child < size:
        child += heap[child + (child + 1 < size)] < heap[child]
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key


@subroutine
def drain(heap: Pointer, size: int, rows: Pointer, scores: Pointer) -> None:
    """Write the pairs out best first, vacancies as (-1, -∞), and leave the heap empty."""
    for last in range(size - 1, -1, -1):
        if size <= _SHORT:
            key, heap[size - 1 - last] = heap[size - 1 - last], VACANT
        else:
            key = heap[0]
            _sink(heap, last, heap[last])
            heap[last] = VACANT
        rows[last] = -1 if key == VACANT else _LOW_BITS - (key & _LOW_BITS)
        scores[last] = -np.inf if key == VACANT else score_of(key)
