import pytest

from tripfit.ranker.ranker import Ranker
from tripfit.settings import TrainSettings
from tripfit.simulation import Market


@pytest.fixture(scope="session")
def market():
    return Market(travellers=400, items=120, seed=3)


@pytest.fixture(scope="session")
def dataset(market):
    return market.dataset(sessions=900)


@pytest.fixture(scope="session")
def ranker(dataset):
    return Ranker.fit(dataset, None, TrainSettings(trees=30))
