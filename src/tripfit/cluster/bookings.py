"""Bookings in any files, each counted once and regrouped into parts that hold whole travellers."""

from dataclasses import dataclass

import polars as pl

from tripfit.cluster.job import Job
from tripfit.cluster.pieces import Piece, agree_on_currency, rows_in
from tripfit.cluster.routing import Routes
from tripfit.cluster.scratch import Dealt, Hand, Kept, Scratch, discard, hand_for, hands_of, pick_up
from tripfit.data.bookings import booking_rows, distinct_bookings, without_cancelled
from tripfit.data.catalog import derive_catalog
from tripfit.data.journal import Journal
from tripfit.data.prices import convert_prices, settle_basis
from tripfit.data.tables import BOOKINGS, stack
from tripfit.data.vocabulary import stable_keys
from tripfit.errors import DataError
from tripfit.ranker.visitors import draw
from tripfit.recommender.listing import described
from tripfit.settings import ReadSettings

#: The bookings from which the price basis is settled.
_SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class BookingParts:
    """The bookings that stand, on the catalogue's price basis, dealt like the searches."""

    parts: list[Hand]
    rows: int
    #: A row for each item booked, with what the bookings say of it.
    items: pl.DataFrame
    #: The settings with the price basis settled.
    reading: ReadSettings


def table_of(hand: Hand) -> pl.DataFrame:
    """One part's bookings."""
    return stack(pick_up(hand) or [BOOKINGS.to_frame()])


def sample_travellers(bookings: pl.DataFrame, share: float, seed: int) -> pl.DataFrame:
    """The bookings of about ``share`` of the travellers: those whom the ranker would draw."""
    return bookings.filter(draw(stable_keys(bookings["user_id"]), seed) < share)


def regroup(
    job: Job,
    pieces: list[Piece],
    journal: Journal,
    catalog: pl.DataFrame | None,
    routes: Routes,
    *,
    nightly: bool,
) -> BookingParts:
    """Bring the rows of each booking together, and then the bookings of each traveller."""
    if not pieces:
        raise DataError("The bookings table has a header but no bookings. Export it again.")
    settings, scratch, share = journal.settings, job.scratch, _SAMPLE_ROWS / rows_in(pieces)
    parsed = job.map("Reading bookings", _parse, pieces, settings, scratch, routes.parts)
    for _, currencies in parsed:
        agree_on_currency(journal, currencies)
    by_booking = [hand for hand in hands_of((d for d, _ in parsed), routes.parts) if hand]
    if not by_booking:
        raise DataError("No row of the bookings has both a user_id and an item_id.")
    merged = job.map("Counting each booking once", _merge, by_booking, settings, scratch, share)
    discard(by_booking)

    tables = [table for table, _ in merged]
    settings = settle_basis(stack([rows for _, rows in merged]), catalog, settings, nightly=nightly)
    deals, rows, items = [], 0, described(BOOKINGS.to_frame())
    shared = (settings, scratch.keep(routes), scratch)
    for _, (dealt, count, booked) in job.each(
        "Sorting bookings by traveller", _deal, tables, *shared
    ):
        deals.append(dealt)
        rows += count
        items = described(stack([items, booked]))
    discard([tables])
    return BookingParts(hands_of(deals, routes.parts), rows, items.sort("item_id"), settings)


def derived_catalog(job: Job, bookings: BookingParts) -> pl.DataFrame:
    """What the bookings say of each item, for a user who has no catalogue."""
    count = len(bookings.parts)
    deals = job.map("Sorting bookings by item", _deal_by_item, bookings.parts, job.scratch, count)
    by_item = hands_of(deals, count)
    tables = job.map("Describing items", _describe, by_item)
    discard(by_item)
    return stack(tables).sort("item_id")


def _parse(
    piece: Piece, settings: ReadSettings, scratch: Scratch, parts: int
) -> tuple[Dealt, dict[str, str]]:
    with piece.opened(settings) as sheet:
        rows = booking_rows(sheet)
    key = pl.coalesce(name for name in ("booking_id", "user_id") if name in rows.columns)
    dealt = scratch.deal(rows, hand_for(rows.select(key).to_series(), parts))
    return dealt, sheet.journal.currencies


def _merge(
    hand: Hand, settings: ReadSettings, scratch: Scratch, share: float
) -> tuple[Kept[pl.DataFrame], pl.DataFrame]:
    bookings = distinct_bookings(pick_up(hand), "The bookings", settings)
    return scratch.keep(bookings), sample_travellers(bookings, share, seed=0)


def _deal(
    table: Kept[pl.DataFrame], settings: ReadSettings, routes: Kept[Routes], scratch: Scratch
) -> tuple[Dealt, int, pl.DataFrame]:
    bookings = without_cancelled(convert_prices(table.load(), settings))
    dealt = scratch.deal(bookings, routes.cached().part_of(bookings["user_id"]))
    return dealt, bookings.height, described(bookings)


def _deal_by_item(hand: Hand, scratch: Scratch, parts: int) -> Dealt:
    bookings = table_of(hand)
    return scratch.deal(bookings, hand_for(bookings["item_id"], parts))


def _describe(hand: Hand) -> pl.DataFrame:
    return derive_catalog(table_of(hand))
