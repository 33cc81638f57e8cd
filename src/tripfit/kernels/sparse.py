"""Sparse rows, and the checks that make arrays safe to hand to a kernel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tripfit.kernels.jit import kernel


def plain(values: ArrayLike, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """``values`` as the one kind of array that kernels are compiled for: C order and writable.

    Refuses any shape but the one given, in which -1 stands for any length.
    """
    array = np.ascontiguousarray(values, dtype)
    found = array.shape
    if found != shape and (
        len(found) != len(shape) or any(want not in (-1, found[i]) for i, want in enumerate(shape))
    ):
        raise ValueError(f"expected an array of shape {shape}, not {found}")
    return array if array.flags.writeable else array.copy()


class Sparse(NamedTuple):
    """Compressed rows: row ``r`` has the entries from ``offsets[r]`` up to ``offsets[r + 1]``."""

    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float32]

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    def checked(self, n_columns: int, n_rows: int | None = None) -> Sparse:
        """The same rows in plain arrays, once every offset and column is known to be in range."""
        offsets = plain(self.offsets, np.int64, -1 if n_rows is None else n_rows + 1)
        columns = plain(self.columns, np.int32, -1)
        if not _in_range(offsets, columns, n_columns):
            raise ValueError(f"expected rising offsets, and columns from 0 to {n_columns - 1}")
        return Sparse(offsets, columns, plain(self.values, np.float32, len(columns)))

    def transposed(self, n_columns: int) -> Sparse:
        """Checked rows as columns. Each new row lists its entries in the order of the old rows."""
        offsets = np.zeros(n_columns + 1, np.int64)
        used = slice(self.offsets[0], self.offsets[-1])
        np.cumsum(np.bincount(self.columns[used], minlength=n_columns), out=offsets[1:])
        flipped = Sparse(
            offsets, np.empty_like(self.columns[used]), np.empty_like(self.values[used])
        )
        _scatter(self, flipped, offsets.copy())
        return flipped


@kernel
def _in_range(offsets: NDArray[np.int64], columns: NDArray[np.int32], n_columns: int) -> bool:
    if len(offsets) == 0 or offsets[0] < 0 or offsets[-1] > len(columns):
        return False
    faults = 0
    for row in range(len(offsets) - 1):
        faults += offsets[row] > offsets[row + 1]
    for entry in range(offsets[0], offsets[-1]):
        faults += int(np.uint32(columns[np.uint64(entry)]) >= n_columns)
    return faults == 0


@kernel
def _scatter(rows: Sparse, flipped: Sparse, cursors: NDArray[np.int64]) -> None:
    for row in range(len(rows.offsets) - 1):
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.columns[entry]
            flipped.columns[cursors[column]] = row
            flipped.values[cursors[column]] = rows.values[entry]
            cursors[column] += 1
