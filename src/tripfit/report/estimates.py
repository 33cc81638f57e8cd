"""The pages of ``tripfit estimate``."""

from typing import Any

from msgspec.structs import asdict

from tripfit.evaluation.estimates import Estimate
from tripfit.evaluation.experiment import ExperimentEstimate
from tripfit.evaluation.frontier import Frontier, Point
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
    figures = [
        Figure(
            "Revenue against relevance",
            _curve(points, [point.revenue.value for point in points], "Revenue", "+.0%"),
            "As the model expects them, against relevance alone. Numbers name the points.",
        )
    ]
    exposures = [point.supplier_exposure for point in points]
    if None not in exposures:
        figures.append(
            Figure(
                "Supplier exposure against relevance",
                _curve(points, exposures, "Least-seen supplier", ".0%"),
                "The attention of each list's least-seen supplier, as a share of what a random "
                "order would give it.",
            )
        )
    settings: list[str | Code] = ["Put a point's table in the file given to --config."]
    settings.append(Code("\n\n".join(f"# Point {p.number}\n{p.settings}" for p in points[1:])))
    return [
        Section("The frontier", [*figures, _table(frontier, labels=1)]),
        *_check_against_log(points[1:]),
        Section("Settings", settings),
    ]


def _curve(points: list[Point], heights: list[Any], title: str, form: str) -> Any:
    """A line from relevance alone through the guardrails, for each setting of even exposure."""
    exposures = dict.fromkeys(point.policy.even_exposure for point in points[1:])
    rows = [
        {"x": -point.relevance.value, "y": height, "number": point.number}
        | ({"series": f"Even exposure {exposure:g}"} if len(exposures) > 1 else {})
        for exposure in exposures
        for point, height in zip(points, heights, strict=True)
        if point.number == 0 or point.policy.even_exposure == exposure
    ]
    x, y = charts.axis("Relevance given up", ".0%"), charts.axis(title, form, zero=False)
    line = charts.lines(rows, x, y, points=True)
    return line + line.mark_text(dx=-7, dy=-8, fontSize=10).encode(text="number:O")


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
    chart = charts.intervals(rows, charts.axis("Change per list", "+.0%"), reference=0)
    figure = Figure(f"Against {estimate.control}", chart, "With 95% intervals.")
    return [
        Section("Arms", [figure, _table(estimate, labels=2)]),
        Section("Assignment", [estimate.checks()]),
    ]


def _table(estimate: Estimate, labels: int) -> Table:
    table = estimate.table()
    return Table("", table.columns, table.rows(), labels=labels)
