"""What the commands print: tables on standard output, notices and progress on standard error."""

import logging
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from tripfit.cli.frames import lines, plain
from tripfit.progress import Advance, notices, shown_by

if TYPE_CHECKING:
    import polars as pl

#: More rows than this are no longer a readable table.
TERMINAL_ROWS = 200

out = Console(highlight=False, markup=False, emoji=False)
err = Console(stderr=True, highlight=False, markup=False, emoji=False)


def say(message: str, style: str = "") -> None:
    """Print a notice to standard error."""
    err.print(Text(plain(message), style), soft_wrap=True)


def deliver(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path | None) -> None:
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


def paragraph(text: str, style: str = "", indent: str = "") -> None:
    """Print prose: wrapped between words on a terminal, and as one line in a pipe."""
    width = out.width if out.is_terminal else sys.maxsize
    wrapped = textwrap.fill(plain(text), width, initial_indent=indent, subsequent_indent=indent)
    out.print(Text(wrapped, style), soft_wrap=True)


def print_frame(frame: pl.DataFrame, title: str | None = None) -> None:
    """Print a frame as a table, leaving out the columns that say nothing."""
    if title:
        heading(title)
    out.print(*lines(frame, out.width), sep="\n", soft_wrap=True)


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
