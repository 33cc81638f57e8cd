"""A file or frame of any format, as cells under a header."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tripfit.errors import DataError

_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError)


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

    def place(self, row: int) -> str:
        """Where the user will find a row."""
        if self.separator is None:
            return f"{self.name}, row {self.first_row + row:,}"
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True).sum())
        within_cells = self.cells.head(row).select(breaks).collect(engine="streaming").item()
        return f"{self.name}, line {self.first_row + row + within_cells:,}"


@contextmanager
def damage_as_error(name: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into one of ours."""
    try:
        yield
    except _DAMAGE + others as error:
        reason = str(error).partition("\n")[0][:200]
        raise DataError(
            f"Cannot read {name}: {reason}. Check that the file is whole, and that its extension "
            "says what it is."
        ) from None


def empty_file(path: Path) -> DataError:
    """The error for what a failed export leaves."""
    return DataError(f"{path} is empty. It needs a header, and a row for each record.")
