"""Bookings as the tour paper sees them: a rating for each pair, and a cost for each item."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tripfit import metrics
from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.data.tables import Dataset
from tripfit.data.vocabulary import Vocabulary
from tripfit.errors import DataError
from tripfit.evaluation.paper_results import RIVALS, Spread, Statistics
from tripfit.kernels.threads import spans

TEST_SHARE = 0.05
PAPER_CORE = 4
PAIR = ["user_id", "item_id"]
#: Top-rated test pairs that are ranked at once.
BLOCK = 500


class Pairs(NamedTuple):
    users: Ints
    items: Ints
    ratings: Floats

    def where(self, kept: Bools) -> Pairs:
        return Pairs(self.users[kept], self.items[kept], self.ratings[kept])


@dataclass(frozen=True)
class Fold:
    """One seed's split. Every model meets the same random rivals."""

    training: Pairs
    test: Pairs
    top: Pairs
    #: For each top-rated test pair, other items, drawn with replacement.
    rivals: Ints
    n_users: int
    n_items: int

    def relative_ranks(self, score: Callable[[Ints, Ints], Doubles]) -> Doubles:
        """For each top-rated test pair, the share of its rivals that ``score`` puts ahead of it."""
        ranks = []
        for start, stop in spans(len(self.rivals), BLOCK):
            items = np.column_stack([self.top.items[start:stop], self.rivals[start:stop]])
            users = np.repeat(self.top.users[start:stop], RIVALS + 1)
            scores = score(users, items.ravel()).reshape(items.shape)
            ranks.append(metrics.relative_ranks(scores[:, 0], scores[:, 1:]))
        return np.concatenate(ranks)


@dataclass(frozen=True)
class Ratings:
    """The pairs of the core, sorted by user and item."""

    pairs: Pairs
    n_users: int
    #: (price, days) of each item; NaN where unknown.
    costs: Doubles
    #: Whether the ratings are the user's own, and not numbers of bookings.
    explicit: bool
    pairs_before_core: int

    @classmethod
    def of(cls, dataset: Dataset, core: int) -> Ratings:
        bookings, catalog = dataset.bookings, dataset.catalog
        if bookings is None or catalog is None:
            raise DataError("The paper protocol needs --bookings.")
        explicit = bookings["rating"].count() > 0
        rated = bookings.group_by(PAIR).agg(rating=pl.mean("rating") if explicit else pl.len())
        kept = metrics.k_core(rated.drop_nulls(), core).sort(PAIR)
        if kept.height * TEST_SHARE < 1 or kept["item_id"].n_unique() < 2:
            raise DataError(
                f"Only {kept.height:,} of {rated.height:,} pairs are left once users and items "
                f"with fewer than {core} are dropped. Give more bookings, or a lower --core."
            )
        users, items = Vocabulary.of(kept["user_id"]), Vocabulary.of(kept["item_id"])
        pairs = Pairs(
            users.encode(kept["user_id"]),
            items.encode(kept["item_id"]),
            kept["rating"].cast(pl.Float32).to_numpy(),
        )
        costs = _median_costs(catalog, items)
        costs = np.where(np.isnan(costs), _median_costs(bookings, items), costs)
        return cls(pairs, len(users), costs, explicit, rated.height)

    @property
    def vary(self) -> bool:
        return bool(np.ptp(self.pairs.ratings) > 0)

    def fold(self, seed: int) -> Fold:
        keys = pl.DataFrame({"user": self.pairs.users, "item": self.pairs.items})
        held = metrics.random_holdout(keys, TEST_SHARE, seed)
        test, n_items = self.pairs.where(held), len(self.costs)
        # With counts for ratings, the very highest is one pair's alone, so any repeat is top.
        highest = test.ratings.max() if self.explicit else np.minimum(test.ratings.max(), 2)
        top = test.where(test.ratings >= highest)
        steps = np.random.default_rng(seed).integers(1, n_items, (len(top.items), RIVALS), np.int32)
        rivals = (top.items[:, None] + steps) % np.int32(n_items)
        return Fold(self.pairs.where(~held), test, top, rivals, self.n_users, n_items)

    def statistics(self, test_pairs: int, top_pairs: int) -> Statistics:
        per_user, per_item = (np.bincount(ids) for ids in (self.pairs.users, self.pairs.items))
        return Statistics(
            users=len(per_user),
            items=len(per_item),
            pairs=len(self.pairs.users),
            density=len(self.pairs.users) / (len(per_user) * len(per_item)),
            per_user=_spread(per_user),
            per_item=_spread(per_item),
            pairs_before_core=self.pairs_before_core,
            test_pairs=test_pairs,
            top_pairs=top_pairs,
        )

    def mean_costs(self, count: int, seed: int) -> list[tuple[float, float]]:
        """The mean (price, days) of what each of ``count`` random users booked."""
        table = pl.DataFrame(self.costs[self.pairs.items], ["price", "days"], orient="row")
        by_user = table.fill_nan(None).group_by(pl.Series("user", self.pairs.users)).mean()
        means = by_user.sort("user")["price", "days"].to_numpy()
        return [(a, b) for a, b in np.random.default_rng(seed).permutation(means)[:count].tolist()]

    def departures(self, core: int, loss: str) -> list[str]:
        """Where this data, or the settings, part from the paper."""
        has_price, has_days = (np.isfinite(cost).any() for cost in self.costs.T)
        found = {
            f"The core is {core}, where the paper's is {PAPER_CORE}.": core != PAPER_CORE,
            "Ratings are the rating column's, where the paper counts bookings.": self.explicit,
            "Every rating is the same, so there is no RMSE, and every test pair counts as top.": (
                not self.vary
            ),
            "Ratings are numbers of bookings, and every repeat counts as a top rating.": (
                self.vary and not self.explicit
            ),
            f"The loss is {loss}, with sampled unbooked items, so no rating is predicted.": (
                loss != "squared"
            ),
            "There are no days, so cost is price alone.": has_price and not has_days,
            "There are no prices, so cost is days alone.": has_days and not has_price,
            "There are no costs, so cPMF and GcPMF are PMF.": not (has_price or has_days),
        }
        return [sentence for sentence, applies in found.items() if applies]


def _median_costs(table: pl.DataFrame, items: Vocabulary) -> Doubles:
    medians = table.group_by("item_id").agg(pl.median("price", "days"))
    rows = items.ids.to_frame("item_id").join(medians, "item_id", "left", maintain_order="left")
    return rows["price", "days"].to_numpy()


def _spread(counts: Longs) -> Spread:
    return Spread(least=int(counts.min()), most=int(counts.max()), mean=float(counts.mean()))
