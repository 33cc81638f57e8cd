"""A trained model, as Python programs and the commands use it."""

import os
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from typing import Any, Literal

import polars as pl
from msgspec.structs import replace

from tripfit.data.arrays import Stored
from tripfit.data.catalog import read_catalog
from tripfit.data.challenge import submission
from tripfit.data.journal import counted
from tripfit.data.searches import read_searches
from tripfit.data.sources import Source
from tripfit.errors import DataError, SettingsError
from tripfit.market.choice import RowChoice
from tripfit.market.listed import ListedTerms
from tripfit.market.policy import Policy
from tripfit.model import batch
from tripfit.model.arguments import (
    Rows,
    Users,
    as_events,
    as_filters,
    as_id,
    as_ids,
    as_length,
    as_queries,
    as_visit,
)
from tripfit.model.file import read_model, write_model
from tripfit.model.fold_in import read_new_bookings
from tripfit.model.live import RankedList, rank_list
from tripfit.model.options import READING, Config, exploration_seed, overlay, read_config, resolve
from tripfit.progress import notices
from tripfit.ranker.ranker import Ranker
from tripfit.recommender.recommender import Recommender
from tripfit.settings import ReadSettings, TrainSettings

#: A policy, or the keys of a ``[policy]`` table.
type PolicyOption = Policy | Mapping[str, Any] | None


