"""Trees learned by LightGBM, stored as arrays and scored without it, to the same bits."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tripfit.data.arrays import (
    Doubles,
    Floats,
    Ints,
    Stored,
    require,
    require_indices,
    require_offsets,
)
from tripfit.kernels.sparse import plain
from tripfit.kernels.threads import parallel_map, spans
from tripfit.kernels.trees import PROBE_FIELDS, ROWS, WORD, Tables, credit_paths, score_rows
from tripfit.kernels.vector import padded

if TYPE_CHECKING:
    from lightgbm import Booster

_ROWS_A_PIECE = 256 * ROWS
_NO_LEAVES = np.empty((0, 0), np.int32)
#: The fields of ``Forest.tests``. A test with a set of categories has a threshold of 0.
COLUMN, KEPT, FIRST_SET_WORD, SET_WORDS, TEST_FIELDS = range(5)


class Forest(Stored):
    """A sum of trees. ``kernels.trees.Tables`` describes the fields that they share."""

    n_features: int
    tree_words: Ints
    word_tests: Ints
    word_leaves: Ints
    tests: Ints
    thresholds: Floats
    sets: Ints
    #: By node: a tree's leaves from the left, then its inner nodes, each after its children.
    #: An inner node's value is the mean of its training rows' leaves. A root's parent is -1.
    values: Doubles
    parents: Ints
    features: Ints

    def __post_init__(self) -> None:
        words, tests, nodes = len(self.word_leaves), len(self.thresholds), len(self.values)
        require(0 < self.n_features < 2**20, "from one to a million features")
        require_offsets(self.tree_words, self.n_trees, words, "the trees' offsets")
        require_offsets(self.word_tests, words, tests, "the words' offsets")
        require((np.diff(self.tree_words) > 0).all(), "a leaf in every tree")
        require_indices(self.word_leaves, nodes, "leaves")
        require(self.tests.shape == (tests, TEST_FIELDS), "a threshold for each test")
        require_indices(self.tests[:, COLUMN], 2 * self.n_features, "columns")
        sets = self.tests[:, [FIRST_SET_WORD, SET_WORDS]].astype(np.int64)
        require((sets >= 0).all() and (sets.sum(axis=1) <= len(self.sets)).all(), "whole sets")
        require(self.thresholds.ndim == self.sets.ndim == 1, "flat thresholds and sets")
        require(self.values.shape == self.parents.shape == self.features.shape, "whole nodes")
        require(np.isfinite(self.values).all(), "finite leaf values")
        require_indices(self.features, self.n_features, "features")
        require_indices(self.parents, nodes, "parents", start=-1)
        upward = (self.parents > np.arange(nodes)) | (self.parents < 0)
        require(upward.all(), "parents after their children")

    @classmethod
    def from_booster(cls, booster: Booster) -> Forest:
        """The trees behind ``booster.predict(rows, raw_score=True)``."""
        dump = booster.dump_model()
        require(
            dump["num_tree_per_iteration"] == 1 and not dump["average_output"], "a sum of trees"
        )
        flat = _Flattener()
        for tree in dump["tree_info"]:
            flat.add_tree(tree["tree_structure"])
        return flat.forest(booster.num_feature())

    @property
    def n_trees(self) -> int:
        return len(self.tree_words) - 1

    @cached_property
    def tables(self) -> Tables:
        """What ``kernels.trees.score_rows`` reads."""
        tests = self.tests.astype(np.int32)
        probes, numbers = np.unique(
            tests[:, [COLUMN, FIRST_SET_WORD, SET_WORDS]], axis=0, return_inverse=True
        )
        return Tables(
            tree_words=np.array(self.tree_words, np.int32),
            word_tests=np.array(self.word_tests, np.int32),
            word_leaves=np.array(self.word_leaves, np.int32),
            tests=plain(np.column_stack([numbers * ROWS, tests[:, KEPT]]), np.int32, -1, 2),
            thresholds=np.array(self.thresholds, np.float32),
            probes=plain(probes, np.int32, -1, PROBE_FIELDS),
            sets=np.array(self.sets, np.int32),
            values=np.pad(self.values, (0, WORD)),
        )

    def predict(self, rows: Floats) -> Doubles:
        """The raw score of each row of features. NaN is a missing value."""
        rows = plain(rows, np.float32, len(rows), self.n_features)
        scores = np.empty(len(rows) + ROWS)  # The kernel writes whole vectors.

        def score(span: tuple[int, int]) -> None:
            score_rows(self.tables, rows[slice(*span)], scores[span[0] :], _NO_LEAVES)

        if len(rows) <= _ROWS_A_PIECE:
            score_rows(self.tables, rows, scores, _NO_LEAVES)
        else:
            parallel_map(score, spans(len(rows), _ROWS_A_PIECE))
        return scores[:-ROWS]

    def contributions(self, rows: Floats) -> Doubles:
        """Each feature's share of each score, and last the base value. A row adds up to its score.

        A feature gets the change in expected score at each test of it on the row's paths.
        """
        rows = plain(rows, np.float32, len(rows), self.n_features)
        credits = np.zeros((len(rows), self.n_features + 1))

        def credit(span: tuple[int, int]) -> None:
            piece, size = slice(*span), padded(span[1] - span[0], ROWS)
            leaves = np.empty((self.n_trees, size), np.int32)
            score_rows(self.tables, rows[piece], np.empty(size), leaves)
            credit_paths(leaves, self.parents, self.features, self.tables.values, credits[piece])

        parallel_map(credit, spans(len(rows), _ROWS_A_PIECE))
        return credits


class _Test(NamedTuple):
    column: int
    threshold: float
    first_set_word: int = 0
    set_words: int = 0


class _Branch(NamedTuple):
    """A subtree that has been laid out: its top node, and the training rows that reached it."""

    node: int
    weight: float


class _Flattener:
    """Lays out LightGBM's nested description of trees as the arrays of a ``Forest``."""

    def __init__(self) -> None:
        self.tree_words, self.word_tests = [0], [0]
        self.word_leaves: list[int] = []
        self.tests: list[tuple[int, int, int, int]] = []
        self.thresholds: list[float] = []
        self.sets: list[int] = []
        self.values: list[float] = []
        self.parents: list[int] = []
        self.features: list[int] = []

    def add_tree(self, root: dict[str, Any]) -> None:
        first, leaves = len(self.values), _count_leaves(root)
        for _ in range(leaves):
            self._add_node(0.0, 0)
        # For each word, the tests that clear some of its bits, and those bits.
        cleared: dict[int, list[tuple[_Test, int]]] = defaultdict(list)
        self._add_branch(root, first, 0, cleared)
        for word in reversed(range(-(-leaves // WORD))):
            for test, bits in cleared[word]:
                self.tests.append((test.column, ~bits, test.first_set_word, test.set_words))
                self.thresholds.append(test.threshold)
            self.word_tests.append(len(self.tests))
            self.word_leaves.append(first + word * WORD)
        self.tree_words.append(len(self.word_leaves))

    def forest(self, n_features: int) -> Forest:
        def ints(values: list[Any]) -> Ints:
            return np.array(values, np.int64).astype(np.int32)  # The top bit becomes the sign.

        return Forest(
            n_features=n_features,
            tree_words=ints(self.tree_words),
            word_tests=ints(self.word_tests),
            word_leaves=ints(self.word_leaves),
            tests=ints(self.tests).reshape(-1, TEST_FIELDS),
            thresholds=np.array(self.thresholds, np.float32),
            sets=ints(self.sets),
            values=np.array(self.values, np.float64),
            parents=ints(self.parents),
            features=ints(self.features),
        )

    def _add_node(self, value: float, feature: int) -> int:
        self.values.append(value)
        self.features.append(feature)
        self.parents.append(-1)
        return len(self.values) - 1

    def _add_branch(
        self,
        node: dict[str, Any],
        first: int,
        leaf: int,
        cleared: dict[int, list[tuple[_Test, int]]],
    ) -> _Branch:
        """Lay out the subtree whose leftmost leaf is node ``first + leaf``."""
        if "leaf_value" in node:
            require("leaf_coeff" not in node, "constant leaves")
            self.values[first + leaf] = node["leaf_value"]
            return _Branch(first + leaf, max(node.get("leaf_count", 1), 1))
        test, children = self._test_of(node), [node["left_child"], node["right_child"]]
        if test.column % 2:
            children.reverse()
        middle = leaf + _count_leaves(children[0])
        for word in range(leaf // WORD, (middle - 1) // WORD + 1):
            bits = ((1 << middle) - (1 << leaf)) >> word * WORD & (1 << WORD) - 1
            cleared[word].append((test, bits))
        left = self._add_branch(children[0], first, leaf, cleared)
        right = self._add_branch(children[1], first, middle, cleared)
        weight = left.weight + right.weight
        mean = sum(self.values[side.node] * side.weight for side in (left, right)) / weight
        top = self._add_node(mean, node["split_feature"])
        self.parents[left.node] = self.parents[right.node] = top
        return _Branch(top, weight)

    def _test_of(self, node: dict[str, Any]) -> _Test:
        column, threshold = 2 * node["split_feature"], node["threshold"]
        if node["decision_type"] == "==":
            members = sum(1 << int(category) for category in str(threshold).split("||"))
            words = [members >> at & (1 << WORD) - 1 for at in range(0, members.bit_length(), WORD)]
            self.sets += words
            return _Test(column, 0.0, len(self.sets) - len(words), len(words))
        require(node["missing_type"] != "Zero", "trees learned without zero_as_missing")
        # Where training saw no missing value, LightGBM reads one as zero.
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        highest_left = _round_down(threshold)
        if missing_left:
            return _Test(column, float(highest_left))
        return _Test(column + 1, float(np.nextafter(-highest_left, np.float32(-np.inf))))


def _count_leaves(node: dict[str, Any]) -> int:
    if "leaf_value" in node:
        return 1
    return _count_leaves(node["left_child"]) + _count_leaves(node["right_child"])


def _round_down(threshold: float) -> np.float32:
    """The float32 that splits all others as the double does. The dump writes infinity as 1e300."""
    if abs(threshold) > float(np.finfo(np.float32).max):
        return np.float32(np.copysign(np.inf, threshold))
    nearest = np.float32(threshold)
    return np.nextafter(nearest, np.float32(-np.inf)) if float(nearest) > threshold else nearest
