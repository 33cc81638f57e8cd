"""A table of a known layout, under tripfit's column names, that can say where any row came from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import polars as pl

from tripfit.data.columns import Layout, match, normalise, recognise, squash
from tripfit.data.formats import open_grid
from tripfit.data.grid import Grid, damage_as_error
from tripfit.data.journal import Journal, TableNote, counted
from tripfit.data.limits import MAX_FIELD_BYTES, MIB, require_few_columns
from tripfit.data.sources import Part
from tripfit.errors import DataError
from tripfit.progress import notices

#: Columns that no header can collide with: each row's file, and its index there.
FILE, ROW = "#file", "#row"


@dataclass(frozen=True)
class Sheet:
    """Files with the same columns and format. Their conventions are settled together."""

    layout: Layout
    grids: list[Grid]
    #: tripfit's name for each column → its index in the grids.
    indices: dict[str, int]
    note: TableNote
    journal: Journal

    @property
    def attributes(self) -> list[str]:
        """The columns that the layout does not name."""
        return [name for name in self.indices if name not in self.layout.columns]

    def load(self, names: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        """The raw cells of those of ``names`` that the files have, with ``FILE`` and ``ROW``."""
        present = {name: pl.nth(self.indices[name]) for name in names if name in self.indices}
        frames = []
        for number, grid in enumerate(self.grids):
            cells = grid.cells.select(**present).with_row_index(ROW)
            with damage_as_error(grid.name):
                frame = (cells if where is None else cells.filter(where)).collect(
                    engine="streaming"
                )
            frames.append(frame.with_columns(pl.lit(number, pl.UInt32).alias(FILE)))
        rows = pl.concat(frames)
        for name in present:
            if rows[name].dtype == pl.String:
                self._limit_fields(rows, name)
        return rows

    def place(self, rows: pl.DataFrame, column: str | None = None) -> str:
        """Where the first of ``rows`` stands, for a message."""
        place = self.grids[rows[FILE][0]].place(rows[ROW][0])
        return f"{place}, column {self.note.headers[column]!r}" if column else place

    def skip(self, rows: pl.DataFrame, unwanted: pl.Expr, why: str) -> pl.DataFrame:
        """Leave rows out, and tell the user how many."""
        mask = rows.select(unwanted.fill_null(False)).to_series()
        if not mask.any():
            return rows
        skipped = rows.filter(mask)
        notices.warning(
            f"Skipped {counted(skipped.height, 'row')} {why} (the first: {self.place(skipped)})."
        )
        return rows.filter(~mask)

    def _limit_fields(self, rows: pl.DataFrame, name: str) -> None:
        too_long = rows[name].str.len_bytes() > MAX_FIELD_BYTES
        if too_long.any():
            raise DataError(
                f"{self.place(rows.filter(too_long), name)} holds over {MAX_FIELD_BYTES // MIB} "
                "MiB, which is the limit for a field. Shorten it, or look for an unclosed quote."
            )


@contextmanager
def open_sheets(
    parts: Sequence[Part], layouts: Sequence[Layout], journal: Journal
) -> Iterator[list[Sheet]]:
    """Open each part as the first of ``layouts`` that fits it."""
    alike: dict[object, list[Grid]] = {}
    with ExitStack() as files:
        for part in parts:
            grid = open_grid(part, layouts, journal.settings, files)
            types = tuple(grid.cells.collect_schema().dtypes())
            alike.setdefault((grid.separator, tuple(grid.headers), types), []).append(grid)
        yield [_sheet(grids, layouts, journal) for grids in alike.values()]


def _sheet(grids: list[Grid], layouts: Sequence[Layout], journal: Journal) -> Sheet:
    first, mappings = grids[0], journal.settings.columns
    name = first.name + (f" and {counted(len(grids) - 1, 'more file')}" if grids[1:] else "")
    headers = [header.strip() for header in first.headers]
    require_few_columns(name, len(headers))
    layout = recognise(name, headers, layouts, mappings)
    indices = match(headers, layout, mappings)
    uses = Counter(map(squash, headers))
    for header in (headers[index] for index in indices.values()):
        if uses[squash(header)] > 1:
            raise DataError(f"{name} has two columns named {header!r}. Drop or rename one.")
    known = set(indices.values())
    for index, header in enumerate(headers):
        # A nameless column is a data frame's index, or is empty.
        nameless = not squash(header) or normalise(header).startswith("unnamed_")
        if index not in known and not nameless and normalise(header) not in layout.columns:
            indices.setdefault(normalise(header), index)
    note = TableNote(name, first.form, layout, meanings={} if journal.describes else None)
    note.headers = {
        column: headers[indices[column]] for column in sorted(indices, key=indices.__getitem__)
    }
    journal.tables.append(note)
    return Sheet(layout, grids, indices, note, journal)
