"""The refiner's loss on shortlists, and its gradient, in one pass over each list."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.data.arrays import Floats, Longs
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.vector import (
    Pointer,
    aligned_zeros,
    broadcast,
    fma,
    load,
    pointer,
    select,
    store,
    total,
)
from tripfit.recommender.auto.refiner import HIDDEN, TOGETHER, four_sums

#: Squashed inputs lie between ±5, and are held in a byte as so many steps to the unit.
STEPS = 25
#: The rows of a network, each of ``HIDDEN`` numbers. The stretch is the first number of its row.
OUTER, STRETCH, BIASES, INNER = range(4)
_ZERO = np.float32(0)


class Examples(NamedTuple):
    """Shortlists. The numbers of inputs and of places are multiples of ``TOGETHER``."""

    #: Lists × inputs × places.
    inputs: NDArray[np.int8]
    sums: Floats
    #: -∞ for an empty place, and otherwise 0.
    offsets: Floats
    chosen: Floats


def loss_and_gradient(network: Floats, examples: Examples, lists: Longs) -> tuple[Floats, Floats]:
    """Minus the log-likelihood of each of ``lists``, and the gradient of their sum."""
    _, inputs, places = examples.inputs.shape
    losses, gradient = np.empty(len(lists), np.float32), aligned_zeros(network.shape)
    scratch = aligned_zeros((places * (inputs + HIDDEN + 1),))
    _backpropagate(network, examples, lists, scratch, losses, gradient)
    return losses, gradient


@kernel
def _backpropagate(
    network: Floats,
    examples: Examples,
    lists: Longs,
    scratch: Floats,
    losses: Floats,
    gradient: Floats,
) -> None:
    _, inputs, places = examples.inputs.shape
    hidden, scores = pointer(scratch, 0), pointer(scratch, places * HIDDEN)
    values = pointer(scores, places)
    for number in range(len(lists)):
        first = lists[number] * places
        steps, sums = pointer(examples.inputs, first * inputs), pointer(examples.sums, first)
        for cell in range(inputs * places):
            values[cell] = np.float32(steps[cell]) * np.float32(1 / STEPS)
        _forward(pointer(network, 0), values, inputs, places, hidden)
        outer, offsets = load(network, OUTER * HIDDEN, HIDDEN), pointer(examples.offsets, first)
        for place in range(places):
            adjustment = total(load(hidden, place * HIDDEN, HIDDEN) * outer)
            scores[place] = sums[place] * (1 + network[STRETCH, 0]) + adjustment + offsets[place]
        losses[number] = _errors(scores, pointer(examples.chosen, first), places)
        for place in range(places):
            gradient[STRETCH, 0] += scores[place] * sums[place]
        _backward(pointer(network, 0), values, inputs, places, hidden, scores, pointer(gradient, 0))


@subroutine
def _forward(network: Pointer, values: Pointer, inputs: int, places: int, hidden: Pointer) -> None:
    inner, biases = pointer(network, INNER * HIDDEN), load(network, BIASES * HIDDEN, HIDDEN)
    for first in range(0, places, TOGETHER):
        sums = four_sums(biases, pointer(values, first), 1, places, inner, inputs)
        for step in range(TOGETHER):
            store(hidden, (first + step) * HIDDEN, select(sums[step] > 0, sums[step], 0))


@subroutine
def _errors(scores: Pointer, chosen: Pointer, places: int) -> np.float32:
    """The list's loss. Each score is replaced by that loss's derivative."""
    best = scores[0]
    for place in range(places):
        best = scores[place] if scores[place] > best else best
    odds = weight = fit = _ZERO
    for place in range(places):
        lead = scores[place] - best
        scores[place] = math.exp(lead) if lead > -30 else _ZERO
        odds += scores[place]
        if chosen[place]:
            weight += chosen[place]
            fit += chosen[place] * lead
    for place in range(places):
        scores[place] = scores[place] * (weight / odds) - chosen[place]
    return weight * np.float32(math.log(odds)) - fit


@subroutine
def _backward(
    network: Pointer,
    values: Pointer,
    inputs: int,
    places: int,
    hidden: Pointer,
    errors: Pointer,
    gradient: Pointer,
) -> None:
    outer, nothing = load(network, OUTER * HIDDEN, HIDDEN), broadcast(_ZERO, HIDDEN)
    by_outer, by_bias = nothing, nothing
    for place in range(places):
        units = load(hidden, place * HIDDEN, HIDDEN)
        blame = select(units > 0, outer * errors[place], 0)
        by_outer, by_bias = fma(units, errors[place], by_outer), by_bias + blame
        store(hidden, place * HIDDEN, blame)
    store(gradient, OUTER * HIDDEN, load(gradient, OUTER * HIDDEN, HIDDEN) + by_outer)
    store(gradient, BIASES * HIDDEN, load(gradient, BIASES * HIDDEN, HIDDEN) + by_bias)
    for first in range(0, inputs, TOGETHER):
        sums = four_sums(nothing, pointer(values, first * places), places, 1, hidden, places)
        for step in range(TOGETHER):
            row = pointer(gradient, (INNER + first + step) * HIDDEN)
            store(row, 0, load(row, 0, HIDDEN) + sums[step])
