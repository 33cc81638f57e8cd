"""Recommenders side by side, on the bookings that they were not shown."""

import time
from collections.abc import Mapping

import numpy as np
import polars as pl
from msgspec.structs import replace

from tripfit import metrics
from tripfit.data.tables import Dataset
from tripfit.evaluation import budgets
from tripfit.evaluation.booking_trial import SAMPLE, BookingTrial, Lists
from tripfit.evaluation.holdout import BookingHoldout
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.results import POPULAR, Agreement, Comparison
from tripfit.evaluation.scoreboard import defined_mean
from tripfit.recommender.recommender import Recommender
from tripfit.settings import TrainSettings


def compare_recommenders(
    holdout: BookingHoldout, rivals: Mapping[str, pl.DataFrame], plan: Plan, settings: TrainSettings
) -> Comparison:
    """Train each model, and measure it, popularity and the user's ``rivals`` alike."""
    trial = BookingTrial.of(holdout, rivals, plan, settings.seed)
    models, seconds = train_all(holdout.training, plan, settings)
    first = next(iter(models))
    lists = {name: trial.lists_of(model) for name, model in models.items()}
    lists |= {name: trial.lists_from(table) for name, table in rivals.items()}
    lists[POPULAR] = lists.pop(POPULAR)

    board = trial.scoreboard(trial.targets, [*rivals, POPULAR])
    values = {name: trial.targets.measure(own) for name, own in lists.items()}
    beliefs = models[first].budgets()
    segmented = budgets.with_segments(beliefs)
    theirs = trial.beside_travellers(segmented.select("user_id", "segment", "price_high"))
    scored = board.score(values)
    for name, own in lists.items():
        scored[name].unanswered = int((own[:, 0] < 0).sum())
        scored[name].traits = trial.traits(own, lists[POPULAR], theirs["price_high"].to_numpy())
    items = trial.shop.table
    earlier, later = budgets.priced(trial.history, items), budgets.priced(trial.test, items)
    return Comparison(
        task="bookings",
        split=holdout.split,
        lead=board.lead,
        k=plan.k,
        baselines=list(board.baselines),
        evaluated=len(trial.targets.travellers),
        excluded={"repeat an earlier booking": trial.test.height - trial.wanted.height},
        models=scored,
        slices=[
            *board.slices("History", trial.history_bands(), values),
            *trial.item_slices(board, lists),
            *board.slices("Budget", budgets.members(theirs["segment"]), values),
            *trial.local_slice(models),
        ],
        agreement=[_agreement(lists, other) for other in list(lists)[1:]],
        training_seconds=seconds,
        notes=trial.notes(),
        budget=budgets.check_budgets(beliefs, earlier, later, settings.seed),
        segments=budgets.profile(segmented, earlier, items),
    )


def train_all(
    training: Dataset, plan: Plan, settings: TrainSettings
) -> tuple[dict[str, Recommender], dict[str, float]]:
    """The models asked for and then popularity, and the seconds that each took."""
    names = [name for name in plan.models or ("auto",) if name != POPULAR]
    models: dict[str, Recommender] = {}
    seconds = {}
    for name in dict.fromkeys([*names, POPULAR]):
        start, chosen = time.perf_counter(), replace(settings, model=name)
        if first := next(iter(models.values()), None):  # It has the tables that they all share.
            models[name] = Recommender.fit_ledger(first.shelf, first.ledger, chosen)
        else:
            models[name] = Recommender.fit(training, chosen)
        seconds[name] = time.perf_counter() - start
    return models, seconds


def _agreement(lists: Lists, other: str) -> Agreement:
    """Spearman's correlation is over the items that two lists share."""
    model = next(iter(lists))
    step = 1 + lists[model].size * lists[model].shape[1] // (100 * SAMPLE)
    ours, theirs = lists[model][::step], lists[other][::step]
    row, our_place, their_place = np.nonzero(
        (ours[:, :, None] == theirs[:, None]) & (ours >= 0)[:, :, None]
    )
    shared = np.bincount(row, minlength=len(ours))
    return Agreement(
        model=model,
        other=other,
        jaccard=defined_mean(metrics.jaccard(ours, theirs)),
        spearman=defined_mean(metrics.spearman(our_place, their_place, shared)),
    )
