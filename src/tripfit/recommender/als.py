"""Implicit alternating least squares (Hu, Koren and Volinsky, 2008).

Minimises Σ c_ui (p_ui − x_u·y_i)² + penalty (‖X‖² + ‖Y‖²) over *all* pairs. A booked pair has p = 1
and its own confidence c; any other has p = 0 and c = 1.

With Y fixed, each x solves (YᵀY + penalty·I + Σ (c − 1) y yᵀ) x = Σ c y, summed over its booked
items. Y is first whitened, so that the dense part of that matrix is the identity. A conjugate-
gradient step then touches only the booked items, and few steps are needed.
"""

from itertools import pairwise

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs, require
from tripfit.kernels import dense
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.sparse import Sparse, plain
from tripfit.kernels.threads import parallel_map
from tripfit.kernels.vector import (
    LANES,
    Vector,
    Width,
    aligned_zeros,
    fma,
    load,
    padded,
    padded_rows,
    pointer,
    prefetch,
    store,
    total,
    width_of,
)
from tripfit.progress import task

#: Conjugate-gradient steps a row: from its last value in training, and at most from zero.
TRAINING_STEPS, FOLD_IN_STEPS = 2, 32
#: A row is solved once its squared residual has fallen to this share of the first.
_TOLERANCE = 1e-6
_PAIRS_A_PIECE = 1 << 17
_PREFETCH_AHEAD = 24


def fit(
    offsets: Longs,
    items: Ints,
    confidences: Floats,
    n_items: int,
    factors: int,
    iterations: int,
    penalty: float,
    seed: int,
) -> tuple[Floats, Floats]:
    """User and item factors, from each user's run of distinct items and their confidences."""
    by_user = Sparse(offsets, items, confidences).checked(n_items)
    by_item = by_user.transposed(n_items)
    user_rows = aligned_zeros((by_user.n_rows, padded(factors)))
    item_rows = padded_rows(initial_factors(n_items, factors, seed))
    halves = ((user_rows, item_rows, by_user), (item_rows, user_rows, by_item))
    # The fixed side is whitened in place, to save a copy. This matrix would restore it.
    restore = np.eye(factors)
    with task("Learning tastes", iterations) as advance:
        for _ in range(iterations):
            for solved, fixed, pairs in halves:
                lower, inverse = _whiten(fixed, dense.gram(fixed, factors), penalty)
                into = padded_rows(np.einsum("ij,jk", restore, lower))
                _solve(fixed, pairs, into, inverse, solved, TRAINING_STEPS)
                restore = lower.T
            advance(1)
    dense.multiply(user_rows, padded_rows(restore))
    return _unpadded(user_rows, factors), _unpadded(item_rows, factors)


def initial_factors(n_items: int, factors: int, seed: int) -> Floats:
    """The item factors from which training starts."""
    noise = np.random.default_rng(seed).standard_normal((n_items, factors), np.float32)
    return noise * np.float32(0.1 / np.sqrt(factors))


def gram(rows: Floats) -> Doubles:
    """RᵀR. The sum of this over the parts of a side is the ``gram`` that ``Solver`` takes."""
    return dense.gram(padded_rows(rows), rows.shape[1])


class Solver:
    """One half-step: the best factors for any rows, given the ``fixed`` factors of the other side.

    Where ``fixed`` is only the part of that side which the rows name, ``gram`` is the whole side's.
    """

    def __init__(self, fixed: Floats, penalty: float, gram: Doubles | None = None) -> None:
        self._factors = size = fixed.shape[1]
        self._whitened = padded_rows(fixed)
        gram = dense.gram(self._whitened, size) if gram is None else plain(gram, float, size, size)
        lower, self._back = _whiten(self._whitened, gram, penalty)
        self._into = padded_rows(lower)

    def solve_rows(
        self,
        offsets: Longs,
        items: Ints,
        confidences: Floats,
        start: Floats | None = None,
        steps: int = FOLD_IN_STEPS,
    ) -> Floats:
        """Factors for each run of distinct items. A row has the same bits alone as in a batch."""
        pairs = Sparse(offsets, items, confidences).checked(len(self._whitened))
        if start is None:
            solved, into = np.zeros((pairs.n_rows, self._whitened.shape[1]), np.float32), None
        else:
            solved = padded_rows(plain(start, np.float32, pairs.n_rows, self._factors))
            into = self._into
        _solve(self._whitened, pairs, into, self._back, solved, steps)
        return _unpadded(solved, self._factors)


