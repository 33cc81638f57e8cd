"""What every test shares: seeded property tests, real data, and the rule for absent helpers."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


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
