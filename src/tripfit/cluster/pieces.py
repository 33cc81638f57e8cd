"""Parquet files cut into runs of rows, each of which a task opens as one machine would."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from tripfit.cluster.job import Job
from tripfit.data.columns import Layout
from tripfit.data.currencies import meet_currency
from tripfit.data.journal import Journal
from tripfit.data.sheets import Sheet, open_sheets
from tripfit.data.sources import PARQUET, Source, extension, parts
from tripfit.errors import DataError
from tripfit.kernels.threads import spans
from tripfit.settings import ReadSettings


@dataclass(frozen=True)
class Piece:
    """Rows ``start`` up to ``stop`` of a file."""

    path: Path
    layout: Layout
    start: int
    stop: int

    @contextmanager
    def opened(self, settings: ReadSettings) -> Iterator[Sheet]:
        """These rows as a sheet, whose messages give their places in the whole file."""
        with open_sheets([self.path], [self.layout], Journal(settings)) as (sheet,):
            (grid,) = sheet.grids
            cells = grid.cells.slice(self.start, self.stop - self.start)
            rows = replace(grid, cells=cells, first_row=grid.first_row + self.start)
            yield replace(sheet, grids=[rows])


def cut(job: Job, source: Source, layouts: Sequence[Layout], journal: Journal) -> list[Piece]:
    """Pieces that cover ``source``. Only the files' footers are read."""
    whole = []
    for part in parts(source):
        if not isinstance(part, Path) or extension(part) not in PARQUET:
            name = part if isinstance(part, Path) else "a data frame"
            raise DataError(
                f"A cluster reads bookings and searches from Parquet files, and {name} is not one. "
                "Convert it, or train without --cluster."
            )
        with open_sheets([part], layouts, journal) as (sheet,):
            rows = sheet.grids[0].cells.select(pl.len()).collect().item()
        whole.append(Piece(part.absolute(), sheet.layout, 0, rows))
    size = -(-rows_in(whole) // job.tasks_for(rows_in(whole)))
    return [
        replace(file, start=start, stop=stop)
        for file in whole
        for start, stop in spans(file.stop, max(size, 1))
    ]


def rows_in(pieces: Sequence[Piece]) -> int:
    return sum(piece.stop - piece.start for piece in pieces)


def agree_on_currency(journal: Journal, met: dict[str, str]) -> None:
    """Refuse a piece whose currency is not that of the others."""
    for code, place in met.items():
        meet_currency(journal, code, place)
