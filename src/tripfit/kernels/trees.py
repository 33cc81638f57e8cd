"""Decision trees scored without branches, with a row of the input in each lane.

This is the QuickScorer scheme (Lucchese and others, 2015). Number a tree's leaves from the left,
and give each a bit. Every test that sends a row right clears the leaves to its left, whether or not
the row would have reached that test. The lowest bit that survives is the row's leaf.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.vector import (
    Pointer,
    Vector,
    broadcast,
    gather,
    load,
    lowest_bit,
    pointer,
    select,
    store,
    to_int,
)

#: Rows scored at once, and leaves to a word of bits. A larger tree has several words.
ROWS = WORD = 32
#: The columns of ``Tables.tests``.
COLUMN, KEPT, FIRST_SET_WORD, SET_WORDS, TEST_FIELDS = range(5)
_LANE_NUMBERS = np.arange(ROWS, dtype=np.int32)
_LARGEST = np.finfo(np.float32).max
#: LightGBM reads anything smaller than this as zero.
_TINY = np.float32(1e-35)


class Tables(NamedTuple):
    """A forest as the kernel reads it.

    A test goes right if its column exceeds its threshold or, where it has a set of categories, is
    not in that set. NaN exceeds nothing and is in no set. Column 2f is feature f, and 2f + 1 is its
    negative, by which a tree with swapped children sends NaN the other way.
    """

    tree_words: NDArray[np.int32]  # offsets: each tree's words, from the right
    word_tests: NDArray[np.int32]  # offsets: the tests that clear bits of each word
    word_leaves: NDArray[np.int32]  # the leaf of each word's lowest bit
    tests: NDArray[np.int32]  # test × field
    thresholds: NDArray[np.float32]
    sets: NDArray[np.int32]  # a bit per category
    values: NDArray[np.float64]  # by leaf, with WORD to spare


@kernel
def score_rows(
    tables: Tables,
    rows: NDArray[np.float32],
    scores: NDArray[np.float64],
    leaves: NDArray[np.int32],
) -> None:
    """Sum each row's leaf values in tree order, and fill ``leaves`` (tree × row) unless empty.

    Both outputs are written in whole vectors, so need room for rows up to a multiple of ``ROWS``.
    """
    count, features = rows.shape
    scratch = np.empty((2 * features + 1) * ROWS, np.float32)
    start = -np.int64(scratch.ctypes.data) % 64 // 4
    for first in range(0, count, ROWS):
        in_hand = min(ROWS, count - first)
        _transpose(pointer(rows, first * features), in_hand, features, pointer(scratch, start))
        sums = broadcast(0.0, ROWS)
        for tree in range(len(tables.tree_words) - 1):
            leaf = _find_leaves(tables, tree, pointer(scratch, start))
            sums += gather(tables.values, 0, leaf)
            if len(leaves):
                store(leaves, tree * leaves.shape[1] + first, leaf)
        store(scores, first, sums)


@subroutine
def _transpose(rows: Pointer, count: int, features: int, columns: Pointer) -> None:
    lanes = load(_LANE_NUMBERS, 0, ROWS)
    starts = select(lanes < count, lanes, 0) * features
    for feature in range(features):
        x = gather(rows, feature, starts)
        x = select(x > _LARGEST, _LARGEST, select((x <= _TINY) & (x >= -_TINY), 0, x))
        store(columns, 2 * feature * ROWS, x)
        store(columns, (2 * feature + 1) * ROWS, x * -1)


@subroutine
def _find_leaves(tables: Tables, tree: int, columns: Pointer) -> Vector:
    words, offsets = pointer(tables.tree_words, tree), pointer(tables.word_tests, 0)
    leaf = broadcast(np.int32(0), ROWS)
    for word in range(words[0], words[1]):
        alive = broadcast(np.int32(-1), ROWS)
        for index in range(offsets[word], offsets[word + 1]):
            test = pointer(tables.tests, index * TEST_FIELDS)
            x = load(columns, test[COLUMN] * ROWS, ROWS)
            if test[SET_WORDS]:
                outside = _outside(x, pointer(tables.sets, test[FIRST_SET_WORD]), test[SET_WORDS])
                alive = select(outside, alive & test[KEPT], alive)
            else:
                alive = select(x > pointer(tables.thresholds, index)[0], alive & test[KEPT], alive)
        leaf = select(alive != 0, lowest_bit(alive) + pointer(tables.word_leaves, word)[0], leaf)
    return leaf


@subroutine
def _outside(x: Vector, members: Pointer, words: int) -> Vector:
    category = to_int(select((x > -1) & (x < 2**30), x, -1))
    bits = category & 0
    for word in range(words):
        bits = select(category >> 5 == word, members[word], bits)
    return bits >> (category & 31) & 1 == 0


@kernel
def credit_paths(
    leaves: NDArray[np.int32],
    parents: NDArray[np.int32],
    features: NDArray[np.int32],
    values: NDArray[np.float64],
    credits: NDArray[np.float64],
) -> None:
    """Credit each step from root to leaf to the feature tested, and the root to the last column."""
    for tree in range(len(leaves)):
        for row in range(len(credits)):
            node = min(leaves[tree, row], len(parents) - 1)
            while parents[node] >= 0:
                parent = parents[node]
                credits[row, features[parent]] += values[node] - values[parent]
                node = parent
            credits[row, -1] += values[node]
