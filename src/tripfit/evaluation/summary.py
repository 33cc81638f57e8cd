"""A comparison's figures as tables, and its method in words."""

from collections.abc import Iterator

from tripfit.data.journal import counted
from tripfit.evaluation.layout import Cell, Rows, Table, estimate, figure
from tripfit.evaluation.results import Comparison, Scored
from tripfit.evaluation.verdict import BASELINES, FEWEST, metric_name, sign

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
        f"{TASKS[comparison.task]} ({_tested(comparison)})",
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
        f"The groups overlap, and one of under {FEWEST} has no interval. Among twenty groups, "
        "about one interval excludes zero by chance.",
    )


def method(comparison: Comparison) -> Iterator[str]:
    """What was tested, and what was left out, in sentences."""
    split, task = comparison.split, TASKS[comparison.task]
    row = "booking" if comparison.task == "bookings" else "list"
    chosen = {
        "time": f"from {split.cutoff:%Y-%m-%d %H:%M} UTC on" if split.cutoff else "",
        "random": "drawn at random",
        "file": "in the test file",
    }
    learned = f", after learning from {split.training_rows:,}" if split.training_rows else ""
    left_out = "".join(
        f" Left out: {count:,} that {reason}."
        for reason, count in comparison.excluded.items()
        if count
    )
    tested = f"{counted(split.test_rows, row)} {chosen[split.kind]}"
    yield f"{task} were tested on the {tested}{learned}.{left_out}"
    if comparison.task == "bookings":
        yield (
            f"Each traveller, newcomers included, was given the top {comparison.k} of the whole "
            "catalogue. Each item that they then booked has gain 1."
        )
    else:
        yield (
            "Each list was ranked from what came before it. Gain is 2^grade − 1, with grade 5 for "
            f"a booking and 1 for a click. {comparison.without_positive:,} of the "
            f"{comparison.evaluated:,} lists had neither; those count as zero for every model."
        )
        yield (
            "People click what is on top, which flatters the order shown. Lists that were shown in "
            "random order are the fairest test of it."
        )
    if comparison.baselines[0] not in BASELINES:
        yield "tripfit cannot tell whether your own rankings were made without the test rows."
    yield from comparison.notes


def _tested(comparison: Comparison) -> str:
    return counted(comparison.evaluated, comparison.unit.removesuffix("s"))


def _differences(scored: Scored, baselines: list[str], lead: str, count: int) -> list[Cell]:
    found = (scored.differences.get(baseline, {}).get(lead) for baseline in baselines)
    cells = [estimate(each, "+z.4f", sign(each, count) if each else 0) for each in found]
    return cells if count >= FEWEST else [Cell(cell.text) for cell in cells]
