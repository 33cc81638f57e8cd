"""Excel workbooks."""

import posixpath
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring

import polars as pl

from tripfit.data.columns import Layout, find_header, fitting
from tripfit.data.grid import Grid, damage_as_error, empty_file
from tripfit.data.journal import counted
from tripfit.data.limits import MAX_SHEET_CELLS, MAX_TITLE_LINES, require_modest_expansion
from tripfit.errors import DataError, did_you_mean
from tripfit.progress import notices
from tripfit.settings import ReadSettings

_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_ERROR_CELL = re.compile(rb'c r="([A-Z]+\d+)"[^>]* t="e"')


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
    chosen = _choose(path, fit or list(grids), settings)
    if settings.sheet and settings.sheet not in grids and len(grids) > 1:
        notices.warning(f"{path} has no sheet {settings.sheet!r}, so {chosen!r} is read.")
    if errors := _error_cells(path, chosen):
        notices.warning(
            f"Took {counted(len(errors), 'error cell')}, such as #N/A, as empty "
            f"(the first: {path}, sheet {chosen!r}, cell {errors[0].decode()})."
        )
    return grids[chosen]


def _choose(path: Path, candidates: list[str], settings: ReadSettings) -> str:
    if settings.sheet in candidates:
        return settings.sheet
    if len(candidates) == 1:
        return candidates[0]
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


def _error_cells(path: Path, sheet: str) -> list[bytes]:
    """Where an .xlsx sheet has errors. fastexcel reads them as empty, and tells only pyarrow."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    with damage_as_error(str(path), KeyError, ParseError), zipfile.ZipFile(path) as archive:
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = {each.get("name"): each.attrib for each in sheets}[sheet]
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        ids = [value for key, value in entry.items() if key.endswith("}id")]
        target = {link.get("Id"): link.attrib["Target"] for link in links}[ids[0]]
        cells = archive.read(posixpath.join("/xl", target).lstrip("/"))
    return _ERROR_CELL.findall(cells) if b' t="e"' in cells else []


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
