"""Rankings that were made elsewhere, or earlier, and are now to be measured."""

from pathlib import Path
from typing import Literal

import polars as pl

from tripfit.data import columns
from tripfit.data.cells import Cells
from tripfit.data.journal import Journal
from tripfit.data.log_reader import is_service_log
from tripfit.data.searches import SEARCH_LAYOUTS
from tripfit.data.sheets import open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import stack
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

Kind = Literal["bookings", "searches", "ground_truth", "submission"]

_KINDS: dict[columns.Layout, Kind] = {
    columns.GROUND_TRUTH: "ground_truth",
    columns.SUBMISSION: "submission",
    columns.BOOKING_TABLE: "bookings",
}
_RANKINGS = pl.Schema(
    {
        "list_id": pl.String(),
        "user_id": pl.String(),
        "item_id": pl.String(),
        "rank": pl.Int64(),
        "score": pl.Float64(),
    }
)


def layout_of(source: Source, settings: ReadSettings) -> Kind:
    """What a table holds, to judge by its header."""
    first = parts(source)[0]
    if isinstance(first, Path) and is_service_log(first):
        return "searches"
    layouts = (*SEARCH_LAYOUTS, columns.SUBMISSION, columns.BOOKING_TABLE)
    with open_sheets([first], layouts, Journal(settings)) as [sheet]:
        return _KINDS.get(sheet.layout, "searches")


def read_rankings(source: Source, settings: ReadSettings) -> pl.DataFrame:
    """``list_id`` or else ``user_id``; ``item_id``; and ``rank``, ``score`` or both."""
    layouts = (columns.LIST_RANKINGS, columns.USER_RANKINGS)
    with open_sheets(parts(source), layouts, Journal(settings)) as sheets:
        for sheet in sheets:
            if not sheet.indices.keys() & {"rank", "score"}:
                raise DataError(
                    f"{sheet.note.name} has no column rank or score, so it has no order. "
                    'Name one with --column rank="ITS HEADER".'
                )
        return stack(
            [Cells.of(sheet, names=sheet.layout.columns).typed(_RANKINGS) for sheet in sheets]
        )
