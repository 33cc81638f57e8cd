"""The reading of an online experiment: each arm against the control, clustered by visitor."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from msgspec import Struct

from tripfit.data.searches import read_searches
from tripfit.data.simulated import is_simulated
from tripfit.data.sources import Source
from tripfit.data.tables import Searches
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import LEAST_POSITIVES, OUTCOMES, Estimate, Outcome
from tripfit.evaluation.experiment_change import relative_change
from tripfit.evaluation.experiment_log import (
    MOST_CROSSOVERS,
    by_visitor,
    in_several_arms,
    lists_of,
    with_outcomes,
)
from tripfit.evaluation.results import Finding
from tripfit.metrics import Bootstrap, Interval
from tripfit.model.options import Config, resolve

if TYPE_CHECKING:
    from tripfit.model.model import Model

#: Assignment is called unequal below this p-value, so one sound experiment in a thousand is.
UNEQUAL_BELOW = 0.001
MOST_ARMS = 50


class ArmResult(Struct, kw_only=True):
    """One arm's outcomes per visitor, since an arm may change how many lists a visitor asks for.

    An outcome that the log does not have is absent.
    """

    visitors: int
    lists: int
    planned_share: float
    outcomes: dict[Outcome, Interval]
    #: Against the control, as a share of it. Empty for the control itself.
    changes: dict[Outcome, Interval]


class ExperimentEstimate(Estimate, kw_only=True):
    """An experiment's arms, the control first."""

    #: The name under which it was served, if any.
    experiment: str
    outcome: Outcome
    control: str
    arms: dict[str, ArmResult]
    #: Of the chi-squared test that visitors were dealt in the planned shares.
    assignment_p_value: float
    visitors_in_several_arms: int
    reliable: bool

    def table(self) -> pl.DataFrame:
        rows = [
            (
                outcome.capitalize(),
                name,
                f"{arm.visitors:,}",
                f"{arm.lists:,}",
                shared.cell(arm.outcomes[outcome].value, ".4g"),
                shared.cell(arm.changes.get(outcome), "+.1%"),
            )
            for outcome in self.arms[self.control].outcomes
            for name, arm in self.arms.items()
        ]
        header = ["Outcome", "Arm", "Visitors", "Lists", "Per visitor", "Against the control"]
        return pl.DataFrame(rows, schema=header, orient="row")

    def checks(self) -> list[str]:
        planned = ", ".join(f"{name} {arm.planned_share:.0%}" for name, arm in self.arms.items())
        return [
            *([f"This is the experiment {self.experiment!r}."] if self.experiment else []),
            f"Against the planned shares ({planned}), the counts of visitors have p = "
            f"{self.assignment_p_value:.2g}. Below {UNEQUAL_BELOW}, assignment is called unequal.",
            f"{self.visitors_in_several_arms:,} visitors were in several arms.",
        ]


def estimate_ab(
    log: Source | Searches,
    model: Model | None = None,
    *,
    experiment: str | None = None,
    control: str | None = None,
    outcome: Outcome = "clicks",
    shares: Mapping[str, float] | None = None,
    config: Config = None,
    **options: Any,
) -> ExperimentEstimate:
    """Compare the arms in ``log``, with a verdict on ``outcome``.

    ``experiment`` is the name under which it was served: by default, that of the latest.
    ``control`` is by default the arm of that name, or else the first by name. ``shares`` are the
    weights that the arms were meant to have: by default the service's, or else equal ones.
    ``model`` supplies its catalogue's margins, for items that the log has none for.
    """
    shared.one_of("outcome", outcome, OUTCOMES)
    settings = resolve(config, options)
    searches = log if isinstance(log, Searches) else read_searches(log, settings.reading)
    shown = searches.impressions if model is None else model.listed.complete(searches.impressions)
    lists, deal = lists_of(searches, experiment)
    lists = with_outcomes(lists, searches, shown, settings.policy)
    visitors = by_visitor(lists)
    plan = _planned_shares(visitors, shares or deal.shares)
    control = control or ("control" if "control" in plan else next(iter(plan)))
    shared.one_of("control", control, tuple(plan))
    measured = [each for each in OUTCOMES if each == outcome or lists[each].abs().sum()]
    if lists[outcome].is_null().all():
        raise shared.unknown_outcome(outcome)

    bootstrap = Bootstrap(visitors["visitor"].to_numpy(), settings.training.seed)
    arms = {
        name: _arm(visitors, name, control, plan[name], measured, bootstrap)
        for name in dict.fromkeys([control, *plan])
    }
    crossovers, p_value = in_several_arms(visitors, "visitor"), _assignment_p_value(arms)
    reasons = _doubts(visitors, arms, outcome, p_value, crossovers)
    verdicts = [_finding(name, arms[name], control, outcome) for name in arms if name != control]
    notes = [
        "Intervals are clustered by visitor. They hold for one reading at a time fixed beforehand: "
        "stopping as soon as one excludes zero raises false alarms, and so does each further arm.",
        *_limits(lists, measured),
    ]
    if "revenue" in measured and shown["bid"].is_not_null().any():
        notes.append(shared.FIXED_BIDS)
    refusal = Finding("This log cannot support a verdict.", " ".join(reasons), "bad")
    return ExperimentEstimate(
        findings=[refusal] if reasons else verdicts,
        notes=notes,
        simulated=is_simulated(searches.impressions["item_id"]),
        experiment=deal.experiment,
        outcome=outcome,
        control=control,
        arms=arms,
        assignment_p_value=p_value,
        visitors_in_several_arms=crossovers,
        reliable=not reasons,
    )


