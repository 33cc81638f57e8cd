"""Products of a tall matrix and a small square one.

BLAS would be as fast, but promises the same bits neither on another thread count nor for one row
alone as in a batch. Rows here are padded to whole vectors (``padded_rows``).
"""

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.threads import parallel_map, spans
from tripfit.kernels.vector import (
    LANES,
    Pointer,
    Vector,
    Width,
    aligned_zeros,
    broadcast,
    fma,
    load,
    pointer,
    store,
    width_of,
)

_PIECE = 32_768
#: Rows summed in float32, and held in the nearest cache, before their sum joins the total.
_RUN = 128


@subroutine
def weighted_rows(weights: Pointer, stride: int, rows: Pointer, count: int, width: Width) -> Vector:
    """Σ weights[r · stride] · rows[r] over ``count`` padded rows."""
    size = len(width) * LANES
    a = b = c = d = broadcast(np.float32(0), width)  # Four sums, so that none waits for itself.
    for r in range(0, count - 3, 4):
        a = fma(load(rows, r * size, width), weights[r * stride], a)
        b = fma(load(rows, (r + 1) * size, width), weights[(r + 1) * stride], b)
        c = fma(load(rows, (r + 2) * size, width), weights[(r + 2) * stride], c)
        d = fma(load(rows, (r + 3) * size, width), weights[(r + 3) * stride], d)
    for r in range(count & -4, count):
        a = fma(load(rows, r * size, width), weights[r * stride], a)
    return (a + b) + (c + d)


def gram(rows: NDArray[np.float32], columns: int) -> NDArray[np.float64]:
    """RᵀR for the first ``columns`` of the padded rows R."""

    def piece(span: tuple[int, int]) -> NDArray[np.float64]:
        sums = aligned_zeros((columns, rows.shape[1]))
        _add_gram(rows[slice(*span)], sums, width_of(rows.shape[1]))
        return sums[:, :columns].astype(np.float64)

    return sum(parallel_map(piece, spans(len(rows), _PIECE)), np.zeros((columns, columns)))


def multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> None:
    """Replace the padded rows R by R · matrix, where ``matrix`` is padded to the same width."""
    width = width_of(rows.shape[1])
    parallel_map(
        lambda span: _multiply(rows[slice(*span)], matrix, width), spans(len(rows), _PIECE)
    )


def cholesky(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """L and its inverse, where L·Lᵀ is the positive definite ``matrix``."""
    size = len(matrix)
    both = np.hstack([matrix, np.eye(size)])  # Elimination turns this into [Lᵀ, L⁻¹].
    for row in range(size):
        both[row] /= np.sqrt(both[row, row])
        both[row + 1 :] -= both[row, row + 1 : size, None] * both[row]
    return np.triu(both[:, :size]).T, both[:, size:]


@kernel
def _add_gram(rows: NDArray[np.float32], sums: NDArray[np.float32], width: Width) -> None:
    size = len(width) * LANES
    for first in range(0, len(rows), _RUN):
        run, count = pointer(rows, first * size), min(_RUN, len(rows) - first)
        for column in range(len(sums)):
            line = weighted_rows(pointer(run, column), size, run, count, width)
            store(sums, column * size, load(sums, column * size, width) + line)


@kernel
def _multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32], width: Width) -> None:
    for index in range(len(rows)):
        row = pointer(rows, index * len(width) * LANES)
        store(row, 0, weighted_rows(row, 1, pointer(matrix, 0), len(matrix), width))
