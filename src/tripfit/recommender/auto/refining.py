"""Train the refiner on held-out shortlists, and keep it only if it helps on further ones."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Longs
from tripfit.recommender.auto.features import SUM
from tripfit.recommender.auto.logit import softmax
from tripfit.recommender.auto.refiner import HIDDEN, Refiner, squash

LEAST_EXAMPLES = 400
BATCH, EPOCHS, FEWEST_STEPS = 64, 16, 300


class Schedule(NamedTuple):
    decay: float
    rate: float
    most_steps: int


#: Tried in turn until one is no better than the last: cautious, and then free for a rich log.
SCHEDULES = (Schedule(1.0, 6e-3, 700), Schedule(0.02, 1e-2, 3000))
#: The network is a running average over about this share of its steps, which steadies it.
AVERAGED = 0.2
#: Each must gain this much log-likelihood a booking, and this many standard errors.
LEAST_GAIN, LEAST_ERRORS = 0.01, 2.0

Layers = list[Floats]  # inner, biases, outer, stretch


class Shortlists(NamedTuple):
    """Lists in which something was booked."""

    #: Rows of ``features.describe`` × lists × places.
    features: Floats
    #: -∞ for an empty place, and otherwise 0.
    offsets: Floats
    chosen: Floats
    #: The lists that are kept for the check. All of one traveller's are on the same side.
    checks: Bools


class _Examples(NamedTuple):
    inputs: Floats  # lists × places × inputs
    sums: Floats
    offsets: Floats
    chosen: Floats

    def take(self, lists: Bools | Longs) -> "_Examples":
        return _Examples(*(column[lists] for column in self))


def fit_refiner(shortlists: Shortlists, usable: Bools, seed: int) -> Refiner | None:
    """``usable`` marks the rows that it may read."""
    features, offsets, chosen, checks = shortlists
    if min(checks.sum(), (~checks).sum()) < LEAST_EXAMPLES / 4 or len(chosen) < LEAST_EXAMPLES:
        return None
    every = len(chosen) // LEAST_EXAMPLES
    some = features[:, ::every][:, offsets[::every] == 0]
    centres, spreads = some.mean(axis=1), some.std(axis=1)
    inputs = np.flatnonzero(usable & (spreads > 1e-3)).astype(np.int32)
    centres, scales = centres[inputs], 1 / spreads[inputs]
    squashed = np.empty((*chosen.shape, len(inputs)), np.float32)
    for start in range(0, len(chosen), BATCH):
        lists = slice(start, start + BATCH)
        squashed[lists] = squash((features[inputs, lists].transpose(1, 2, 0) - centres) * scales)
    examples = _Examples(squashed, features[SUM], offsets, chosen)
    schedule = _best_schedule(examples.take(~checks), examples.take(checks), seed)
    if schedule is None:
        return None
    inner, biases, outer, stretch = _train(examples, schedule, seed)
    return Refiner(
        inputs=inputs,
        centres=centres,
        scales=scales,
        inner=inner,
        biases=biases,
        outer=outer,
        stretch=float(stretch[0]),
    )


def _best_schedule(lessons: _Examples, checks: _Examples, seed: int) -> Schedule | None:
    best, least = None, _losses(checks.sums + checks.offsets, checks.chosen)
    for schedule in SCHEDULES:
        losses = _losses(_forward(_train(lessons, schedule, seed), checks)[1], checks.chosen)
        gains = least - losses
        if gains.mean() < max(LEAST_GAIN, LEAST_ERRORS * gains.std() / np.sqrt(len(gains))):
            break
        best, least = schedule, losses
    return best


def _losses(scores: Floats, chosen: Floats) -> Doubles:
    weights = chosen.sum(axis=1)
    return np.asarray(softmax(scores, chosen / weights[:, None])[1] * weights / weights.mean())


def _forward(layers: Layers, examples: _Examples) -> tuple[Floats, Floats]:
    inner, biases, outer, stretch = layers
    hidden = examples.inputs.reshape(-1, len(inner)) @ inner
    hidden += biases
    np.maximum(hidden, 0, out=hidden)
    adjustments = (hidden @ outer).reshape(examples.sums.shape) + stretch * examples.sums
    return hidden, examples.sums + adjustments + examples.offsets


def _gradients(layers: Layers, batch: _Examples) -> Layers:
    hidden, scores = _forward(layers, batch)
    expected = softmax(scores, batch.chosen)[0] * batch.chosen.sum(axis=1, keepdims=True)
    errors = (expected - batch.chosen).ravel()
    active = (hidden > 0).astype(np.float32)
    inputs = batch.inputs.reshape(len(errors), -1)
    return [
        inputs.T @ (active * errors[:, None]) * layers[2],
        errors @ active * layers[2],
        errors @ hidden,
        errors @ batch.sums.reshape(-1, 1),
    ]


def _train(examples: _Examples, schedule: Schedule, seed: int) -> Layers:
    """AdamW on the softmax over each shortlist, starting from no adjustment."""
    random, (count, _, inputs) = np.random.default_rng(seed), examples.inputs.shape
    inner = random.standard_normal((inputs, HIDDEN), np.float32) / inputs**0.5
    layers = [inner, *(np.zeros(size, np.float32) for size in (HIDDEN, HIDDEN, 1))]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    averages = [layer.copy() for layer in layers]
    steps = int(np.clip(EPOCHS * count // BATCH, FEWEST_STEPS, schedule.most_steps))
    for step in range(1, steps + 1):
        gradients = _gradients(layers, examples.take(random.integers(count, size=BATCH)))
        rate = schedule.rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for layer, gradient, mean, square, average in zip(
            layers, gradients, means, squares, averages, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= schedule.rate * schedule.decay * layer + rate * mean / (np.sqrt(square) + 1e-6)
            average += (layer - average) / (AVERAGED * steps)
    return averages
