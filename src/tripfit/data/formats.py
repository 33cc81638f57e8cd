"""Each file format, opened as a grid of cells under a header."""

import csv
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from tripfit.data import text
from tripfit.data.limits import MAX_LINE_BYTES, MAX_TITLE_LINES, require_modest_expansion
from tripfit.data.sources import JSON_LINES, PARQUET, WORKBOOKS, Part, extension
from tripfit.errors import DataError, did_you_mean
from tripfit.settings import ReadSettings

#: Given the first rows of a file, says which is the header.
HeaderFinder = Callable[[Sequence[Sequence[str]]], int]

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Grid:
    """One file or frame. Its cells are not read until they are asked for."""

    name: str
    form: str
    headers: list[str]
    cells: pl.LazyFrame
    #: The number that the user's editor gives to the first row of cells.
    first_row: int = 1
    separator: str | None = None
    file: IO[bytes] | None = None

    def place(self, row: int) -> str:
        """Where the user will find a row."""
        if self.separator is None:
            return f"{self.name}, row {self.first_row + row:,}"
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True).sum())
        within_cells = self.cells.head(row).select(breaks).collect().item()
        return f"{self.name}, line {self.first_row + row + within_cells:,}"

    def explain_fault(self) -> None:
        """Raise for the first malformed line, which Polars refuses without saying where it is."""
        if self.file is None or self.separator is None:
            return
        csv.field_size_limit(MAX_LINE_BYTES)
        body = islice(text.lines(self.file, self.name), self.first_row - 1, None)
        reader, line = csv.reader(body, delimiter=self.separator, strict=True), self.first_row
        try:
            for fields in reader:
                if len(fields) > len(self.headers):
                    raise DataError(
                        f"{self.name}, line {line:,} has {len(fields)} fields, but the header has "
                        f"{len(self.headers)}. Put values that contain {self.separator!r} in quotes."
                    )
                line = self.first_row + reader.line_num
        except csv.Error:
            raise DataError(
                f"{self.name}, line {line:,} has a quote that is not closed. "
                'Inside a quoted value, write a quote twice ("").'
            ) from None


def open_grid(part: Part, settings: ReadSettings, header: HeaderFinder, files: ExitStack) -> Grid:
    """Open a file or frame. It can be read for as long as ``files`` is open."""
    if isinstance(part, pl.DataFrame):
        return Grid("the data frame", "data frame", part.columns, part.lazy())
    with unreadable_as_error(str(part)):
        if extension(part) in PARQUET:
            return _parquet(part)
        if extension(part) in WORKBOOKS:
            return _workbook(part, settings.sheet, header)
        file, encoding = text.open_utf8(part, settings.encoding, files)
        if extension(part) in JSON_LINES:
            return _json_lines(part, file)
        return _delimited(part, file, encoding, header)


@contextmanager
def unreadable_as_error(name: str) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into one of ours."""
    try:
        yield
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise _unreadable(name, error) from None


def _unreadable(name: str, error: Exception) -> DataError:
    reason = str(error).partition("\n")[0][:200]
    return DataError(
        f"Cannot read {name}: {reason}. Check that the file is whole, and that its extension "
        "says what it is."
    )


def _parquet(path: Path) -> Grid:
    cells = pl.scan_parquet(path, glob=False)
    rows = cells.select(pl.len()).collect().item()
    require_modest_expansion(str(path), path.stat().st_size, 16 * rows)
    return Grid(str(path), "Parquet", cells.collect_schema().names(), cells)


def _json_lines(path: Path, file: IO[bytes]) -> Grid:
    cells = pl.read_ndjson(file, infer_schema_length=None)
    return Grid(str(path), "JSON Lines", cells.columns, cells.lazy())


def _workbook(path: Path, sheet: str | None, header: HeaderFinder) -> Grid:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_modest_expansion(str(path), path.stat().st_size, unpacked)
    try:
        book = fastexcel.read_excel(path)
        names = book.sheet_names
        if sheet is not None and sheet not in names and len(names) > 1:
            raise DataError(f"{path} has no sheet {sheet!r}.{did_you_mean(sheet, names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([sheet] if sheet in names else names)
        }
    except fastexcel.FastExcelError as error:
        raise _unreadable(str(path), error) from None
    filled = {name: cells for name, cells in sheets.items() if cells.height}
    if not filled:
        raise _empty(path)
    if len(filled) > 1:
        raise DataError(f"{path} has the sheets {', '.join(filled)}. Choose one with --sheet.")
    [(name, cells)] = filled.items()
    top = cells.head(MAX_TITLE_LINES + 1).fill_null("").rows()
    at = header(top)
    return Grid(str(path), f"sheet {name!r}", list(top[at]), cells[at + 1 :].lazy(), at + 2)


def _delimited(path: Path, file: IO[bytes], encoding: str, header: HeaderFinder) -> Grid:
    top = list(islice(text.lines(file, str(path)), MAX_TITLE_LINES + 1))
    if not "".join(top).strip():
        raise _empty(path)
    at = header([re.split(f"[{_SEPARATORS}]", line.strip()) for line in top])
    separator = _separator(top[at])
    names = csv.reader(top[at:], delimiter=separator, skipinitialspace=True)
    headers = next(names)
    file.seek(0)
    cells = pl.scan_csv(
        file,
        separator=separator,
        has_header=False,
        skip_lines=at + names.line_num,
        schema={str(index): pl.String for index in range(len(headers))},
        missing_columns="insert",
        raise_if_empty=False,
    )
    form = f"{encoding} text, separated by {separator!r}"
    return Grid(str(path), form, headers, cells, at + names.line_num + 1, separator, file)


def _separator(header: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=header.count, reverse=True)
    # The added comma gives a file of one column a separator too.
    return sniffer.sniff(header.strip("\r\n")[:2000].replace('"', "") + ",", _SEPARATORS).delimiter


def _empty(path: Path) -> DataError:
    return DataError(f"{path} is empty. It needs a header, and a row for each record.")
