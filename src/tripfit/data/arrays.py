"""Array types, and the base of everything that a model file stores."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]


class Stored(Struct, kw_only=True, dict=True, eq=False, forbid_unknown_fields=True):
    """A part of a model.

    Its fields are what the file holds: arrays, Polars frames, vocabularies, plain values and other
    parts. What can be derived from them is a ``cached_property``. Kernels do not check bounds, so
    ``__post_init__``, which also runs on loading, must ``require`` every shape and index they use.
    """


def require(condition: bool | np.bool_, what: str) -> None:
    """Refuse arrays that a kernel could not read safely."""
    if not condition:
        raise ValueError(f"expected {what}")


def require_indices(indices: NDArray[np.integer], stop: int, what: str, start: int = 0) -> None:
    """Require a vector of whole numbers in ``range(start, stop)``."""
    inside = indices.size == 0 or (indices.min() >= start and indices.max() < stop)
    require(indices.ndim == 1 and inside, f"{what} from {start} to {stop - 1}")


def require_offsets(offsets: NDArray[np.integer], groups: int, rows: int, what: str) -> None:
    """Require the bounds of ``groups`` consecutive runs that cover ``rows`` rows."""
    require(
        offsets.shape == (groups + 1,)
        and offsets[0] == 0
        and offsets[-1] == rows
        and (offsets[1:] >= offsets[:-1]).all(),
        f"{what} to cut {rows} rows into {groups} runs",
    )
