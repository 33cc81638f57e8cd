"""Batch recommendation, and what goes wrong with a cluster."""

import socket
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit
from tripfit import cluster
from tripfit.cluster import job
from tripfit.errors import SettingsError


@pytest.fixture(scope="module")
def model_file(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "agency.tripfit"
    tripfit.train(*files[:2]).save(path)
    return path


def test_lists_equal_one_machines_though_a_worker_dies(
    address, model_file, tmp_path, kill_a_worker_during, monkeypatch
):
    monkeypatch.setattr(job, "MOST_ROWS", 500)
    killed = kill_a_worker_during("Recommending")
    rows = cluster.recommend(address, model_file, tmp_path / "out", max_price=2_000)
    expected = tripfit.load(model_file).recommend(max_price=2_000)
    assert killed
    assert len(list((tmp_path / "out").iterdir())) == 20
    assert rows == expected.height
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected, check_exact=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_wishes_news_and_policy_reach_the_workers_and_replace_an_earlier_run(
    address, model_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "MOST_ROWS", 5)
    users = pl.DataFrame(
        {"user_id": ["sim-t00001", "007", "stranger"], "destination": ["Bali", None, "Paris"]}
    )
    options = {
        "bookings": pl.DataFrame({"user_id": ["007"], "item_id": ["sim-i00003"]}),
        "policy": {"max_relevance_loss": 0.1, "diversity": 0.5},
    }
    cluster.recommend(address, model_file, tmp_path / "out", list("abcde"), 5)
    cluster.recommend(address, model_file, tmp_path / "out", users, 5, **options)
    expected = tripfit.load(model_file).recommend(users, 5, **options)
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected, check_exact=True)


def test_each_run_draws_one_seed_for_all_its_workers(address, model_file, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MOST_ROWS", 2_000)
    policy, seeds = {"max_relevance_loss": 0.1, "exploration": 0.5}, iter([11, 12])
    monkeypatch.setattr("secrets.randbits", lambda _: next(seeds))
    for given, used in ((None, 11), (None, 12), (0, 0)):
        cluster.recommend(address, model_file, tmp_path / "out", policy=policy, seed=given)
        expected = tripfit.load(model_file).recommend(policy=policy, seed=used)
        assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected, check_exact=True)


def test_the_supplier_cap_reaches_past_the_shortlist_here_and_there(address, tmp_path, run):
    items = [f"i{number:03}" for number in range(200)]
    catalog = pl.DataFrame({"item_id": items, "supplier_id": ["giant"] * 190 + list("abcdefghij")})
    bookings = pl.DataFrame({"user_id": ["ann", "bo"] * 5, "item_id": items[:10]})
    model, config = tmp_path / "model", tmp_path / "site.toml"
    tripfit.train(bookings, catalog, model="popular").save(model)
    config.write_text("[policy]\nmax_per_supplier = 4\n")
    for out, *flags in (["here.parquet"], ["there", "--cluster", address]):
        answer = run("recommend", model, "--config", config, "--out", tmp_path / out, *flags)
        assert answer.status == 0
        assert pl.read_parquet(tmp_path / out)["item_id"].is_in(items[:190]).sum() == 2 * 4


def test_both_commands_take_a_cluster(address, files, tmp_path, run):
    model, out, on = tmp_path / "agency.tripfit", tmp_path / "lists", ("--cluster", address)
    assert (
        run("train", "--bookings", files[0], "--model", "popular", "--out", model, *on).status == 0
    )
    assert run("recommend", model, "-k", 3, "--max-days", 5, "--out", out, *on).status == 0
    expected = tripfit.train(files[0], model="popular").recommend(k=3, max_days=5)
    assert_frame_equal(pl.read_parquet(out), expected)


def test_without_dask_the_remedy_is_named(model_file, tmp_path, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("recommend", model_file, "--cluster", "127.0.0.1:1", "--out", tmp_path / "lists")
    assert result.status == 2
    assert ".[cluster]" in result.err


def test_a_folder_of_other_files_is_never_replaced(address, model_file, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SettingsError, match=r"notes.txt would be lost"):
        cluster.recommend(address, model_file, tmp_path)
    with pytest.raises(SettingsError, match="is a file"):
        cluster.recommend(address, model_file, tmp_path / "notes.txt")


def test_no_scheduler_is_a_clear_error(model_file, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "PATIENCE", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(cluster.ClusterError, match="No Dask scheduler answers"):
            cluster.recommend(address, model_file, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_task_that_fails_names_its_step(address, tmp_path):
    with (
        pytest.raises(cluster.ClusterError, match="Counting failed on the cluster: ValueError"),
        job.connect(address, tmp_path) as running,
    ):
        running.map("Counting", int, ["1", "two"])
    assert list(tmp_path.iterdir()) == []


def test_workers_that_cannot_reach_the_folder_are_named(address, tmp_path):
    with job.connect(address, tmp_path) as running:
        running.scratch.folder.rmdir()
        with pytest.raises(cluster.ClusterError, match=r"worker tcp://127.0.0.1:\d+ cannot write"):
            job._require_fit_workers(running, address)
