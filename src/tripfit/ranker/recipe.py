"""The second step of training: what held-out visitors decide, and then the trees themselves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.ranker.additive import Additive, Design
from tripfit.ranker.boosting import MAX_TREES, Boosting, tree_parameters
from tripfit.ranker.calibration import Calibration
from tripfit.ranker.forest import Forest
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.logit import Choices, fit_choices
from tripfit.ranker.planning import Plan
from tripfit.ranker.precedent import Precedent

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
    #: An earlier ranker's order, if it is followed. ``additive`` includes it.
    precedent: Precedent | None
    trees: int
    calibration: Calibration
    #: Whether every list in the log had a click.
    given_click: bool


@dataclass(frozen=True)
class _Lines:
    """The additive score that the clicks alone give, and the precedent for it."""

    own: Additive
    precedent: Precedent | None

    @classmethod
    def fit(cls, plan: Plan, lessons: Lessons) -> _Lines:
        lessons = lessons.at_most(ADDITIVE_ROWS, lessons.instructive)
        choices = _choices(plan, lessons)
        design = Design(lessons.features, choices, plan.describer.named_columns)
        own = design.additive(fit_choices(design.terms, choices, design.centre, design.precision))
        return cls(own, Precedent.fit(lessons, design, choices, own) if plan.corrected else None)

    def following(self, weight: float) -> _Lines:
        followed = replace(self.precedent, weight=weight) if self.precedent and weight else None
        return _Lines(self.own, followed)

    def score(self, under_trees: bool) -> Additive:
        own = self.own.scaled(SHARE_UNDER_TREES) if under_trees else self.own
        return self.precedent.mixed(own) if self.precedent else own


def choose_recipe(plan: Plan, lessons: Lessons) -> Recipe:
    """Try the training on most visitors, to count the trees and to calibrate on the others."""
    lists = int(lessons.instructive.sum())
    lines, weight = _Lines.fit(plan, lessons), 0.0
    trial = lessons.at_most(TRIAL_ROWS)
    held = trial.luck > np.quantile(trial.luck, 1 - HELD_OUT)
    taught = trial.instructive & ~held
    if min(trial.instructive[held].sum() / HELD_OUT, taught.sum()) < MIN_LISTS:
        trees, held_out = (plan.settings.trees or 0) if lists else 0, lessons
        scores = lines.own.predict(lessons.features)
        under_trees = False
    else:
        held_out = trial.select(held)
        weight, trees, scores = _try(plan, trial.select(taught), held_out, lists)
        # More data bears more trees.
        trees = plan.settings.trees or min(round(trees * (lists / taught.sum()) ** 0.5), MAX_TREES)
        under_trees = trees > 0
    lines = lines.following(weight)
    return Recipe(
        additive=lines.score(under_trees),
        precedent=lines.precedent,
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
    lists = lists or len(lessons.lengths)
    booster = _boosting(plan, lessons, recipe.additive, recipe.precedent, lists, network).run(
        recipe.trees
    )
    forest = Forest.from_booster(booster)
    booster.free_network()
    return forest


def _try(plan: Plan, taught: Lessons, held_out: Lessons, lists: int) -> tuple[float, int, Doubles]:
    """The precedent's weight, the best number of trees, and the held-out scores with them."""
    lines, choices = _Lines.fit(plan, taught), _choices(plan, held_out)
    weight = lines.precedent.due_weight(held_out, lines.own, lists) if lines.precedent else 0.0
    lines = lines.following(weight)
    alone, base = lines.score(under_trees=False).predict(held_out.features), lines.score(True)
    trees, scores = _boosting(plan, taught, base, lines.precedent, lists, {}).run_until_stale(
        held_out.features,
        choices,
        base.predict(held_out.features),
        plan.settings.trees or MAX_TREES,
    )
    # Trees mostly help, and a few hundred lists cannot show it: drop them only for a clear loss.
    harm = choices.loss(choices.shares(scores)) / choices.loss(choices.shares(alone)) - 1
    if plan.settings.trees or (trees and harm < 0.01):
        return weight, trees, scores
    return weight, 0, alone


def _boosting(
    plan: Plan,
    lessons: Lessons,
    additive: Additive,
    precedent: Precedent | None,
    lists: int,
    network: dict[str, Any],
) -> Boosting:
    parameters = tree_parameters(lists, plan.settings.seed) | network
    choices = _choices(plan, lessons)
    if precedent:
        choices = precedent.taught(lessons, choices)
        parameters["learning_rate"] /= 1 - precedent.weight  # steadier gains bear longer steps
    base, columns = additive.predict(lessons.features), plan.describer.columns
    return Boosting(lessons.features, choices, base, columns, parameters)


def _choices(plan: Plan, lessons: Lessons) -> Choices:
    return Choices(lessons.lengths, lessons.gains(), lessons.log_exposure(plan.bias))
