"""Drawing a block's examples: its rated pairs and sampled unbooked items, shuffled."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Ints, Longs
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.vector import pointer
from tripfit.recommender.factors.descent import Examples

#: Examples are shuffled among so many neighbouring users, whose rows then stay in the cache.
WINDOW = 256
#: Knuth's 64-bit linear congruential generator. Only its upper half is used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_HALF = np.uint64(32)


class Block(NamedTuple):
    """A rectangle of the users × items matrix."""

    first_user: int
    stop_user: int
    first_item: int
    stop_item: int
    #: Unbooked items to draw from this block for each of a user's pairs, wherever those lie.
    negatives: float

    def capacity(self, pairs: Sparse) -> int:
        """A bound on the number of examples."""
        count = pairs.offsets[self.stop_user] - pairs.offsets[self.first_user]
        return int(count * (1 + self.negatives)) + 2


@subroutine
def _random_below(state: np.uint64, stop: int) -> tuple[np.uint64, int]:
    state = state * _MULTIPLIER + _INCREMENT
    return state, int(np.int64((state >> _HALF) * np.uint64(stop) >> _HALF))


@subroutine
def _insert(examples: Examples, end: int, at: int, user: int, item: int, target: float) -> None:
    """Put an example at ``at``, and move what was there to ``end``: a step of Fisher-Yates."""
    users, items = pointer(examples.users, 0), pointer(examples.items, 0)
    targets = pointer(examples.targets, 0)
    users[end], items[end], targets[end] = users[at], items[at], targets[at]
    users[at], items[at], targets[at] = user, item, target


@kernel
def draw(
    pairs: Sparse, block: Block, windows: Longs, seed: int, bookers: Ints, examples: Examples
) -> int:
    """Fill ``examples`` from the block's ``windows`` in their order, and say how many there are.

    ``bookers`` is scratch, by item, that starts as -1. A draw that the user has booked is dropped.
    """
    items, targets, booker = (
        pointer(pairs.columns, 0),
        pointer(pairs.values, 0),
        pointer(bookers, 0),
    )
    state, start = _random_below(np.uint64(seed), 1024)
    count, owed = 0, start / 1024
    for window in windows:
        first_user, start = block.first_user + window * WINDOW, count
        for user in range(first_user, min(first_user + WINDOW, block.stop_user)):
            offsets = pointer(pairs.offsets, user)
            for entry in range(offsets[0], offsets[1]):
                if block.first_item <= items[entry] < block.stop_item:
                    booker[items[entry]] = user
                    state, place = _random_below(state, count - start + 1)
                    _insert(examples, count, start + place, user, items[entry], targets[entry])
                    count += 1
            owed += (offsets[1] - offsets[0]) * block.negatives
            for _ in range(int(owed)):
                state, item = _random_below(state, block.stop_item - block.first_item)
                if booker[block.first_item + item] != user:
                    state, place = _random_below(state, count - start + 1)
                    _insert(examples, count, start + place, user, block.first_item + item, 0)
                    count += 1
            owed -= int(owed)
    return count
