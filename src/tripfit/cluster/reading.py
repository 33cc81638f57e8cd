"""``data.dataset.read_dataset`` for logs that stay on the cluster."""

from dataclasses import dataclass

import polars as pl

from tripfit.cluster import bookings as booking_parts
from tripfit.cluster import searches as search_parts
from tripfit.cluster.bookings import BookingParts
from tripfit.cluster.job import Job
from tripfit.cluster.pieces import cut, rows_in
from tripfit.cluster.routing import untied
from tripfit.cluster.searches import SearchParts
from tripfit.data.catalog import load_catalog
from tripfit.data.columns import BOOKING_TABLE
from tripfit.data.dataset import count_retired, given, require_mapped_headers
from tripfit.data.journal import Journal
from tripfit.data.searches import SEARCH_LAYOUTS
from tripfit.data.sources import Source
from tripfit.errors import DataError
from tripfit.settings import ReadSettings


@dataclass(frozen=True)
class Logs:
    """A ``Dataset`` in parts. Part n of the bookings has the users of part n of the searches."""

    bookings: BookingParts | None
    catalog: pl.DataFrame | None
    searches: SearchParts | None
    catalog_given: bool
    reading: ReadSettings


def read_logs(
    job: Job,
    bookings: Source | None,
    catalog: Source | None,
    searches: Source | None,
    settings: ReadSettings,
) -> Logs:
    """Read the catalogue here, and the logs on the workers."""
    if not given(bookings) and not given(searches):
        raise DataError("There is nothing to learn from. Give --bookings, --searches or both.")
    journal = Journal(settings)
    items = load_catalog(catalog, journal) if given(catalog) else None
    booking_pieces = cut(job, bookings, [BOOKING_TABLE], journal) if given(bookings) else []
    search_pieces = cut(job, searches, SEARCH_LAYOUTS, journal) if given(searches) else []
    require_mapped_headers(journal)

    least = job.tasks_for(rows_in(booking_pieces))
    log = search_parts.regroup(job, search_pieces, journal, least) if given(searches) else None
    if not given(bookings):
        return Logs(None, items, log, items is not None, settings)
    routes, nightly = (log.routes, log.nightly) if log else (untied(least), False)
    booked = booking_parts.regroup(job, booking_pieces, journal, items, routes, nightly=nightly)
    if items is None:
        return Logs(booked, booking_parts.derived_catalog(job, booked), log, False, booked.reading)
    count_retired(booked.items, items)
    return Logs(booked, items, log, True, booked.reading)
