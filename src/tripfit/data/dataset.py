"""Everything that the user brought, read together."""

from dataclasses import replace
from typing import TypeGuard

import polars as pl

from tripfit.data.bookings import load_bookings, without_cancelled
from tripfit.data.catalog import derive_catalog, load_catalog
from tripfit.data.columns import IMPRESSION_TABLE, squash
from tripfit.data.journal import Journal, counted
from tripfit.data.live_bookings import merge_live
from tripfit.data.prices import convert_prices, notice_other_scale, settle_basis
from tripfit.data.searches import SearchLog, load_searches
from tripfit.data.sources import Source
from tripfit.data.tables import Dataset
from tripfit.errors import DataError, SettingsError, did_you_mean
from tripfit.progress import notices, task
from tripfit.settings import ReadSettings


def read_dataset(
    bookings: Source | None,
    catalog: Source | None,
    searches: Source | None,
    settings: ReadSettings,
) -> Dataset:
    """Read whichever tables are given, and put their prices on one basis."""
    journal = Journal(settings)
    with task("Reading"):
        return combine(
            load_bookings(bookings, journal) if given(bookings) else None,
            load_catalog(catalog, journal) if given(catalog) else None,
            load_searches(searches, journal) if given(searches) else None,
            journal,
        )


def given(source: Source | None) -> TypeGuard[Source]:
    """Whether there is anything to read."""
    return source is not None and not (isinstance(source, list | tuple) and not source)


def combine(
    bookings: pl.DataFrame | None,
    catalog: pl.DataFrame | None,
    log: SearchLog | None,
    journal: Journal,
) -> Dataset:
    """Join tables that were read one by one."""
    if bookings is None and catalog is None and log is None:
        raise DataError("There is nothing to read. Give --bookings, --searches or both.")
    require_mapped_headers(journal)
    for table in journal.tables:
        if table.layout is IMPRESSION_TABLE:
            table.mention_unrecognised(("position", "clicked", "booked", "price"))
    settings = journal.settings
    if bookings is not None:
        if bookings.is_empty():
            raise DataError("The bookings table has a header but no bookings. Export it again.")
        nightly = log is not None and log.searches.lists["nightly"].any()
        settings = settle_basis(bookings, catalog, settings, nightly=nightly)
        bookings = convert_prices(bookings, settings)
    if log is not None and log.service is not None:
        # The service's prices are those that it showed, so they need no conversion.
        live = log.service.bookings
        if bookings is not None:
            bookings = merge_live(bookings, live, log.service.cancelled_ids)
        elif live.height:
            bookings = live
    dataset = Dataset(
        catalog=catalog,
        searches=log.searches if log else None,
        catalog_given=catalog is not None,
        price_basis=settings.price_basis,
        catalog_basis=settings.catalog_basis,
        # Those that were met agree, and USD says more than $.
        currency=max(journal.currencies, key=len, default=None),
    )
    if bookings is None:
        return dataset
    bookings = without_cancelled(bookings)
    if catalog is not None:
        count_retired(bookings, catalog)
        notice_other_scale(bookings, catalog)
    return with_bookings(dataset, bookings)


def with_bookings(dataset: Dataset, bookings: pl.DataFrame) -> Dataset:
    """The data set with other bookings. A catalogue that came from the old ones is made anew."""
    catalog = dataset.catalog if dataset.catalog_given else derive_catalog(bookings)
    return replace(dataset, bookings=bookings, catalog=catalog)


def count_retired(bookings: pl.DataFrame, catalog: pl.DataFrame) -> None:
    """Tell the user of booked items that the catalogue lacks."""
    booked = bookings["item_id"].unique()
    retired = booked.filter(~booked.is_in(catalog["item_id"].implode()))
    if len(retired) == len(booked) > 0:
        notices.warning(
            f"No booked item is in the catalogue: bookings have ids like {booked.min()!r}, and "
            f"the catalogue {catalog['item_id'][0]!r}. Check that item_id is the same in both."
        )
    elif len(retired):
        notices.info(
            f"The catalogue lacks {counted(len(retired), 'booked item')}, such as "
            f"{retired.min()!r}. They teach the model, and are never recommended."
        )


def require_mapped_headers(journal: Journal) -> None:
    """Refuse a ``--column`` that found nothing, where a table that could use it goes without."""
    headers = [header for table in journal.tables for header in table.headers.values()]
    for key, header in journal.settings.columns.items():
        layout, _, column = key.rpartition(".")
        users = [
            table
            for table in journal.tables
            if column in table.layout.columns and layout in ("", table.layout.name)
        ]
        if users and squash(header) not in map(squash, headers):
            complaint = f"--column {key}: no table has a column {header!r}."
            if not any(column in table.headers for table in users):
                raise SettingsError(complaint + did_you_mean(header, headers))
            notices.warning(f"{complaint} The column named {column} is used.")
