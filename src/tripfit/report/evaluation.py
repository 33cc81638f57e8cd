"""An evaluation as a page."""

from pathlib import Path

from tripfit.evaluation.outcome import Evaluation
from tripfit.evaluation.verdict import listed
from tripfit.report.page import Page, Section

RULES = (
    "Intervals are 95% bootstrap intervals over travellers or visitors, and differences are "
    "paired. They allow for who happened to be tested, not for another training period.",
    "Tied scores count as the mean over their orders. A missing answer counts as zero.",
)
PAPER_RULE = (
    "Each seed has its own 5% random test, starting factors and random items. Intervals are "
    "Student's, over the seeds. The paper gives no learning rate or epoch count: those are ours."
)


def write_report(evaluation: Evaluation, path: str | Path) -> None:
    """Write one HTML file that opens offline."""
    page_of(evaluation).write(path)


def page_of(evaluation: Evaluation) -> Page:
    """The verdict, its evidence, and how that was measured."""
    from tripfit.report import comparison, paper  # Altair is slow to import.

    if study := evaluation.paper:
        title, sections = "The tour paper's protocol", paper.sections(study)
        method = [PAPER_RULE, *evaluation.method]
        subtitle = (
            "Ge, Liu, Xiong, Tuzhilin and Chen, Cost-aware Travel Tour Recommendation (KDD 2011), "
            f"repeated on this data with seeds {listed([str(seed) for seed in study.seeds])}."
        )
    else:
        parts = evaluation.comparisons
        title = "Evaluation"
        sections = [section for part in parts for section in comparison.sections(part)]
        method = [*evaluation.method, *RULES]
        tested = listed([f"{part.evaluated:,} {part.unit}" for part in parts])
        subtitle = f"Measured on {tested}."
        if evaluation.simulated:
            subtitle = f"Measured on {tested} of a simulated market."
    if evaluation.settings:
        chosen = (f"{name} = {_shown(value)}" for name, value in evaluation.settings.items())
        method.append(f"Settings other than the defaults: {'; '.join(chosen)}.")
    sections.append(Section("Method", [method]))
    return Page(title, evaluation.verdict, sections, subtitle, evaluation.simulated)


def _shown(value: object) -> str:
    return ", ".join(value) if isinstance(value, tuple) else str(value)
