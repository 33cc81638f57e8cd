"""One self-contained HTML page: a verdict, then sections of text, tables and figures.

Everything here is plain text, which the template escapes. Only a chart's SVG goes in as markup,
and its renderer has escaped the text inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from tripfit.data.writers import atomic_path
from tripfit.evaluation.layout import Cell, Table
from tripfit.evaluation.results import Finding

__all__ = ["Block", "Cell", "Code", "Figure", "Finding", "Page", "Section", "Table"]


@dataclass(frozen=True)
class Figure:
    """An Altair chart. Neighbouring figures share a row where there is room."""

    title: str
    chart: Any
    caption: str = ""
    #: For a chart of twice the usual width, which takes a row to itself.
    wide: bool = False

    @property
    def svg(self) -> str:
        from tripfit.report.charts import to_svg

        return to_svg(self.chart)


@dataclass(frozen=True)
class Code:
    """Text to copy, such as settings."""

    text: str


#: A string is a paragraph, and a list of strings is bullets.
type Block = str | list[str] | Table | Figure | Code


@dataclass(frozen=True)
class Section:
    """A heading and its blocks."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A whole report."""

    title: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    subtitle: str = ""
    #: Puts a label at the top that says so.
    simulated: bool = False

    def html(self) -> str:
        """The page, which needs no script and no other file."""
        return str(_template().render(page=self))

    def write(self, path: str | Path) -> None:
        """Write the page whole, or not at all."""
        html = self.html()
        with atomic_path(path) as temporary:
            temporary.write_text(html, encoding="utf-8")


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("tripfit.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html")
