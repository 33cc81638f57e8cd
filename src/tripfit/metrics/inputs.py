"""Turning what callers pass into arrays that the metrics can trust."""

import numpy as np
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles
from tripfit.errors import DataError


def vectors(**named: ArrayLike) -> list[Doubles]:
    """Each argument as a flat vector of floats. They must be equally long."""
    arrays = [np.asarray(values, dtype=np.float64).reshape(-1) for values in named.values()]
    if len({len(array) for array in arrays}) > 1:
        sizes = ", ".join(f"{name} has {len(a):,}" for name, a in zip(named, arrays, strict=True))
        raise DataError(f"Give one value for each observation: {sizes}.")
    return arrays


def mean(values: ArrayLike) -> float:
    """The mean, which for no values is NaN."""
    values = np.asarray(values)
    return float(values.mean()) if values.size else np.nan


def share(parts: ArrayLike, wholes: ArrayLike) -> Doubles:
    """``parts / wholes``, and zero where there is no whole."""
    parts, wholes = np.asarray(parts), np.asarray(wholes)
    quotients: Doubles = np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes != 0)
    return quotients
