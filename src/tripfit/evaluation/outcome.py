"""A finished evaluation, as words, a table and JSON."""

import os
from typing import Any

import msgspec
import polars as pl

from tripfit.data.writers import atomic_path
from tripfit.evaluation import paper_summary, summary, verdict
from tripfit.evaluation.layout import Table
from tripfit.evaluation.paper_results import PaperStudy
from tripfit.evaluation.plan import Protocol
from tripfit.evaluation.results import Comparison, Finding

SIMULATED = "These figures are from simulated data."


class Evaluation(msgspec.Struct, kw_only=True):
    """What ``evaluate`` found. A part that was not run is ``None``."""

    protocol: Protocol
    simulated: bool
    #: The settings that differ from the defaults.
    settings: dict[str, Any]
    bookings: Comparison | None = None
    searches: Comparison | None = None
    paper: PaperStudy | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return [part for part in (self.bookings, self.searches) if part]

    @property
    def verdict(self) -> list[Finding]:
        """The conclusions in words."""
        if self.paper:
            return paper_summary.findings(self.paper)
        return [finding for part in self.comparisons for finding in verdict.findings(part)]

    @property
    def models(self) -> dict[str, dict[str, float]]:
        """Model → metric → value. With both logs, a name's second use ends in `` (searches)``."""
        if self.paper:
            return paper_summary.headline_figures(self.paper)
        models: dict[str, dict[str, float]] = {}
        for part in self.comparisons:
            for name, scored in part.models.items():
                means = {metric: mean.value for metric, mean in scored.metrics.items()}
                models[f"{name} ({part.task})" if name in models else name] = means | scored.traits
        return models

    @property
    def method(self) -> list[str]:
        """What was tested and what was left out; for the paper's protocol, each departure."""
        if self.paper:
            return list(self.paper.departures)
        return [line for part in self.comparisons for line in summary.method(part)]

    def table(self) -> pl.DataFrame:
        """``models`` as a frame."""
        return pl.DataFrame([{"model": name, **values} for name, values in self.models.items()])

    def tables(self) -> list[Table]:
        """The figures, laid out for reading."""
        if self.paper:
            return paper_summary.tables(self.paper)
        return [table for part in self.comparisons for table in summary.tables(part)]

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """Every figure as JSON, which is also written to ``path`` if there is one."""
        document = {"models": self.models, "verdict": self.verdict, **msgspec.structs.asdict(self)}
        text = msgspec.json.format(msgspec.json.encode(document).decode()) + "\n"
        if path is not None:
            with atomic_path(path) as draft:
                draft.write_text(text, encoding="utf-8")
        return text

    def __repr__(self) -> str:
        words = [SIMULATED] * self.simulated + [finding.headline for finding in self.verdict]
        return "\n\n".join(["\n".join(words), *(table.text() for table in self.tables())])
