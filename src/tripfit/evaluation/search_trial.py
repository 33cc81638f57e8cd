"""Held-out lists, and how well any scores for their items order them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tripfit import metrics
from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.data.tables import Searches
from tripfit.evaluation.holdout import VISITOR
from tripfit.evaluation.results import (
    Agreement,
    Comparison,
    Slice,
    Split,
)
from tripfit.evaluation.scoreboard import Scoreboard, Values, defined_mean
from tripfit.evaluation.sessions import session_groups

CLICK_GRADE, BOOKING_GRADE = 1, 5
#: Agreement between rankers is measured on this many lists.
SAMPLE = 20_000

#: Model → a score for each tested impression; NaN where it has none.
type Scores = dict[str, Doubles]


@dataclass(frozen=True)
class SearchTrial:
    """The ``tested`` lists of a log, and what people did with them."""

    log: Searches
    tested: pl.Series
    k: int
    seed: int

    @cached_property
    def tested_rows(self) -> Bools:
        return np.repeat(self.tested.to_numpy(), self.log.lists["length"].to_numpy())

    @cached_property
    def lists(self) -> pl.DataFrame:
        return self.log.lists.filter(self.tested)

    @cached_property
    def impressions(self) -> pl.DataFrame:
        return self.log.impressions.filter(self.tested_rows)

    @cached_property
    def lengths(self) -> Longs:
        return self.lists["length"].cast(pl.Int64).to_numpy()

    @cached_property
    def grades(self) -> Doubles:
        grade = pl.when("booked").then(BOOKING_GRADE).when("clicked").then(CLICK_GRADE).otherwise(0)
        return self.impressions.select(grade.cast(pl.Float64)).to_series().to_numpy()

    @cached_property
    def shown(self) -> Doubles:
        """The order shown, as scores. Where the log does not say, everything ties."""
        position = pl.coalesce("position", "input_position", 0).cast(pl.Float64)
        return -self.impressions.select(position).to_series().to_numpy()

    @cached_property
    def bootstrap(self) -> metrics.Bootstrap:
        visitors = self.lists.select(VISITOR.rank("dense")).to_series()
        return metrics.Bootstrap(visitors.to_numpy(), self.seed)

    def as_served(self, scores: Doubles) -> Doubles:
        """A list that the visitor sorted keeps its order."""
        keep = np.repeat(self.lists["sort"].is_not_null().to_numpy(), self.lengths)
        return np.where(keep, self.shown, scores)

    def scores_from(self, rankings: pl.DataFrame) -> Doubles:
        """The user's scores. An item that they leave out was not returned."""
        return self.looked_up(rankings, ["list_id", "item_id"], pl.max("score"), np.nan)

    def looked_up(
        self, table: pl.DataFrame, keys: str | list[str], summary: pl.Expr, otherwise: float
    ) -> Doubles:
        """For each impression, a summary of the rows of ``table`` with the same keys."""
        found = table.group_by(keys).agg(found=summary.cast(pl.Float64))
        joined = self.impressions.select(keys).join(found, keys, "left", maintain_order="left")
        return joined["found"].fill_null(otherwise).to_numpy()

    def position_rates(self, past: pl.DataFrame) -> Doubles:
        """Each position's past click rate, shrunk by one impression towards the overall rate."""
        overall = past.select(pl.mean("clicked")).item()
        rate = (pl.sum("clicked") + overall) / (pl.len() + 1)
        return self.looked_up(past, "position", rate, overall)

    def measure(self, scores: Scores, grades: Doubles) -> Values:
        names = ["mrr", "ndcg", f"ndcg@{self.k}", "map", f"recall@{self.k}", f"precision@{self.k}"]
        return {
            name: metrics.ranking_metrics(names, grades, own, self.lengths)
            for name, own in scores.items()
        }

    def any_in_list(self, marks: Bools) -> Bools:
        return np.logical_or.reduceat(marks, self.lengths.cumsum() - self.lengths)

    def compare(self, scores: Scores, split: Split, baselines: list[str]) -> Comparison:
        """Everything that needs only each model's scores."""
        lead = "ndcg" if self.impressions["booked"].any() else "mrr"
        board = Scoreboard(self.bootstrap, baselines, lead)
        values = self.measure(scores, self.grades)
        scored = board.score(values)
        tops = {name: self._top(own) for name, own in scores.items()}
        n_items = int(self._items.max()) + 1
        for name, own in scores.items():
            scored[name].unanswered = int((~self.any_in_list(~np.isnan(own))).sum())
            scored[name].traits = {"coverage": metrics.coverage(tops[name], n_items)}
        first = next(iter(scores))
        groups = session_groups(self.log, self.tested)
        return Comparison(
            task="searches",
            split=split,
            lead=lead,
            k=self.k,
            baselines=baselines,
            evaluated=self.lists.height,
            without_positive=int((~self.any_in_list(self.grades > 0)).sum()),
            excluded={"have no known clicks": self._unlabelled(split)},
            models=scored,
            slices=[s for by, own in groups.items() for s in board.slices(by, own, values)],
            agreement=[
                Agreement(
                    model=first,
                    other=other,
                    jaccard=defined_mean(metrics.jaccard(tops[first], tops[other])),
                    spearman=self._spearman(scores[first], scores[other]),
                )
                for other in list(scores)[1:]
            ],
        )

    def item_slices(
        self, comparison: Comparison, scores: Scores, known: pl.Series
    ) -> Iterator[Slice]:
        """The same orders, with only known or only new items to find."""
        board = Scoreboard(self.bootstrap, comparison.baselines, comparison.lead)
        seen = self.impressions["item_id"].is_in(known.implode()).to_numpy()
        kinds = {"known items": self.grades * seen, "new items": self.grades * ~seen}
        if all(grades.any() for grades in kinds.values()):
            for name, grades in kinds.items():
                members = self.any_in_list(grades > 0)
                yield board.slice("Item clicked", name, members, self.measure(scores, grades))

    @cached_property
    def _items(self) -> Longs:
        return (self.impressions["item_id"].rank("dense").cast(pl.Int64) - 1).to_numpy()

    def _top(self, scores: Doubles) -> Longs:
        """The first k items of each list. Ties go by item id."""
        owners = np.repeat(np.arange(len(self.lengths)), self.lengths)
        table = pl.DataFrame({"list": owners, "score": -scores, "item": self._items})
        _, score, item = table.sort(pl.all())
        places = np.arange(len(owners)) - (self.lengths.cumsum() - self.lengths)[owners]
        kept = (places < self.k) & score.is_not_nan().to_numpy()
        top = np.full((len(self.lengths), min(self.k, int(self.lengths.max()))), -1)
        top[owners[kept], places[kept]] = item.to_numpy()[kept]
        return top

    def _spearman(self, ours: Doubles, theirs: Doubles) -> float:
        lengths = self.lengths[:SAMPLE]
        both = (np.nan_to_num(scores[: lengths.sum()], nan=-np.inf) for scores in (ours, theirs))
        return defined_mean(metrics.spearman(next(both), next(both), lengths))

    def _unlabelled(self, split: Split) -> int:
        lists = self.log.lists.filter(~pl.col("labelled"))
        if split.cutoff:
            return lists.filter(pl.col("timestamp") >= split.cutoff).height
        return lists.height if split.kind == "file" else 0
