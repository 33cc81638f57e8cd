"""A real scheduler with two worker processes, all on 127.0.0.1, and a simulated log."""

import os
import signal

import polars as pl
import pytest
from distributed import Client, LocalCluster

from tripfit.cluster import job
from tripfit.simulation import simulate


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            scheduler_port=0,
            # Dask opens its HTTP ports on every interface unless told, even with no dashboard.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=None,
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=False,  # Dask would silence pytest's own handlers too.
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(dask, monkeypatch):
    """The scheduler's address, with tasks so small that a test's log makes several."""
    monkeypatch.setattr(job, "MOST_ROWS", 12_000)
    dask.wait_for_workers(2, timeout=120)
    return dask.scheduler.address


@pytest.fixture
def kill_a_worker_during(dask, monkeypatch):
    """Kill one of the two workers once the first task of the named step is done."""

    def arrange(doomed_step):
        each, killed = job.Job.each, []
        pids = dask.run(os.getpid)

        def each_with_a_death(self, step, *arguments, **options):
            for result in each(self, step, *arguments, **options):
                if step == doomed_step and not killed:
                    busy = max(dask.processing().items(), key=lambda pair: len(pair[1]))[0]
                    killed.append(busy)
                    os.kill(pids[busy], signal.SIGKILL)
                yield result

        monkeypatch.setattr(job.Job, "each", each_with_a_death)
        return killed

    return arrange


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Bookings, catalogue and searches, with the rows of each list strewn over three files."""
    folder = tmp_path_factory.mktemp("market")
    made = simulate(folder, travellers=1_000, items=120, sessions=1_200, bookings=14_000)
    (folder / "strewn").mkdir()
    for path in made.searches.iterdir():
        rows = pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0)
        for number in range(3):
            rows[number::3].write_parquet(folder / "strewn" / f"{number}-{path.name}")
    return made.bookings, made.catalog, folder / "strewn"
