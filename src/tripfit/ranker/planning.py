"""The first step of training: all that must be agreed before any part of a log is replayed."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from tripfit.budget.fitting import fit_prior
from tripfit.budget.prior import Prior
from tripfit.data.arrays import Floats
from tripfit.data.tables import ACTIONS, BOOKINGS, IMPRESSIONS, LISTS, Dataset, Searches
from tripfit.data.vocabulary import stable_keys
from tripfit.ranker.additive import PRIOR_WEIGHTS
from tripfit.ranker.affinity import Affinity
from tripfit.ranker.attributes import find_attributes
from tripfit.ranker.counts import Counts, Schedule, tally
from tripfit.ranker.describer import Describer, possible_columns
from tripfit.ranker.examination import FLAT, fit_examination, positions_differ, usual_curve
from tripfit.ranker.features.tables import NORM
from tripfit.ranker.ledger import Ledger
from tripfit.ranker.lessons import Lessons, learn_from
from tripfit.ranker.shelf import Shelf, logs_of, usable_catalog
from tripfit.ranker.visitors import draw, sample_visitors, session_owners, visitors_of
from tripfit.recommender.links import offsets_of
from tripfit.settings import TrainSettings

#: The least that the first replay reads. It finds the examination curve and the useful columns.
SURVEY_ROWS, SURVEY_CLICKS = 150_000, 2_000
#: The bookings from which the budget's prior and the item vectors are learned.
MAX_BOOKING_ROWS = 2_000_000

NO_SEARCHES = Searches(LISTS.to_frame(), IMPRESSIONS.to_frame(), ACTIONS.to_frame())


@dataclass(frozen=True)
class Plan:
    """The size of this does not depend on the length of the log."""

    #: With the counts of the sample, and no bookings.
    describer: Describer
    schedule: Schedule
    examination: Floats
    #: The curve that is taken out of the clicks in training: flat if position is a feature.
    bias: Floats
    settings: TrainSettings

    @property
    def corrected(self) -> bool:
        """Whether position is taken out of the clicks."""
        return bool((self.bias < 1).any())

    def tally(self, searches: Searches, bookings: pl.DataFrame | None) -> pl.DataFrame:
        """The item statistics of a part of the log. ``Counts.of`` adds the parts up."""
        curve = self.examination if self.settings.correct_position else FLAT
        shelf, unit = self.describer.shelf, self.describer.unit
        return tally(searches, bookings, self.schedule, shelf, curve, unit)

    def ledger(self, bookings: pl.DataFrame | None, taught: Searches | None = None) -> Ledger:
        return Ledger.of(bookings, self.describer.unit, self.schedule.timed, taught)

    def lessons(self, searches: Searches, bookings: pl.DataFrame | None, counts: Counts) -> Lessons:
        """The training rows of a part of the log, given at least its own travellers' bookings."""
        ledger = self.ledger(bookings, searches)
        describer = structs.replace(self.describer, counts=counts, ledger=ledger)
        return learn_from(searches, describer, self.schedule, self.settings.seed)

    def final_describer(self, counts: Counts, ledger: Ledger) -> Describer:
        """What the trained ranker keeps."""
        affinity = self.describer.affinity.final()
        return structs.replace(
            self.describer, counts=counts.final(), ledger=ledger, affinity=affinity
        )


def blank_plan(dataset: Dataset, settings: TrainSettings) -> Plan:
    """A plan with every possible column and the usual examination curve."""
    searches = dataset.searches or NO_SEARCHES
    bookings = BOOKINGS.to_frame() if dataset.bookings is None else dataset.bookings
    share = MAX_BOOKING_ROWS / max(bookings.height, 1)
    bookings = bookings.with_columns(visitor=stable_keys(bookings["user_id"]))
    bookings = bookings.filter(draw(bookings["visitor"].to_numpy(), settings.seed) < share)
    catalog = usable_catalog(dataset)
    prices = pl.concat([table["price"] for table in (searches.impressions, catalog, bookings)])
    unit = prices.filter(prices > 0).quantile(0.5, "lower") or 1.0

    attributes = find_attributes(searches, catalog)
    shelf = Shelf.of(catalog, [one for one in attributes if one.name in catalog.columns], unit)
    schedule = Schedule.of(searches.lists)
    columns = possible_columns(attributes, shelf.tag_names)
    describer = Describer(
        unit=unit,
        prior=_budget_prior(searches, bookings, shelf, unit),
        attributes=attributes,
        shelf=shelf,
        counts=Counts.of([], schedule),
        ledger=Ledger.of(None, unit, schedule.timed),
        affinity=_affinity(searches, bookings, settings.seed),
        names=[
            name for name, one in columns.items() if settings.use_budget or one.term != "budget"
        ],
        typical={},
    )
    return Plan(describer, schedule, usual_curve(), FLAT, settings)


