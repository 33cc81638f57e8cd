"""Decision trees scored without branches, with a row of the input in each lane.

This is the QuickScorer scheme (Lucchese and others, 2015). Number a tree's leaves from the left,
and give each a bit. Every test that sends a row right clears the leaves to its left, whether or not
the row would have reached that test. The lowest bit that survives is the row's leaf.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.shuffles import TABLE, look_up, transpose
from tripfit.kernels.vector import (
    LANES,
    Pointer,
    Vector,
    broadcast,
    load,
    lowest_bit,
    pointer,
    select,
    store,
    to_int,
)

#: Rows scored at once, and leaves to a word of bits. A larger tree has several words.
ROWS = WORD = TABLE
#: The fields of ``Tables.probes``.
COLUMN, FIRST_SET_WORD, SET_WORDS, PROBE_FIELDS = range(4)
_LARGEST = np.finfo(np.float32).max
#: LightGBM reads anything smaller than this as zero.
_TINY = np.float32(1e-35)


class Tables(NamedTuple):
    """A forest as the kernel reads it.

    A test goes right if its *probe* exceeds its threshold, which NaN never does. A probe is a
    column or, where it has a set of categories, 1 if the column is not in that set and otherwise 0.
    NaN is in no set. Column 2f is feature f, and 2f + 1 is its negative, by which a tree with
    swapped children sends NaN the other way.
    """

    tree_words: NDArray[np.int32]  # offsets: each tree's words, from the right
    word_tests: NDArray[np.int32]  # offsets: the tests that clear bits of each word
    word_leaves: NDArray[np.int32]  # the leaf of each word's lowest bit
    tests: NDArray[np.int32]  # test × (its probe's number times ROWS, the bits that it keeps)
    thresholds: NDArray[np.float32]
    probes: NDArray[np.int32]  # probe × field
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
    # A block of rows, the same by column, and its probes. Each has room to spare for whole squares.
    size = (features + LANES) * ROWS
    scratch = np.empty(2 * size + len(tables.probes) * ROWS + LANES, np.float32)
    start = -np.int64(scratch.ctypes.data) % 64 // 4
    for first in range(0, count, ROWS):
        block, columns = pointer(scratch, start), pointer(scratch, start + size)
        probes, source = pointer(columns, size), pointer(rows, first * features)
        for index in range(min(ROWS, count - first) * features):
            block[index] = source[index]
        for row in range(0, ROWS, LANES):
            for feature in range(0, features, LANES):
                square = pointer(block, row * features + feature)
                transpose(square, features, pointer(columns, feature * ROWS + row), ROWS)
        _fill_probes(tables, columns, probes)
        sums = broadcast(0.0, ROWS)
        for tree in range(len(tables.tree_words) - 1):
            leaf, value = _find_leaves(tables, tree, probes)
            sums += value
            if len(leaves):
                store(leaves, tree * leaves.shape[1] + first, leaf)
        store(scores, first, sums)


@subroutine
def _fill_probes(tables: Tables, columns: Pointer, probes: Pointer) -> None:
    for index in range(len(tables.probes)):
        probe = pointer(tables.probes, index * PROBE_FIELDS)
        x = load(columns, (probe[COLUMN] >> 1) * ROWS, ROWS)
        x = select(x > _LARGEST, _LARGEST, select((x <= _TINY) & (x >= -_TINY), 0, x))
        x *= 1 - 2 * (probe[COLUMN] & 1)
        if probe[SET_WORDS]:
            outside = _outside(x, pointer(tables.sets, probe[FIRST_SET_WORD]), probe[SET_WORDS])
            x = select(outside, broadcast(np.float32(1), ROWS), 0)
        store(probes, index * ROWS, x)


@subroutine
def _find_leaves(tables: Tables, tree: int, probes: Pointer) -> tuple[Vector, Vector]:
    """Each row's leaf in one tree, and that leaf's value."""
    words = pointer(tables.tree_words, tree)
    _, leaf, value = _first_alive(tables, words[0], probes)
    for word in range(words[0] + 1, words[1]):
        found, its_leaf, its_value = _first_alive(tables, word, probes)
        leaf, value = select(found, its_leaf, leaf), select(found, its_value, value)
    return leaf, value


@subroutine
def _first_alive(tables: Tables, word: int, probes: Pointer) -> tuple[Vector, Vector, Vector]:
    """Whether any leaf of a word survives its tests, the first that does, and that one's value."""
    offsets, alive = pointer(tables.word_tests, word), broadcast(np.int32(-1), ROWS)
    for index in range(offsets[0], offsets[1]):
        test = pointer(tables.tests, 2 * index)
        right = load(probes, test[0], ROWS) > pointer(tables.thresholds, index)[0]
        alive = select(right, alive & test[1], alive)
    bit, first = lowest_bit(alive), pointer(tables.word_leaves, word)[0]
    return alive != 0, bit + first, look_up(tables.values, first, bit)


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
