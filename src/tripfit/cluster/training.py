"""``model.training.fit`` on a cluster."""

import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tripfit.cluster import als, ranking
from tripfit.cluster.bookings import BookingParts, table_of
from tripfit.cluster.job import Job, connect
from tripfit.cluster.reading import Logs, read_logs
from tripfit.cluster.scratch import Hand, Kept
from tripfit.data.sources import Source
from tripfit.data.tables import Dataset
from tripfit.errors import DataError
from tripfit.market.listed import ListedTerms
from tripfit.model.model import Model
from tripfit.ranker.planning import make_plan
from tripfit.ranker.ranker import Ranker, what_is_lacking
from tripfit.recommender.ledger import Ledger
from tripfit.recommender.listing import Listing
from tripfit.recommender.recommender import Recommender
from tripfit.recommender.shelf import Shelf
from tripfit.settings import ReadSettings, TrainSettings


def train(
    address: str,
    bookings: Source | None,
    catalog: Source | None,
    searches: Source | None,
    reading: ReadSettings,
    settings: TrainSettings,
    *,
    scratch: str | os.PathLike[str],
) -> Model:
    """Train on the Dask scheduler at ``address``, from bookings and searches in Parquet files.

    The workers must reach those files, and the folder ``scratch``, at the same paths as the caller.
    """
    with connect(address, Path(scratch)) as job:
        logs = read_logs(job, bookings, catalog, searches, reading)
        recommender = _recommender(job, logs, logs.bookings, settings) if logs.bookings else None
        ranker = _ranker(job, logs, recommender, settings)
    return Model(
        recommender=recommender,
        ranker=ranker,
        listed=ListedTerms.of(logs.catalog),
        reading=logs.reading,
        settings=settings,
        trained_at=datetime.now(UTC),
    )


def _recommender(
    job: Job, logs: Logs, bookings: BookingParts, settings: TrainSettings
) -> Recommender:
    if not bookings.rows:
        raise DataError("Every booking is cancelled, so there are none to learn from.")
    shelf = Shelf.of(Listing.of(logs.catalog, bookings.items))
    parts = [hand for hand in bookings.parts if hand]
    ledger = Ledger.concat(job.map("Filing bookings", _ledger, parts, job.scratch.keep(shelf)))
    return Recommender.fit_ledger(shelf, ledger, settings, partial(als.fit, job))


def _ledger(hand: Hand, shelf: Kept[Shelf]) -> Ledger:
    return Ledger.of(table_of(hand), shelf.cached())


def _ranker(
    job: Job, logs: Logs, recommender: Recommender | None, settings: TrainSettings
) -> Ranker:
    sample = ranking.survey(job, logs, settings.seed) if logs.searches else Dataset()
    if sample.searches is None or what_is_lacking(sample.searches):
        # The day-one blend asks of the bookings only which items they name.
        booked = logs.bookings.items if logs.bookings else None
        return Ranker.fit(Dataset(booked, logs.catalog, sample.searches), recommender, settings)
    plan = make_plan(sample, settings)
    del sample
    return ranking.learn(job, logs, ranking.replay(job, logs, plan))
