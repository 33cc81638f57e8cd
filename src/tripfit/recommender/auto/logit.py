"""The conditional logit: the chance of a choice is its share of exp(score) among the candidates."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats

MOST_STEPS = 25
#: Newton's method stops once a step gains less than this, in log-likelihood a choice.
TOLERANCE = 3e-4
#: The curvature is estimated from so many candidates of each choice. The gradient is exact.
CURVATURE_DRAWS = 8


class Choices(NamedTuple):
    """Score = Σ over kinds and features of weight[kind, feature] · kinds[kind] · feature."""

    #: Features × choices × candidates.
    features: Floats
    #: Choices × kinds.
    kinds: Floats
    #: Added to each score: the log of how many products a sampled one stands for, or -∞.
    offsets: Floats
    #: Each row spreads 1 over the candidates that were chosen.
    chosen: Floats

    def scores(self, weights: Doubles) -> Floats:
        own = self.kinds @ weights.astype(np.float32)
        return np.asarray(np.einsum("fqc,qf->qc", self.features, own) + self.offsets)


def softmax(scores: Floats, chosen: Floats) -> tuple[Floats, Doubles]:
    """Each candidate's chance, and each row's loss: minus the log-likelihood of what was chosen."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(shifted, -60))
    totals = shares.sum(axis=1)
    fit = np.einsum("qc,qc->q", chosen, np.maximum(shifted, -1e4), dtype=np.float64)
    return shares / totals[:, None], np.log(totals) - fit


def fit_logit(choices: Choices, prior: Doubles, stiffness: Doubles) -> Doubles:
    """The weights of highest posterior density under independent Gaussians around ``prior``."""
    if not len(choices.chosen):
        return prior
    random = np.random.default_rng(0)
    stiffness = np.broadcast_to(stiffness, prior.shape)

    def evaluate(weights: Doubles) -> tuple[Floats, float]:
        chances, losses = softmax(choices.scores(weights), choices.chosen)
        return chances, float(losses.sum() + (stiffness * (weights - prior) ** 2).sum() / 2)

    weights = prior
    chances, loss = evaluate(weights)
    observed = np.einsum("fqc,qc->qf", choices.features, choices.chosen)
    for _ in range(MOST_STEPS):
        expected = np.einsum("fqc,qc->qf", choices.features, chances)
        gradient = choices.kinds.T @ (expected - observed) + stiffness * (weights - prior)
        curvature = _curvature(choices, chances, expected, random) + np.diag(stiffness.ravel())
        step = np.linalg.solve(curvature, gradient.ravel()).reshape(prior.shape)
        for length in 0.4 ** np.arange(10):
            new_chances, new_loss = evaluate(weights - length * step)
            if new_loss < loss:
                break
        else:
            break
        gain, weights, chances, loss = (
            loss - new_loss,
            weights - length * step,
            new_chances,
            new_loss,
        )
        if gain < TOLERANCE * length * len(chances):
            break
    return weights


def _curvature(
    choices: Choices, chances: Floats, expected: Floats, random: np.random.Generator
) -> Doubles:
    """The covariance of the features under ``chances``, by systematic sampling."""
    count, width = chances.shape
    rows = np.arange(count)[:, None]
    marks = rows + (np.arange(CURVATURE_DRAWS) + random.random((count, 1))) / CURVATURE_DRAWS
    drawn = np.searchsorted(chances.cumsum(dtype=np.float64), marks)
    drawn = np.clip(drawn, rows * width, rows * width + width - 1)
    spread = (
        choices.features.reshape(-1, count * width).take(drawn, axis=1) - expected.T[:, :, None]
    )
    scaled = (choices.kinds.T[:, None, :, None] * spread).reshape(-1, drawn.size)
    return np.asarray(scaled @ scaled.T / CURVATURE_DRAWS, np.float64)
