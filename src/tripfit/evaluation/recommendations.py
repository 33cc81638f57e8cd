"""Recommenders side by side, on the bookings that they were not shown."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from msgspec.structs import replace

from tripfit import metrics
from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.data.tables import QUERIES, conform
from tripfit.data.vocabulary import Vocabulary
from tripfit.errors import DataError
from tripfit.evaluation import budgets
from tripfit.evaluation.holdout import BookingHoldout
from tripfit.evaluation.plan import Plan
from tripfit.evaluation.results import POPULAR, Agreement, Comparison, Slice
from tripfit.evaluation.scoreboard import Scoreboard, bands, defined_mean
from tripfit.evaluation.shop import Shop
from tripfit.evaluation.targets import Targets
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Recommender
from tripfit.settings import TrainSettings

#: Side figures that would each cost another pass over all travellers use this many of them.
SAMPLE = 20_000
PAIR = ["user_id", "item_id"]

#: Model → a row of item numbers for each traveller.
Lists = dict[str, Longs]


def compare_recommenders(
    holdout: BookingHoldout, rivals: Mapping[str, pl.DataFrame], plan: Plan, settings: TrainSettings
) -> Comparison:
    """Train each model, and measure it, popularity and the user's ``rivals`` alike."""
    trial = _Trial.of(holdout, rivals, plan, settings.seed)
    names = [name for name in plan.models or ("auto",) if name != POPULAR]
    lists: Lists = {}
    local: Lists = {}
    seconds: dict[str, float] = {}
    for name in dict.fromkeys([*names, POPULAR]):
        start = time.perf_counter()
        model = Recommender.fit(holdout.training, replace(settings, model=name))
        seconds[name] = time.perf_counter() - start
        if not lists:
            budget_table = model.budgets()
        lists[name], local[name] = trial.lists_of(model), trial.local_lists_of(model)
    lists |= {name: trial.lists_from(table) for name, table in rivals.items()}

    board = trial.scoreboard(trial.targets, [*rivals, POPULAR])
    values = {name: trial.targets.measure(own) for name, own in lists.items()}
    segmented = budgets.with_segments(budget_table)
    theirs = trial.beside_travellers(segmented.select("user_id", "segment", "price_high"))
    scored = board.score(values)
    for name, own in lists.items():
        scored[name].unanswered = int((own[:, 0] < 0).sum())
        scored[name].traits = trial.traits(own, lists[POPULAR], theirs["price_high"].to_numpy())
    segment = theirs["segment"].to_numpy()
    segments = {f"{name} budgets": segment == n for n, name in enumerate(budgets.SEGMENTS)}
    items = trial.shop.table
    earlier, later = budgets.priced(trial.history, items), budgets.priced(trial.test, items)
    first = next(iter(lists))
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
            *board.slices("Budget", segments, values),
            *trial.local_slice(local),
        ],
        agreement=[_agreement(first, other, lists) for other in lists if other != first],
        training_seconds=seconds,
        notes=trial.notes(),
        budget=budgets.check_budgets(budget_table, earlier, later, settings.seed),
        segments=budgets.profile(segmented, earlier, items),
    )


@dataclass(frozen=True)
class _Trial:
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
    ) -> "_Trial":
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

    def local_lists_of(self, model: Recommender) -> Longs:
        return self._ask(model, *self.local)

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
        if queries.is_empty():
            return np.empty((0, self.plan.k), np.int64)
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

    def local_slice(self, lists: Lists) -> Iterator[Slice]:
        """Other lists, drawn from the destination that each traveller went on to choose."""
        queries, targets = self.local
        if queries["destination"].n_unique() > 1:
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


def _agreement(model: str, other: str, lists: Lists) -> Agreement:
    """Spearman's correlation is over the items that two lists share."""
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
