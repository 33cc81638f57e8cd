"""One small simulated market, and its evaluation."""

import pytest

from tripfit.evaluation import evaluate
from tripfit.simulation import Market, simulate


@pytest.fixture(scope="session")
def market():
    return Market(travellers=700, items=120, seed=1)


@pytest.fixture(scope="session")
def bookings(market):
    return market.bookings()


@pytest.fixture(scope="session")
def catalog(market):
    return market.catalog()


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("market"), travellers=700, items=120, sessions=900)


@pytest.fixture(scope="session")
def evaluation(files):
    return evaluate(files.bookings, files.catalog, files.searches)
