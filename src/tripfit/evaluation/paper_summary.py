"""The paper protocol's results as words and tables."""

from itertools import groupby

from tripfit.evaluation.layout import Rows, Table, estimate, figure
from tripfit.evaluation.paper_results import Claim, Curves, PaperStudy
from tripfit.evaluation.results import POPULAR, Finding, Tone
from tripfit.evaluation.verdict import listed

NAMES = {"svd": "SVD", "pmf": "PMF", "cpmf": "cPMF", "gcpmf": "GcPMF", "baseline": "Baseline"}
#: Each metric's name and format.
METRICS = {
    "rmse": ("RMSE", ".4f"),
    "mean_rank": ("Mean rank", ".1%"),
    "top@2": ("In top 2", ".1%"),
    "top@20": ("In top 20", ".1%"),
}
MEASURES = {"rmse": "RMSE", "mean_rank": "rank"}
BASELINES = {"rmse": "predicting the mean rating", "mean_rank": "ranking by popularity"}


def findings(study: PaperStudy) -> list[Finding]:
    """Where the paper's order holds, and whether any of its models beats having none."""
    if len(study.seeds) < 2:
        return [Finding("One seed gives no interval, and so no verdict.", "Raise --repeats.")]
    found = []
    for metric, claims in groupby(study.claims, lambda claim: claim.metric):
        found.append(_order(metric, list(claims)))
    return found + [
        _floor(study, metric) for metric in MEASURES if metric in study.baseline.metrics
    ]


def headline_figures(study: PaperStudy) -> dict[str, dict[str, float]]:
    """Each model at the smallest size, and then as ``NAME (30 factors)``."""
    smallest = min(run.factors for run in study.runs)
    runs = {
        run.model if run.factors == smallest else f"{run.model} ({run.factors} factors)": run
        for run in study.runs
    }
    return {
        name: {metric: mean.value for metric, mean in run.metrics.items()}
        for name, run in (runs | {POPULAR: study.baseline}).items()
    }


def tables(study: PaperStudy) -> list[Table]:
    """What the terminal shows."""
    found = [data_table(study), result_table(study), claim_table(study), time_table(study)]
    return [table for table in found if table.rows]


def data_table(study: PaperStudy) -> Table:
    facts = study.statistics
    rows = [
        [name, f"{count:,}", f"{spread.least:,}", f"{spread.most:,}", f"{spread.mean:.2f}"]
        for name, count, spread in (
            ("Users", facts.users, facts.per_user),
            ("Items", facts.items, facts.per_item),
        )
    ]
    return Table(
        f"The {study.core}-core: {facts.pairs:,} pairs (table 1)",
        ["", "Count", "Fewest ratings", "Most", "Mean"],
        rows,
        f"Of {facts.pairs_before_core:,} pairs in all. The matrix is {facts.density:.2%} full. "
        f"Each seed tests on {facts.test_pairs:,} pairs, about {facts.top_pairs:,} of them top.",
    )


def result_table(study: PaperStudy) -> Table:
    shown = {name: METRICS[name] for name in METRICS if name in study.baseline.metrics}
    runs = [*sorted(study.runs, key=lambda run: run.factors), study.baseline]
    return Table(
        "Results at the last epoch",
        ["Model", *(title for title, _ in shown.values())],
        [
            [_label(run), *(estimate(run.metrics[m], spec) for m, (_, spec) in shown.items())]
            for run in runs
        ],
        "With 95% intervals over the seeds. Mean rank is the share of 200 random items that come "
        "ahead of a top-rated one: lower is better, and 50% is chance. The baseline predicts the "
        "mean rating, and ranks by popularity.",
    )


def claim_table(study: PaperStudy) -> Table:
    rows: Rows = []
    steps = groupby(study.claims, lambda claim: (_step(claim), claim.metric))
    for (step, metric), claims in steps:
        spec = "+z.4f" if metric == "rmse" else "+.2%"
        leads = [estimate(claim.lead, spec, claim.lead.sign) for claim in claims]
        rows.append([f"{step}, by {MEASURES[metric]}", *leads])
    sizes = sorted({claim.factors for claim in study.claims})
    return Table(
        "The paper's order",
        ["The paper finds", *(f"Lead at {size} factors" for size in sizes)],
        rows,
        "How far ahead the first model is here, paired by seed. A negative lead is the reverse.",
    )


def time_table(study: PaperStudy) -> Table:
    sizes = sorted({run.factors for run in study.runs})
    rows = [
        [NAMES[model], *(figure(run.training_seconds, ".3f") for run in runs)]
        for model, runs in groupby(study.runs, lambda run: run.model)
    ]
    return Table(
        "Training time in seconds (table 2)", ["Model", *(f"{n} factors" for n in sizes)], rows
    )


def _order(metric: str, claims: list[Claim]) -> Finding:
    measure, signs = MEASURES[metric], {claim.lead.sign for claim in claims}
    detail = " ".join(
        f"{word}: {'; '.join(steps)}."
        for sign, word in ((1, "Holds"), (-1, "Reversed"), (0, "Unclear"))
        if (steps := _steps([claim for claim in claims if claim.lead.sign == sign]))
    )
    if signs == {1}:
        return Finding(f"By {measure}, the paper's order holds.", detail, "good")
    if 1 in signs:
        return Finding(f"By {measure}, the paper's order holds only in part.", detail)
    tone: Tone = "bad" if -1 in signs else "neutral"
    return Finding(f"By {measure}, the paper's order does not hold.", detail, tone)


def _steps(claims: list[Claim]) -> list[str]:
    return [
        f"{step} at {listed([str(claim.factors) for claim in own])} factors"
        for step, own in groupby(claims, _step)
    ]


def _step(claim: Claim) -> str:
    return f"{NAMES[claim.better]} ahead of {NAMES[claim.worse]}"


def _floor(study: PaperStudy, metric: str) -> Finding:
    best = min(study.runs, key=lambda run: run.metrics[metric].value)
    ours, floor = best.metrics[metric], study.baseline.metrics[metric]
    title, spec = METRICS[metric]
    lead = best.leads[metric]
    detail = (
        f"{title} is {ours.value:{spec}} for {_label(best)}, against {floor.value:{spec}}: a lead "
        f"of {lead:+z{spec}}."
    )
    if lead.sign > 0:
        return Finding(f"The best model beats {BASELINES[metric]}.", detail, "good")
    if lead.sign < 0:
        return Finding(f"Even the best model loses to {BASELINES[metric]}.", detail, "bad")
    return Finding(f"No model is clearly better than {BASELINES[metric]}.", detail)


def _label(run: Curves) -> str:
    return f"{NAMES[run.model]}, {run.factors} factors" if run.factors else NAMES[run.model]
