import lightgbm
import msgspec
import numpy as np
import pytest

from tripfit.kernels.threads import limit_threads
from tripfit.ranker.forest import Forest


def examples(count, seed):
    """Features 0 and 1 are categories, 2 and 3 are sometimes missing, and 5 is never used."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, 6)).astype(np.float32)
    rows[:, 0], rows[:, 1] = rng.integers(0, 5, count), rng.integers(0, 100, count)
    rows[:, 4], rows[:, 5] = rows[:, 4].round(), 0
    labels = np.sin(rows[:, :5] * [2, 9, 1, 2, 1]).sum(axis=1)
    rows[:, 1:4][rng.random((count, 3)) < 0.2] = np.nan
    return rows, labels + 3 * np.isnan(rows[:, 2])


def train(leaves, trees=12, **options):
    options = {
        "num_leaves": leaves,
        "min_data_in_leaf": 2,
        "num_threads": 1,
        "verbose": -1,
    } | options
    data = lightgbm.Dataset(*examples(4000, 0), categorical_feature=[0, 1])
    return lightgbm.train(options | {"min_data_per_group": 5}, data, trees)


def raw(booster, rows):
    return booster.predict(rows, raw_score=True, num_threads=1)


@pytest.fixture(scope="module", params=[2, 16, 32, 33, 200])
def booster(request):
    return train(request.param)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 20_001])
def test_scores_equal_lightgbm_to_the_bit(booster, count):
    rows, _ = examples(count, 1)
    with limit_threads(3):
        assert Forest.from_booster(booster).predict(rows).tolist() == raw(booster, rows).tolist()


def test_values_at_thresholds_and_beyond_all_reason_go_as_in_lightgbm(booster):
    forest = Forest.from_booster(booster)
    edges = np.concatenate([forest.thresholds, -forest.thresholds])
    near = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    odd = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-35, -1e-35, -0.5, -1, 2.9, 31, 32, 64, 1e6]
    rng = np.random.default_rng(2)
    rows = np.where(rng.random((9000, 6)) < 0.5, *(rng.choice(v, (9000, 6)) for v in (near, odd)))
    rows = rows.astype(np.float32)
    assert forest.predict(rows).tolist() == raw(booster, rows).tolist()


def test_contributions_add_up_and_spare_unused_features(booster):
    forest, (rows, _) = Forest.from_booster(booster), examples(70, 3)
    credits = forest.contributions(rows)
    np.testing.assert_allclose(credits.sum(axis=1), forest.predict(rows), atol=1e-12)
    assert not credits[:, 5].any()


def test_contributions_of_stumps_are_shapley_values():
    booster, (rows, _) = train(2, trees=40), examples(50, 4)
    expected = booster.predict(rows, pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(
        Forest.from_booster(booster).contributions(rows), expected, atol=1e-9
    )


def test_a_forest_with_no_split_and_a_list_with_no_row():
    booster, (rows, _) = train(8, min_gain_to_split=1e12), examples(3, 5)
    forest = Forest.from_booster(booster)
    assert forest.predict(rows).tolist() == raw(booster, rows).tolist()
    assert forest.contributions(rows)[:, -1].tolist() == forest.predict(rows).tolist()
    assert forest.predict(rows[:0]).shape == (0,)
    assert forest.contributions(rows[:0]).shape == (0, 7)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="shape"):
        Forest.from_booster(train(4)).predict(np.zeros((2, 5), np.float32))


@pytest.mark.parametrize(
    "field", ["tree_words", "word_tests", "word_leaves", "tests", "parents", "features"]
)
@pytest.mark.parametrize("value", [-2, 10**6])
def test_altered_arrays_never_reach_the_kernel(field, value):
    fields = msgspec.structs.asdict(Forest.from_booster(train(4, trees=2)))
    fields[field][0] = value
    with pytest.raises(ValueError, match="expected"):
        Forest(**fields)
