"""The session ranker's public face: train it, then score files and live lists alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec import structs

from tripfit import progress
from tripfit.budget.prior import INTERVAL_COLUMNS
from tripfit.data.arrays import Doubles, Floats, Stored, require
from tripfit.data.messages import RankRequest
from tripfit.data.tables import Dataset, Searches
from tripfit.errors import DataError
from tripfit.kernels.threads import parallel_map
from tripfit.ranker.blend import Blend
from tripfit.ranker.examination import usual_curve
from tripfit.ranker.explanation import Explanation
from tripfit.ranker.learned import Learned
from tripfit.ranker.replay import Replay, shown_positions
from tripfit.ranker.scores import Scores
from tripfit.ranker.timeline import LiveList
from tripfit.ranker.training import train
from tripfit.settings import TrainSettings

if TYPE_CHECKING:
    from tripfit.recommender.recommender import Recommender

__all__ = ["Ranker", "Scores"]


class Ranker(Stored, kw_only=True):
    """Scores the items of a list from the visitor's earlier events. It never reorders or drops."""

    scorer: Learned | Blend
    #: The chance that each position is looked at, from 1 at the top. Past its end, use the last.
    examination: Floats
    #: Whether the log had only clicked lists, so that probabilities are "given a click".
    given_click: bool

    def __post_init__(self) -> None:
        require(self.examination.ndim == 1 and len(self.examination) > 0, "an examination curve")

    @classmethod
    def fit(
        cls, dataset: Dataset, recommender: Recommender | None, settings: TrainSettings
    ) -> Ranker:
        """Learn from the dataset's searches or, without any, make ready to blend."""
        searches = dataset.searches
        if searches is not None:
            if not (lack := what_is_lacking(searches)):
                return cls(**train(dataset, searches, settings)._asdict())
            if recommender is None:
                raise DataError(f"{lack}, so there is nothing to train on.")
            progress.notices.warning(f"{lack}, so lists will be ranked from bookings alone.")
        return cls(scorer=Blend.of(dataset), examination=usual_curve(), given_click=True)

    @property
    def learned(self) -> bool:
        """False for the day-one blend of the recommender and the caller's order."""
        return isinstance(self.scorer, Learned)

    def with_bookings(self, bookings: pl.DataFrame) -> Ranker:
        """A ranker that also knows these bookings, less the cancelled. This one is unchanged."""
        return structs.replace(self, scorer=self.scorer.with_bookings(bookings))

    def with_catalog(self, catalog: pl.DataFrame) -> Ranker:
        """A ranker that knows today's catalogue. This one is unchanged."""
        return structs.replace(self, scorer=self.scorer.with_catalog(catalog))

    def score_list(
        self, request: RankRequest, history: bytes, recommender: Recommender | None
    ) -> Scores:
        """Score one live list. ``history`` is packed by ``ranker.timeline``."""
        return self.score_lists([LiveList.of(request, history)], recommender)

    def score_lists(self, lists: Sequence[LiveList], recommender: Recommender | None) -> Scores:
        """The scores of several lists, one after another. Each is scored as if it were alone."""
        return self.scorer.score_lists(lists, recommender)

    def bare_scores(self, lists: Sequence[LiveList], recommender: Recommender | None) -> Doubles:
        """``score_lists(...).score``, without the work of the probabilities."""
        return self.scorer.bare_scores(lists, recommender)

    def score_searches(self, searches: Searches, recommender: Recommender | None) -> pl.DataFrame:
        """The fields of ``Scores`` for each impression, each list seeing only what preceded it."""
        replay, positions = Replay(searches), shown_positions(searches)
        columns = {
            name: np.empty(len(positions), bool if name == "is_new" else float)
            for name in Scores._fields
        }
        with progress.task("Ranking lists", len(replay.spans)) as advance:

            def score(span: tuple[int, int]) -> None:
                reel = replay.reel(span)
                scores = self.scorer.score_reel(searches, reel, positions[reel.rows], recommender)
                for column, values in zip(columns.values(), scores, strict=True):
                    column[reel.rows] = values
                advance(1)

            parallel_map(score, replay.spans)
        return pl.DataFrame(columns)

    def explain_list(
        self, request: RankRequest, history: bytes, recommender: Recommender | None
    ) -> Explanation:
        """The terms of each of ``score_list``'s scores, and a reason in words."""
        return self.scorer.explain(LiveList.of(request, history), recommender)

    def session_budget(
        self, user_id: str | None, history: bytes, recommender: Recommender | None
    ) -> dict[str, float | None]:
        """The budget behind the next list: 80% intervals of price and days, after ``history``."""
        probe = LiveList.of(RankRequest(session_id="", user_id=user_id, items=[]), history)
        interval = self.scorer.budget(probe, recommender).tolist()
        return {
            name: None if np.isnan(value) else value
            for name, value in zip(INTERVAL_COLUMNS, interval, strict=True)
        }

    def importances(self) -> dict[str, float]:
        """Each term's share of what tells the items of a list apart, largest first."""
        return dict(self.scorer.importances)


def what_is_lacking(searches: Searches) -> str | None:
    """Why nothing can be learned from this log, if that is so."""
    if not searches.impressions.height:
        return "The search log has no lists (rows with list_id, item_id, position and clicked)"
    labelled = searches.lists["labelled"].fill_null(True).to_numpy()
    clicked = searches.impressions["clicked"].filter(np.repeat(labelled, searches.lists["length"]))
    return (
        None if clicked.any() else "No list in the search log has a click in its `clicked` column"
    )
