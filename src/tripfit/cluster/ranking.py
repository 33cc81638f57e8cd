"""The steps of ``ranker.training``, each taken part by part."""

from dataclasses import dataclass

import polars as pl

from tripfit.cluster import trees
from tripfit.cluster.bookings import sample_travellers, table_of
from tripfit.cluster.job import Job
from tripfit.cluster.reading import Logs
from tripfit.cluster.scratch import Hand, Kept, Scratch
from tripfit.data.searches import join_logs
from tripfit.data.tables import Dataset, Searches, stack
from tripfit.ranker import planning, training
from tripfit.ranker.counts import Counts, added
from tripfit.ranker.ledger import Ledger
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.planning import Plan
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.recipe import choose_recipe
from tripfit.ranker.visitors import sample_visitors

#: One part's searches, and the bookings of its users.
_Part = tuple[Kept[Searches], Hand]


@dataclass(frozen=True)
class Replayed:
    """A log after feature replay."""

    plan: Plan
    counts: Counts
    #: Each part's clicked lists, with their number.
    lessons: dict[Kept[Lessons], int]
    #: Some visitors' lists, clicked or not.
    sample: Lessons


def survey(job: Job, logs: Logs, seed: int) -> Dataset:
    """The capped sample of whole visitors from which one machine would plan."""
    share = planning.MAX_BOOKING_ROWS / max(logs.bookings.rows, 1) if logs.bookings else 1.0
    drawn = job.map("Surveying searches", _draw, _parts(logs), _share(logs), share, seed)
    searches, bookings = zip(*drawn, strict=True)
    booked = stack(bookings) if logs.bookings else None
    return Dataset(booked, logs.catalog, join_logs(list(searches)), logs.catalog_given)


def replay(job: Job, logs: Logs, plan: Plan) -> Replayed:
    """Add up the item statistics of all parts, then replay each part on those same snapshots."""
    parts, shared_plan, total = _parts(logs), job.scratch.keep(plan), added([])
    for _, tally in job.each("Counting clicks", _tally, parts, shared_plan):
        total = added([total, tally])
    counts = Counts.of([total], plan.schedule)
    shared = (shared_plan, job.scratch.keep(counts), _share(logs), job.scratch)
    replayed = job.map("Replaying searches", _replay, parts, *shared)
    lessons = {kept: lists for kept, lists, _ in replayed}
    return Replayed(plan, counts.final(), lessons, trees.joined([part[2] for part in replayed]))


def learn(job: Job, logs: Logs, replayed: Replayed) -> Ranker:
    """Choose the recipe here on the sample, and grow its trees on all the workers' rows."""
    plan, shared_plan = replayed.plan, job.scratch.keep(replayed.plan)
    recipe = choose_recipe(plan, replayed.sample)
    forest = trees.grow(job, shared_plan, recipe, replayed.lessons)
    ledger = Ledger.concat(job.map("Filing bookings", _ledger, _parts(logs), shared_plan))
    trained = training.finish(plan, recipe, forest, replayed.counts, ledger, replayed.sample)
    return Ranker(**trained._asdict())


def _parts(logs: Logs) -> list[_Part]:
    searches = logs.searches.parts if logs.searches else []
    bookings = logs.bookings.parts if logs.bookings else [[] for _ in searches]
    return list(zip(searches, bookings, strict=True))


def _share(logs: Logs) -> float:
    return training.MAX_ROWS / max(logs.searches.impressions if logs.searches else 0, 1)


def _draw(
    part: _Part, of_visitors: float, of_travellers: float, seed: int
) -> tuple[Searches, pl.DataFrame]:
    searches = sample_visitors(part[0].load(), of_visitors, seed)
    return searches, sample_travellers(table_of(part[1]), of_travellers, seed)


def _tally(part: _Part, plan: Kept[Plan]) -> pl.DataFrame:
    return plan.cached().tally(part[0].load(), table_of(part[1]))


def _replay(
    part: _Part, plan: Kept[Plan], counts: Kept[Counts], share: float, scratch: Scratch
) -> tuple[Kept[Lessons], int, Lessons]:
    searches = part[0].load()
    lessons = plan.cached().lessons(searches, table_of(part[1]), counts.cached())
    training.tell_of(searches, lessons)
    clicked = lessons.select(lessons.instructive)
    return scratch.keep(clicked), len(clicked.lengths), lessons.select(lessons.luck < share)


def _ledger(part: _Part, plan: Kept[Plan]) -> Ledger:
    return plan.cached().ledger(table_of(part[1]))
