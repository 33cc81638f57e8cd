"""The second step of training: what held-out visitors decide, and then the trees themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.ranker.boosting import MAX_TREES, Boosting, tree_parameters
from tripfit.ranker.calibration import Calibration
from tripfit.ranker.forest import Forest
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.linear import Linear, fit_linear
from tripfit.ranker.logit import Choices
from tripfit.ranker.planning import Plan

HELD_OUT = 0.2
#: With fewer clicked lists than this there are no trees, and nothing is held out.
MIN_LISTS = 100
#: The most rows of the linear fit, and of the trial that counts the trees.
LINEAR_ROWS = 300_000
TRIAL_ROWS = 1_000_000


@dataclass(frozen=True)
class Recipe:
    """Everything about the score but the trees."""

    linear: Linear
    trees: int
    calibration: Calibration
    #: Whether every list in the log had a click.
    given_click: bool


def choose_recipe(plan: Plan, lessons: Lessons) -> Recipe:
    """Try the training on most visitors, to count the trees and to calibrate on the others."""
    lists = int(lessons.instructive.sum())
    linear = _fit_linear(plan, lessons)
    trial = lessons.at_most(TRIAL_ROWS)
    held = trial.luck > np.quantile(trial.luck, 1 - HELD_OUT)
    if min(trial.instructive[held].sum() / HELD_OUT, trial.instructive[~held].sum()) < MIN_LISTS:
        trees, held_out, scores = 0, lessons, linear.predict(lessons.features)
    else:
        held_out = trial.select(held)
        trees, scores = _try(plan, trial.select(~held & trial.instructive), held_out, lists)
        # More data bears more trees.
        trees = min(round(trees * (lists / trial.instructive[~held].sum()) ** 0.5), MAX_TREES)
    return Recipe(
        linear=linear,
        trees=plan.settings.trees or trees,
        calibration=Calibration.fit(scores, held_out, plan.bias),
        given_click=bool((lessons.count(lessons.clicked) > 0).mean() > 0.95),
    )


def grow_forest(
    plan: Plan, recipe: Recipe, lessons: Lessons, lists: int | None = None, **network: Any
) -> Forest | None:
    """Grow the recipe's trees.

    A cluster's workers each pass their own lessons, the clicked ``lists`` of all of them together,
    and LightGBM's ``network`` parameters.
    """
    if not recipe.trees:
        return None
    lessons = lessons.select(lessons.instructive)
    boosting = _boosting(plan, lessons, recipe.linear, lists or len(lessons.lengths), network)
    booster = boosting.run(recipe.trees)
    forest = Forest.from_booster(booster)
    booster.free_network()
    return forest


def _try(plan: Plan, taught: Lessons, held_out: Lessons, lists: int) -> tuple[int, Doubles]:
    linear = _fit_linear(plan, taught)
    return _boosting(plan, taught, linear, lists, {}).run_until_stale(
        held_out.features,
        _choices(plan, held_out),
        linear.predict(held_out.features),
        plan.settings.trees or MAX_TREES,
    )


def _boosting(
    plan: Plan, lessons: Lessons, linear: Linear, lists: int, network: dict[str, Any]
) -> Boosting:
    parameters = tree_parameters(lists, plan.settings.seed) | network
    base, columns = linear.predict(lessons.features), plan.describer.columns
    return Boosting(lessons.features, _choices(plan, lessons), base, columns, parameters)


def _fit_linear(plan: Plan, lessons: Lessons) -> Linear:
    lessons = lessons.at_most(LINEAR_ROWS, lessons.instructive)
    return fit_linear(lessons.features, _choices(plan, lessons), plan.describer.named_columns)


def _choices(plan: Plan, lessons: Lessons) -> Choices:
    return Choices(lessons.lengths, lessons.gains(), lessons.log_exposure(plan.bias))
