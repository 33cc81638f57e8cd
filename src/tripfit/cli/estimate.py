"""``tripfit estimate``: what a change is worth, before and after it ships."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tripfit.cli.options import READING, THREADS, Json, ModelFile, Report, Settings, option, takes

if TYPE_CHECKING:
    from tripfit.evaluation.experiment import ExperimentEstimate
    from tripfit.evaluation.frontier import Frontier
    from tripfit.evaluation.offpolicy import PolicyEstimate
    from tripfit.model.model import Model

app = typer.Typer(no_args_is_help=True, help="Estimate what a change of policy or model is worth.")

Log = Annotated[
    list[str], typer.Argument(metavar="LOG", help="The service's log, or a table of impressions.")
]
Outcome = Annotated[Literal["clicks", "bookings", "revenue"], option("What the verdict is about.")]


@app.command()
@takes(READING, THREADS)
def frontier(
    settings: Settings,
    model: ModelFile,
    searches: Annotated[list[str], typer.Argument(help="Lists that the model has not seen.")],
    point: Annotated[int | None, option("Print only this point's settings.", metavar="N")] = None,
    report: Report = None,
    json: Json = None,
) -> None:
    """Show the trade between relevance, revenue and supplier exposure.

    Example: tripfit estimate frontier site.tripfit searches.csv --report frontier.html
    """
    from tripfit.cli.frames import plain
    from tripfit.cli.terminal import out
    from tripfit.evaluation.frontier import estimate_frontier
    from tripfit.model.model import load

    found = estimate_frontier(load(model), searches, **settings)
    if point is not None and not 0 <= point < len(found.points):
        raise typer.BadParameter(f"points are 0 to {len(found.points) - 1}.", param_hint="--point")
    chosen = found.suggested if point is None else found.points[point]
    if point is None:
        _print(found)
        out.print(f"\n# Point {chosen.number}. For another's settings, add --point N.")
    out.print(plain(chosen.settings), soft_wrap=True)
    _write(found, report, json)


@app.command()
@takes(READING, THREADS)
def policy(
    settings: Settings,
    log: Log,
    target: Annotated[
        Path | None,
        option("The other policy: this model, under [policy].", "--model", metavar="MODEL"),
    ] = None,
    uniform: Annotated[bool, option("The other policy: a random choice.", "--uniform")] = False,
    outcome: Outcome = "clicks",
    weights: Annotated[
        Literal["propensity", "position"],
        option("Trust the logged propensities, or the model's examination curve."),
    ] = "propensity",
    clip: Annotated[float | None, option("The clipped estimate's largest weight.")] = None,
    report: Report = None,
    json: Json = None,
) -> None:
    """Estimate from a log what another policy would have got.

    Without --model or --uniform, the other policy is the log's target_propensity column.

    Example: tripfit estimate policy tripfit-log --model new.tripfit --config new.toml
    """
    from tripfit.evaluation.offpolicy import estimate_policy

    found = estimate_policy(
        log, _load(target), uniform=uniform, outcome=outcome, weights=weights, clip=clip, **settings
    )
    _print(found)
    _write(found, report, json)


@app.command()
@takes(READING, THREADS)
def ab(
    settings: Settings,
    log: Log,
    experiment: Annotated[
        str | None,
        option("The name under which it was served. Default: the latest.", metavar="NAME"),
    ] = None,
    control: Annotated[str | None, option("The arm to compare with.", metavar="ARM")] = None,
    outcome: Outcome = "clicks",
    share: Annotated[
        list[str] | None,
        option("An arm's planned weight. Default: the service's, or equal.", metavar="ARM=N"),
    ] = None,
    margins: Annotated[
        Path | None, option("Take missing margins from its catalogue.", "--model", metavar="MODEL")
    ] = None,
    report: Report = None,
    json: Json = None,
) -> None:
    """Read out an online experiment.

    Example: tripfit estimate ab tripfit-log --outcome revenue --report experiment.html
    """
    from tripfit.evaluation.experiment import estimate_ab

    try:
        shares = {arm: float(weight) for arm, weight in (s.rsplit("=", 1) for s in share or [])}
    except ValueError:
        raise typer.BadParameter("write it as control=9.", param_hint="--share") from None
    found = estimate_ab(
        log,
        _load(margins),
        experiment=experiment,
        control=control,
        outcome=outcome,
        shares=shares,
        **settings,
    )
    _print(found)
    _write(found, report, json)


def _load(path: Path | None) -> Model | None:
    if path is None:
        return None
    from tripfit.model.model import load

    return load(path)


def _print(estimate: Frontier | PolicyEstimate | ExperimentEstimate) -> None:
    from tripfit.cli.frames import plain
    from tripfit.cli.terminal import out, print_frame

    for finding in estimate.findings:
        out.print(plain(finding.headline), style="bold")
        out.print(plain(finding.detail))
    out.print()
    print_frame(estimate.table())
    out.print()
    simulated = ["This is simulated data."] if estimate.simulated else []
    for line in (*simulated, *estimate.checks(), *estimate.notes):
        out.print(plain(line), style="dim")


def _write(
    estimate: Frontier | PolicyEstimate | ExperimentEstimate,
    report: Path | None,
    json: Path | None,
) -> None:
    from tripfit.data.writers import atomic_path
    from tripfit.progress import notices

    if json is not None:
        with atomic_path(json) as temporary:
            temporary.write_text(estimate.to_json(), encoding="utf-8")
        notices.info("Wrote %s", json)
    if report is not None:
        from tripfit.report.estimates import estimate_page

        estimate_page(estimate).write(report)
        notices.info("Wrote %s", report)
