"""Bookings that the service heard of, joined with those that the user exported."""

import polars as pl

from tripfit.data.journal import counted
from tripfit.data.tables import BOOKINGS, conform, stack
from tripfit.progress import notices

_ID = pl.col("booking_id")
_STAY = ("user_id", "item_id")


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
    order = ("timestamp", "booking_id", "price")
    table, live = table.join(live, _STAY, "semi").sort(order), live.sort(order)
    day = pl.col("timestamp").dt.date().cast(pl.Int32)
    # A table may give only the date, in local time: so the same day first, then those beside it.
    rounds = [(day, day + shift) for shift in (0, -1, 1)]
    rounds.append((pl.when(day.is_null()).then(0), pl.lit(0)))
    pairs = []
    for table_day, live_day in rounds:
        found = (
            _in_turn(table, table_day)
            .join(_in_turn(live, live_day), [*_STAY, "#day", "#turn"])
            .filter(_ID.is_null() | pl.col("booking_id_right").is_null())
        )
        pairs.append(found.select("#table", "#live"))
        table = table.join(found, "#table", "anti", maintain_order="left")
        live = live.join(found, "#live", "anti", maintain_order="left")
    return pl.concat(pairs)


def _in_turn(bookings: pl.DataFrame, day: pl.Expr) -> pl.DataFrame:
    """Number a traveller's bookings of one item on one day, so that each is paired only once."""
    turn = pl.int_range(pl.len()).over(*_STAY, "#day")
    return bookings.with_columns(day.alias("#day")).with_columns(turn.alias("#turn"))
