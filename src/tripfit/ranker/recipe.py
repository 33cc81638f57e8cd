"""The second step of training: what held-out visitors decide, and then the trees themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.ranker.additive import Additive, fit_additive
from tripfit.ranker.boosting import MAX_TREES, Boosting, tree_parameters
from tripfit.ranker.calibration import Calibration
from tripfit.ranker.forest import Forest
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.logit import Choices
from tripfit.ranker.planning import Plan

HELD_OUT = 0.2
#: With fewer clicked lists than this there are no trees, and nothing is held out.
MIN_LISTS = 100
#: Trees start from this much of the additive score, which leaves them room to do better.
SHARE_UNDER_TREES = 0.6
#: The most rows of the additive fit, and of the trial that counts the trees.
ADDITIVE_ROWS = 300_000
TRIAL_ROWS = 600_000


@dataclass(frozen=True)
class Recipe:
    """Everything about the score but the trees."""

    additive: Additive
    trees: int
    calibration: Calibration
    #: Whether every list in the log had a click.
    given_click: bool


def choose_recipe(plan: Plan, lessons: Lessons) -> Recipe:
    """Try the training on most visitors, to count the trees and to calibrate on the others."""
    lists = int(lessons.instructive.sum())
    additive = _fit_additive(plan, lessons)
    trial = lessons.at_most(TRIAL_ROWS)
    held = trial.luck > np.quantile(trial.luck, 1 - HELD_OUT)
    taught = trial.instructive & ~held
    if min(trial.instructive[held].sum() / HELD_OUT, taught.sum()) < MIN_LISTS:
        trees, held_out = (plan.settings.trees or 0) if lists else 0, lessons
        scores = additive.predict(lessons.features)
    else:
        held_out = trial.select(held)
        trees, scores = _try(plan, trial.select(taught), held_out, lists)
        # More data bears more trees.
        trees = plan.settings.trees or min(round(trees * (lists / taught.sum()) ** 0.5), MAX_TREES)
        additive = additive.scaled(SHARE_UNDER_TREES if trees else 1.0)
    return Recipe(
        additive=additive,
        trees=trees,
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
    boosting = _boosting(plan, lessons, recipe.additive, lists or len(lessons.lengths), network)
    booster = boosting.run(recipe.trees)
    forest = Forest.from_booster(booster)
    booster.free_network()
    return forest


def _try(plan: Plan, taught: Lessons, held_out: Lessons, lists: int) -> tuple[int, Doubles]:
    """The best number of trees, and the held-out scores with them."""
    additive, choices = _fit_additive(plan, taught), _choices(plan, held_out)
    alone = additive.predict(held_out.features)
    boosting = _boosting(plan, taught, additive.scaled(SHARE_UNDER_TREES), lists, {})
    trees, scores = boosting.run_until_stale(
        held_out.features, choices, SHARE_UNDER_TREES * alone, plan.settings.trees or MAX_TREES
    )
    # Trees mostly help, and a few hundred lists cannot show it: drop them only for a clear loss.
    harm = choices.loss(choices.shares(scores)) / choices.loss(choices.shares(alone)) - 1
    return (trees, scores) if plan.settings.trees or (trees and harm < 0.01) else (0, alone)


def _boosting(
    plan: Plan, lessons: Lessons, additive: Additive, lists: int, network: dict[str, Any]
) -> Boosting:
    parameters = tree_parameters(lists, plan.settings.seed) | network
    base, columns = additive.predict(lessons.features), plan.describer.columns
    return Boosting(lessons.features, _choices(plan, lessons), base, columns, parameters)


def _fit_additive(plan: Plan, lessons: Lessons) -> Additive:
    lessons = lessons.at_most(ADDITIVE_ROWS, lessons.instructive)
    return fit_additive(lessons.features, _choices(plan, lessons), plan.describer.named_columns)


def _choices(plan: Plan, lessons: Lessons) -> Choices:
    return Choices(lessons.lengths, lessons.gains(), lessons.log_exposure(plan.bias))
