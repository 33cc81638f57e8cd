"""Fold-in: training a few users by the same descent, with the items held still."""

import numpy as np

from tripfit.data.arrays import Floats, Ints, Longs
from tripfit.kernels.jit import kernel
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.vector import Width, width_of
from tripfit.recommender.factors.descent import (
    BATCH,
    PENALTY,
    Examples,
    Objective,
    Rates,
    Side,
    descend,
)
from tripfit.recommender.factors.recipe import Recipe
from tripfit.recommender.factors.sampling import Block, draw

#: Here a sub-batch is all one user's, so its steps add up. They are scaled to count as so many.
_STEPS_A_BATCH = 8


def fold_in(recipe: Recipe, objective: Objective, users: Side, items: Side, pairs: Sparse) -> None:
    """Train ``users`` in place. Each gets the same random draws, whoever else is in the block."""
    longest = int(np.diff(pairs.offsets).max(initial=0))
    examples = Examples.with_room_for(longest * (1 + recipe.negatives) + 2)
    rates = np.array([recipe.rates(epoch) for epoch in range(recipe.epochs)], np.float32)
    seeds = np.random.default_rng(recipe.seed).integers(2**63, size=recipe.epochs)
    bookers = np.full(len(items.factors), -1, np.int32)
    whole = Block(0, pairs.n_rows, 0, len(bookers), float(recipe.negatives))
    window, width = np.zeros(1, np.int64), width_of(recipe.factors)
    _fold_in(
        users,
        items,
        pairs,
        whole,
        window,
        objective,
        rates,
        seeds,
        bookers,
        examples,
        width,
    )


@kernel
def _fold_in(
    users: Side,
    items: Side,
    pairs: Sparse,
    whole: Block,
    window: Longs,
    objective: Objective,
    rates: Floats,
    seeds: Longs,
    bookers: Ints,
    examples: Examples,
    width: Width,
) -> None:
    for user in range(whole.stop_user):
        block = Block(user, user + 1, 0, whole.stop_item, whole.negatives)
        for epoch in range(len(seeds)):
            count = draw(pairs, block, window, seeds[epoch], bookers, examples)
            pace = min(1.0, _STEPS_A_BATCH / min(count + 1, BATCH))
            # A user may have fewer pairs than any in training. The penalty must not overshoot zero.
            pace /= max(1.0, rates[epoch, 0] * users.extras[user, PENALTY])
            paced = Rates(rates[epoch, 0] * pace, 0.0, rates[epoch, 2] * pace)
            descend(users, items, examples, count, objective, paced, width)
