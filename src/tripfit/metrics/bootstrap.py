"""How sure a figure is: 95% percentile bootstrap intervals, paired and clustered."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles
from tripfit.errors import DataError

LEVEL = 0.95
RESAMPLES = 2000
#: More clusters than this are dealt at random into this many buckets, and buckets are resampled.
#: They are independent as clusters are, so the interval means the same at a fixed cost.
BUCKETS = 2000


class Interval(Struct, frozen=True):
    """An estimate and its 95% interval. The bounds are NaN where too little was observed."""

    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of zero, otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)

    def __format__(self, spec: str) -> str:
        bounds = f" ({self.low:{spec}} to {self.high:{spec}})" if self.low <= self.high else ""
        return f"{self.value:{spec}}{bounds}"


class Bootstrap:
    """One set of resamples of some rows, so that all figures drawn from it are paired.

    ``clusters`` is the number of independent rows, or a label for each row: rows with one label,
    such as one visitor's lists, are resampled together.
    """

    def __init__(self, clusters: int | ArrayLike, seed: int = 0) -> None:
        if isinstance(clusters, int | np.integer):
            cluster_of = np.arange(clusters)
        else:
            cluster_of = np.unique(np.asarray(clusters), return_inverse=True)[1]
        self.clusters = int(cluster_of.max(initial=-1)) + 1
        self._buckets = min(self.clusters, BUCKETS)
        self._bucket_of = (
            np.random.default_rng(seed).permutation(self.clusters)[cluster_of] % BUCKETS
        )
        self._seed = seed

    def interval(self, statistic: Callable[..., ArrayLike], *columns: ArrayLike) -> Interval:
        """The interval of any function of column sums, which takes an array for each column."""
        sums = np.stack([self._bucket_sums(column) for column in columns])
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(np.asarray(statistic(*sums.sum(axis=1))))
            if np.count_nonzero(sums.any(axis=0)) < 2:
                return Interval(value, np.nan, np.nan)
            # Unlike BLAS, einsum adds in one order whatever the thread count.
            resampled = np.einsum("cb,rb->cr", sums, _draws(self._buckets, self._seed))
            draws = np.asarray(statistic(*resampled))
        draws = draws[np.isfinite(draws)]  # a small subgroup is absent from some resamples
        if len(draws) == 0:
            return Interval(value, np.nan, np.nan)
        low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        return Interval(value, float(low), float(high))

    def ratio(self, numerators: ArrayLike, denominators: ArrayLike) -> Interval:
        """The interval of Σ numerators / Σ denominators."""
        return self.interval(np.divide, numerators, denominators)

    def mean(self, values: ArrayLike, where: ArrayLike = True) -> Interval:
        """The interval of the mean over the rows marked by ``where``, NaN values left out."""
        numbers = np.asarray(values, dtype=np.float64)
        counted = np.asarray(where) & ~np.isnan(numbers)
        return self.ratio(np.where(counted, numbers, 0), counted)

    def difference(self, values: ArrayLike, others: ArrayLike, where: ArrayLike = True) -> Interval:
        """The interval of mean(values) − mean(others), both measured on the same rows."""
        return self.mean(np.subtract(values, others, dtype=np.float64), where)

    def _bucket_sums(self, column: ArrayLike) -> Doubles:
        values = np.asarray(column, dtype=np.float64)
        if values.shape != self._bucket_of.shape:
            raise DataError(f"Give one value for each of the {len(self._bucket_of):,} rows.")
        return np.bincount(self._bucket_of, values, self._buckets).astype(np.float64)


def mean_interval(values: ArrayLike, clusters: ArrayLike | None = None, seed: int = 0) -> Interval:
    """The mean of ``values`` and its interval."""
    return Bootstrap(np.size(values) if clusters is None else clusters, seed).mean(values)


def paired_difference(
    values: ArrayLike, others: ArrayLike, clusters: ArrayLike | None = None, seed: int = 0
) -> Interval:
    """The difference between two systems' means on the same rows, and its interval."""
    return mean_interval(np.subtract(values, others, dtype=np.float64), clusters, seed)


@lru_cache(maxsize=2)
def _draws(buckets: int, seed: int) -> Doubles:
    """How often each resample holds each bucket."""
    picks = np.random.default_rng([seed, buckets]).integers(buckets, size=(RESAMPLES, buckets))
    picks += np.arange(RESAMPLES)[:, None] * buckets
    counts = np.bincount(picks.ravel(), minlength=picks.size)
    return counts.reshape(picks.shape).astype(np.float64)
