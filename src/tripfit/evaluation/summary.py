"""A comparison's figures as tables."""

from tripfit.evaluation.layout import Cell, Rows, Table, estimate, figure
from tripfit.evaluation.results import Comparison, Scored
from tripfit.evaluation.verdict import metric_name, sign

TASKS = {"bookings": "Recommendations", "searches": "Ranked lists"}
#: The format of each figure that has no interval.
TRAITS = {
    "coverage": ".1%",
    "diversity": ".2f",
    "novelty": ".1f",
    "serendipity": ".4f",
    "over_budget": ".1%",
    "auc": ".4f",
    "log_loss": ".4f",
    "rmse": ".4f",
}
PROBABILITY_TRAITS = ("auc", "log_loss", "rmse")


def tables(comparison: Comparison) -> list[Table]:
    """What the terminal shows."""
    found = [lead_table(comparison), metric_table(comparison), slice_table(comparison)]
    return [table for table in found if table.rows]


def lead_table(comparison: Comparison) -> Table:
    """The lead metric, and each model's paired difference from each baseline."""
    lead, baselines = comparison.lead, comparison.baselines
    rows: Rows = [
        [
            name,
            estimate(scored.metrics[lead]),
            *_differences(scored, baselines, lead, comparison.evaluated),
        ]
        for name, scored in comparison.models.items()
    ]
    return Table(
        f"{TASKS[comparison.task]} for {comparison.evaluated:,} {comparison.unit}",
        ["Model", metric_name(lead), *(f"against {name}" for name in baselines)],
        rows,
        "With 95% intervals. A difference is coloured where its interval excludes zero.",
    )


def metric_table(comparison: Comparison) -> Table:
    """Every metric of every model."""
    models = comparison.models.values()
    rows: Rows = [
        [metric_name(metric), *(estimate(scored.metrics[metric]) for scored in models)]
        for metric in next(iter(models)).metrics
    ]
    given_click = comparison.calibration and comparison.calibration.given_click
    for trait, spec in TRAITS.items():
        if any(trait in scored.traits for scored in models):
            label = metric_name(trait)
            label += ", given a click" if given_click and trait in PROBABILITY_TRAITS else ""
            rows.append([label, *(figure(scored.traits.get(trait), spec) for scored in models)])
    if any(scored.unanswered for scored in models):
        rows.append(["No answer", *(f"{scored.unanswered:,}" for scored in models)])
    return Table("All metrics", ["Metric", *comparison.models], rows)


def slice_table(comparison: Comparison) -> Table:
    """The first model in each group, and its difference from each baseline there."""
    name, lead, baselines = next(iter(comparison.models)), comparison.lead, comparison.baselines
    rows: Rows = [
        [
            group.name,
            f"{group.count:,}",
            figure(group.models[name].metrics[lead].value),
            *_differences(group.models[name], baselines, lead, group.count),
        ]
        for group in comparison.slices
    ]
    return Table(
        f"{metric_name(lead)} by group",
        ["Group", comparison.unit.capitalize(), name, *(f"against {b}" for b in baselines)],
        rows,
        "The groups overlap. Among twenty groups, about one interval excludes zero by chance.",
    )


def _differences(scored: Scored, baselines: list[str], lead: str, count: int) -> list[Cell]:
    found = (scored.differences.get(baseline, {}).get(lead) for baseline in baselines)
    return [estimate(each, "+.4f", sign(each, count) if each else 0) for each in found]
