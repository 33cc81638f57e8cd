"""The report's sections on one comparison of models."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

from tripfit.evaluation import summary
from tripfit.evaluation.layout import Table, estimate, figure
from tripfit.evaluation.results import POPULAR, SHOWN, Calibration, Comparison
from tripfit.evaluation.verdict import BASELINES, FEWEST, metric_name
from tripfit.metrics import Interval
from tripfit.report import charts
from tripfit.report.page import Block, Figure, Section

GROUPS_DRAWN_WITH = "Right of the dashes, {} is ahead. Groups under {} are not drawn."
FEATURES_DRAWN = 12
ROLES = {
    "bookings": {
        "auto": "“auto” is tripfit's default recommender.",
        POPULAR: "“popular” lists what most travellers booked.",
    },
    "searches": {
        "auto": "“auto” is tripfit's session ranker.",
        SHOWN: "“shown” is the order in the log.",
        POPULAR: "“popular” puts the most clicked first.",
    },
}
GLOSSARY = {
    "coverage": "Coverage is the share of items that reach anyone's top {k}.",
    "diversity": "Diversity is the share of a list's pairs that differ in destination.",
    "novelty": "Novelty is how rarely the listed items were booked, in bits.",
    "serendipity": "Serendipity is precision, counting only hits that popularity does not list.",
    "over_budget": "Over budget is the share priced above the traveller's 80% interval.",
    "auc": "AUC, log loss and RMSE judge click probabilities; shown's are each position's rate.",
}


def sections(comparison: Comparison) -> Iterator[Section]:
    """Results first, then for whom, then what the model has learned."""
    task = summary.TASKS[comparison.task]
    yield Section(task, list(_results(comparison)))
    if comparison.slices:
        yield Section(f"{task}, by group", list(_groups(comparison)))
    if comparison.segments:
        yield Section("Budgets", list(_budgets(comparison)))
    if comparison.calibration:
        yield Section("Inside the ranker", list(_ranker(comparison, comparison.calibration)))


def _results(comparison: Comparison) -> Iterator[Block]:
    lead, models, colours = comparison.lead, comparison.models, _colours(comparison)
    yield " ".join(
        ROLES[comparison.task][name] for name in models if name in ROLES[comparison.task]
    )
    rows = [_row(name, name, scored.metrics[lead]) for name, scored in models.items()]
    yield Figure(
        f"{metric_name(lead)} of each model",
        charts.intervals(rows, charts.axis(metric_name(lead), zero=True), colours),
        "Higher is better. Lines are 95% intervals.",
    )
    if rows := [
        _row(f"{name} − {baseline}", name, differences[lead])
        for name, scored in models.items()
        for baseline, differences in scored.differences.items()
    ]:
        yield Figure(
            "Difference from each baseline",
            charts.intervals(
                rows, charts.axis(f"Difference in {metric_name(lead)}"), colours, reference=0
            ),
            f"Paired on the same {comparison.unit}. Across zero is no clear difference.",
        )
    table = summary.metric_table(comparison)
    traits = next(iter(models.values())).traits
    glossary = " ".join(
        text.format(k=comparison.k) for trait, text in GLOSSARY.items() if trait in traits
    )
    yield replace(table, caption=glossary)
    yield replace(summary.lead_table(comparison), title="Differences, in figures", folded=True)
    if comparison.agreement:
        yield Table(
            f"How far the others agree with {comparison.agreement[0].model}",
            ["Other model", f"Jaccard of the top {comparison.k}", "Spearman on shared items"],
            [
                [a.other, figure(a.jaccard, ".2f"), figure(a.spearman, ".2f")]
                for a in comparison.agreement
            ],
            folded=True,
        )


def _groups(comparison: Comparison) -> Iterator[Block]:
    name, lead = next(iter(comparison.models)), comparison.lead
    for baseline in comparison.baselines:
        rows = [
            _row(group.name, _outcome(difference[lead]), difference[lead])
            for group in comparison.slices
            if group.count >= FEWEST
            and (difference := group.models[name].differences.get(baseline))
        ]
        if rows:
            x = charts.axis(f"Difference in {metric_name(lead)}")
            yield Figure(
                f"{name} against {BASELINES.get(baseline, baseline)}",
                charts.intervals(rows, x, charts.OUTCOMES, reference=0),
                GROUPS_DRAWN_WITH.format(name, FEWEST),
            )
    if len(comparison.baselines) % 2:
        rows = [
            _row(group.name, model, group.models[model].metrics[lead])
            for group in comparison.slices
            for model in dict.fromkeys([name, comparison.baselines[0]])
            if group.count >= FEWEST and model in group.models
        ]
        if rows:
            chart = charts.intervals(
                rows, charts.axis(metric_name(lead), zero=True), _colours(comparison)
            )
            yield Figure(f"{metric_name(lead)} in each group", chart)
    yield replace(summary.slice_table(comparison), title="The groups, in figures", folded=True)


def _budgets(comparison: Comparison) -> Iterator[Block]:
    segments = comparison.segments
    total = sum(segment.travellers for segment in segments)
    money = ",.0f" if segments[0].price >= 20 else ",.2f"
    yield "Travellers are grouped by the price that tripfit expects them to pay next."
    rows = [
        _row(s.name, None, Interval(s.price, s.lowest_price, s.highest_price)) for s in segments
    ]
    yield Figure(
        "Budgets in each segment",
        charts.intervals(rows, charts.axis("Price (log scale)", ",~r", type="log", nice=False)),
        "From the lowest to the highest, with a dot at the median.",
    )
    rows = [{"label": s.name, "value": s.share_of_spending} for s in segments]
    yield Figure(
        "Share of spending", charts.bars(rows, charts.axis("Share of all prices paid", ".0%"))
    )
    yield Table(
        "Segments",
        [
            "Segment",
            "Favours",
            "Travellers",
            "Share",
            "Price",
            "Days",
            "Bookings each",
        ],
        [
            [
                s.name,
                ", ".join(s.favourites),
                f"{s.travellers:,}",
                f"{s.travellers / total:.0%}",
                figure(s.price, money),
                figure(s.days, ".1f"),
                f"{s.bookings_each:.1f}",
            ]
            for s in segments
        ],
        "What a segment favours, it books more often than the others do.",
        labels=2,
    )
    if check := comparison.budget:
        yield Table(
            f"The 80% interval against the next price paid by {check.travellers:,} travellers",
            ["Interval", "Held the price", "Interval score"],
            [
                [
                    "Each traveller's own",
                    estimate(check.coverage, ".1%"),
                    f"{check.interval_score:.2f}",
                ],
                [
                    "One for everybody",
                    f"{check.shared_coverage:.1%}",
                    f"{check.shared_interval_score:.2f}",
                ],
            ],
            "The score is the width plus ten times any miss, in log price. Lower is better.",
        )


def _ranker(comparison: Comparison, curve: Calibration) -> Iterator[Block]:
    given = ", given a click" if curve.given_click else ""
    points = [{"x": x, "y": y} for x, y in zip(curve.predicted, curve.observed, strict=True)]
    x, y = charts.axis(f"Predicted click rate{given}", ".0%"), charts.axis("Observed", ".0%")
    ends = [{"x": end, "y": end} for end in (0, max(curve.predicted + curve.observed))]
    diagonal = charts.lines(ends, x, y).mark_line(
        color=charts.MUTED, strokeDash=[3, 3], strokeWidth=1
    )
    condition = " Every training list had a click, so rates are for such lists." * curve.given_click
    yield Figure(
        f"Calibration{given}",
        diagonal + charts.lines(points, x, y, points=True),
        "Each dot is a tenth of the items shown. On the dashed line, probabilities are true; the "
        f"mean gap is {100 * curve.error:.2f} points.{condition}",
    )
    if comparison.importances:
        top = list(comparison.importances.items())[:FEATURES_DRAWN]
        rows = [{"label": name, "value": share} for name, share in top]
        yield Figure(
            "What the ranker relies on",
            charts.bars(rows, charts.axis("Share of what tells a list's items apart", ".0%")),
        )


def _row(label: str, series: str | None, interval: Interval) -> dict[str, object]:
    row = {"label": label, "value": interval.value, "low": interval.low, "high": interval.high}
    return row | ({"series": series} if series else {})


def _outcome(difference: Interval) -> str:
    return {1: "ahead", 0: "level", -1: "behind"}[difference.sign]


def _colours(comparison: Comparison) -> dict[str, str]:
    """Built-in baselines are grey, so that the eye goes to the rest."""
    own = [name for name in comparison.models if name not in BASELINES]
    return dict.fromkeys(BASELINES, charts.MUTED) | dict(
        zip(own, cycle(charts.PALETTE), strict=False)
    )
