"""A small neural network that re-orders the shortlist, for what a weighted sum cannot express.

adjustment = outer · relu(inner · squash((inputs − centres) · scales) + biases) + stretch · sum
"""

from typing import Any

import numpy as np

from tripfit.data.arrays import Floats, Ints, Stored, require, require_indices
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.vector import Pointer, Vector, fma, load, pointer, select, total
from tripfit.recommender.auto.features import ROWS, SUM

HIDDEN = 32
#: The kernel takes so many products at a time, so that their multiplications overlap.
TOGETHER = 4


class Refiner(Stored, kw_only=True):
    #: The rows of ``features.describe`` that it reads.
    inputs: Ints
    centres: Floats
    scales: Floats
    inner: Floats
    biases: Floats
    outer: Floats
    stretch: float

    def __post_init__(self) -> None:
        require_indices(self.inputs, ROWS, "the refiner's inputs")
        require(self.centres.shape == self.scales.shape == self.inputs.shape, "scales by input")
        require(self.inner.shape == (len(self.inputs), HIDDEN), "hidden weights by input")
        require(self.biases.shape == self.outer.shape == (HIDDEN,), "weights by hidden unit")

    def adjustment(self, features: Floats) -> Floats:
        """What to add to each weighted sum. Unlike BLAS, the kernel rounds alike in any batch."""
        adjustment: Floats = np.float32(self.stretch) * features[SUM]
        scratch = np.zeros((len(self.inputs), features.shape[2] + TOGETHER), np.float32)
        layers = (self.inner, self.biases, self.outer)
        _add_network(features, self.inputs, self.centres, self.scales, *layers, scratch, adjustment)
        return adjustment


@subroutine
def squash(deviations: Any) -> Any:
    """Nearly straight for ordinary values, and bounded for wild ones."""
    return deviations / (np.float32(1) + np.float32(0.2) * abs(deviations))


@kernel
def _add_network(
    features: Floats,
    inputs: Ints,
    centres: Floats,
    scales: Floats,
    inner: Floats,
    biases: Floats,
    outer: Floats,
    squashed: Floats,
    out: Floats,
) -> None:
    width, last = out.shape[1], load(outer, 0, HIDDEN)
    for traveller in range(len(out)):
        for row in range(len(inputs)):
            values, into = features[inputs[row], traveller], squashed[row]
            centre, scale = centres[row], scales[row]
            for place in range(width):
                into[place] = squash((values[place] - centre) * scale)
        for first in range(0, width, TOGETHER):
            own, weights = pointer(squashed, first), pointer(inner, 0)
            start = load(biases, 0, HIDDEN)
            a, b, c, d = four_sums(start, own, 1, squashed.shape[1], weights, len(inputs))
            results = (_output(a, last), _output(b, last), _output(c, last), _output(d, last))
            for place in range(first, min(first + TOGETHER, width)):
                out[traveller, place] += results[place - first]


@subroutine
def four_sums(
    start: Vector, values: Pointer, spacing: int, stride: int, rows: Pointer, count: int
) -> tuple[Vector, ...]:
    """start + Σ values[n · spacing + r · stride] · rows[r] over ``count`` rows, for n up to 3."""
    a = b = c = d = start
    for row in range(count):
        weights, own = load(rows, row * HIDDEN, HIDDEN), pointer(values, row * stride)
        a, b = fma(weights, own[0], a), fma(weights, own[spacing], b)
        c, d = fma(weights, own[2 * spacing], c), fma(weights, own[3 * spacing], d)
    return a, b, c, d


@subroutine
def _output(hidden: Any, outer: Any) -> Any:
    return total(select(hidden > 0, hidden, 0) * outer)
