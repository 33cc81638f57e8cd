"""Tables of formatted figures, which the terminal and the report both show."""

from collections.abc import Sequence
from dataclasses import dataclass

from tripfit.evaluation.results import Tone
from tripfit.metrics import Interval

MISSING = "–"


@dataclass(frozen=True)
class Cell:
    """A figure with a smaller remark, such as its interval."""

    text: str
    note: str = ""
    tone: Tone = "neutral"


type Rows = list[list[str | Cell]]


@dataclass(frozen=True)
class Table:
    """Rows under a header. The first ``labels`` columns are words, and the rest are figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    labels: int = 1
    #: In a report, closed until the reader opens it: for figures that a chart already shows.
    folded: bool = False

    def grid(self, notes: bool = True) -> list[list[str]]:
        """The header and rows as plain text."""

        def plain(cell: str | Cell) -> str:
            if isinstance(cell, str):
                return cell
            return f"{cell.text} ({cell.note})" if notes and cell.note else cell.text

        return [[plain(cell) for cell in row] for row in (self.header, *self.rows)]

    def text(self, width: int = 110) -> str:
        """The title over aligned columns. Notes are left out where they would not fit."""
        lines = self._aligned(self.grid())
        if max(map(len, lines)) > width:
            lines = self._aligned(self.grid(notes=False))
        return "\n".join([self.title, *lines])

    def _aligned(self, grid: list[list[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        sides = ["<" if column < self.labels else ">" for column in range(len(widths))]
        specs = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
        return ["  ".join(map(format, row, specs, strict=True)).rstrip() for row in grid]


def figure(value: float | None, spec: str = ".4f") -> str:
    """A number, or a dash where there is none."""
    return MISSING if value is None or value != value else format(value, spec)


def estimate(interval: Interval | None, spec: str = ".4f", sign: int = 0) -> Cell:
    """A value over its interval, marked good or bad by ``sign``."""
    if interval is None:
        return Cell(MISSING)
    bounds = (
        f"{interval.low:{spec}} to {interval.high:{spec}}" if interval.low <= interval.high else ""
    )
    tone: Tone = "good" if sign > 0 else "bad" if sign < 0 else "neutral"
    return Cell(figure(interval.value, spec), bounds, tone)
