"""What another policy would have got, estimated from a log: an offline A/B test."""

import math
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import polars as pl
from msgspec.structs import replace

from tripfit.data.arrays import Doubles
from tripfit.data.searches import read_searches
from tripfit.data.simulated import is_simulated
from tripfit.data.sources import Source
from tripfit.data.tables import IMPRESSIONS, Searches
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import Estimate, Outcome
from tripfit.evaluation.offpolicy_estimators import (
    WeightedLog,
    doubts,
    effective_size,
    estimates,
    is_unexplored,
)
from tripfit.evaluation.results import Finding
from tripfit.market.policy import Policy
from tripfit.metrics import Interval
from tripfit.model.options import Config, resolve
from tripfit.progress import notices

if TYPE_CHECKING:
    from tripfit.model.model import Model

Weights = Literal["propensity", "position"]

LABELS = {
    "logged": "The log's own policy",
    "ips": "IPS",
    "snips": "Self-normalised",
    "clipped": "Clipped",
    "doubly_robust": "Doubly robust",
}
_ASSUMPTIONS = {
    "propensity": "An item's outcome is taken to depend on its position, not on its neighbours.",
    "position": "An item's outcome is taken to be proportional to the model's examination curve. "
    "The intervals leave out that curve's own error.",
}
_SAME_OFFERS = (
    "This compares orders alone: a log has only the offers that were chosen, so the worth of "
    "max_offer_markup needs an online experiment."
)


class PolicyEstimate(Estimate, kw_only=True):
    """The outcome per item shown under the other policy."""

    outcome: Outcome
    weights: Weights
    rows: int
    lists: int
    ips: float
    snips: float
    clipped: float
    doubly_robust: float
    logged: float
    #: Of those five; of ``change`` (doubly robust less logged); of ``support``, the share of
    #: the other policy's choices that the log covers; and of ``changes_covered``, that share among
    #: the choices in which the two policies differ.
    intervals: dict[str, Interval]
    clip: float
    effective_sample_size: float
    reliable: bool
    verdict: Literal["better", "worse", "unclear"] | None

    def table(self) -> pl.DataFrame:
        rows = [
            (label, f"{each.value:.4g}", f"{each.low:.4g} to {each.high:.4g}")
            for name, label in LABELS.items()
            for each in [self.intervals[name]]
        ]
        header = ["Estimate", f"{self.outcome.capitalize()} per item shown", "95% interval"]
        return pl.DataFrame(rows, schema=header, orient="row")

    def checks(self) -> list[str]:
        checks = [
            f"The effective sample size is {self.effective_sample_size:,.0f} of {self.rows:,} "
            f"rows. The clipped estimate holds weights to {self.clip:.3g}."
        ]
        if self.weights == "propensity":
            checks.append(
                f"The mean weight is {self.intervals['support']:.2f}. It is 1 where the log could "
                "have made every choice of the other policy."
            )
        return checks


def estimate_policy(
    log: Source | Searches,
    model: Model | None = None,
    *,
    uniform: bool = False,
    outcome: Outcome = "clicks",
    weights: Weights = "propensity",
    clip: float | None = None,
    config: Config = None,
    **options: Any,
) -> PolicyEstimate:
    """Estimate what another policy would have got on the lists in ``log``.

    The other policy is ``model`` under the ``policy`` of the settings; or the ``uniform`` one; or
    else the log's ``target_propensity`` column. ``weights="position"`` trusts the model's
    examination curve in place of propensities, and so needs no exploration. ``clip`` bounds the
    clipped estimate's weights, by default at the square root of the number of rows.
    """
    shared.one_of("outcome", outcome, shared.OUTCOMES)
    shared.one_of("weights", weights, get_args(Weights))
    if clip is not None and not clip > 0:
        raise SettingsError("clip is the largest weight allowed: give a number above 0.")
    if model is None and weights == "position":
        raise SettingsError("Weights by position need an examination curve: give --model.")
    if model is not None and uniform:
        raise SettingsError("Name one other policy: --model or --uniform.")
    settings = resolve(config, options, reading=model.reading if model else None)
    searches = log if isinstance(log, Searches) else read_searches(log, settings.reading)

    rows, limits = searches.impressions.select(*IMPRESSIONS), list[str]()
    if model is not None:
        rows, limits = _scored(model, searches)
    rows = shared.with_lists(
        rows,
        searches,
        visitor=shared.visitors(),
        known=shared.known(searches, outcome),
        keep_order=pl.col("sort").is_not_null(),
    )
    rows = _shown(shared.only_known(rows, outcome))
    rows = rows.with_columns(outcome=shared.amount(outcome, settings.policy))
    if model is None:
        weighted = _by_column(rows, uniform)
    else:
        weighted = _by_model(rows, model, settings.policy, outcome, weights)

    clip = clip or math.sqrt(rows.height)
    intervals = estimates(weighted, clip, settings.training.seed)
    reasons = doubts(weighted, intervals)
    if model and is_unexplored(intervals):
        reasons.append("--weights position answers for any order, by trusting a position model.")
    if reasons and searches.lists["arm"].drop_nulls().n_unique() > 1:
        reasons.append("To compare the arms that were served, use `tripfit estimate ab`.")
    finding = _finding(intervals, outcome, reasons)
    if model and settings.policy.max_offer_markup:
        finding = replace(finding, detail=f"{finding.detail} {_SAME_OFFERS}")
    notes = [_ASSUMPTIONS[weights], *limits]
    if outcome == "revenue" and rows["bid"].is_not_null().any():
        notes.append(shared.FIXED_BIDS)
    if model is not None:
        notes.append("The model must not have been trained on this log, or it flatters itself.")
    return PolicyEstimate(
        findings=[finding],
        notes=notes,
        simulated=is_simulated(rows["item_id"]),
        outcome=outcome,
        weights=weights,
        rows=rows.height,
        lists=rows["list_id"].n_unique(),
        **{name: intervals[name].value for name in LABELS},
        intervals=intervals,
        clip=clip,
        effective_sample_size=effective_size(weighted.weight),
        reliable=not reasons,
        verdict=None if reasons else ("unclear", "better", "worse")[intervals["change"].sign],
    )


