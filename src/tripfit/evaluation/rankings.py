"""Rankers side by side, on the lists that they were not shown."""

import time
from collections.abc import Mapping

import polars as pl

from tripfit import metrics
from tripfit.data.arrays import Bools, Doubles
from tripfit.data.tables import Searches
from tripfit.evaluation.holdout import SearchHoldout
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.results import (
    POPULAR,
    SHOWN,
    Calibration,
    Comparison,
    Split,
)
from tripfit.evaluation.search_trial import SearchTrial
from tripfit.ranker.ranker import Ranker
from tripfit.settings import ReadSettings, TrainSettings


def compare_rankers(
    holdout: SearchHoldout,
    rivals: Mapping[str, pl.DataFrame],
    plan: Plan,
    reading: ReadSettings,
    settings: TrainSettings,
) -> Comparison:
    """Train the ranker, and measure it, the order shown, popularity and the ``rivals`` alike."""
    start = time.perf_counter()
    ranker = Ranker.fit(holdout.training, None, settings)
    seconds = time.perf_counter() - start
    trial = SearchTrial(holdout.log, holdout.tested, plan.k, settings.seed)
    scored = ranker.score_searches(holdout.log, None).filter(trial.tested_rows)
    past = holdout.earlier.select(pl.col("labelled")).impressions

    clicks = trial.looked_up(past, "item_id", pl.sum("clicked"), 0)
    scores = {"auto": trial.as_served(scored["score"].to_numpy())}
    scores |= {name: trial.scores_from(table) for name, table in rivals.items()}
    scores |= {SHOWN: trial.shown, POPULAR: trial.as_served(clicks)}
    comparison = trial.compare(scores, holdout.split, [*rivals, SHOWN, POPULAR])
    comparison.slices += trial.item_slices(comparison, scores, past["item_id"].unique())
    comparison.training_seconds = {"auto": seconds}
    comparison.importances = ranker.importances()
    comparison.notes += _rules(holdout.log, reading)
    if trial.lists["sort"].count():
        comparison.notes.append("tripfit and popularity keep an order that the visitor chose.")

    clicked = trial.impressions["clicked"].to_numpy()
    predicted = scored["click_probability"].to_numpy()
    comparison.models["auto"].traits |= _probability_metrics(clicked, predicted)
    comparison.models[SHOWN].traits |= _probability_metrics(clicked, trial.position_rates(past))
    curve = metrics.calibration(clicked, predicted)
    comparison.calibration = Calibration(
        given_click=ranker.given_click,
        error=metrics.calibration_error(clicked, predicted),
        predicted=curve["predicted"].to_list(),
        observed=curve["observed"].to_list(),
    )
    return comparison


def compare_files(
    log: Searches, rivals: Mapping[str, pl.DataFrame], plan: Plan, seed: int
) -> Comparison:
    """Measure rankings that already exist, such as a challenge submission. Nothing is trained."""
    trial = SearchTrial(log, log.lists["labelled"], plan.k, seed)
    scores = {name: trial.scores_from(table) for name, table in rivals.items()}
    split = Split(kind="file", training_rows=0, test_rows=trial.lists.height)
    return trial.compare(scores | {SHOWN: trial.shown}, split, [SHOWN])


def _probability_metrics(clicked: Bools, predicted: Doubles) -> dict[str, float]:
    measures = (metrics.auc, metrics.log_loss, metrics.rmse)
    return {measure.__name__: measure(clicked, predicted) for measure in measures}


def _rules(log: Searches, reading: ReadSettings) -> list[str]:
    """trivago's figures mean nothing unless it is said when its lists are ranked."""
    if reading.challenge:
        return ["Challenge rules: each list is ranked at its click, after its page was browsed."]
    if "current_filters" in log.lists.columns or log.lists["clickout_step"].count():
        return ["Each trivago list is ranked at page draw, before that page was browsed."]
    return []
