"""Expedia's search log, from the ICDM 2013 competition."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.impressions import SHOWN
from tripfit.data.sheets import Sheet

_ROLES = {
    "srch_id": "list_id",
    "prop_id": "item_id",
    "date_time": "timestamp",
    "position": "position",
    "price_usd": "price",
    "srch_length_of_stay": "days",
    "srch_destination_id": "destination",
    "random_bool": "randomised",
    "click_bool": "clicked",
    "booking_bool": "booked",
}
_OUTCOMES = ("gross_bookings_usd",)


def read_expedia(sheet: Sheet) -> pl.DataFrame:
    """The log as ``SHOWN``. It has no ``input_position``: its task is ranked without the order."""
    cells = Cells.of(sheet)
    own = [name for name in sheet.attributes if name not in (*_ROLES, *_OUTCOMES, *SHOWN)]
    known = [
        cells.column(name, SHOWN[role], role)
        for name, role in _ROLES.items()
        if name in sheet.indices
    ]
    shown = pl.DataFrame([*known, *cells.attributes(own)]).with_columns(nightly=True)
    if "timestamp" in shown.columns and shown.schema.get("srch_booking_window") == pl.Float64:
        ahead = pl.duration(days="srch_booking_window")
        shown = shown.with_columns(check_in=(pl.col("timestamp") + ahead).dt.date())
    return shown
