"""The conditional logit: the chance of a choice is its share of exp(score) among the candidates."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats
from tripfit.kernels.threads import parallel_map

MOST_STEPS = 25
#: Newton's method stops once a step gains less than this, in log-likelihood a choice.
TOLERANCE = 3e-4
#: The curvature is estimated from so many candidates of each choice. The gradient is exact.
CURVATURE_DRAWS = 4


class Choices(NamedTuple):
    """Score = Σ over kinds and features of weight[kind, feature] · kinds[kind] · feature."""

    #: Choices × candidates × features.
    features: Floats
    #: Choices × kinds.
    kinds: Floats
    #: Added to each score: the log of how many products a sampled one stands for, or -∞.
    offsets: Floats
    #: Each row spreads 1 over the candidates that were chosen.
    chosen: Floats

    def chances(self, weights: Doubles) -> tuple[Floats, float]:
        """Each candidate's chance, and the loss: minus the log-likelihood of what was chosen."""
        own = self.kinds @ weights.astype(np.float32)
        scores = np.matmul(self.features, own[:, :, None])[:, :, 0] + self.offsets
        scores -= scores.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(scores, -60))
        totals = odds.sum(axis=1, keepdims=True)
        fit = (self.chosen * np.maximum(scores, -1e4)).sum(dtype=np.float64)
        return odds / totals, float(np.log(totals).sum(dtype=np.float64) - fit)

    def derivatives(self, chances: Floats) -> tuple[Doubles, Doubles]:
        """The loss's gradient, and its curvature: the features' covariance under ``chances``."""
        means = np.matmul(np.stack([chances, self.chosen], axis=1), self.features)
        expected, observed = means[:, 0], means[:, 1]
        count, width = chances.shape
        rows, luck = np.arange(count)[:, None], np.random.default_rng(0).random((count, 1))
        marks = rows + (np.arange(CURVATURE_DRAWS) + luck) / CURVATURE_DRAWS  # systematic sampling
        drawn = np.searchsorted(chances.cumsum(dtype=np.float64), marks) - rows * width
        spread = self.features[rows, drawn.clip(0, width - 1)] - expected[:, None]
        scaled = (self.kinds[:, None, :, None] * spread[:, :, None]).reshape(drawn.size, -1)
        gradient = self.kinds.T @ (expected - observed)
        return gradient.astype(float), (scaled.T @ scaled / CURVATURE_DRAWS).astype(float)


def fit_logit(parts: Sequence[Choices], prior: Doubles, stiffness: Doubles) -> Doubles:
    """The weights of highest posterior density under independent Gaussians around ``prior``."""
    count = sum(len(part.chosen) for part in parts)
    if not count:
        return prior
    stiffness = np.broadcast_to(stiffness, prior.shape)

    def evaluate(weights: Doubles) -> tuple[Sequence[Floats], float]:
        judged = parallel_map(partial(Choices.chances, weights=weights), parts)
        chances, losses = zip(*judged, strict=True)
        return chances, sum(losses) + (stiffness * (weights - prior) ** 2).sum() / 2

    weights = prior
    chances, loss = evaluate(weights)
    for _ in range(MOST_STEPS):
        pairs = zip(parts, chances, strict=True)
        slopes, curves = zip(*parallel_map(lambda p: p[0].derivatives(p[1]), pairs), strict=True)
        gradient = sum(slopes, stiffness * (weights - prior)).ravel()
        step = np.linalg.solve(sum(curves, np.diag(stiffness.ravel())), gradient)
        for length in 0.4 ** np.arange(10):
            tried = weights - length * step.reshape(prior.shape)
            new_chances, new_loss = evaluate(tried)
            if new_loss < loss:
                break
        else:
            break
        gain, weights, chances, loss = loss - new_loss, tried, new_chances, new_loss
        if gain < TOLERANCE * length * count:
            break
    return weights
