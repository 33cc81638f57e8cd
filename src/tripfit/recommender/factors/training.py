"""Epochs over a fixed grid of blocks, which give the same bits on any number of threads.

Users and items are each cut into stripes. Blocks on one wrapped diagonal of that grid share no user
and no item, so they are trained at once with no locks. An epoch is every diagonal in turn.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from tripfit.data.arrays import Doubles, Floats
from tripfit.errors import SettingsError
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.threads import parallel_map
from tripfit.kernels.vector import padded_rows, width_of
from tripfit.recommender.factors.costs import average_costs
from tripfit.recommender.factors.descent import Examples, Objective, Side, descend
from tripfit.recommender.factors.recipe import Recipe
from tripfit.recommender.factors.sampling import WINDOW, Block, draw

#: A block must be long enough to be worth handing to a thread.
_FEWEST_EXAMPLES_A_BLOCK = 1 << 18
#: Scores that typically lie this far out have saturated every loss: nothing more can be learned.
_RUNAWAY_SCORE = 100
#: Random factors that lean one way let popularity be learned first, which is all that a traveller
#: with one booking has to go on. Both figures are for a row's length.
_START_MEAN, _START_SPREAD = 0.7, 0.3


class Trainer:
    """The parameters of a model in training. ``pairs`` has each user's items and their targets."""

    def __init__(self, recipe: Recipe, objective: Objective, pairs: Sparse, costs: Floats) -> None:
        self.recipe, self.objective, self.pairs = recipe, objective, pairs
        self.user_pairs = np.diff(pairs.offsets)
        self.item_pairs = np.bincount(pairs.columns, minlength=len(costs))
        random = np.random.default_rng(recipe.seed)
        self.users = Side.of(
            self._initial_factors(random, pairs.n_rows),
            average_costs(pairs, costs[pairs.columns], 0),
            recipe.user_penalties(self.user_pairs),
        )
        self.items = Side.of(
            self._initial_factors(random, len(costs)),
            costs,
            recipe.item_penalties(self.item_pairs),
        )
        self._diagonals = self._grid()
        self._drawn: dict[Block, tuple[Examples, int]] = {}

    def epochs(self) -> Iterator[int]:
        """Train, pausing after each epoch with its number from 1."""
        for epoch in range(self.recipe.epochs):
            train = partial(self._train_block, epoch)
            results = [each for blocks in self._diagonals for each in parallel_map(train, blocks)]
            squares, examples = map(sum, zip(*results, strict=True))
            sound = squares <= examples * _RUNAWAY_SCORE**2  # False for NaN too.
            if sound and epoch + 1 == self.recipe.epochs:
                sound = all(abs(side.factors).max() < 1e6 for side in (self.users, self.items))
            if not sound:
                raise SettingsError(
                    f"Training diverged in epoch {epoch + 1}. Lower learning_rate, which is "
                    f"{self.recipe.learning_rate:g}, and train again."
                )
            yield epoch + 1

    def _initial_factors(self, random: np.random.Generator, rows: int) -> Floats:
        factors = self.recipe.factors
        noise = random.standard_normal((rows, factors), np.float32)
        return padded_rows((noise * _START_SPREAD + _START_MEAN) / math.sqrt(factors))

    def _grid(self) -> list[list[Block]]:
        """The diagonals of a grid whose size depends on the data alone."""
        negatives, n_items = self.recipe.negatives, len(self.item_pairs)
        blocks = len(self.pairs.columns) * (1 + negatives) / _FEWEST_EXAMPLES_A_BLOCK
        side = 2 ** min(int(math.log(max(blocks, 1), 4)), 6)
        users = _stripes(self.user_pairs.astype(np.float64), side)
        items = _stripes(self.item_pairs + negatives * self.item_pairs.mean(), side)
        return [
            [
                Block(*stripe, first, stop, negatives * (stop - first) / n_items)
                for stripe, (first, stop) in zip(users, items[shift:] + items[:shift], strict=True)
                if stripe[0] < stripe[1] and first < stop
            ]
            for shift in range(side)
        ]

    def _train_block(self, epoch: int, block: Block) -> tuple[float, int]:
        examples, count = self._drawn.get(block) or self._draw(epoch, block)
        if not self.recipe.negatives:  # With nothing to sample, one shuffle serves every epoch.
            self._drawn[block] = examples, count
        rates, width = self.recipe.rates(epoch), width_of(self.recipe.factors)
        return descend(self.users, self.items, examples, count, self.objective, rates, width), count

    def _draw(self, epoch: int, block: Block) -> tuple[Examples, int]:
        random = np.random.default_rng(
            [self.recipe.seed, epoch, block.first_user, block.first_item]
        )
        windows = random.permutation(-((block.first_user - block.stop_user) // WINDOW))
        examples = Examples.with_room_for(block.capacity(self.pairs))
        bookers, seed = np.full(len(self.item_pairs), -1, np.int32), int(random.integers(2**63))
        return examples, draw(self.pairs, block, windows, seed, bookers, examples)


def _stripes(work: Doubles, count: int) -> list[tuple[int, int]]:
    """Cut rows into ``count`` runs of about equal work."""
    done = np.cumsum(work)
    cuts = np.searchsorted(done, done[-1] * np.arange(1, count) / count, side="right")
    return list(pairwise([0, *cuts.tolist(), len(work)]))
