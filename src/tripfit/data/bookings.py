"""Bookings, each counted once, however many rows and files it is spread over."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import BOOKING_TABLE, CANCELLATION_TABLE
from tripfit.data.journal import Journal, counted
from tripfit.data.prices import convert_prices, notice_party_totals, settle_basis
from tripfit.data.sheets import Sheet, open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import BOOKINGS, CATALOG, conform, stack
from tripfit.errors import DataError
from tripfit.progress import notices
from tripfit.settings import ReadSettings

#: A digest of the columns that tripfit does not read, such as the passenger's name.
_OTHER = "#other"
_ID = pl.col("booking_id")


def read_bookings(
    source: Source,
    settings: ReadSettings,
    *,
    keep_cancelled: bool = False,
    catalog: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """A row per booking, with prices converted as ``settings`` say.

    With ``keep_cancelled``, a cancelled booking stays as one row, perhaps with only its id.
    ``catalog`` has the listed prices to compare with.
    """
    bookings = load_bookings(source, Journal(settings))
    if settings.price_basis is not None:
        bookings = convert_prices(
            bookings, settle_basis(bookings, catalog, settings, nightly=False)
        )
    elif catalog is not None:
        notice_party_totals(bookings, catalog)
    return bookings if keep_cancelled else without_cancelled(bookings)


def load_bookings(source: Source, journal: Journal) -> pl.DataFrame:
    """A row per booking, cancelled or not, at the price in the file."""
    with open_sheets(parts(source), [BOOKING_TABLE, CANCELLATION_TABLE], journal) as sheets:
        tables = [booking_rows(sheet) for sheet in sheets]
    for sheet in sheets:
        sheet.note.mention_unrecognised()
    return distinct_bookings(tables, sheets[0].note.name, journal.settings)


def distinct_bookings(
    tables: list[pl.DataFrame], name: str, settings: ReadSettings
) -> pl.DataFrame:
    """Join tables from ``booking_rows``, and make one row of those that share a ``booking_id``."""
    rows = conform(stack(tables), BOOKINGS)
    rows = rows.with_columns(pl.col("cancelled").fill_null(False))
    if rows["booking_id"].drop_nulls().n_unique() < rows["booking_id"].count():
        rows = _once_each(rows, name, settings)
    return rows.drop(_OTHER, strict=False)


def without_cancelled(bookings: pl.DataFrame) -> pl.DataFrame:
    """The bookings that stand."""
    if cancelled := int(bookings["cancelled"].sum()):
        notices.warning(f"Left out {counted(cancelled, 'cancelled booking')}.")
        return bookings.filter(~pl.col("cancelled").fill_null(False))
    return bookings


def booking_rows(sheet: Sheet) -> pl.DataFrame:
    """The sheet's rows, typed. A row that cancels a booking needs no more than its id."""
    if sheet.layout is CANCELLATION_TABLE:
        return _cancellations(sheet)
    by_id = {"booking_id", "cancelled"} <= sheet.indices.keys()
    others = sheet.attributes if sheet.journal.settings.booking_rows else []
    cells = Cells.of(
        sheet,
        names=[*sheet.layout.columns, *others],
        exempt=pl.col("booking_id").is_not_null() & pl.col("cancelled").is_not_null()
        if by_id
        else None,
    )
    rows = cells.typed(pl.Schema({**CATALOG, **BOOKINGS}))
    if "tags" in rows.columns:
        rows = rows.with_columns(pl.col("tags").list.join("|").replace("", None))
    if others:
        rows = rows.with_columns(cells.rows.select(others).hash_rows().alias(_OTHER))
    if by_id:
        keyless = pl.col("user_id").is_null() | pl.col("item_id").is_null()
        cancels = pl.col("cancelled").fill_null(False) & _ID.is_not_null()
        located = rows.hstack(cells.origins())
        rows = sheet.skip(located, keyless & ~cancels, "without user_id or item_id")[rows.columns]
    return rows


def _cancellations(sheet: Sheet) -> pl.DataFrame:
    cells = Cells.of(sheet, keys=["booking_id"], names=sheet.layout.columns)
    rows = cells.typed(BOOKINGS).hstack(cells.origins())
    rows = sheet.skip(rows, ~pl.col("cancelled").fill_null(False), "cancelling nothing")
    return rows.select(sheet.layout.columns)


def _once_each(rows: pl.DataFrame, name: str, settings: ReadSettings) -> pl.DataFrame:
    shared = _ID.is_not_null() & _ID.is_duplicated()
    single, several = rows.filter(~shared), rows.filter(shared)
    distinct = several.unique().sort(several.columns, nulls_last=True)
    if repeats := several.height - distinct.height:
        notices.warning(f"{name}: skipped {counted(repeats, 'row')} repeating a booking exactly.")
    undone = pl.col("cancelled").any().over("booking_id")
    cancelled = distinct.filter(undone).unique("booking_id", keep="first")
    standing = distinct.filter(~undone)
    merged = _merge_rows(standing, name, settings)
    if folded := standing.height - merged.height:
        notices.warning(
            f"{name}: merged {counted(folded, 'row')} into other rows of the same booking, "
            f"as {settings.booking_rows}."
        )
    return pl.concat([single, cancelled.with_columns(cancelled=True), merged.select(rows.columns)])


def _merge_rows(rows: pl.DataFrame, name: str, settings: ReadSettings) -> pl.DataFrame:
    """Make one row of each booking's. They come sorted, so that "first" is not the file's first."""
    if settings.booking_rows == "passengers":
        party = pl.col("party_size").max().fill_null(pl.len()).over("booking_id")
        return _one_row(rows.with_columns(party), ["booking_id", "user_id"], pl.mean("price"))
    if settings.booking_rows == "components":
        dearest_first = rows.sort("price", descending=True, nulls_last=True, maintain_order=True)
        total = pl.when(pl.col("price").count() > 0).then(pl.sum("price"))
        return _one_row(dearest_first, ["booking_id"], total, pl.max("days"))
    remedy = (
        "Say what they are: --booking-rows passengers (a row per traveller), components (prices "
        "add up) or amendments (the latest counts)."
    )
    if settings.booking_rows == "amendments":
        latest = pl.col("timestamp").eq_missing(pl.max("timestamp").over("booking_id"))
        read = [column for column in rows.columns if column != _OTHER]
        rows = rows.filter(latest).unique(read, maintain_order=True)
        remedy = "Amendments need a timestamp that tells which is the latest."
    disputed = rows.filter(_ID.is_duplicated())
    if disputed.height:
        example = disputed.filter(_ID.eq(_ID.min())).drop(_OTHER, strict=False)
        differing = ", ".join(column.name for column in example if column.n_unique() > 1)
        raise DataError(
            f"{name}: the rows of booking_id {example['booking_id'][0]!r} disagree on {differing} "
            f"({counted(disputed['booking_id'].n_unique(), 'such booking')}). {remedy}"
        )
    return rows


def _one_row(rows: pl.DataFrame, keys: list[str], *merged: pl.Expr) -> pl.DataFrame:
    special = [*merged, pl.min("timestamp"), pl.min("start_date")]
    others = pl.exclude(*keys, *(column.meta.output_name() for column in special))
    return rows.group_by(keys).agg(*special, others.drop_nulls().first())
