"""From a search log to a learned score, in steps that a cluster can also take part by part.

    plan     from a sample of visitors               planning.make_plan
    counts   tallied on every part, then added       Plan.tally, Counts.of
    lessons  every part replayed on those counts     Plan.lessons
    recipe   from the sample's lessons               recipe.choose_recipe
    forest   from all lessons                        recipe.grow_forest

One machine takes them on one part, and past ``MAX_ROWS`` replays only the sample.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tripfit import progress
from tripfit.data.arrays import Floats
from tripfit.data.journal import counted
from tripfit.data.tables import Dataset, Searches
from tripfit.ranker.counts import Counts
from tripfit.ranker.examination import positions_differ
from tripfit.ranker.forest import Forest
from tripfit.ranker.learned import Learned
from tripfit.ranker.ledger import Ledger
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.planning import Plan, make_plan
from tripfit.ranker.recipe import Recipe, choose_recipe, grow_forest
from tripfit.ranker.visitors import MANY_LISTS, sample_visitors
from tripfit.settings import TrainSettings

#: The most impressions that one machine learns trees from. All of them count in item statistics.
MAX_ROWS = 2_000_000
IMPORTANCE_ROWS = 20_000


class Trained(NamedTuple):
    """The fields of a ``Ranker``."""

    scorer: Learned
    examination: Floats
    given_click: bool


def train(dataset: Dataset, searches: Searches, settings: TrainSettings) -> Trained:
    """Take every step here. Some list in ``searches`` has a click."""
    share = MAX_ROWS / searches.impressions.height
    if share < 1:
        progress.notices.info(
            f"The ranker's trees learn from {share:.0%} of the visitors, and its item statistics "
            "from all."
        )
    with progress.task("Surveying searches"):
        sample = sample_visitors(searches, share, settings.seed)
        plan = make_plan(replace(dataset, searches=sample), settings)
        counts = Counts.of([plan.tally(searches, dataset.bookings)], plan.schedule)
    lessons = plan.lessons(sample, dataset.bookings, counts)
    tell_of(sample, lessons)
    counts = counts.final()
    del sample
    recipe = choose_recipe(plan, lessons)
    lessons = lessons.select(lessons.instructive)
    forest = grow_forest(plan, recipe, lessons)
    return finish(plan, recipe, forest, counts, plan.ledger(dataset.bookings), lessons)


def tell_of(sample: Searches, lessons: Lessons) -> None:
    """Say which lists were left out of the lessons, and what they cannot teach."""
    if (skipped := int(sample.lists["labelled"].sum()) - len(lessons.lengths)) > 0:
        progress.notices.warning(
            f"The ranker left out {counted(skipped, 'list')} that had no items, or whose visitor "
            f"had seen over {MANY_LISTS} already and is taken for a robot."
        )
    if not positions_differ(lessons):
        progress.notices.info(
            "Lists were shown in the caller's order, so position cannot be told from merit. The "
            "ranker will stay near that order."
        )


def finish(
    plan: Plan,
    recipe: Recipe,
    forest: Forest | None,
    counts: Counts,
    ledger: Ledger,
    sample: Lessons,
) -> Trained:
    """Put the parts together, and measure on ``sample`` what the score relies on."""
    scorer = Learned(
        describer=plan.final_describer(counts, ledger),
        additive=recipe.additive,
        forest=forest,
        calibration=recipe.calibration,
        bias=plan.bias,
        importances={},
    )
    importances = _importances(scorer, sample.at_most(IMPORTANCE_ROWS, sample.instructive))
    return Trained(
        structs.replace(scorer, importances=importances), plan.examination, recipe.given_click
    )


def _importances(scorer: Learned, lessons: Lessons) -> dict[str, float]:
    """Each term's mean distance from its mean in the list, as a share of all terms'."""
    parts, names = scorer.contributions(lessons.features), np.array(scorer.term_names)
    list_of = np.repeat(np.arange(len(lessons.lengths)), lessons.lengths)
    spreads = {}
    for name in dict.fromkeys(scorer.term_names):
        term = parts[:, names == name].sum(axis=1)
        means = np.bincount(list_of, term) / lessons.lengths
        spreads[name] = float(np.abs(term - means[list_of]).sum())
    total = sum(spreads.values())
    ordered = sorted(spreads.items(), key=lambda pair: -pair[1])
    return {name: spread / total for name, spread in ordered if spread > 1e-9 * total}
