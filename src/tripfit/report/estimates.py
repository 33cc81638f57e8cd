"""The pages of ``tripfit estimate``."""

from typing import Any

from msgspec.structs import asdict

from tripfit.evaluation.estimates import Estimate
from tripfit.evaluation.experiment import ExperimentEstimate
from tripfit.evaluation.frontier import Frontier
from tripfit.evaluation.frontier_points import Point
from tripfit.evaluation.offpolicy import LABELS, PolicyEstimate
from tripfit.metrics import Interval
from tripfit.report import charts
from tripfit.report.page import Cell, Code, Figure, Page, Section, Table


def estimate_page(estimate: Frontier | PolicyEstimate | ExperimentEstimate) -> Page:
    """The verdict, the figures, and what they assume."""
    if isinstance(estimate, Frontier):
        title, sections = "What a policy would trade", _frontier(estimate)
        subtitle = f"{estimate.lists:,} lists, re-ranked under {len(estimate.points)} policies"
    elif isinstance(estimate, PolicyEstimate):
        title, sections = "Offline A/B test", _policy(estimate)
        subtitle = f"{estimate.rows:,} items shown in {estimate.lists:,} lists"
    else:
        title, sections = "Online A/B test", _experiment(estimate)
        subtitle = f"{sum(arm.visitors for arm in estimate.arms.values()):,} visitors"
    assumptions = Section("What the figures assume", [estimate.notes])
    return Page(title, estimate.findings, [*sections, assumptions], subtitle, estimate.simulated)


def _frontier(frontier: Frontier) -> list[Section]:
    points = frontier.points
    # Each point is numbered in the chart of what it aims at, where it stands apart from the rest.
    earning = [point.number for point in points[1:] if not point.policy.even_exposure]
    evening = [point.number for point in points[1:] if point.policy.even_exposure]
    figures = [
        Figure(
            "Revenue against relevance",
            _curve(points, [point.revenue.value for point in points], "Revenue", "+.0%", earning),
            "As the model expects them, against relevance alone. Each line is one click worth and "
            "even exposure under a widening guardrail, and its numbers name the points.",
        )
    ]
    exposures = [point.supplier_exposure for point in points]
    if None not in exposures:
        figures.append(
            Figure(
                "Supplier exposure against relevance",
                _curve(points, exposures, "Least-seen supplier", ".0%", evening),
            )
        )
    settings: list[str | Code] = ["Put a point's table in the file given to --config."]
    settings.append(Code("\n\n".join(f"# Point {p.number}\n{p.settings}" for p in points[1:])))
    return [
        Section("The frontier", [*figures, _table(frontier, labels=1), *frontier.checks()]),
        *_check_against_log(points[1:]),
        Section("Settings", settings),
    ]


def _curve(
    points: list[Point], heights: list[Any], title: str, form: str, numbered: list[int]
) -> Any:
    """A line from relevance alone through the guardrails, for each family of settings."""
    rows = [
        {"x": -point.relevance.value, "y": height, "number": point.number, "series": family}
        for family in dict.fromkeys(map(_family, points[1:]))
        for point, height in zip(points, heights, strict=True)
        if point.number == 0 or _family(point) == family
    ]
    x, y = charts.axis("Relevance given up", ".0%"), charts.axis(title, form, zero=False)
    line = charts.lines(rows, x, y, points=True)
    numbers = line.mark_text(dx=-7, dy=-8, fontSize=10).encode(text="number:O")
    return line + numbers.transform_filter({"field": "number", "oneOf": numbered})


def _family(point: Point) -> str:
    worth, exposure = point.policy.click_worth, point.policy.even_exposure
    return f"Worth {worth:g}" + (f", even {exposure:g}" if exposure else "")


def _check_against_log(points: list[Point]) -> list[Section]:
    if points[0].logged_clicks is None:
        return []
    table = Table(
        "",
        ["Point", "Clicks, expected", "Clicks, logged", "Revenue, expected", "Revenue, logged"],
        [
            [
                str(point.number),
                *map(_change, (point.relevance, point.logged_clicks)),
                *map(_change, (point.revenue, point.logged_revenue)),
            ]
            for point in points
        ],
        "The logged figures move each real click and booking to its item's new position, along the "
        "examination curve. They are noisier than the model's, but do not take its word for what "
        "an item is worth. Beneath each is its 95% interval.",
    )
    return [Section("Checked against the log", [table])]


def _change(interval: Interval | None) -> Cell | str:
    if interval is None:
        return ""
    return Cell(f"{interval.value:+.1%}", f"{interval.low:+.1%} to {interval.high:+.1%}")


def _policy(estimate: PolicyEstimate) -> list[Section]:
    rows = [{"label": label, **asdict(estimate.intervals[name])} for name, label in LABELS.items()]
    axis = charts.axis(f"{estimate.outcome.capitalize()} per item shown", zero=False)
    chart = charts.intervals(rows, axis, reference=estimate.logged)
    figure = Figure("The other policy", chart, "With 95% intervals. The dashed line is the log's.")
    return [
        Section("Estimates", [figure, _table(estimate, labels=1)]),
        Section("What the log supports", [estimate.checks()]),
    ]


def _experiment(estimate: ExperimentEstimate) -> list[Section]:
    rows = [
        {"label": outcome.capitalize(), "series": name, **asdict(change)}
        for name, arm in estimate.arms.items()
        for outcome, change in arm.changes.items()
    ]
    chart = charts.intervals(rows, charts.axis("Change per visitor", "+.0%"), reference=0)
    figure = Figure(f"Against {estimate.control}", chart, "With 95% intervals.")
    return [
        Section("Arms", [figure, _table(estimate, labels=2)]),
        Section("Assignment", [estimate.checks()]),
    ]


def _table(estimate: Estimate, labels: int) -> Table:
    table = estimate.table()
    return Table("", table.columns, table.rows(), labels=labels)
