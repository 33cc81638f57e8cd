"""The table of travellers to recommend to, with what each of them asked for."""

import polars as pl

from tripfit.data.cells import Cells
from tripfit.data.columns import USER_TABLE
from tripfit.data.journal import Journal
from tripfit.data.sheets import open_sheets
from tripfit.data.sources import Source, parts
from tripfit.data.tables import QUERIES, conform, stack
from tripfit.settings import ReadSettings


def read_queries(source: Source, settings: ReadSettings) -> pl.DataFrame:
    """A row per request, in the file's order."""
    with open_sheets(parts(source), [USER_TABLE], Journal(settings)) as sheets:
        for sheet in sheets:
            sheet.note.mention_unrecognised()
        return conform(stack([Cells.of(sheet).typed(QUERIES) for sheet in sheets]), QUERIES)