def _planned_shares(visitors: pl.DataFrame, weights: Mapping[str, float]) -> dict[str, float]:
    seen = visitors["arm"].unique().to_list()
    if not all(0 <= weight < np.inf for weight in weights.values()):
        raise SettingsError("An arm's share is a number of at least 0, as in --share control=9.")
    planned = {name: weight for name, weight in weights.items() if weight} or dict.fromkeys(seen, 1)
    if unplanned := sorted(set(seen) - set(planned)):
        raise DataError(
            f"The log has arms with no planned share: {unplanned[:5]}. Read the files of one "
            "experiment only, or give every arm's --share NAME=WEIGHT."
        )
    if not 2 <= len(planned) <= MOST_ARMS:
        raise DataError(
            f"An experiment has 2 to {MOST_ARMS} arms, and this log has {len(planned):,}. "
            "Check its arm column."
        )
    return {name: planned[name] / sum(planned.values()) for name in sorted(planned)}


def _arm(
    visitors: pl.DataFrame,
    name: str,
    control: str,
    share: float,
    outcomes: list[Outcome],
    bootstrap: Bootstrap,
) -> ArmResult:
    own, theirs = visitors.filter(arm=name), visitors.filter(arm=control)
    result = ArmResult(
        visitors=own.height,
        lists=int(own["lists"].sum()),
        planned_share=share,
        outcomes={},
        changes={},
    )
    for outcome in outcomes:
        amounts = visitors[outcome].to_numpy()
        result.outcomes[outcome] = bootstrap.mean(amounts, (visitors["arm"] == name).to_numpy())
        if name != control:
            known = (arm[outcome].drop_nulls().to_numpy() for arm in (own, theirs))
            result.changes[outcome] = relative_change(*known)
    return result


def _limits(lists: pl.DataFrame, measured: list[Outcome]) -> Iterator[str]:
    """What the comparison leaves out or blurs."""
    if recent := lists[measured[-1]].null_count():
        yield f"Of {lists.height:,} lists, {recent:,} are too recent to count for {measured[-1]}."
    if users := in_several_arms(lists, "user_id"):
        yield (
            f"{users:,} users met several arms. A session that begins signed out is dealt on its "
            "own, so an effect that outlasts a session is understated."
        )


def _assignment_p_value(arms: dict[str, ArmResult]) -> float:
    from scipy.special import chdtrc

    seen = np.array([arm.visitors for arm in arms.values()])
    planned = np.array([arm.planned_share for arm in arms.values()]) * seen.sum()
    return float(chdtrc(len(arms) - 1, np.sum((seen - planned) ** 2 / planned)))


def _doubts(
    rows: pl.DataFrame,
    arms: dict[str, ArmResult],
    outcome: Outcome,
    p_value: float,
    crossovers: int,
) -> list[str]:
    visitors = rows["visitor"].n_unique()
    reasons = []
    if p_value < UNEQUAL_BELOW:
        dealt = "; ".join(
            f"{name} has {arm.visitors / visitors:.1%} against a planned {arm.planned_share:.1%}"
            for name, arm in arms.items()
        )
        reasons.append(
            f"Assignment is unequal: of the visitors, {dealt}. Look for lists that one arm fails "
            "to log, or give the true weights with --share."
        )
    if crossovers > MOST_CROSSOVERS * visitors:
        reasons.append(
            f"{crossovers:,} of {visitors:,} visitors were in several arms. Check that a "
            "visitor keeps their arm, even on signing in."
        )
    positives = rows.filter(pl.col(outcome) != 0)["arm"]
    if thin := [name for name in arms if (positives == name).sum() < LEAST_POSITIVES]:
        reasons.append(
            f"Fewer than {LEAST_POSITIVES} visitors have {outcome} in {', '.join(thin)}. "
            "Let the experiment run longer."
        )
    elif any(np.isnan(arm.changes[outcome].low) for arm in arms.values() if arm.changes):
        reasons.append("An arm's revenue is not clearly above zero, so no ratio can be judged.")
    return reasons


def _finding(name: str, arm: ArmResult, control: str, outcome: Outcome) -> Finding:
    change = arm.changes[outcome]
    detail = f"The change per visitor is {change:+.1%}."
    if change.sign == 0:
        return Finding(f"No clear difference in {outcome} between {name} and {control}.", detail)
    if change.sign > 0:
        return Finding(f"{name} has more {outcome} than {control}.", detail, "good")
    fewer = "less" if outcome == "revenue" else "fewer"
    return Finding(f"{name} has {fewer} {outcome} than {control}.", detail, "bad")
