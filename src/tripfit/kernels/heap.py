"""The best k (score, row) pairs so far, as a heap of int64 keys with the worst at its root."""

import numpy as np

from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import Pointer

_LOW_BITS = 2**31 - 1
#: The lowest finite score, and its key with a row after every real one. An empty heap is all this.
LOWEST = np.finfo(np.float32).min
VACANT = (int(LOWEST.view(np.int32)) ^ _LOW_BITS) << 32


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
    """Drop the root of a full heap, and sink ``key`` from there to its place."""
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
        key = heap[0]
        rows[last] = -1 if key == VACANT else _LOW_BITS - (key & _LOW_BITS)
        scores[last] = -np.inf if key == VACANT else score_of(key)
        replace_worst(heap, last, heap[last])
        heap[last] = VACANT
