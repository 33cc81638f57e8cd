"""Intervals mean what they say, and splits ignore row order."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tripfit import metrics
from tripfit.errors import DataError


def width(interval):
    return interval.high - interval.low


def test_the_interval_of_a_mean_matches_scipys():
    values = np.random.default_rng(0).exponential(size=400)
    found = metrics.mean_interval(values)
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    assert found.value == pytest.approx(values.mean())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.01)


def test_buckets_keep_the_width_on_a_million_sorted_rows():
    values = np.sort(np.random.default_rng(0).normal(size=1_000_000))
    assert width(metrics.mean_interval(values)) == pytest.approx(2 * 1.96 / 1000, rel=0.08)


def test_clustered_intervals_cover_the_truth_and_unclustered_ones_do_not():
    rng = np.random.default_rng(0)
    visitor = np.repeat(np.arange(100), 10)
    samples = [rng.normal(size=100)[visitor] + rng.normal(size=1000) for _ in range(200)]
    clustered, naive = metrics.Bootstrap(visitor), metrics.Bootstrap(1000)
    assert 0.9 <= np.mean([clustered.mean(sample).sign == 0 for sample in samples]) <= 0.99
    assert np.mean([naive.mean(sample).sign == 0 for sample in samples]) < 0.75


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    rng = np.random.default_rng(0)
    old = rng.normal(size=500)
    new = old + rng.normal(0.02, 0.05, size=500)
    assert metrics.mean_interval(new).low < metrics.mean_interval(old).high
    assert metrics.paired_difference(new, old).sign == 1
    assert metrics.paired_difference(old, new).sign == -1


def test_one_cluster_gives_no_interval():
    found = metrics.mean_interval([1, 2], clusters=["a", "a"])
    assert (f"{found:.1f}", found.sign) == ("1.5", 0)
    assert np.isnan(metrics.mean_interval([]).value)


def test_a_mean_can_leave_rows_out():
    found = metrics.Bootstrap(4).mean([1, 3, np.nan, 100], where=[True, True, True, False])
    assert (found.value, found.low, found.high) == (2, 1, 3)


def test_the_cutoff_leaves_rows_on_both_sides():
    def days(*numbers):
        return pl.Series([datetime(2024, 1, day) for day in numbers])

    assert metrics.time_cutoff(days(*range(10, 0, -1)), 0.2).day == 9
    assert metrics.time_cutoff(days(*[1] * 20, 2), 0.5).day == 2
    with pytest.raises(DataError, match="two different times"):
        metrics.time_cutoff(days(1, 1), 0.2)


def test_a_random_holdout_depends_on_the_seed_and_not_on_row_order():
    keys = pl.DataFrame({"id": [str(n % 50) for n in range(100)]})

    def held(table, seed):
        return sorted(table.filter(metrics.random_holdout(table, 0.2, seed))["id"])

    assert len(held(keys, 0)) == 20
    assert len(set(held(keys, 0))) == 10
    assert held(keys, 0) == held(keys.reverse(), 0) != held(keys, 1)


def test_the_core_is_pruned_until_nothing_changes():
    rows = ["ax", "ay", "bx", "by", "cy", "cz", "dz", "dw"]
    pairs = pl.DataFrame([tuple(row) for row in rows], ["user_id", "item_id"], orient="row")
    assert metrics.k_core(pairs, 2).equals(pairs.head(4))
    assert metrics.k_core(pairs, 3).is_empty()