def _unpadded(rows: Floats, factors: int) -> Floats:
    return np.ascontiguousarray(rows[:, :factors])


def _whiten(rows: Floats, gram: Doubles, penalty: float) -> tuple[Doubles, Floats]:
    """Turn Y into Y·L⁻ᵀ, where L·Lᵀ = gram + penalty·I. Returns L, and L⁻¹ padded."""
    require(penalty >= 0 and np.isfinite(gram).all(), "finite factors, and no negative penalty")
    # With fewer rows than factors and no penalty, rounding alone would decide the smallest pivots.
    ridge = max(penalty, 1e-6 * np.trace(gram), 1e-12)
    lower, inverse = dense.cholesky(gram + ridge * np.eye(len(gram)))
    dense.multiply(rows, padded_rows(inverse.T))
    return lower, padded_rows(inverse)


def _solve(
    fixed: Floats, pairs: Sparse, into: Floats | None, back: Floats, solved: Floats, steps: int
) -> None:
    """Improve ``solved`` in place. ``into`` and ``back`` map to whitened coordinates and back."""
    width = width_of(fixed.shape[1])

    def piece(span: tuple[int, int]) -> None:
        rows = solved[slice(*span)]
        if into is not None:
            dense.multiply(rows, into)
        _solve_rows(fixed, pairs, solved, *span, steps, width)
        dense.multiply(rows, back)

    if len(pairs.columns) <= _PAIRS_A_PIECE:
        piece((0, pairs.n_rows))
    else:
        marks = np.arange(pairs.offsets[0] + _PAIRS_A_PIECE, pairs.offsets[-1], _PAIRS_A_PIECE)
        cuts = np.searchsorted(pairs.offsets, marks).tolist()
        parallel_map(piece, pairwise(sorted({0, *cuts, pairs.n_rows})))


@kernel
def _solve_rows(
    fixed: Floats,
    pairs: Sparse,
    solved: Floats,
    first: int,
    stop: int,
    steps: int,
    width: Width,
) -> None:
    for index in range(first, stop):
        row = pointer(solved, index * len(width) * LANES)
        x = load(row, 0, width)
        direction = residual = _shortfall(fixed, pairs, index, x, np.float32(1), width)
        error = total(residual * residual)
        enough = error * np.float32(_TOLERANCE) + np.float32(1e-30)
        for _ in range(steps):
            if error <= enough:
                break
            change = _shortfall(fixed, pairs, index, direction, np.float32(0), width)
            stride = -error / total(direction * change)
            x, residual = fma(direction, stride, x), fma(change, stride, residual)
            before, error = error, total(residual * residual)
            direction = fma(direction, error / before, residual)
        store(row, 0, x)


@subroutine
def _shortfall(
    fixed: Floats, pairs: Sparse, index: int, x: Vector, target: np.float32, width: Width
) -> Vector:
    """target · b − A·x, for the whitened equations A·x = b of one row."""
    items, confidences = pointer(pairs.columns, 0), pointer(pairs.values, 0)
    size, last, offsets = len(width) * LANES, len(pairs.columns) - 1, pointer(pairs.offsets, index)
    sums = x * -1
    for entry in range(offsets[0], offsets[1]):
        ahead = entry + _PREFETCH_AHEAD
        prefetch(fixed, items[ahead if ahead < last else last] * size, width)
        y, confidence = load(fixed, items[entry] * size, width), confidences[entry]
        sums = fma(y, confidence * target - (confidence - np.float32(1)) * total(x * y), sums)
    return sums
