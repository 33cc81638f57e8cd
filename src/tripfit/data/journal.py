"""What one reading of the user's files was asked to do, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from tripfit.data.columns import Layout, suggestions
from tripfit.progress import notices
from tripfit.settings import ReadSettings


@dataclass
class TableNote:
    """How one table was understood."""

    name: str
    #: The file's format, such as "utf-8 text, separated by ';'".
    form: str
    layout: Layout
    rows: int = 0
    #: tripfit's name for each column → its header in the file.
    headers: dict[str, str] = field(default_factory=dict)
    #: tripfit's name for each column that was used → how it was read. Only ``check`` keeps these.
    meanings: dict[str, str] | None = None

    def describe(self, name: str, values: pl.Series, prefix: str = "") -> None:
        """Record what a column turned out to hold."""
        if self.meanings is not None:
            missing = f"; {values.null_count():,} missing" if values.has_nulls() else ""
            self.meanings[name] = prefix + (
                _summary(values) + missing if values.count() else "empty"
            )

    def suggestions(self, columns: Sequence[str] = ()) -> dict[str, str]:
        """For unknown headers, the option that probably maps them to ``columns``, or to any."""
        free = [header for name, header in self.headers.items() if name not in self.layout.columns]
        absent = [name for name in columns or self.layout.columns if name not in self.headers]
        return suggestions(absent, free)

    def mention_unrecognised(self, columns: Sequence[str] = ()) -> None:
        """Tell the user of the ``suggestions``."""
        if options := self.suggestions(columns):
            notices.warning(
                f"{self.name} has columns that were not recognised, and may matter. "
                f"If they do, add {' '.join(options.values())}"
            )

    def heading(self) -> str:
        """The table in one line."""
        return f"{self.name}: {self.layout.name}, {counted(self.rows, 'row')} ({self.form})"

    def lines(self) -> list[str]:
        """A line for each column."""
        meanings, hints = self.meanings or {}, self.suggestions()
        names = {
            name: header
            if name not in self.layout.columns or name == header
            else f"{header} → {name}"
            for name, header in self.headers.items()
        }
        width = min(max(map(len, names.values()), default=0), 32)
        lines = []
        for name, header in self.headers.items():
            hint = f" (perhaps {hints[header]})" if header in hints else ""
            lines.append(f"{names[name]:{width}}  {meanings.get(name, 'not read')}{hint}")
        return lines or ["lists and events as the service recorded them"]


@dataclass
class Journal:
    """Shared by the tables that are read together, which must agree on their currency."""

    settings: ReadSettings
    #: Whether to spend time on describing every column.
    describes: bool = False
    tables: list[TableNote] = field(default_factory=list)
    #: Each currency met → where it was first met.
    currencies: dict[str, str] = field(default_factory=dict)


def counted(count: int, noun: str) -> str:
    """``1 row``, ``2,000 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _summary(values: pl.Series) -> str:
    if values.dtype == pl.Boolean:
        return f"yes or no, {values.sum():,} yes"
    if values.dtype == pl.String:
        example = values.drop_nulls()[0][:30]
        return f"text, {values.drop_nulls().n_unique():,} distinct, such as {example!r}"
    if isinstance(values.dtype, pl.List):
        return f"tags, {values.explode().drop_nulls().n_unique():,} distinct"
    low, high = values.drop_nulls().sort().gather([0, -1])
    if values.dtype.is_numeric():
        return f"number, {low:,.10g} to {high:,.10g}"
    if values.dtype == pl.Date:
        return f"date, {low} to {high}"
    return f"time, {low:%Y-%m-%d %H:%M} to {high:%Y-%m-%d %H:%M} UTC"
