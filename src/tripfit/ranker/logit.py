"""The choice model behind everything that the ranker learns, and Newton's method to fit it.

A list's gain falls on item i with probability  exp(sᵢ + bᵢ) / Σⱼ exp(sⱼ + bⱼ),  where s is the
score and b the log chance that the item was looked at. The loss is the gains' cross-entropy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.kernels.threads import limit_threads

#: Given weights: the loss, and a function that gives its gradient and Hessian.
type Objective = Callable[[Doubles], tuple[float, Callable[[], tuple[Doubles, Doubles]]]]

MAX_STEPS = 25
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Choices:
    """Lists, none of them empty, with the gain and the bias b of each row."""

    lengths: Longs
    gains: Doubles
    bias: Doubles

    @cached_property
    def starts(self) -> Longs:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def list_gains(self) -> Doubles:
        return np.add.reduceat(self.gains, self.starts)

    def shares(self, scores: Doubles) -> Doubles:
        """Each row's probability within its list."""
        weights = scores + self.bias
        weights -= np.repeat(np.maximum.reduceat(weights, self.starts), self.lengths)
        np.exp(weights, out=weights)
        weights /= np.repeat(np.add.reduceat(weights, self.starts), self.lengths)
        return weights

    def loss(self, shares: Doubles) -> float:
        chosen = self.gains > 0
        return -float((self.gains[chosen] * np.log(shares[chosen] + 1e-300)).sum())

    def expected(self, shares: Doubles) -> Doubles:
        """The gain that the model expects of each row. Less the real one, it is the gradient."""
        return shares * np.repeat(self.list_gains, self.lengths)


def fit_choices(terms: Floats, choices: Choices, centre: Doubles, precision: Doubles) -> Doubles:
    """The weights of a score that is linear in ``terms``, under a Gaussian prior."""
    if not len(terms):
        return centre

    def objective(weights: Doubles) -> tuple[float, Callable[[], tuple[Doubles, Doubles]]]:
        shares = choices.shares((terms @ weights.astype(np.float32)).astype(np.float64))

        def slopes() -> tuple[Doubles, Doubles]:
            expected = choices.expected(shares)
            gradient = (expected - choices.gains).astype(np.float32) @ terms
            weighted = terms * shares.astype(np.float32)[:, None]
            means = np.add.reduceat(weighted, choices.starts)
            centred = np.subtract(terms, np.repeat(means, choices.lengths, axis=0), out=weighted)
            centred *= np.sqrt(expected).astype(np.float32)[:, None]
            return gradient.astype(np.float64), (centred.T @ centred).astype(np.float64)

        return choices.loss(shares), slopes

    return newton(objective, centre, precision)


def newton(objective: Objective, centre: Doubles, precision: Doubles) -> Doubles:
    """Minimise ``objective`` plus ½ Σ precision · (weight − centre)², by damped steps."""

    def penalised(weights: Doubles) -> tuple[float, Callable[[], tuple[Doubles, Doubles]]]:
        loss, slopes = objective(weights)
        return loss + 0.5 * float(precision @ (weights - centre) ** 2), slopes

    # BLAS may add in another order on several threads.
    with limit_threads(1):
        weights = centre
        loss, slopes = penalised(weights)
        for _ in range(MAX_STEPS):
            gradient, hessian = slopes()
            gradient += precision * (weights - centre)
            step = np.linalg.solve(hessian + np.diag(precision), gradient)
            if gradient @ step < TOLERANCE * (1 + loss / 100):
                break
            for _ in range(MAX_STEPS):
                new_loss, slopes = penalised(weights - step)
                if new_loss <= loss:
                    break
                step /= 2
            else:
                break
            weights, loss = weights - step, new_loss
    return weights
