"""Train the refiner on held-out shortlists, and keep it only if it helps on further ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Floats, Ints, Longs
from tripfit.kernels.threads import parallel_map, spans
from tripfit.kernels.vector import aligned_zeros, padded
from tripfit.recommender.auto.features import SUM
from tripfit.recommender.auto.gradients import (
    BIASES,
    INNER,
    OUTER,
    STEPS,
    STRETCH,
    Examples,
    loss_and_gradient,
)
from tripfit.recommender.auto.refiner import HIDDEN, TOGETHER, Refiner, squash
from tripfit.recommender.links import offsets_of

LEAST_EXAMPLES = 400
BATCH, EPOCHS, FEWEST_STEPS = 64, 16, 300


class Schedule(NamedTuple):
    decay: float
    rate: float
    most_steps: int


#: Tried in turn: cautious, and then free if that gained ``RICH_ERRORS`` standard errors.
SCHEDULES = (Schedule(1.0, 6e-3, 700), Schedule(0.1, 1.5e-2, 1500))
#: The network is a running average over about this share of its steps, which steadies it.
AVERAGED = 0.2
#: Each must gain so many standard errors of log-likelihood over the last.
LEAST_ERRORS, RICH_ERRORS = 1.0, 12.0


class Shortlists(NamedTuple):
    """Lists in which something was booked."""

    #: Rows of ``features.describe`` × lists × places.
    features: Floats
    #: -∞ for an empty place, and otherwise 0.
    offsets: Floats
    chosen: Floats
    #: The lists that are kept for the check. All of one traveller's are on the same side.
    checks: Bools


class Lessons(NamedTuple):
    """Shortlists as the network sees them, in a quarter of the memory."""

    examples: Examples
    checks: Bools
    inputs: Ints
    centres: Floats
    scales: Floats


def lessons_of(parts: Sequence[Shortlists], usable: Bools) -> Lessons | None:
    """None if there are too few. ``usable`` marks the rows that the refiner may read."""
    checks = np.concatenate([np.zeros(0, bool), *(part.checks for part in parts)])
    if min(checks.sum(), (~checks).sum()) < LEAST_EXAMPLES / 4 or len(checks) < LEAST_EXAMPLES:
        return None
    every = len(checks) // LEAST_EXAMPLES
    some = np.hstack([p.features[:, ::every][:, p.offsets[::every] == 0] for p in parts])
    centres, spreads = some.mean(axis=1), some.std(axis=1)
    inputs = np.flatnonzero(usable & (spreads > 1e-3)).astype(np.int32)
    centres, scales = centres[inputs], np.reciprocal(spreads[inputs])
    return Lessons(_examples(parts, inputs, centres, scales), checks, inputs, centres, scales)


def fit_refiner(lessons: Lessons | None, least_gain: float, seed: int) -> Refiner | None:
    """``least_gain`` is in log-likelihood a booking."""
    if lessons is None:
        return None
    examples, checks, inputs, centres, scales = lessons
    network = _best_network(examples, checks, least_gain, seed)
    if network is None:
        return None
    return Refiner(
        inputs=inputs,
        centres=centres,
        scales=scales,
        inner=network[INNER : INNER + len(inputs)],
        biases=network[BIASES],
        outer=network[OUTER],
        stretch=float(network[STRETCH, 0]),
    )


def _examples(
    parts: Sequence[Shortlists], inputs: Ints, centres: Floats, scales: Floats
) -> Examples:
    bounds, width = offsets_of(np.array([len(p.checks) for p in parts])), parts[0].chosen.shape[1]
    count, places = bounds[-1], padded(width, TOGETHER)
    steps = np.zeros((count, padded(len(inputs), TOGETHER), places), np.int8)
    sums, chosen = np.zeros((2, count, places), np.float32)
    offsets = np.full((count, places), -np.inf, np.float32)

    def fill(number: int) -> None:
        part, cells = parts[number], np.s_[bounds[number] : bounds[number + 1], :width]
        sums[cells], offsets[cells], chosen[cells] = part.features[SUM], part.offsets, part.chosen
        for start, stop in spans(len(inputs), 8):
            rows = slice(start, stop)
            deviations = part.features[inputs[rows]] - centres[rows, None, None]
            squashed = squash(deviations * scales[rows, None, None])
            steps[cells[0], rows, :width] = np.rint(squashed * STEPS).transpose(1, 0, 2)

    parallel_map(fill, range(len(parts)))
    return Examples(steps, sums, offsets, chosen)


def _best_network(examples: Examples, checks: Bools, least_gain: float, seed: int) -> Floats | None:
    taught, checked = np.flatnonzero(~checks), np.flatnonzero(checks)
    start = aligned_zeros((INNER + examples.inputs.shape[1], HIDDEN))  # It adjusts nothing.
    random = np.random.default_rng(seed)
    start[INNER:] = random.standard_normal(start[INNER:].shape) / len(start[INNER:]) ** 0.5
    weight = examples.chosen[checked].sum(axis=1).mean()
    best, least = None, loss_and_gradient(start, examples, checked)[0]
    for schedule in SCHEDULES:
        network = _train(start, examples, taught, schedule, seed)
        losses = loss_and_gradient(network, examples, checked)[0]
        gains = (least - losses) / weight
        gain, error = gains.mean(), gains.std() / np.sqrt(len(gains))
        if gain >= max(least_gain, LEAST_ERRORS * error):
            best, least = schedule, losses
        if best is not schedule or gain < RICH_ERRORS * error:
            break
    return None if best is None else _train(start, examples, np.arange(len(checks)), best, seed)


def _train(
    start: Floats, examples: Examples, lists: Longs, schedule: Schedule, seed: int
) -> Floats:
    """AdamW on the softmax over each shortlist."""
    network, average, mean, square = aligned_zeros((4, *start.shape))
    network[:] = average[:] = start
    steps = int(np.clip(EPOCHS * len(lists) // BATCH, FEWEST_STEPS, schedule.most_steps))
    batches = np.random.default_rng(seed).choice(lists, (steps, BATCH))
    for step, batch in enumerate(batches, 1):
        gradient = loss_and_gradient(network, examples, batch)[1]
        rate = schedule.rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        network -= schedule.rate * schedule.decay * network + rate * mean / (np.sqrt(square) + 1e-6)
        average += (network - average) / (AVERAGED * steps)
    return np.asarray(average)