def make_plan(sample: Dataset, settings: TrainSettings) -> Plan:
    """Plan from a sample of whole visitors, in which some list has a click."""
    searches, plan = sample.searches or NO_SEARCHES, blank_plan(sample, settings)
    counts = Counts.of([plan.tally(searches, sample.bookings)], plan.schedule)
    clicks = int(searches.impressions["clicked"].sum())
    share = max(SURVEY_ROWS / searches.impressions.height, SURVEY_CLICKS / max(clicks, 1))
    lessons = plan.lessons(
        sample_visitors(searches, share, settings.seed + 1), sample.bookings, counts
    )
    lessons = lessons.select(lessons.instructive)
    columns = plan.describer.named_columns
    examination = fit_examination(lessons, columns)
    corrected = settings.correct_position and positions_differ(lessons)
    return replace(
        plan,
        describer=_narrowed(plan.describer, lessons.features),
        examination=examination,
        bias=examination if corrected else FLAT,
    )


def _narrowed(describer: Describer, features: Floats) -> Describer:
    """Keep the columns that vary, and note a typical value of those that are never missing."""
    names, typical = [], {}
    for (name, column), values in zip(describer.named_columns.items(), features.T, strict=True):
        if name in PRIOR_WEIGHTS or not np.array_equal(values[1:], values[:-1], equal_nan=True):
            names.append(name)
            if values.size and not column.categorical and not np.isnan(values).any():
                typical[name] = float(np.median(values))
    return structs.replace(describer, names=names, typical=typical)


def _budget_prior(searches: Searches, bookings: pl.DataFrame, shelf: Shelf, unit: float) -> Prior:
    """The population's budget in ``unit``, from bookings or, where few have prices, from clicks."""
    lists = searches.lists.select("list_id").with_columns(
        visitor=visitors_of(searches.lists, session_owners(searches))
    )
    shown = searches.impressions.select("list_id", "item_id", "price", "days", "clicked")
    log_prices = pl.lit(pl.Series(logs_of(shown["price"], unit), dtype=pl.Float64)).fill_nan(None)
    clicks = (
        shown.with_columns(norm=log_prices)
        .with_columns(pl.col("norm").mean().over("list_id"))
        .filter("clicked")
        .join(lists, on="list_id")
    )
    booked = bookings["price"].count() >= max(clicks["price"].count() / 10, 1)
    choices = bookings.with_columns(norm=None) if booked else clicks
    choices = choices.sort("visitor", "item_id", "price", "days", "norm")
    if not booked:
        choices = choices.filter(pl.struct("visitor", "item_id").is_first_distinct())
    listed = np.append(shelf.costs[:, NORM], np.nan)[shelf.rows(stable_keys(choices["item_id"]))]
    norms = np.where(np.isnan(listed), choices["norm"].cast(pl.Float64).to_numpy(), listed)
    offsets = offsets_of(np.unique(choices["visitor"].to_numpy(), return_counts=True)[1])
    prices, days = np.exp(logs_of(choices["price"], unit)), np.exp(logs_of(choices["days"]))
    return fit_prior(offsets, prices, days, norms.astype(np.float32))


def _affinity(searches: Searches, bookings: pl.DataFrame, seed: int) -> Affinity:
    touches = searches.actions.filter(pl.col("item_id").is_not_null())
    visitors = [visitors_of(touches, session_owners(searches)), bookings["visitor"].to_numpy()]
    items = stable_keys(pl.concat([touches["item_id"], bookings["item_id"]]))
    return Affinity.fit(np.concatenate(visitors), items, seed)
