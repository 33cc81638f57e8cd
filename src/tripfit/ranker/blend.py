"""Day one: with no search log, the recommender's opinion is blended with the caller's order."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from math import isnan
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tripfit.budget.prior import INTERVAL_COLUMNS
from tripfit.data.arrays import Doubles, Longs, Stored
from tripfit.data.messages import EPOCH, Event
from tripfit.data.tables import Dataset, Searches
from tripfit.data.vocabulary import Vocabulary, stable_key
from tripfit.kernels.jit import kernel
from tripfit.ranker.describer import spool
from tripfit.ranker.explanation import MIN_LIFT, NO_REASON, Explanation, against_the_list
from tripfit.ranker.features.history import recall
from tripfit.ranker.replay import Reel
from tripfit.ranker.scores import Scores
from tripfit.ranker.timeline import KINDS, LiveList, Tape

if TYPE_CHECKING:
    from tripfit.recommender.recommender import Recommender

#: The score is the recommender's, standardised within the list, less this times log position.
ORDER_WEIGHT = 0.6
#: Smaller differences than this in the recommender's scores are not magnified.
MIN_SPREAD = 0.5
#: The uncertainty of an item that was never booked. With no clicks to count, the others have none.
NEW_UNCERTAINTY = 0.5

_ACTIONS = {kind: action for action, kind in KINDS.items()}
_TERMS = ["recommender", "order"]
_REASONS = ["Recommended from bookings", "High in the original order"]


@kernel
def _earlier_events(tape: Tape, queries: Tape, at: int) -> Longs:
    query = queries[at]
    return recall(tape, tape[query.head], query.events_start, query.events_stop, np.bool_(False))


class Blend(Stored, kw_only=True, tag="blend"):
    """Its probabilities are shares of one click. Nothing has calibrated them."""

    #: The items that were booked, and those of the catalogue. Records hold only their keys.
    booked: Vocabulary
    listed: Vocabulary

    @classmethod
    def of(cls, dataset: Dataset) -> Blend:
        nothing = Vocabulary(pl.Series(dtype=pl.String))
        booked, listed = (
            nothing if table is None else Vocabulary.of(table["item_id"])
            for table in (dataset.bookings, dataset.catalog)
        )
        return cls(booked=booked, listed=listed)

    def with_bookings(self, bookings: pl.DataFrame) -> Blend:
        standing = bookings["item_id"].filter(~bookings["cancelled"].fill_null(False))
        return Blend(booked=Vocabulary.of(self.booked.ids, standing), listed=self.listed)

    def with_catalog(self, catalog: pl.DataFrame) -> Blend:
        return Blend(booked=self.booked, listed=Vocabulary.of(self.listed.ids, catalog["item_id"]))

    @cached_property
    def _id_of(self) -> dict[int, str]:
        return {stable_key(id_): id_ for id_ in (*self.booked.ids, *self.listed.ids)}

    @property
    def importances(self) -> dict[str, float]:
        return {}

    def score_lists(self, lists: Sequence[LiveList], recommender: Recommender | None) -> Scores:
        return _joined(
            self._scores(self._terms_of(live, recommender), _ids_of(live)) for live in lists
        )

    def bare_scores(self, lists: Sequence[LiveList], recommender: Recommender | None) -> Doubles:
        return self.score_lists(lists, recommender).score

    def score_reel(
        self, searches: Searches, reel: Reel, positions: Longs, recommender: Recommender | None
    ) -> Scores:
        users = searches.lists["user_id"].gather(reel.lists).to_list()
        ids = searches.impressions["item_id"].gather(reel.rows).to_list()
        return _joined(
            self._scores(
                self._terms(reel.tape, reel.queries, at, users[at], ids[start:stop], recommender),
                ids[start:stop],
            )
            for at, (start, stop) in enumerate(pairwise(reel.offsets))
        )

    def explain(self, live: LiveList, recommender: Recommender | None) -> Explanation:
        parts = self._terms_of(live, recommender)
        names, terms = against_the_list(_TERMS, parts, parts.sum(axis=1))
        lifts = terms[:, :-1]
        reasons = [_REASONS[row.argmax()] if row.max() >= MIN_LIFT else NO_REASON for row in lifts]
        return Explanation(names, terms, reasons)

    def budget(self, live: LiveList, recommender: Recommender | None) -> Doubles:
        if recommender is None:
            return np.full(len(INTERVAL_COLUMNS), np.nan)
        user = live.request.user_id or live.request.session_id
        budgets = recommender.budgets([user], self._events(*spool([live]), 0, user))
        return np.array(budgets.select(INTERVAL_COLUMNS).row(0), np.float64)

    def _terms_of(self, live: LiveList, recommender: Recommender | None) -> Doubles:
        return self._terms(*spool([live]), 0, live.request.user_id, _ids_of(live), recommender)

    def _terms(
        self,
        tape: Tape,
        queries: Tape,
        at: int,
        user: str | None,
        ids: list[str],
        recommender: Recommender | None,
    ) -> Doubles:
        head = queries["head"][at]
        items, terms = tape[head + 1 : head + 1 + len(ids)], np.zeros((len(ids), 2))
        terms[:, 1] = -ORDER_WEIGHT * np.log(np.maximum(items["place"], 1))
        if recommender is not None and ids:
            events = self._events(tape, queries, at, user)
            opinion = recommender.score(user, events, ids, items["price"], items["days"])
            terms[:, 0] = (opinion - opinion.mean()) / max(opinion.std(), MIN_SPREAD)
        return terms

    def _events(self, tape: Tape, queries: Tape, at: int, user: str | None) -> list[Event]:
        """The earlier events on known items, oldest first."""
        records = tape[_earlier_events(tape, queries, at)[::-1]]
        return [
            Event(
                action=_ACTIONS[kind],
                user_id=user,
                item_id=self._id_of[item],
                timestamp=None if time < 0 else EPOCH + timedelta(microseconds=time),
                price=None if isnan(price) else price,
                days=None if isnan(days) else days,
            )
            for item, price, days, time, kind in records[
                ["item", "price", "days", "time", "kind"]
            ].tolist()
            if item in self._id_of
        ]

    def _scores(self, terms: Doubles, ids: list[str]) -> Scores:
        score = terms.sum(axis=1)
        shares = np.exp(score) / np.exp(score).sum()
        is_new = np.array([id_ not in self.booked.row_of for id_ in ids], bool)
        return Scores(score, shares, shares, shares, NEW_UNCERTAINTY * is_new, is_new)


def _ids_of(live: LiveList) -> list[str]:
    return [item.item_id for item in live.request.items]


def _joined(lists: Iterable[Scores]) -> Scores:
    return Scores(*map(np.concatenate, zip(*lists, strict=True)))
