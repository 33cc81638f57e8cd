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
    aligned_zeros,
    broadcast,
    fma,
    load,
    pointer,
    store,
)

_PIECE = 32_768
#: Rows summed in float32, and held in the nearest cache, before their sum joins the total.
_RUN = 128
#: Lines of a product found at once. With the operands, they just fill AVX2's registers.
_TILE = 6


def gram(rows: NDArray[np.float32], columns: int) -> NDArray[np.float64]:
    """RᵀR for the first ``columns`` of the padded rows R."""

    def piece(span: tuple[int, int]) -> NDArray[np.float64]:
        sums = aligned_zeros((columns, rows.shape[1]))
        _add_gram(rows[slice(*span)], sums)
        return sums[:, :columns].astype(np.float64)

    upper = sum(parallel_map(piece, spans(len(rows), _PIECE)), np.zeros((columns, columns)))
    return np.triu(upper) + np.triu(upper, 1).T


def multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> None:
    """Replace the padded rows R by R · matrix, where ``matrix`` is padded to the same width."""
    if len(rows) <= _PIECE:
        _multiply(rows, matrix)
    else:
        pieces = [rows[slice(*span)] for span in spans(len(rows), _PIECE)]
        parallel_map(lambda piece: _multiply(piece, matrix), pieces)


def cholesky(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """L and its inverse, where L·Lᵀ is the positive definite ``matrix``."""
    size = len(matrix)
    both = np.hstack([matrix, np.eye(size)])  # Elimination turns this into [Lᵀ, L⁻¹].
    for row in range(size):
        both[row] /= np.sqrt(both[row, row])
        both[row + 1 :] -= both[row, row + 1 : size, None] * both[row]
    return np.triu(both[:, :size]).T, both[:, size:]


@kernel
def _add_gram(rows: NDArray[np.float32], sums: NDArray[np.float32]) -> None:
    size = rows.shape[1]
    for first in range(0, len(rows), _RUN):
        count = min(_RUN, len(rows) - first)
        for line in range(0, len(sums), _TILE):
            weights, starts = pointer(rows, first * size + line), _starts(1, len(sums) - line)
            for column in range(line // LANES * LANES, size, LANES):  # The upper triangle.
                run = pointer(rows, first * size + column)
                tile = _tile(weights, starts, size, run, size, count)
                for step in range(min(_TILE, len(sums) - line)):
                    at = (line + step) * size + column
                    store(sums, at, load(sums, at, LANES) + tile[step])


@kernel
def _multiply(rows: NDArray[np.float32], matrix: NDArray[np.float32]) -> None:
    size = rows.shape[1]
    results = np.empty(_TILE * size, np.float32)
    for first in range(0, len(rows), _TILE):
        weights, starts = pointer(rows, first * size), _starts(size, len(rows) - first)
        for column in range(0, size, LANES):
            tile = _tile(weights, starts, 1, pointer(matrix, column), size, len(matrix))
            for step in range(_TILE):
                store(results, step * size + column, tile[step])
        for at in range(0, min(_TILE, len(rows) - first) * size, LANES):
            store(weights, at, load(results, at, LANES))


@subroutine
def _starts(spacing: int, count: int) -> tuple[int, ...]:
    """Where a tile's lines start. Past the ``count`` that are left, the first stands in."""
    return (
        0,
        spacing * (count > 1),
        2 * spacing * (count > 2),
        3 * spacing * (count > 3),
        4 * spacing * (count > 4),
        5 * spacing * (count > 5),
    )


@subroutine
def _tile(
    weights: Pointer, starts: tuple[int, ...], stride: int, rows: Pointer, size: int, count: int
) -> tuple[Vector, ...]:
    """Σ weights[start + r · stride] · (the vector at rows[r · size]), for each start."""
    a = b = c = d = e = f = broadcast(np.float32(0), LANES)
    for r in range(count):
        row, at = load(rows, r * size, LANES), pointer(weights, r * stride)
        a, b = fma(row, at[starts[0]], a), fma(row, at[starts[1]], b)
        c, d = fma(row, at[starts[2]], c), fma(row, at[starts[3]], d)
        e, f = fma(row, at[starts[4]], e), fma(row, at[starts[5]], f)
    return a, b, c, d, e, f
