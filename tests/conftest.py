"""What every test shares: seeded property tests, real data, and the rule for absent helpers."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import tripfit
from tripfit.cli.app import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# Some tests import LightGBM before tripfit can ask for this, and spinning workers stall each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session")
def needs():
    """Skip a test whose Redis, browser or data is absent; in CI, fail it."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is absent")
        return present

    return check


@pytest.fixture(scope="session")
def real_data(needs):
    """The folder of public data sets, which is not part of the project."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TRIPFIT_DATA", beside))
    needs(folder.is_dir(), "the real data (set TRIPFIT_DATA)")
    return folder


@pytest.fixture(scope="session")
def agency(tmp_path_factory):
    """The files of a small simulated agency, and a model trained on all of them."""
    folder = tmp_path_factory.mktemp("agency")
    files = tripfit.simulate(folder, travellers=400, items=90, sessions=500)
    model = tripfit.train(files.bookings, files.catalog, files.searches)
    model.save(folder / "agency.tripfit")
    return SimpleNamespace(
        bookings=files.bookings,
        catalog=files.catalog,
        searches=files.searches,
        model=model,
        model_file=folder / "agency.tripfit",
    )


@pytest.fixture
def run(capsys):
    """Run a command in this process, and return its exit status and both outputs."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run
