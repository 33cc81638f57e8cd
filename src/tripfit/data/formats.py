"""Opening a file by its extension, or a frame as it is."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import msgspec
import polars as pl

from tripfit.data import text
from tripfit.data.columns import Layout
from tripfit.data.delimited import open_delimited
from tripfit.data.grid import Grid, damage_as_error, empty_file
from tripfit.data.limits import require_modest_expansion
from tripfit.data.sources import JSON_LINES, PARQUET, WORKBOOKS, Part, extension
from tripfit.data.workbook import open_workbook
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

#: The least that a row takes in memory.
_ROW_BYTES = 16


def open_grid(
    part: Part, layouts: Sequence[Layout], settings: ReadSettings, files: ExitStack
) -> Grid:
    """Open a table of one of these layouts. It can be read for as long as ``files`` is open."""
    if isinstance(part, pl.DataFrame):
        return Grid("the data frame", "data frame", part.columns, part.lazy())
    with damage_as_error(str(part)):
        if extension(part) in PARQUET:
            return _parquet(part)
        if extension(part) in WORKBOOKS:
            return open_workbook(part, layouts, settings)
        if extension(part) in (*JSON_LINES, ".json"):
            return _json(part, text.open_utf8(part, settings.encoding, files)[0])
        return open_delimited(part, layouts, settings, files)


def _parquet(path: Path) -> Grid:
    cells = pl.scan_parquet(path, glob=False)
    rows = cells.select(pl.len()).collect().item()
    require_modest_expansion(str(path), path.stat().st_size, _ROW_BYTES * rows)
    return Grid(str(path), "Parquet", cells.collect_schema().names(), cells)


def _json(path: Path, file: IO[bytes]) -> Grid:
    content = file.read().removeprefix(b"\xef\xbb\xbf")
    if not content or content.isspace():
        raise empty_file(path)
    if content[:100].lstrip().startswith(b"["):
        cells = pl.read_json(content, infer_schema_length=None)
        return Grid(str(path), "JSON", cells.columns, cells.lazy())
    try:
        cells = pl.read_ndjson(content, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        _refuse_first_bad_line(path, file)
        raise
    return Grid(str(path), "JSON Lines", cells.columns, cells.lazy())


def _refuse_first_bad_line(path: Path, file: IO[bytes]) -> None:
    for number, line in enumerate(text.lines(file, path), 1):
        try:
            if line.strip():
                msgspec.json.decode(line, type=dict)
        except (msgspec.DecodeError, RecursionError) as error:
            raise DataError(
                f"{path}, line {number:,}: {error}. Each line must be one JSON object."
            ) from None
