"""The paper's min-max scaling of (price, days)."""

import numpy as np
from numpy.typing import ArrayLike

from tripfit.data.arrays import Doubles, Floats, Stored, require
from tripfit.kernels.sparse import Sparse, plain


class CostScale(Stored):
    """Maps costs onto the unit square. An axis on which no two items differ is left out, as 0."""

    #: NaN on an axis that no item has.
    lowest: Doubles
    span: Doubles
    #: The scaled cost that stands in for a missing one: the median item's, and so never free.
    typical: Doubles

    def __post_init__(self) -> None:
        require(self.lowest.shape == self.span.shape == self.typical.shape == (2,), "two costs")

    @classmethod
    def fit(cls, costs: ArrayLike) -> CostScale:
        lowest, span, typical = np.full(2, np.nan), np.zeros(2), np.zeros(2)
        for axis, values in enumerate(plain(costs, np.float64, -1, 2).T):
            known = values[np.isfinite(values)]
            if len(known):
                lowest[axis], span[axis] = known.min(), np.ptp(known)
                typical[axis] = (np.median(known) - lowest[axis]) / (span[axis] or 1)
        return cls(lowest=lowest, span=span, typical=typical)

    @property
    def dimensions(self) -> int:
        return int(np.count_nonzero(self.span))

    def scaled(self, costs: ArrayLike) -> Floats:
        """Points of the unit square. A cost beyond all those seen in training lies on its edge."""
        shares = (plain(costs, np.float64, -1, 2) - self.lowest) / np.where(
            self.span, self.span, np.inf
        )
        return np.where(np.isnan(shares), self.typical, shares.clip(0, 1)).astype(np.float32)

    def real(self, points: Floats) -> Doubles:
        """Prices and days again."""
        return self.lowest + points * self.span


def average_costs(pairs: Sparse, points: Floats, otherwise: ArrayLike) -> Floats:
    """The mean of each user's ``points``, which has one for each of the pairs."""
    counts = np.diff(pairs.offsets)
    means = np.full((len(counts), 2), otherwise, np.float32)
    sums = np.add.reduceat(points, pairs.offsets[:-1][counts > 0], dtype=np.float64)
    means[counts > 0] = sums / counts[counts > 0, None]
    return means
