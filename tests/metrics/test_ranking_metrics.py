"""Ranking metrics against worked cases, scikit-learn, and every order of the ties."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, ndcg_score

from tripfit import metrics
from tripfit.errors import DataError, SettingsError
from tripfit.kernels.threads import limit_threads

NAMES = ["ndcg", "mrr", "map", "recall", "precision"]
ITEMS = st.tuples(st.sampled_from([0, 0, 1, 5]), st.sampled_from([0.0, 1.0, 1.0, 2.5, np.nan]))


def by_definition(ranked, grades, k):
    """The five metrics of one list without ties."""
    positives = sum(grade > 0 for grade in grades)
    hits = [rank for rank, grade in enumerate(ranked[:k], 1) if grade > 0]
    if not hits:
        return [0] * 5

    def dcg(order):
        return sum((2**grade - 1) / np.log2(rank + 1) for rank, grade in enumerate(order[:k], 1))

    return [
        dcg(ranked) / dcg(sorted(grades, reverse=True)),
        1 / hits[0],
        sum(n / rank for n, rank in enumerate(hits, 1)) / positives,
        len(hits) / positives,
        len(hits) / (k or len(ranked)),
    ]


def over_all_orders(items, k):
    returned = [item for item in items if not np.isnan(item[1])]
    orders = (sorted(order, key=lambda item: -item[1]) for order in permutations(returned))
    grades = [grade for grade, _ in items]
    return np.mean([by_definition([g for g, _ in order], grades, k) for order in orders], axis=0)


def test_a_worked_case():
    grades = [0, 5, 0, 1]
    ideal = 31 + 1 / np.log2(3)
    assert metrics.ndcg(grades) == pytest.approx((31 / np.log2(3) + 1 / np.log2(5)) / ideal)
    assert metrics.ndcg(grades, k=2) == pytest.approx(31 / np.log2(3) / ideal)
    assert metrics.reciprocal_rank(grades) == 1 / 2
    assert metrics.reciprocal_rank(grades, k=1) == 0
    assert metrics.average_precision(grades) == (1 / 2 + 2 / 4) / 2
    assert metrics.recall(grades, k=3) == 1 / 2
    assert metrics.precision(grades, k=10) == 2 / 10


@given(st.lists(st.lists(ITEMS, max_size=5), max_size=4), st.sampled_from([None, 1, 2, 4, 9]))
def test_each_metric_is_its_mean_over_every_order_of_the_ties(lists, k):
    grades, scores = ([item[part] for items in lists for item in items] for part in (0, 1))
    names = [f"{name}@{k}" if k else name for name in NAMES]
    found = metrics.ranking_metrics(names, grades, scores, [len(items) for items in lists])
    for row, items in enumerate(lists):
        assert [found[name][row] for name in names] == pytest.approx(over_all_orders(items, k))


@pytest.mark.parametrize("length", [2, 31, 33, 10_001])
def test_ndcg_and_average_precision_equal_scikit_learns(length):
    rng = np.random.default_rng(length)
    grades = rng.choice([0, 0, 1, 2, 5], size=(6, length))
    grades[:, 0] = 1
    distinct, tied = rng.normal(size=grades.shape), rng.integers(7, size=grades.shape)
    for scores in (distinct, tied):
        for k in (None, 10):
            expected = ndcg_score(2.0**grades - 1, scores, k=k)
            assert metrics.ndcg(grades, scores, k=k).mean() == pytest.approx(expected)
    expected = list(map(average_precision_score, grades > 0, distinct, strict=True))
    assert metrics.average_precision(grades, distinct) == pytest.approx(expected)


def test_a_constant_scorer_gains_nothing_from_positives_placed_first():
    first, last = (
        metrics.ranking_metrics(NAMES, grades, [7] * 4) for grades in ([1, 0, 0, 0], [0, 0, 0, 1])
    )
    assert first == last
    assert first["mrr"] == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)


def test_a_list_with_no_positive_scores_zero():
    found = metrics.ranking_metrics(NAMES, [[0, 0], [1, 0]])
    assert [values[0] for values in found.values()] == [0] * 5


def test_a_model_that_answers_half_the_users_perfectly_has_recall_one_half():
    assert metrics.recall([[1], [1]], [[0.9], [np.nan]], k=10).mean() == 0.5


def test_threads_do_not_change_the_values():
    rng = np.random.default_rng(0)
    grades, scores = rng.integers(2, size=(140_000, 3)), rng.random((140_000, 3))
    with limit_threads(1):
        alone = metrics.ndcg(grades, scores)
    with limit_threads(3):
        assert (metrics.ndcg(grades, scores) == alone).all()
    assert alone[-5:] == pytest.approx(metrics.ndcg(grades[-5:], scores[-5:]))


@pytest.mark.parametrize(
    "arguments",
    [([1, 0], [1.0]), ([1, 0], None, [3]), ([1, 0], None, [3, -1]), ([-1, 0],), ([np.nan],)],
)
def test_malformed_lists_are_refused(arguments):
    with pytest.raises(DataError, match="Give"):
        metrics.ndcg(*arguments)


@pytest.mark.parametrize("name", ["ndgc", "ndcg@0", "ndcg@ten"])
def test_an_unknown_metric_is_refused(name):
    with pytest.raises(SettingsError, match="Did you mean 'ndcg'"):
        metrics.ranking_metrics([name], [1])
