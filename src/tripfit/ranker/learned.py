"""The score that is learned from searches: features, an additive term, and trees on top."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec import structs

from tripfit.data.arrays import Doubles, Floats, Longs, Stored, require
from tripfit.data.tables import Searches
from tripfit.ranker.additive import Additive
from tripfit.ranker.calibration import Calibration
from tripfit.ranker.describer import FINAL, Describer, Features
from tripfit.ranker.explanation import Explanation, against_the_list, reasons_for
from tripfit.ranker.forest import Forest
from tripfit.ranker.replay import Reel
from tripfit.ranker.scores import Scores, scores_of
from tripfit.ranker.timeline import LiveList

if TYPE_CHECKING:
    from tripfit.recommender.recommender import Recommender


class Learned(Stored, kw_only=True, tag="learned"):
    """What bookings say of a traveller is in the describer, so the recommender is not asked."""

    describer: Describer
    additive: Additive
    forest: Forest | None
    calibration: Calibration
    #: The part of a click's chance that is its position's; flat where position is a feature.
    bias: Floats
    #: Each term's share of the spread of scores within lists.
    importances: dict[str, float]

    def __post_init__(self) -> None:
        width = len(self.describer.names)
        require(self.additive.missing.shape == (width,), "a weight for each feature named")
        require(self.forest is None or self.forest.n_features == width, "trees on those features")
        require(self.bias.ndim == 1 and len(self.bias) > 0, "a bias for the first position")

    @cached_property
    def term_names(self) -> list[str]:
        """The term to which each column belongs."""
        return [column.term for column in self.describer.columns]

    def with_bookings(self, bookings: pl.DataFrame) -> Learned:
        return structs.replace(self, describer=self.describer.with_bookings(bookings))

    def with_catalog(self, catalog: pl.DataFrame) -> Learned:
        return structs.replace(self, describer=self.describer.with_catalog(catalog))

    def predict(self, columns: Floats) -> Doubles:
        scores = self.additive.predict(columns)
        if self.forest is not None:
            scores += self.forest.predict(columns)
        return scores

    def contributions(self, columns: Floats) -> Doubles:
        """Each column's part of each score. They leave out a constant."""
        parts = self.additive.contributions(columns)
        return parts if self.forest is None else parts + self.forest.contributions(columns)[:, :-1]

    def score_lists(self, lists: Sequence[LiveList], _: Recommender | None) -> Scores:
        lengths = [len(live.request.items) for live in lists]
        positions = np.concatenate([np.arange(1, length + 1) for length in lengths])
        offsets = np.array([0, *accumulate(lengths)])
        return self._scores(self.describer.of_lists(lists), offsets, positions)

    def bare_scores(self, lists: Sequence[LiveList], _: Recommender | None) -> Doubles:
        return self.predict(self.describer.of_lists(lists).columns)

    def score_reel(
        self, searches: Searches, reel: Reel, positions: Longs, _: Recommender | None
    ) -> Scores:
        reel.queries["period"] = FINAL
        return self._scores(self.describer.of_reel(searches, reel), reel.offsets, positions)

    def _scores(self, features: Features, offsets: Longs, positions: Longs) -> Scores:
        score = self.predict(features.columns)
        return scores_of(score, features.named, offsets, positions, self.calibration, self.bias)

    def explain(self, live: LiveList, _: Recommender | None) -> Explanation:
        named, columns = self.describer.of_lists([live])
        parts, scores = self.contributions(columns), self.predict(columns)
        names, terms = against_the_list(self.term_names, parts, scores)
        return Explanation(names, terms, reasons_for(names, terms, named))

    def budget(self, live: LiveList, _: Recommender | None) -> Doubles:
        return self.describer.budget(live)
