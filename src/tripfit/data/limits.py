"""The largest inputs that tripfit reads. Each is far above real use, and is refused quickly."""

import polars as pl

from tripfit.errors import DataError

MIB = 1 << 20

MAX_FIELD_BYTES = MIB
MAX_LINE_BYTES = 8 * MIB
MAX_COLUMNS = 2_000
MAX_SHEET_CELLS = 60_000_000
MAX_LIST_LENGTH = 20_000
#: Lines of title that may stand above a header.
MAX_TITLE_LINES = 50

#: A compressed file may always grow to this size, and beyond it by at most ``MAX_EXPANSION``.
#: Real exports grow 5 to 30 times.
FREE_UNPACKED_BYTES = 256 * MIB
MAX_EXPANSION = 200


def require_modest_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a file whose first ``packed`` bytes stand for too many."""
    if unpacked > max(FREE_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise DataError(
            f"{name} unpacks to over {FREE_UNPACKED_BYTES // MIB} MiB and over {MAX_EXPANSION} "
            "times its size, which is the limit. If it is real data, give it as a plain CSV file."
        )


def require_few_columns(name: str, columns: int) -> None:
    """Refuse a table that is too wide."""
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some out."
        )


def require_modest_lists(list_ids: pl.Series, lengths: pl.Series) -> None:
    """Refuse a list that no visitor can have been shown."""
    too_long = lengths > MAX_LIST_LENGTH
    if too_long.any():
        raise DataError(
            f"The list {list_ids.filter(too_long)[0]!r} has {lengths.filter(too_long)[0]:,} items, "
            f"and the limit is {MAX_LIST_LENGTH:,}. Check that list_id names one page of results."
        )
