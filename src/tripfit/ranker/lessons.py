"""Training rows: each list's features as they stood when it was shown, and what came of it."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl

from tripfit import progress
from tripfit.data.arrays import Bools, Doubles, Floats, Longs
from tripfit.data.tables import WHEN, Searches
from tripfit.kernels.threads import parallel_map
from tripfit.ranker.affinity import fold_of
from tripfit.ranker.counts import Schedule
from tripfit.ranker.describer import Describer
from tripfit.ranker.replay import Replay, shown_positions
from tripfit.ranker.visitors import (
    draw,
    rows_of,
    session_owners,
    teaching_lists,
    visitors_of,
)
from tripfit.recommender.links import offsets_of

#: A click counts 1, a booking this much more, and a view that led to no click this much.
BOOKING_BONUS, VIEW_GAIN = 3.0, 0.5
_BY_ROW = ("features", "positions", "propensities", "viewed", "clicked", "booked")


@dataclass(frozen=True)
class Lessons:
    """Lists in the log's order. The first six fields have a row per item, the rest per list."""

    features: Floats
    positions: Longs  # 0 for an item that was left out
    propensities: Floats
    viewed: Bools
    clicked: Bools
    booked: Bools
    lengths: Longs
    settled: Bools
    randomised: Bools
    steered: Bools  # by a policy, which sought something other than relevance
    reordered: Bools  # shown in another order than the caller's, or the caller had none
    luck: Doubles  # uniform in [0, 1), and the same for all lists of a visitor

    @cached_property
    def offsets(self) -> Longs:
        return offsets_of(self.lengths)

    def count(self, flags: Bools) -> Longs:
        """How many of each list's rows are flagged."""
        return np.diff(offsets_of(flags)[self.offsets])

    @cached_property
    def instructive(self) -> Bools:
        """The lists in which one item was preferred to another."""
        chosen = self.count(self.clicked | self.viewed)
        return (chosen > 0) & (self.count(self.positions > 0) > 1)

    @cached_property
    def ranked(self) -> Bools:
        """Instructive lists whose order was a ranker's: not the caller's, chance's or a policy's.

        Following a policy's order would turn its lifts into relevance, more with each retraining.
        """
        return self.instructive & self.reordered & ~self.randomised & ~self.steered

    def select(self, lists: Bools) -> Lessons:
        if lists.all():
            return self
        rows = np.repeat(lists, self.lengths)
        masks = {one.name: rows if one.name in _BY_ROW else lists for one in fields(self)}
        return Lessons(**{name: getattr(self, name)[mask] for name, mask in masks.items()})

    def at_most(self, rows: int, among: Bools | None = None) -> Lessons:
        """The luckiest visitors' lists, of all or ``among`` some, up to about that many rows."""
        chosen = np.ones(len(self.lengths), bool) if among is None else among.copy()
        by_luck = np.argsort(self.luck, kind="stable")
        sizes = (self.lengths * chosen)[by_luck]
        chosen[by_luck[np.cumsum(sizes) - sizes >= rows]] = False
        return self.select(chosen)

    def interest(self) -> Doubles:
        """What each row is worth, bookings aside."""
        return np.where(self.clicked, 1.0, VIEW_GAIN * self.viewed)

    def gains(self) -> Doubles:
        """What each row is worth. A click too recent to have a booking gets the usual share."""
        settled = np.repeat(self.settled, self.lengths)
        usual = (self.booked & settled).sum() / max(int((self.clicked & settled).sum()), 1)
        bookings = np.where(settled | self.booked, self.booked, usual * self.clicked)
        # Several clicks on one list are not several visitors' opinions.
        interest = self.interest()
        crowding = np.maximum(np.add.reduceat(interest, self.offsets[:-1]), 1) ** 0.5
        return np.asarray((interest + BOOKING_BONUS * bookings) / np.repeat(crowding, self.lengths))

    def log_exposure(self, curve: Floats) -> Doubles:
        """The log of each row's chance of being looked at."""
        return np.append(-50.0, np.log(curve))[np.minimum(self.positions, len(curve))]


