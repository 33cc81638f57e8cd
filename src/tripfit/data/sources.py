"""What a user may pass as a table, and the files or frames that it stands for."""

import glob
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from tripfit.errors import DataError, did_you_mean


class ArrowTable(Protocol):
    """A Polars, pandas or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type Source = str | os.PathLike[str] | ArrowTable | pl.LazyFrame | Sequence[Source]
type Part = Path | pl.DataFrame

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
#: What is read from a folder. A file that is named outright may have any extension.
TABLES = (".csv", ".tsv", *PARQUET, *WORKBOOKS, *JSON_LINES)


def extension(path: Path) -> str:
    """The extension that tells a file's format, whether or not it is gzipped."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def parts(source: Source) -> list[Part]:
    """The files and frames of ``source``. A file that is named twice counts once."""
    found = _expand(source)
    if not found:
        raise DataError("The list of tables is empty. Give at least one file or data frame.")
    distinct = {part.resolve() if isinstance(part, Path) else id(part): part for part in found}
    return list(distinct.values())


def _expand(source: Source) -> list[Part]:
    if isinstance(source, str | os.PathLike):
        return list(_files(Path(source).expanduser()))
    if isinstance(source, pl.DataFrame):
        return [source]
    if isinstance(source, pl.LazyFrame):
        return [source.collect()]
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return [_from_pandas(source)]
    if hasattr(source, "__arrow_c_stream__"):
        return [pl.DataFrame(source)]
    if isinstance(source, list | tuple):
        return [part for each in source for part in _expand(each)]
    raise DataError(
        f"Cannot read a table from a {type(source).__name__}. Give a file, a folder, a pattern, "
        "or a Polars, pandas or Arrow table."
    )


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in sorted(path.rglob("*")) if _is_table(file, path)]
        if not found:
            raise DataError(f"The folder {path} holds no table ({', '.join(TABLES)}).")
        return found
    if path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
    if not matches:
        beside = [str(file) for file in path.parent.glob("*")]
        raise DataError(f"There is no file {path}.{did_you_mean(str(path), beside)}")
    return [file for match in matches for file in _files(Path(match))]


def _is_table(file: Path, folder: Path) -> bool:
    # Unfinished output begins with a dot, Spark's with an underscore, and Excel's locks with ~$.
    hidden = any(name.startswith((".", "_", "~$")) for name in file.relative_to(folder).parts)
    return not hidden and extension(file) in TABLES and file.is_file()


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Convert column by column: an ``object`` column may mix numbers and text, as ids do."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise DataError(f"The data frame has two columns named {twice!r}. Drop or rename one.")
    return pl.DataFrame({str(name): _pandas_column(column) for name, column in frame.items()})


def _pandas_column(column: Any) -> pl.Series:
    """Polars converts pandas' own types only through pyarrow, which the user may not have."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "Mm":
        return pl.Series(column.dt.as_unit("us").to_numpy())
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series(
        [None if absent else _cell_text(cell) for cell, absent in cells], dtype=pl.String
    )


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if hasattr(cell, "__len__") and not isinstance(cell, str):
        return "|".join(map(str, cell))
    return str(cell)
