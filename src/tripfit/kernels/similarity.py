"""How alike two points of the plane are, for training and for top-k alike."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import Vector
from tripfit.kernels.vector_math import exp


class Similarity(NamedTuple):
    """``peak · exp(-decay · d²)`` if it is ``gaussian``, and otherwise ``peak - decay · d²``."""

    gaussian: bool
    peak: float
    decay: float

    @classmethod
    def density(cls, variance: float, dimensions: int = 2) -> Similarity:
        """The density of a round Gaussian about one of the points."""
        return cls(True, (2 * math.pi * variance) ** (-dimensions / 2), 1 / (2 * variance))

    def between(
        self, ones: NDArray[np.float32], others: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """The similarity of each point and its counterpart, outside a kernel."""
        fall = ((ones - others) ** 2).sum(axis=-1) * -self.decay
        return np.asarray(np.exp(fall) * self.peak if self.gaussian else fall + self.peak)


CONSTANT = Similarity(False, 1.0, 0.0)
QUADRATIC = Similarity(False, 1.0, 1.0)


@subroutine
def similarity_at(similarity: Similarity, squares: Vector) -> Vector:
    """The similarity of points whose distances have these squares."""
    fall = squares * -similarity.decay
    return exp(fall) * similarity.peak if similarity.gaussian else fall + similarity.peak
