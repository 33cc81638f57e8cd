"""A frame as lines that fit a terminal, without breaking a word, a number or an id."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len
from rich.text import Text

if TYPE_CHECKING:
    import polars as pl

GAP = "  "
#: Words are hard to read in a column narrower than this.
NARROWEST = 18
#: Where a list does not fit, what is the same all the way down it goes above it.
CAPTIONS = {"user_id": "{}", "fallback": "(fallback: {})"}


class Column(NamedTuple):
    """A header and its cells, as text."""

    name: str
    cells: list[str]
    numeric: bool
    width: int

    @classmethod
    def of(cls, values: pl.Series) -> Column:
        name, cells = plain(values.name), _cells(values)
        return cls(name, cells, values.dtype.is_numeric(), max(map(cell_len, [name, *cells])))

    def narrowed(self, by: int) -> Column:
        words = " ".join([self.name, *self.cells]).split()
        least = max([NARROWEST, *map(cell_len, words)])
        return self._replace(width=min(self.width, max(self.width - by, least)))

    def wrapped(self, cell: str) -> list[str]:
        if cell_len(cell) <= self.width:
            return [cell]
        return textwrap.wrap(cell, self.width, break_on_hyphens=False)

    def padded(self, text: str) -> str:
        padding = " " * (self.width - cell_len(text))
        return padding + text if self.numeric else text + padding


def plain(value: object) -> str:
    """Text that cannot drive the terminal: control characters in users' data are spelt out."""
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in str(value))


def lines(frame: pl.DataFrame, width: int) -> Iterator[Text]:
    """The frame's columns that say anything, in at most ``width`` characters a line.

    As far as it takes to fit: a reason goes under its row, a traveller above their list, names
    wrap, and the columns that are left over follow in further tables.
    """
    columns = {
        values.name: Column.of(values)
        for values in frame
        if frame.is_empty() or values.null_count() < frame.height
    }
    captions = reasons = [""] * frame.height
    if _span([*columns.values()]) > width and "reason" in columns:
        reasons = columns.pop("reason").cells
    if _span([*columns.values()]) > width and {"user_id", "rank"} <= columns.keys():
        above = [(CAPTIONS[name], columns.pop(name)) for name in CAPTIONS if name in columns]
        captions = [
            " ".join(form.format(column.cells[row]) for form, column in above if column.cells[row])
            if rank == 1
            else ""
            for row, rank in enumerate(frame["rank"])
        ]
    for number, block in enumerate(_blocks(_narrowed([*columns.values()], width), width)):
        if number:
            yield Text()
        yield from _row(block, [column.name for column in block], "bold")
        for row in range(frame.height):
            if captions[row]:
                yield Text(captions[row], "cyan")
            yield from _row(block, [column.cells[row] for column in block])
            if not number:
                yield from _reason(reasons[row], block[0].width + len(GAP), width)


def _span(columns: Sequence[Column]) -> int:
    return sum(column.width + len(GAP) for column in columns) - len(GAP)


def _narrowed(columns: list[Column], width: int) -> list[Column]:
    for index in sorted(range(len(columns)), key=lambda index: -columns[index].width):
        columns[index] = columns[index].narrowed(_span(columns) - width)
    return columns


def _blocks(columns: list[Column], width: int) -> list[list[Column]]:
    """Groups of columns that fit, each led by the first column."""
    blocks = [columns[:2]]
    for column in columns[2:]:
        if _span([*blocks[-1], column]) > width:
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return blocks


def _row(columns: list[Column], cells: list[str], style: str = "") -> Iterator[Text]:
    for parts in zip_longest(*map(Column.wrapped, columns, cells, strict=True), fillvalue=""):
        yield Text(GAP.join(map(Column.padded, columns, parts, strict=True)).rstrip(), style)


def _reason(reason: str, indent: int, width: int) -> Iterator[Text]:
    for line in textwrap.wrap(reason, max(width - indent, NARROWEST)):
        yield Text(" " * indent + line, "dim")


def _cells(column: pl.Series) -> list[str]:
    """Format a column with the same number of decimals all the way down."""
    values = column.to_list()
    if not column.dtype.is_float():
        return ["" if value is None else plain(value).replace("\n", " ") for value in values]
    known = [abs(value) for value in values if value is not None]
    whole = all(value.is_integer() for value in known) or min(known) >= 100
    decimals = 0 if whole else 4 if max(known) < 1 else 2
    return ["" if value is None else f"{value:z,.{decimals}f}" for value in values]
