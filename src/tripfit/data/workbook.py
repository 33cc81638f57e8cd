"""Excel workbooks."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tripfit.data.columns import Layout, find_header, fitting
from tripfit.data.grid import Grid, damage_as_error, empty_file
from tripfit.data.limits import MAX_SHEET_CELLS, MAX_TITLE_LINES, require_modest_expansion
from tripfit.errors import DataError, did_you_mean
from tripfit.settings import ReadSettings

_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def open_workbook(path: Path, layouts: Sequence[Layout], settings: ReadSettings) -> Grid:
    """The one sheet that has the needed columns. ``settings.sheet`` chooses among several."""
    import fastexcel

    if zipfile.is_zipfile(path):
        _require_modest_size(path)
    with damage_as_error(str(path), fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    grids = {
        name: _grid(path, name, cells, layouts, settings)
        for name, cells in sheets.items()
        if cells.height
    }
    if not grids:
        raise empty_file(path)
    fit = [name for name, grid in grids.items() if fitting(grid.headers, layouts, settings.columns)]
    candidates = fit or list(grids)
    if settings.sheet in candidates:
        return grids[settings.sheet]
    if len(candidates) == 1:
        return grids[candidates[0]]
    raise DataError(
        f"{path} has the sheets {', '.join(map(repr, candidates))}. Choose one with --sheet."
        + did_you_mean(settings.sheet or "", candidates)
    )


def _grid(
    path: Path, name: str, cells: pl.DataFrame, layouts: Sequence[Layout], settings: ReadSettings
) -> Grid:
    top = cells.head(MAX_TITLE_LINES + 1).fill_null("").rows()
    at = find_header(top, layouts, settings.columns)
    return Grid(str(path), f"sheet {name!r}", list(top[at]), cells[at + 1 :].lazy(), at + 2)


def _require_modest_size(path: Path) -> None:
    """A sheet is held as a full rectangle, so one stray cell far away can take all the memory."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        require_modest_expansion(str(path), path.stat().st_size, unpacked)
        for name in archive.namelist():
            with archive.open(name) as member:
                last = _LAST_CELL.search(member.read(4096))
            if last and _column_number(last[1]) * int(last[2]) > MAX_SHEET_CELLS:
                raise DataError(
                    f"{path} has a sheet that reaches to {(last[1] + last[2]).decode()}, and the "
                    f"limit is {MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])))
