"""A cluster learns what one machine learns."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit import cluster
from tripfit.cluster import als as cluster_als
from tripfit.cluster import job as job_module
from tripfit.cluster import ranking, trees
from tripfit.cluster.job import connect
from tripfit.cluster.reading import read_logs
from tripfit.data.dataset import read_dataset
from tripfit.errors import DataError
from tripfit.model.training import fit
from tripfit.ranker import training
from tripfit.ranker.counts import Counts
from tripfit.ranker.planning import make_plan
from tripfit.ranker.visitors import sample_visitors
from tripfit.recommender import als
from tripfit.settings import ReadSettings, TrainSettings

READING, SETTINGS = ReadSettings(), TrainSettings()


def rows_as_bytes(lessons):
    table = np.column_stack([lessons.features, lessons.positions, lessons.clicked, lessons.booked])
    return sorted(row.tobytes() for row in np.nan_to_num(table, nan=-123.0))


def test_features_equal_one_machines_though_a_worker_dies(
    address, files, tmp_path, kill_a_worker_during, monkeypatch
):
    dataset = read_dataset(*files, READING)
    monkeypatch.setattr(training, "MAX_ROWS", dataset.searches.impressions.height // 2)
    killed = kill_a_worker_during("Replaying searches")
    with connect(address, tmp_path) as job:
        logs = read_logs(job, *files, READING)
        sample = ranking.survey(job, logs, SETTINGS.seed)
        plan = make_plan(sample, SETTINGS)
        replayed = ranking.replay(job, logs, plan)
        spread = trees.joined([part.load() for part in replayed.lessons])

    assert killed
    share = training.MAX_ROWS / dataset.searches.impressions.height
    expected_sample = sample_visitors(dataset.searches, share, SETTINGS.seed)
    assert_frame_equal(sample.searches.impressions, expected_sample.impressions)
    counts = Counts.of([plan.tally(dataset.searches, dataset.bookings)], plan.schedule)
    np.testing.assert_array_equal(replayed.counts.totals, counts.final().totals)
    alone = plan.lessons(dataset.searches, dataset.bookings, counts)
    assert len(spread.features) > 10_000
    assert rows_as_bytes(spread) == rows_as_bytes(alone.select(alone.instructive))
    assert 0.35 < len(replayed.sample.lengths) / len(alone.lengths) < 0.65


def test_als_by_blocks_equals_als(address, tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "MOST_ROWS", 700)
    booked = np.random.default_rng(0).random((300, 70)) < 0.1
    booked[[0, 299]], booked[:, 69] = False, False
    offsets, items = np.append(0, booked.sum(axis=1).cumsum()), np.nonzero(booked)[1]
    arguments = (offsets, items, np.full(len(items), 5, np.float32), 70, 10, 4, 3.0, 1)
    with connect(address, tmp_path) as job:
        spread = cluster_als.fit(job, *arguments)
    for found, expected in zip(spread, als.fit(*arguments), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_recommendations_and_budgets_equal_one_machines(address, files, tmp_path, monkeypatch):
    monkeypatch.setattr(job_module, "MOST_ROWS", 6_000)
    sources = (*files[:2], None)
    spread = cluster.train(address, *sources, READING, SETTINGS, scratch=tmp_path)
    alone = fit(read_dataset(*sources, READING), READING, SETTINGS)
    assert_frame_equal(spread.budgets(), alone.budgets())
    found, expected = spread.recommend(), alone.recommend()
    # ALS rounds differently by blocks, which can swap two items whose scores nearly tie.
    assert (found["item_id"] == expected["item_id"]).mean() > 0.98
    assert (found["score"] - expected["score"]).abs().median() < 1e-3
    items = pl.read_parquet(files[1])["item_id"][:5].to_list()
    assert spread.rank(items)["item_id"].equals(alone.rank(items)["item_id"])
    assert list(tmp_path.iterdir()) == []


def test_a_log_without_clicks_is_refused_as_on_one_machine(address, files, tmp_path):
    shown = pl.read_parquet(files[2] / "0-impressions-*").with_columns(clicked=False, booked=False)
    shown.write_parquet(path := tmp_path / "quiet.parquet")
    with pytest.raises(DataError, match="No list in the search log has a click"):
        cluster.train(address, None, None, path, READING, SETTINGS, scratch=tmp_path)


def test_distributed_trees_in_a_network_with_only_loopback(needs, tmp_path):
    """LightGBM listens on every interface, so its tests run where there is no other."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    possible = shutil.which("unshare") and subprocess.run([*isolated, "true"]).returncode == 0
    needs(possible, "a network namespace (unshare and ip)")
    tests = Path(__file__).with_name("isolated_trees.py")
    pytest_there = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/inner", tests]
    result = subprocess.run([*isolated, *pytest_there], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
