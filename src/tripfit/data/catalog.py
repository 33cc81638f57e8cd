"""The catalogue: the user's own, or what their bookings say of each item."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import CATALOG_TABLE
from tripfit.data.journal import Journal, counted
from tripfit.data.sheets import Sheet, open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import CATALOG, conform, stack
from tripfit.errors import DataError
from tripfit.progress import notices
from tripfit.settings import ReadSettings

#: An item's price, lacking a catalogue, is the median of this many of its latest bookings.
_RECENT_BOOKINGS = 20
_DEPARTURE = ("item_id", "start_date")


def read_catalog(source: Source, settings: ReadSettings) -> pl.DataFrame:
    """A row per item and departure."""
    return load_catalog(source, Journal(settings))


def load_catalog(source: Source, journal: Journal) -> pl.DataFrame:
    """``read_catalog``, as one of several tables."""
    with open_sheets(parts(source), [CATALOG_TABLE], journal) as sheets:
        rows = conform(stack([_items(sheet) for sheet in sheets]), CATALOG)
    for sheet in sheets:
        sheet.note.mention_unrecognised(("price", "days", "destination", "start_date"))
    name = sheets[0].note.name
    if rows.is_empty():
        raise DataError(f"{name} has no items. Add some, or leave the catalogue out.")
    if rows.select(_DEPARTURE).is_duplicated().any():
        return _once_each(rows, name, journal.settings)
    return rows.sort(_DEPARTURE)


def derive_catalog(bookings: pl.DataFrame) -> pl.DataFrame:
    """What bookings say of each item: its usual recent price and length, and latest description."""
    described = [name for name in CATALOG if name in bookings.columns and name not in _DEPARTURE]
    told = [name for name in described if bookings[name].count()]
    latest = _latest(bookings.select("item_id", "timestamp", *told))
    items = latest.select(pl.col("item_id").unique())
    for name in told:
        # Where the latest bookings are silent, earlier ones may know.
        gaps = bookings[name].has_nulls()
        rows = (
            _latest(bookings.select("item_id", "timestamp", name).drop_nulls(name))
            if gaps
            else latest
        )
        value = pl.col(name)
        last = value.sort_by("timestamp", name).last()
        usual = rows.group_by("item_id").agg(value.median() if CATALOG[name].is_float() else last)
        items = items.join(usual, on="item_id", how="left")
    if "tags" in told:
        items = items.with_columns(pl.col("tags").str.split("|"))
    return conform(items, CATALOG).sort("item_id")


def _latest(bookings: pl.DataFrame) -> pl.DataFrame:
    """Each item's latest bookings. All that tie for last count, so that row order cannot matter."""
    if not bookings["timestamp"].count():
        return bookings
    since = pl.col("timestamp").to_physical().fill_null(-(2**62))
    return bookings.filter(since >= since.top_k(_RECENT_BOOKINGS).min().over("item_id"))


def _items(sheet: Sheet) -> pl.DataFrame:
    cells = Cells.of(sheet)
    items, own = cells.typed(CATALOG), sheet.attributes
    if "properties" in own and "tags" not in items.columns:  # trivago's item_metadata
        own.remove("properties")
        items = items.with_columns(cells.column("properties", CATALOG["tags"], "tags"))
    return items.with_columns(cells.attributes(own))


def _once_each(rows: pl.DataFrame, name: str, settings: ReadSettings) -> pl.DataFrame:
    prices = rows.group_by(_DEPARTURE).agg(low=pl.min("price"), high=pl.max("price"))
    disputed = prices.filter(pl.col("low") != pl.col("high")).sort(_DEPARTURE)
    if disputed.height and settings.duplicate_prices is None:
        item, date, low, high = disputed.row(0)
        raise DataError(
            f"{name} lists item {item!r}{f' on {date}' if date else ''} at both {low:g} and "
            f"{high:g} ({counted(disputed.height, 'such item')}). Give each departure its "
            "start_date, or choose with --duplicate-prices lowest or highest."
        )
    price = pl.col("price") * (-1 if settings.duplicate_prices == "highest" else 1)
    sold_out = ~pl.col("available").fill_null(True)
    rest = [column for column in rows.columns if column not in _DEPARTURE]
    kept = (
        rows.sort(sold_out.alias("#sold out"), price.alias("#price"), *rest, nulls_last=True)
        .unique(_DEPARTURE, keep="first")
        .sort(_DEPARTURE)
    )
    repeats = counted(rows.height - kept.height, "row")
    notices.warning(f"{name}: skipped {repeats} repeating an item and departure.")
    return kept
