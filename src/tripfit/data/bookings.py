"""Bookings, each counted once, however many rows and files it is spread over."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import BOOKING_TABLE
from tripfit.data.journal import Journal, counted
from tripfit.data.prices import convert_prices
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
    source: Source, settings: ReadSettings, *, keep_cancelled: bool = False
) -> pl.DataFrame:
    """A row per booking, with prices converted as ``settings`` say.

    With ``keep_cancelled``, a cancelled booking stays as one row. It may have only a ``booking_id``.
    """
    bookings = convert_prices(load_bookings(source, Journal(settings)), settings)
    return bookings if keep_cancelled else without_cancelled(bookings)


def load_bookings(source: Source, journal: Journal) -> pl.DataFrame:
    """A row per booking, cancelled or not, at the price in the file."""
    with open_sheets(parts(source), [BOOKING_TABLE], journal) as sheets:
        rows = conform(stack([_rows(sheet) for sheet in sheets]), BOOKINGS)
    rows = rows.with_columns(pl.col("cancelled").fill_null(False))
    if rows["booking_id"].drop_nulls().n_unique() < rows["booking_id"].count():
        rows = _once_each(rows, sheets[0].note.name, journal.settings)
    return rows.drop(_OTHER, strict=False)


def without_cancelled(bookings: pl.DataFrame) -> pl.DataFrame:
    """The bookings that stand."""
    if cancelled := int(bookings["cancelled"].sum()):
        notices.warning(f"Left out {counted(cancelled, 'cancelled booking')}.")
        return bookings.filter(~pl.col("cancelled").fill_null(False))
    return bookings


def merge_live(table: pl.DataFrame, live: pl.DataFrame, cancelled_ids: pl.Series) -> pl.DataFrame:
    """Add the service's bookings to the user's own. One that is in both keeps the table's row.

    Two rows are one booking if they share a ``booking_id``. Where either has none, they are paired
    off by traveller and item, if they are within a day of each other or the table has no time.
    """
    table, live = table.with_row_index("#table"), live.with_row_index("#live")
    by_id = table.join(live, on="booking_id").select("#table", "#live")
    pairs = pl.concat(
        [by_id, _lookalikes(table.join(by_id, "#table", "anti"), live.join(by_id, "#live", "anti"))]
    )
    undone = pairs.join(live.filter("cancelled"), on="#live", how="semi")["#table"]
    cancelled = pl.col("#table").is_in(undone.implode()) | _ID.is_in(cancelled_ids.implode())
    table = table.with_columns(pl.col("cancelled") | cancelled.fill_null(False))
    added = live.join(pairs, on="#live", how="anti")
    if both := live.height - added.height:
        notices.info(f"Counted once: {counted(both, 'booking')} in both the table and the log.")
    return conform(stack([table.drop("#table"), added.drop("#live")]), BOOKINGS)


def _lookalikes(table: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
    stay, time = ["user_id", "item_id"], pl.col("timestamp")
    table = table.join(live, stay, "semi").sort("timestamp", "booking_id", "price")
    live = live.sort("timestamp", "booking_id", "price")
    # A table may give only the date, and in local time: so the same day first, then those beside it.
    pairs = []
    for shift in (0, -1, 1, None):
        day = time.dt.date().cast(pl.Int32)
        keys = [*stay, "#day", "#turn"]
        sides = [
            side.with_columns(key.alias("#day")).with_columns(
                pl.int_range(pl.len()).over(*stay, "#day").alias("#turn")
            )
            for side, key in (
                (table, day if shift is not None else pl.when(time.is_null()).then(0)),
                (live, day + shift if shift is not None else pl.lit(0)),
            )
        ]
        found = (
            sides[0]
            .join(sides[1], keys)
            .filter(_ID.is_null() | pl.col("booking_id_right").is_null())
        )
        pairs.append(found.select("#table", "#live"))
        table = table.join(found, "#table", "anti", maintain_order="left")
        live = live.join(found, "#live", "anti", maintain_order="left")
    return pl.concat(pairs)


def _rows(sheet: Sheet) -> pl.DataFrame:
    cells = Cells.of(sheet, keys=()) if _may_cancel_by_id(sheet) else Cells.of(sheet)
    rows = cells.typed(pl.Schema({**CATALOG, **BOOKINGS})).drop("available", strict=False)
    if "tags" in rows.columns:
        rows = rows.with_columns(pl.col("tags").list.join("|").replace("", None))
    if sheet.journal.settings.booking_rows and sheet.attributes:
        rows = rows.with_columns(cells.rows.select(sheet.attributes).hash_rows().alias(_OTHER))
    if _may_cancel_by_id(sheet):
        keyless = pl.col("user_id").is_null() | pl.col("item_id").is_null()
        cancels = pl.col("cancelled").fill_null(False) & _ID.is_not_null()
        located = rows.hstack(cells.origins())
        rows = sheet.skip(located, keyless & ~cancels, "without user_id or item_id")[rows.columns]
    return rows


def _may_cancel_by_id(sheet: Sheet) -> bool:
    return {"booking_id", "cancelled"} <= sheet.indices.keys()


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
        example = disputed.filter(_ID == _ID.min()).drop(_OTHER, strict=False)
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
