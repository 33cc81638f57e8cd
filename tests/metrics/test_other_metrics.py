"""Prediction and list metrics against worked cases, scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics as sklearn

from tripfit import metrics
from tripfit.errors import DataError

PROBABILITIES = st.one_of(st.floats(0.001, 0.999), st.sampled_from([0.25, 0.5]))


@given(st.lists(st.tuples(st.booleans(), PROBABILITIES), max_size=40))
def test_rmse_log_loss_and_auc_equal_scikit_learns(rows):
    y, p = zip(*rows, (True, 0.5), (False, 0.5), strict=True)
    assert metrics.rmse(y, p) == pytest.approx(sklearn.root_mean_squared_error(y, p))
    assert metrics.log_loss(y, p) == pytest.approx(sklearn.log_loss(y, p))
    assert metrics.auc(y, p) == pytest.approx(sklearn.roc_auc_score(y, p))


def test_edge_cases_of_predictions():
    assert np.isnan(
        [metrics.auc([1, 1], [1, 2]), metrics.auc([0], [1]), metrics.rmse([], [])]
    ).all()
    assert np.isfinite(metrics.log_loss([1], [0.0]))
    with pytest.raises(DataError, match="observed has 2, predicted has 1"):
        metrics.rmse([1, 2], [1])


def test_calibration_tells_true_probabilities_from_inflated_ones():
    rng = np.random.default_rng(0)
    p = rng.uniform(0, 0.4, 50_000)
    y = rng.random(len(p)) < p
    assert metrics.calibration(y, p)["count"].to_list() == [5000] * 10
    assert metrics.calibration_error(y, p) < 0.01
    assert metrics.calibration_error(y, 2 * p) == pytest.approx(0.2, abs=0.01)
    assert metrics.calibration([0, 1], [0.5, 0.5]).rows() == [(0.5, 0.5, 2)]


def test_interval_coverage_and_score():
    observed, low, high = [1, 2, 5], [1, 1, 1], [3, 3, 3]
    assert metrics.interval_coverage(observed, low, high) == 2 / 3
    assert metrics.interval_score(observed, low, high) == pytest.approx(2 + 10 * 2 / 3)


def test_rank_distribution():
    ranks = metrics.relative_ranks([9, 2, 0], [[1, 2, 3, 4]] * 3)
    assert ranks.tolist() == [0, 2.5 / 4, 1]
    assert metrics.rank_distribution(ranks, [0, 0.7, 1]) == pytest.approx([1 / 3, 2 / 3, 1])


@given(st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=8), max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_spearman_equals_scipys_with_ties(lists):
    ours, theirs = ([pair[side] for pairs in lists for pair in pairs] for side in (0, 1))
    found = metrics.spearman(ours, theirs, [len(pairs) for pairs in lists])
    expected = [
        spearmanr(*zip(*pairs, strict=True)).statistic if len(pairs) > 1 else np.nan
        for pairs in lists
    ]
    assert found == pytest.approx(expected, nan_ok=True)


@given(st.sets(st.integers(0, 9), min_size=1), st.sets(st.integers(0, 9)))
def test_jaccard_equals_scikit_learns(ours, theirs):
    masks = [[item in items for item in range(10)] for items in (ours, theirs)]
    found = metrics.jaccard([*ours, -1], [*theirs, -1])
    assert found == pytest.approx(sklearn.jaccard_score(*masks))


def test_what_lists_are_like():
    lists = [[0, 1, 2], [0, -1, -1], [-1, -1, -1]]
    assert metrics.coverage(lists, 4) == 3 / 4
    assert metrics.novelty(lists, [3, 1, 0, 0]) == pytest.approx([2, 1, np.nan], nan_ok=True)
    assert metrics.diversity(lists, [5, 5, 6, 7]) == pytest.approx(
        [2 / 3, np.nan, np.nan], nan_ok=True
    )
    assert metrics.diversity([0, 1, 2], [-1, 5, 5]) == 0
    assert metrics.serendipity([0, 1, 2], relevant=[1, 1, 0], obvious=[0, 3, 4]) == 1 / 3


def test_a_missing_price_is_neither_over_nor_within_budget():
    shares = metrics.over_budget([[50, 150, np.nan], [50, 60, 70]], [100, np.nan])
    assert shares == pytest.approx([0.5, np.nan], nan_ok=True)