def _scored(model: Model, searches: Searches) -> tuple[pl.DataFrame, list[str]]:
    """The impressions that the model would order, and notes on the others."""
    from tripfit.model.batch import scored_impressions  # a log alone needs no compiled code

    is_ranked, notes = shared.ranked_lists(searches)
    rows = scored_impressions(model.ranker, model.recommender, searches).filter(is_ranked)
    if notes and rows.is_empty():
        raise DataError("The log has only recommendations. Compare those in an online experiment.")
    return model.listed.complete(rows), notes


def _shown(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the rows that had no position, unless the log has no positions at all."""
    hidden = rows["position"].null_count()
    if hidden in (0, rows.height):
        return rows
    notices.warning(f"Left out {hidden:,} items that were not shown: neither policy may use them.")
    return rows.drop_nulls("position")


def _by_column(rows: pl.DataFrame, uniform: bool) -> WeightedLog:
    """Without a model, the doubly robust estimate leans on each position's mean outcome."""
    if uniform:
        lengths = rows.select(pl.len().over("list_id")).to_series()
        choices = lengths.to_numpy() if lengths.max() != 1 else rows["item_id"].n_unique()
        target = np.ones(rows.height) / choices
    elif rows["target_propensity"].is_null().all():
        raise SettingsError(
            "Name the other policy: --model (with --config for its [policy]), --uniform, or a "
            "target_propensity column in the log."
        )
    else:
        target = _probabilities(rows, "target_propensity", zero=True)
    weight = target / _probabilities(rows, "propensity", zero=False)
    usual = shared.numbers(rows, pl.col("outcome").mean().over("position"))
    return WeightedLog(
        rows["visitor"].to_numpy(), rows["outcome"].to_numpy(), weight, weight, usual, usual
    )


def _by_model(
    rows: pl.DataFrame, model: Model, policy: Policy, outcome: Outcome, weights: Weights
) -> WeightedLog:
    from tripfit.market.table import ScoredLists

    if rows["position"].is_null().any():
        raise DataError("The log has no position column, so it does not say what was shown where.")
    lists = ScoredLists(rows, "list_id", model.ranker.examination)
    plan, fixed = lists.plan(policy), rows["keep_order"].to_numpy()
    as_shown = lists.attention_as_shown()
    attention = np.where(fixed, as_shown, plan.attention)  # a visitor's own order is no policy's
    if weights == "position":
        weight, support = attention / as_shown, np.ones(rows.height)
    else:
        target = np.where(fixed, 1.0, plan.chance_of_position)
        weight = support = target / _probabilities(rows, "propensity", zero=False)
    expected = shared.numbers(rows, shared.amount(outcome, policy, expected=True))
    return WeightedLog(
        visitor=rows["visitor"].to_numpy(),
        outcome=rows["outcome"].to_numpy(),
        weight=weight,
        support=support,
        predicted=expected * as_shown,
        direct=expected * attention,
    )


def _probabilities(rows: pl.DataFrame, name: str, *, zero: bool) -> Doubles:
    if rows[name].is_null().all():
        raise DataError(
            f"The log has no {name} column: the probability that its policy had of showing that "
            f'item at that position. If it has another name, give --column {name}="NAME".'
        )
    valid = rows[name].is_between(0, 1, closed="both" if zero else "right").fill_null(False)
    if not valid.all():
        bad = rows.filter(~valid).row(0, named=True)
        raise DataError(
            f"{name} must be {'at least' if zero else 'above'} 0 and at most 1, but is "
            f"{'missing' if bad[name] is None else bad[name]} for item {bad['item_id']!r} of list "
            f"{bad['list_id']!r}. Correct or remove such rows ({(~valid).sum():,} in all)."
        )
    return rows[name].to_numpy()


def _finding(intervals: dict[str, Interval], outcome: Outcome, reasons: list[str]) -> Finding:
    if reasons:
        return Finding("This log cannot support a verdict.", " ".join(reasons), "bad")
    change, logged = intervals["change"], intervals["logged"].value
    detail = f"The change per item shown is {change:+.3g} on {logged:.3g} (doubly robust)."
    if change.sign == 0:
        return Finding(f"The log does not tell the two policies' {outcome} apart.", detail)
    if change.sign > 0:
        return Finding(f"The other policy would raise {outcome}.", detail, "good")
    return Finding(f"The other policy would lower {outcome}.", detail, "bad")
