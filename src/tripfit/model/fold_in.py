"""Bookings and cancellations that arrive after training."""

import polars as pl

from tripfit.data.bookings import read_bookings
from tripfit.data.journal import counted
from tripfit.data.sources import Source
from tripfit.progress import notices
from tripfit.recommender.recommender import Recommender
from tripfit.settings import ReadSettings

_BOOKED = {"user_id": pl.String, "item_id": pl.String}
_BY_ID_ALONE = pl.any_horizontal(pl.col(*_BOOKED).is_null())


def read_new_bookings(
    source: Source, reading: ReadSettings, recommender: Recommender | None
) -> pl.DataFrame:
    """A row per booking, cancelled or not. One that is cancelled by its id alone is looked up."""
    catalog = recommender.catalog if recommender else None
    rows = read_bookings(source, reading, keep_cancelled=True, catalog=catalog)
    bare = rows.filter(_BY_ID_ALONE)
    if bare.is_empty():
        return rows
    found = [
        (recommender and recommender.booking(id_)) or (None, None) for id_ in bare["booking_id"]
    ]
    bare = bare.with_columns(pl.DataFrame(found, _BOOKED, orient="row"))
    if unknown := bare.filter(_BY_ID_ALONE)["booking_id"].to_list():
        notices.warning(
            f"Skipped {counted(len(unknown), 'cancellation')} of a booking_id that the model does "
            f"not have, such as {min(unknown)!r}."
        )
    return pl.concat([rows, bare]).filter(~_BY_ID_ALONE)
