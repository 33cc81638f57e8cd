"""Held-out bookings, and the questions that every recommender is asked about them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tripfit import metrics
from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.data.tables import QUERIES, conform
from tripfit.data.vocabulary import Vocabulary
from tripfit.errors import DataError
from tripfit.evaluation.holdout import BookingHoldout
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.results import POPULAR, Slice
from tripfit.evaluation.scoreboard import Scoreboard, bands, defined_mean
from tripfit.evaluation.shop import Shop
from tripfit.evaluation.targets import Targets
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Recommender

#: Side figures that would each cost another pass over all travellers use this many of them.
SAMPLE = 20_000
PAIR = ["user_id", "item_id"]

#: Model → a row of item numbers for each traveller.
type Lists = dict[str, Longs]


@dataclass(frozen=True)
class BookingTrial:
    """The held-out bookings, and the questions that every model is asked about them."""

    plan: Plan
    seed: int
    shop: Shop
    history: pl.DataFrame
    test: pl.DataFrame
    #: The test bookings that a model is allowed to recommend.
    wanted: pl.DataFrame

    @classmethod
    def of(
        cls, holdout: BookingHoldout, rivals: Mapping[str, pl.DataFrame], plan: Plan, seed: int
    ) -> BookingTrial:
        tables = (holdout.history, holdout.test, *rivals.values())
        shop = Shop.of(holdout.training.catalog, *(table["item_id"] for table in tables))
        history, test = shop.by_product(holdout.history), shop.by_product(holdout.test)
        wanted = test if plan.include_booked else test.join(history, on=PAIR, how="anti")
        if wanted.is_empty():
            raise DataError(
                f"The test set is empty: all {test.height:,} test bookings repeat a training "
                "booking. Give other test rows, or count repeats with --include-booked."
            )
        return cls(plan, seed, shop, history, test, wanted)

    @cached_property
    def targets(self) -> Targets:
        return Targets.of(self.wanted, self.shop.products)

    @cached_property
    def popularity(self) -> Longs:
        """Training bookings of each product."""
        counts = self.history["item_id"].value_counts()
        return (
            self.shop.table.join(counts, on="item_id", how="left", maintain_order="left")["count"]
            .fill_null(0)
            .cast(pl.Int64)
            .to_numpy()
        )

    @cached_property
    def local(self) -> tuple[pl.DataFrame, Targets]:
        """For a sample of travellers, their next destination, and their bookings there."""
        places = self.shop.table.select("item_id", "destination").drop_nulls()
        sample = self.targets.travellers.ids.gather_every(
            1 + len(self.targets.travellers) // SAMPLE
        )
        rows = self.wanted.filter(pl.col("user_id").is_in(sample.implode()))
        rows = rows.select(*PAIR, "timestamp").join(places, on="item_id").sort("timestamp", *PAIR)
        rows = rows.filter(pl.col("destination") == pl.first("destination").over("user_id"))
        queries = rows.select("user_id", "destination").unique().sort("user_id")
        return queries, Targets.of(rows, self.shop.products)

    def scoreboard(self, targets: Targets, baselines: list[str]) -> Scoreboard:
        bootstrap = metrics.Bootstrap(len(targets.travellers), self.seed)
        return Scoreboard(bootstrap, baselines, f"ndcg@{self.plan.k}")

    def lists_of(self, model: Recommender) -> Longs:
        return self._ask(model, self.targets.travellers.ids.to_frame("user_id"), self.targets)

    def lists_from(self, rankings: pl.DataFrame) -> Longs:
        """The user's own lists, under the same rule for repeats. Ties go by item id."""
        rows = self.shop.by_product(rankings)
        if not self.plan.include_booked:
            rows = rows.join(self.history, on=PAIR, how="anti")
        rows = rows.sort("score", "item_id", descending=[True, False])
        rows = rows.unique(PAIR, keep="first", maintain_order=True)
        ranked = rows.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
        return self.targets.lists(ranked, self.plan.k)

    def _ask(self, model: Recommender, queries: pl.DataFrame, targets: Targets) -> Longs:
        # Departures count as gone only if they had left when the test began.
        began = pl.coalesce(pl.min("timestamp").dt.date(), pl.min("start_date"), pl.date(1, 1, 1))
        today = self.test.select(began).item()
        filters = Filters(include_booked=self.plan.include_booked, today=today)
        frames = model.recommend(conform(queries, QUERIES), self.plan.k, filters, reasons=False)
        ranked = pl.concat(frame.select(*PAIR, "rank") for frame in frames).drop_nulls()
        return targets.lists(self.shop.by_product(ranked), self.plan.k)

    def beside_travellers(self, table: pl.DataFrame) -> pl.DataFrame:
        """A row of ``table`` for each tested traveller, null where it has none."""
        travellers = self.targets.travellers.ids.to_frame("user_id")
        return travellers.join(table, on="user_id", how="left", maintain_order="left")

    def traits(self, lists: Longs, obvious: Longs, limits: Doubles) -> dict[str, float]:
        """What the lists are like, right or wrong. What the data cannot tell is left out."""
        items = self.shop.table
        places = Vocabulary.of(items["destination"]).encode(items["destination"])
        listed = np.append(items["listed"].to_numpy(), False)
        prices = np.append(items["price"].to_numpy(), np.nan)
        traits = {
            "coverage": metrics.coverage(np.where(listed[lists], lists, -1), listed.sum()),
            "diversity": defined_mean(metrics.diversity(lists, places)),
            "novelty": defined_mean(metrics.novelty(lists, self.popularity)),
            "serendipity": defined_mean(
                metrics.serendipity(lists, self.targets.hits(lists), obvious)
            ),
            "over_budget": defined_mean(metrics.over_budget(prices[lists], limits)),
        }
        return {name: value for name, value in traits.items() if not np.isnan(value)}

    def history_bands(self) -> dict[str, Bools]:
        counts = self.beside_travellers(self.history["user_id"].value_counts())["count"]
        return bands(counts.fill_null(0).to_numpy(), [0, 1, 2, 5, 10], "earlier booking")

    def item_slices(self, board: Scoreboard, lists: Lists) -> Iterator[Slice]:
        """The same lists, with only known or only new items to find."""
        known = self.popularity > 0
        kinds = {"known items": self.targets.only(known), "new items": self.targets.only(~known)}
        if all(len(targets.pairs) for targets in kinds.values()):
            for name, targets in kinds.items():
                values = {model: targets.measure(own) for model, own in lists.items()}
                yield board.slice("Item booked", name, targets.counts > 0, values)

    def local_slice(self, models: Mapping[str, Recommender]) -> Iterator[Slice]:
        """Other lists, drawn from the destination that each traveller went on to choose."""
        queries, targets = self.local
        if queries["destination"].n_unique() > 1:
            lists = {name: self._ask(model, queries, targets) for name, model in models.items()}
            values = {name: targets.measure(own) for name, own in lists.items()}
            board = self.scoreboard(targets, [POPULAR])
            yield board.slice("Search", "destination given", targets.counts > 0, values)

    def notes(self) -> list[str]:
        unlisted = self.targets.only(~self.shop.table["listed"].to_numpy()).pairs
        if not len(unlisted):
            return []
        return [
            f"{len(unlisted):,} of the {len(self.targets.pairs):,} bookings to find are of items "
            "that the catalogue lacks or, without one, that no one had booked. They are misses."
        ]
