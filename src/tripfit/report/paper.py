"""The report's counterpart of each of the tour paper's tables and figures."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import altair as alt

from tripfit.evaluation import paper_summary
from tripfit.evaluation.paper_results import RIVALS, Curves, PaperStudy, UserCosts
from tripfit.evaluation.paper_summary import NAMES
from tripfit.report import charts
from tripfit.report.page import Block, Figure, Section

COLOURS = dict(zip(("GcPMF", "cPMF", "PMF", "SVD"), charts.PALETTE, strict=False))
COLOURS |= {"Baseline": charts.MUTED, "Booked": charts.MUTED}
#: The paper's figure numbers at 10 and at 30 factors.
NUMBERS = {"rmse": {10: 3, 30: 4}, "whole": {10: 5, 30: 7}, "head": {10: 6, 30: 8}}
HEAD = 20
GAUSSIANS_DRAWN = 12


def sections(study: PaperStudy) -> list[Section]:
    """The results, and then the paper's own order of topics."""
    results = [paper_summary.result_table(study), paper_summary.claim_table(study)]
    found = [
        Section("Results", [table for table in results if table.rows]),
        Section("Data", list(_data(study))),
        Section("Rating error", list(_errors(study))),
        Section("Rank distribution", list(_ranks(study))),
        Section("Learned costs", list(_costs(study))),
        Section("Training time", [paper_summary.time_table(study)]),
    ]
    return [section for section in found if section.blocks]


def _data(study: PaperStudy) -> Iterator[Block]:
    yield paper_summary.data_table(study)
    title, caption = "What users spend (figure 1)", "The mean cost of each sampled user's bookings."
    axes = _cost_axes(study)
    if len(axes) == 2:
        rows = [{"x": price, "y": days} for price, days in study.costs]
        x, y = charts.axis("Price"), charts.axis("Days")
        yield Figure(title, charts.dots(rows, x, y, size=16, opacity=0.5), caption)
    if axes:
        axis, name = next(iter(axes.items()))
        values = sorted(cost[axis] for cost in study.costs if not isnan(cost[axis]))
        rows = [{"x": value, "y": n / len(values)} for n, value in enumerate(values, 1)]
        chart = charts.lines(rows, charts.axis(name), charts.axis("Users at or below", ".0%"))
        yield Figure(title if len(axes) == 1 else f"{name} alone", chart, caption)


def _errors(study: PaperStudy) -> Iterator[Block]:
    if "rmse" not in study.baseline.metrics:
        return
    y = charts.axis("Test RMSE", zero=False)
    for factors, runs in _by_size(study).items():
        floor = [study.baseline.metrics["rmse"].value] * len(runs[0].rmse_by_epoch)
        rows = [
            {"x": epoch, "y": error, "series": NAMES[run.model]}
            for run in (*runs, study.baseline)
            for epoch, error in enumerate(run.rmse_by_epoch or floor, 1)
        ]
        chart = charts.lines(rows, charts.axis("Epoch", "d"), y, COLOURS)
        yield Figure(_title("RMSE by epoch", "rmse", factors), chart)
    factors, runs = next(iter(_by_size(study).items()))
    rows = [
        {"x": band.removesuffix(" ratings"), "y": error, "series": NAMES[run.model]}
        for run in (*runs, study.baseline)
        for band, error in run.rmse_by_ratings.items()
    ]
    x = {"type": "ordinal", "sort": None, "title": "Training ratings", "axis": {"labelAngle": 0}}
    yield Figure(
        f"RMSE by user's ratings, {factors} factors (figure 11)",
        charts.lines(rows, x, y, COLOURS, points=True),
    )


def _ranks(study: PaperStudy) -> Iterator[Block]:
    yield (
        f"Each top-rated test item is ranked among {RIVALS} random ones. A curve gives the share "
        "of them with at most that part of the random items ahead. The baseline is popularity."
    )
    x, y = charts.axis("Random items ahead", ".0%"), charts.axis("Top-rated items", ".0%")
    for factors, runs in _by_size(study).items():
        for part, title, last in (("whole", "All ranks", RIVALS), ("head", "The head", HEAD)):
            rows = [
                {"x": ahead / RIVALS, "y": run.rank_distribution[ahead], "series": NAMES[run.model]}
                for run in (*runs, study.baseline)
                for ahead in range(last + 1)
            ]
            yield Figure(_title(title, part, factors), charts.lines(rows, x, y, COLOURS))


def _costs(study: PaperStudy) -> Iterator[Block]:
    axes = _cost_axes(study)
    if not study.users or not axes:
        return
    axis, name = next(iter(axes.items()))
    model = next(iter(study.users[0].learned))
    users = sorted(study.users, key=lambda user: user.learned[model][axis])
    rows = [
        {"x": n, "y": cost[axis], "series": series}
        for n, user in enumerate(users, 1)
        for series, cost in _points(user, model)
    ]
    chart = _starred(
        rows, charts.axis("User", "d", nice=False, domain=[0, len(users) + 1]), charts.axis(name)
    )
    yield Figure(
        f"{NAMES[model]}'s learned {name.lower()} beside each user's bookings (figure 9)",
        chart.properties(width=2 * charts.WIDTH + 80),
        f"{len(users)} random users, in order of what was learned.",
        wide=True,
    )
    if "gcpmf" in study.users[0].learned:
        yield Figure(
            "GcPMF's Gaussian means among each user's bookings (figure 10)",
            _gaussians(study.users[:GAUSSIANS_DRAWN], axes),
            "A panel for each random user, in real units.",
            wide=True,
        )


def _gaussians(users: list[UserCosts], axes: dict[int, str]) -> Any:
    (across, name), *second = axes.items()
    rows = [
        {"x": cost[across], "y": cost[1] if second else 0, "series": series, "user": f"User {n:02}"}
        for n, user in enumerate(users, 1)
        for series, cost in _points(user, "gcpmf")
    ]
    x = charts.axis(name) | {"axis": {"tickCount": 3, "format": ",~r"}}
    y = charts.axis("Days") | {"axis": {"tickCount": 3} if second else None}
    panel = _starred(rows, x, y).properties(width=185, height=100 if second else 30)
    user = alt.Facet(field="user", type="nominal", title=None)
    return panel.facet(user, columns=4)


def _points(user: UserCosts, model: str) -> list[tuple[str, tuple[float, float]]]:
    return [*(("Booked", cost) for cost in user.booked), (NAMES[model], user.learned[model])]


def _starred(rows: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any]) -> Any:
    """Small dots for bookings, and a large diamond for what was learned."""
    booked = alt.datum.series == "Booked"
    return charts.dots(rows, x, y, COLOURS, opacity=0.8).encode(
        size=alt.condition(booked, alt.value(20), alt.value(110)),
        shape=alt.condition(booked, alt.value("circle"), alt.value("diamond")),
    )


def _cost_axes(study: PaperStudy) -> dict[int, str]:
    names = enumerate(("Price", "Days"))
    return {axis: name for axis, name in names if any(not isnan(c[axis]) for c in study.costs)}


def _by_size(study: PaperStudy) -> dict[int, list[Curves]]:
    sizes = sorted({run.factors for run in study.runs})
    return {size: [run for run in study.runs if run.factors == size] for size in sizes}


def _title(what: str, kind: str, factors: int) -> str:
    number = NUMBERS[kind].get(factors)
    return f"{what}, {factors} factors" + (f" (figure {number})" if number else "")
