"""LightGBM across two workers. ``test_training`` runs this in a network namespace of its own."""

import os
import threading
import time

import psutil
import pytest

from tripfit import cluster
from tripfit.data.dataset import read_dataset
from tripfit.model.model import load
from tripfit.model.training import fit
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market

READING = ReadSettings()


@pytest.fixture(autouse=True)
def only_loopback():
    interfaces = {name for name, state in psutil.net_if_stats().items() if state.isup}
    assert interfaces == {"lo"}, "LightGBM would listen on a real network"


def expected_clicks(model):
    """The planted clicks that the model's order earns from future visitors, and the caller's."""
    ranked = given = 0.0
    for visit in Market(1_000, 120).visits(300):
        scores = model.ranker.score_list(visit.request, b"", model.recommender).score
        ids = [item.item_id for item in visit.request.items]
        ranked += visit.worth([ids[at] for at in (-scores).argsort()]).clicks
        given += visit.worth(ids).clicks
    return ranked, given


def test_the_ranker_is_as_good_as_one_machines(address, files, tmp_path, caplog):
    settings = TrainSettings(model="popular", trees=40)
    with caplog.at_level("INFO", "tripfit"):
        cluster.train(address, *files, READING, settings, scratch=tmp_path).save(tmp_path / "model")
    spread, alone = load(tmp_path / "model"), fit(read_dataset(*files, READING), READING, settings)
    assert any(message.count("127.0.0.1:") == 2 for message in caplog.messages)
    assert spread.ranker.scorer.forest.n_trees == 40
    assert spread.ranker.examination == pytest.approx(alone.ranker.examination, abs=1e-6)
    found, given = expected_clicks(spread)
    assert found == pytest.approx(expected_clicks(alone)[0], rel=0.01)
    assert found > 1.1 * given


def test_a_worker_lost_in_training_is_an_error_that_spares_the_old_model(
    dask, address, files, tmp_path, run
):
    (out := tmp_path / "agency.tripfit").write_bytes(b"the old model")
    workers, growers = [psutil.Process(pid) for pid in dask.run(os.getpid).values()], []

    def connected(process):
        return any(link.status == psutil.CONN_ESTABLISHED for link in process.net_connections())

    def kill_one_once_both_grow_trees():
        while len(growers) < 2 or not all(map(connected, growers)):
            growers[:] = [child for worker in workers for child in worker.children()]
            time.sleep(0.05)
        workers[1].kill()

    threading.Thread(target=kill_one_once_both_grow_trees, daemon=True).start()
    result = run(
        "train", "--searches", files[2], "--trees", 10**6, "--cluster", address, "--out", out
    )

    assert result.status == 2
    assert "Growing trees failed on the cluster" in result.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the old model"]
    deadline = time.monotonic() + 20
    while any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in growers):
        assert time.monotonic() < deadline, "LightGBM was left running"
        time.sleep(0.1)