def learn_from(searches: Searches, describer: Describer, schedule: Schedule, seed: int) -> Lessons:
    """Replay a log, or any part of one that holds whole visitors."""
    visitors = visitors_of(searches.lists, session_owners(searches))
    all_lengths = searches.lists["length"].to_numpy().astype(np.int64)
    taught = teaching_lists(searches, visitors) & (all_lengths > 0)
    lengths, rows = all_lengths[taught], np.repeat(taught, all_lengths)
    features = _replay(searches, describer, taught, schedule.period_read_by(searches), visitors)

    positions = shown_positions(searches)[rows]
    outcomes = searches.impressions.select(
        pl.col("clicked", "booked").fill_null(False),
        pl.col("propensity").fill_nan(None).fill_null(1.0).cast(pl.Float32),
        pl.col("input_position").fill_null(-1),
    ).filter(rows)
    moved = (outcomes["input_position"].to_numpy() != positions) & (positions > 0)
    reordered = np.diff(offsets_of(moved)[offsets_of(lengths)]) > 0
    randomised = searches.lists["randomised"].fill_null(False).to_numpy()[taught]
    # The only order that such a list has is the random one, which is nobody's opinion.
    shuffled = np.flatnonzero(np.repeat(randomised & ~reordered, lengths))
    of_order = [at for at, column in enumerate(describer.columns) if column.term == "order"]
    features[np.ix_(shuffled, np.array(of_order, np.int64))] = np.nan

    # Where the log does not say, a list that was left to chance in any part was exploring.
    drawn = np.minimum.reduceat(outcomes["propensity"].to_numpy(), offsets_of(lengths)[:-1]) < 1
    steered = searches.lists["steered"].filter(taught).fill_null(pl.Series(drawn)).to_numpy()

    booked = outcomes["booked"].to_numpy() & (positions > 0)
    return Lessons(
        features=features,
        positions=positions,
        propensities=outcomes["propensity"].to_numpy(),
        viewed=_viewed(searches)[rows] & (positions > 0),
        clicked=(outcomes["clicked"].to_numpy() & (positions > 0)) | booked,
        booked=booked,
        lengths=lengths,
        settled=searches.lists["settled"].fill_null(True).to_numpy()[taught],
        randomised=randomised,
        steered=steered,
        reordered=reordered | randomised,
        luck=draw(visitors[taught], seed + 2**32),
    )


def _viewed(searches: Searches) -> Bools:
    """Whether each impression was viewed while its list was the latest of the session.

    Such a view follows the list, so it is never among the list's own features.
    """
    moment = ("session_id", *WHEN)
    views = searches.actions.filter(pl.col("action") == "view").select(*moment, "item_id")
    viewed = np.zeros(searches.impressions.height, bool)
    if not views.height:
        return viewed
    lists = searches.lists.select(*moment, list=pl.int_range(pl.len(), dtype=pl.Int32))
    seen = (
        pl.concat([lists, views], how="diagonal")
        .drop_nulls("session_id")
        .sort(*moment, maintain_order=True)
        .select(pl.col("list").forward_fill().over("session_id"), "item_id")
        .drop_nulls()
    )
    shown = searches.impressions.select("item_id").with_columns(list=searches.list_rows)
    viewed[shown.with_row_index().join(seen, on=seen.columns, how="semi")["index"]] = True
    return viewed


def _replay(
    searches: Searches, describer: Describer, taught: Bools, periods: Longs, visitors: Longs
) -> Floats:
    replay, folds = Replay(searches, taught), fold_of(visitors)
    lengths = searches.lists["length"].to_numpy() * taught
    offsets = offsets_of(lengths)
    features = np.empty((offsets[-1], len(describer.names)), np.float32)
    with progress.task("Replaying searches", len(replay.spans)) as advance:

        def wind(span: tuple[int, int]) -> None:
            reel = replay.reel(span)
            reel.queries["period"], reel.queries["fold"] = periods[reel.lists], folds[reel.lists]
            rows = rows_of(offsets[reel.lists], lengths[reel.lists].astype(np.int64))
            features[rows] = describer.of_reel(searches, reel).columns
            advance(1)

        parallel_map(wind, replay.spans)
    return features