class Model(Stored, kw_only=True):
    """Recommendations, budgets and re-ranked lists. Make one with ``train`` or ``load``.

    No method changes it. Results are Polars frames, best first, with ``rank`` from 1. A ``score``
    orders one list, and cannot be compared between lists.
    """

    recommender: Recommender | None
    ranker: Ranker
    listed: ListedTerms
    #: How the training files were read. Later files are read the same way.
    reading: ReadSettings
    settings: TrainSettings
    trained_at: datetime

    def __repr__(self) -> str:
        recommends = "no bookings"
        if self.recommender is not None:
            travellers = counted(len(self.recommender.user_ids), "traveller")
            items = counted(len(self.recommender.scorer), "item")
            recommends = f"{self.settings.model}, {travellers}, {items}"
        ranks = "session ranker" if self.ranker.learned else "no searches"
        return f"<tripfit.Model: {recommends}; {ranks}; trained {self.trained_at:%Y-%m-%d}>"

    def recommend(self, users: Users | None = None, k: int = 10, **options: Any) -> pl.DataFrame:
        """The best ``k`` items for each of ``users``, or for everyone who has booked.

        Args:
            users: Ids, or a table with ``user_id`` and, per row if wanted, ``destination``,
                ``max_price`` and ``max_days``. A stranger's list is marked in ``fallback``.
            k: The length of each list, where so many items pass the filters.
            **options: The filters ``destination``, ``tags``, ``min_price``, ``max_price``,
                ``max_days``, ``depart_from``, ``depart_to``, ``only``, ``exclude``,
                ``include_booked`` and ``today``; a session's ``events``; new ``bookings`` and
                today's ``catalog`` with settings of reading, as in ``updated``; a ``policy`` or
                ``config``; and a ``seed``, which repeats the draws of a policy that explores.
        """
        return pl.concat(self.recommend_batches(users, k, **options))

    def recommend_batches(
        self,
        users: Users | None = None,
        k: int = 10,
        *,
        events: Rows = (),
        bookings: Source | None = None,
        catalog: Source | None = None,
        policy: PolicyOption = None,
        config: Config = None,
        seed: int | None = None,
        **filters: Any,
    ) -> Iterator[pl.DataFrame]:
        """``recommend`` in frames of whole lists, so that memory does not grow with ``users``."""
        reading = {name: filters.pop(name) for name in filters.keys() & READING}
        config = overlay(read_config(config, "recommend"), reading)
        options = resolve(config, {"policy": policy}, reading=self.reading)
        return batch.recommendations(
            self.updated(bookings, catalog, config=config)._from_bookings(),
            as_queries(users, options.reading),
            as_length(k),
            as_filters(filters),
            as_events(events),
            options.policy,
            self.ranker.examination,
            exploration_seed(seed, config),
        )

    def rank(
        self,
        items: Rows,
        events: Rows = (),
        user_id: str | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        check_in: date | str | None = None,
        explain: bool = False,
        policy: PolicyOption = None,
        config: Config = None,
        seed: int | None = None,
        **request: Any,
    ) -> pl.DataFrame:
        """Re-order one result list from what the visitor has done.

        Args:
            items: The list in the caller's order: ids, or dicts as in ``POST /v1/rank``.
            events: The session so far, oldest first, as in ``POST /v1/events``.
            user_id: The traveller, if they are signed in.
            context: Attributes of the search, such as ``destination`` or the device.
            check_in: The day of arrival.
            explain: Add a ``reason``, and a column for each term of the score.
            policy: What to weigh beside relevance. ``config`` may hold it instead.
            config: A TOML file of settings.
            seed: Repeats the draw of a policy that explores. By default each call draws afresh.
            **request: ``session_id``, ``timestamp``, ``step`` and ``sort``, as in HTTP.
        """
        request |= {"user_id": user_id, "context": context, "check_in": check_in}
        asked, history = as_visit(items, events, explain=explain, **request)
        chosen = resolve(read_config(config, "rank"), {"policy": policy}).policy
        # Not the file's seed, which would give every list the same draw.
        seed = exploration_seed(seed)
        return _as_frame(
            rank_list(
                self.ranker, self.recommender, asked, history, None, chosen, seed, None, self.listed
            )
        )

    def rank_searches(
        self,
        searches: Source,
        *,
        format: Literal["table", "recsys2019"] = "table",
        config: Config = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Re-order every list of a search log, each from what came before it.

        Where a list has several rows for one item, ``price`` and ``supplier_id`` name the offer
        chosen. ``format="recsys2019"`` gives the challenge's submission. ``options`` are settings
        of reading, a ``policy``, and a ``seed``, which repeats its draws if it explores.
        """
        if format not in ("table", "recsys2019"):
            raise SettingsError(f"There is no format {format!r}. Use 'table' or 'recsys2019'.")
        config = read_config(config, "rank")
        settled = resolve(config, options, reading=self.reading)
        # Lists must be placed in time as they were in training, whatever a shared config says.
        reading = replace(settled.reading, challenge=self.reading.challenge)
        choice = RowChoice(settled.policy)
        log = read_searches(searches, reading, choice)
        if not self.ranker.learned:
            notices.warning(
                "This model was trained without searches, so lists blend its recommender with "
                "the caller's order. Train with --searches to learn from clicks."
            )
        seed = exploration_seed(None, overlay(config, options))
        ranked = batch.rankings(
            self.ranker,
            self.recommender,
            log,
            settled.policy,
            seed,
            self.listed,
            with_offers=choice.needed,
        )
        if format == "table":
            return ranked
        if not self.reading.challenge:
            notices.warning(
                "This model ranks each list at page draw, without the browsing of that page that "
                "the challenge allows. Train with --challenge to rank by its rules."
            )
        return submission(log, ranked)

    def budgets(self, users: Users | None = None, *, events: Rows = ()) -> pl.DataFrame:
        """What each traveller's next booking is likely to cost, in money and days.

        Low to high is an 80% interval. A stranger gets the population's, moved by ``events``.
        """
        queries = as_queries(users, self.reading)
        ids = None if queries is None else queries["user_id"]
        return self._from_bookings().budgets(ids, as_events(events))

    def similar(
        self, item_id: str, k: int = 10, *, cheaper: bool = False, **filters: Any
    ) -> pl.DataFrame:
        """The ``k`` items most like one that pass ``recommend``'s filters, or only cheaper ones."""
        recommender = self._from_bookings()
        alike = recommender.similar(as_id(item_id), as_length(k), as_filters(filters), cheaper)
        return alike.select("rank", "item_id", "score", *batch.described(recommender.catalog))

    def explain(
        self, user_id: str, item_ids: object, *, events: Rows = (), **filters: Any
    ) -> pl.DataFrame:
        """The ``score`` that ``recommend`` gives each item, and terms that add up to it."""
        return self._from_bookings().explain(
            as_id(user_id), as_ids(item_ids), as_events(events), as_filters(filters)
        )

    def updated(
        self,
        bookings: Source | None = None,
        catalog: Source | None = None,
        *,
        config: Config = None,
        **options: Any,
    ) -> Model:
        """A model that knows more, without retraining.

        Args:
            bookings: New bookings and cancellations. One that the model has counts once.
            catalog: Today's catalogue: its prices, its new items, and none that it lacks.
            config: A TOML file of settings.
            **options: Settings of reading, where these files differ from the training files.
        """
        if bookings is None and catalog is None:
            return self
        reading = resolve(config, options, reading=self.reading).reading
        recommender, ranker, listed = self.recommender, self.ranker, self.listed
        if catalog is not None:
            today = read_catalog(catalog, reading)
            recommender = recommender and recommender.with_catalog(today)
            ranker, listed = ranker.with_catalog(today), ListedTerms.of(today)
        if bookings is not None:
            new = read_new_bookings(bookings, reading, recommender)
            recommender = recommender and recommender.with_bookings(new)
            ranker = ranker.with_bookings(new)
        return replace(self, recommender=recommender, ranker=ranker, listed=listed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. If this is interrupted, an older file at ``path`` stays whole."""
        write_model(self, path)

    def _from_bookings(self) -> Recommender:
        if self.recommender is None:
            raise DataError(
                "This model was trained on searches alone, so it can only rank lists. "
                "Train it with --bookings too for recommendations and budgets."
            )
        return self.recommender


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file that ``Model.save`` or ``tripfit train`` wrote."""
    return read_model(path, Model)


def _as_frame(ranked: RankedList) -> pl.DataFrame:
    schema = {"rank": pl.Int32, "item_id": pl.String, "score": pl.Float64, "price": pl.Float64}
    rows = [(item.rank, item.item_id, item.score, item.price) for item in ranked.items]
    frame = pl.DataFrame(rows, schema, orient="row")
    extras: dict[str, list[Any]] = {
        "supplier_id": [item.supplier_id for item in ranked.items],
        "propensity": ranked.propensities or [],
        "fallback": [ranked.fallback] * frame.height,
        "reason": [item.reason for item in ranked.items],
    }
    frame = frame.hstack(
        [pl.Series(name, values) for name, values in extras.items() if any(values)]
    )
    terms = pl.DataFrame([item.terms for item in ranked.items if item.terms])
    return frame.hstack([term.alias(f"term_{term.name}") for term in terms])
