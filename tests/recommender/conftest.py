"""A small simulated market, and a recommender of each name trained on it."""

from datetime import date, timedelta
from functools import cache
from typing import get_args

import polars as pl
import pytest

from tripfit.data.tables import BOOKINGS, CATALOG, Dataset, conform
from tripfit.recommender.recommender import Recommender
from tripfit.settings import ModelName, TrainSettings
from tripfit.simulation import Market


@pytest.fixture(scope="session")
def market():
    return Market(travellers=600, items=120, seed=1)


@pytest.fixture(scope="session")
def dataset(market):
    return Dataset(bookings=market.bookings(), catalog=market.catalog(), catalog_given=True)


@pytest.fixture(scope="session")
def trained(dataset):
    return cache(lambda name: Recommender.fit(dataset, TrainSettings(model=name)))


@pytest.fixture(scope="session", params=get_args(ModelName))
def name(request):
    return request.param


@pytest.fixture(scope="session")
def model(trained, name):
    return trained(name)


@pytest.fixture(scope="session")
def auto(trained):
    return trained("auto")


@pytest.fixture(scope="session")
def fit():
    """Train on plain columns or frames."""

    def train(bookings, catalog=None, **settings):
        listed = None if catalog is None else conform(pl.DataFrame(catalog), CATALOG)
        booked = conform(pl.DataFrame(bookings), BOOKINGS)
        return Recommender.fit(Dataset(booked, listed), TrainSettings(**settings))

    return train


@pytest.fixture(scope="session")
def departures(dataset):
    """The catalogue with three departures an item, which differ in price and in length."""
    return pl.concat(
        dataset.catalog.with_columns(
            start_date=date(2030, 1, 1) + timedelta(days=30 * month),
            price=pl.when(pl.int_range(pl.len()) % 17 > 0).then(pl.col("price") * factor),
            days=pl.col("days") + extra,
        )
        for month, factor, extra in ((0, 1.0, 0), (1, 0.8, 3), (2, 1.3, -0.5))
    )
