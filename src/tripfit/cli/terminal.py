"""What the commands print: tables on standard output, notices and progress on standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from tripfit.progress import Advance, notices, shown_by

if TYPE_CHECKING:
    import polars as pl

#: More rows than this are no longer a readable table.
TERMINAL_ROWS = 200

out = Console(highlight=False, markup=False, emoji=False)
err = Console(stderr=True, highlight=False, markup=False, emoji=False)


def plain(value: object) -> str:
    """Text that cannot drive the terminal: control characters in users' data are spelt out."""
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in str(value))


def say(message: str, style: str = "") -> None:
    """Print a notice to standard error."""
    err.print(Text(plain(message), style), soft_wrap=True)


def deliver(frames: "pl.DataFrame | Iterable[pl.DataFrame]", path: Path | None) -> None:
    """Write results to ``path``; without one, as a table on a terminal and as CSV in a pipe."""
    import polars as pl

    from tripfit.data.writers import write_csv_stream, write_table

    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    if path is not None:
        write_table(frames, path)
        notices.info("Wrote %s", path)
    elif not sys.stdout.isatty():
        write_csv_stream(frames, sys.stdout.buffer)
    else:
        head: list[pl.DataFrame] = []
        for frame in frames:
            head.append(frame)
            if sum(map(len, head)) > TERMINAL_ROWS:
                break
        rows = pl.concat(head)
        print_frame(rows.head(TERMINAL_ROWS))
        if rows.height > TERMINAL_ROWS:
            say(f"These are the first {TERMINAL_ROWS} rows. --out FILE or a pipe takes them all.")


def heading(title: str) -> None:
    """Begin a part of the output."""
    out.print(Text(f"\n{plain(title)}", "bold cyan"))


def print_frame(frame: "pl.DataFrame", title: str | None = None) -> None:
    """Print a frame as a table, leaving out the columns that say nothing."""
    columns = [c for c in frame if frame.is_empty() or c.null_count() < frame.height]
    table = Table(box=None, header_style="bold", pad_edge=False)
    for column in columns:
        numeric = column.dtype.is_numeric()
        table.add_column(
            Text(plain(column.name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in zip(*map(_cells, columns), strict=True):
        table.add_row(*map(Text, row))
    if title:
        heading(title)
    out.print(table)


def _cells(column: "pl.Series") -> list[str]:
    """Format a column with the same number of decimals all the way down."""
    values = column.to_list()
    if not column.dtype.is_float():
        return ["" if value is None else plain(value) for value in values]
    known = [abs(value) for value in values if value is not None]
    whole = all(value.is_integer() for value in known) or min(known) >= 100
    decimals = 0 if whole else 4 if max(known) < 1 else 2
    return ["" if value is None else f"{value:,.{decimals}f}" for value in values]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notices, and on a terminal its progress."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=err, transient=True, redirect_stdout=False)

    @contextmanager
    def bar(description: str, total: int | None) -> Iterator[Advance]:
        task = bars.add_task(plain(description), total=total)
        if err.is_terminal:
            bars.start()
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if err.is_terminal and not bars.task_ids:
                bars.stop()

    handler, level = _Notices(), notices.level
    notices.addHandler(handler)
    notices.setLevel(logging.INFO)
    try:
        with shown_by(bar):
            yield
    finally:
        notices.removeHandler(handler)
        notices.setLevel(level)
