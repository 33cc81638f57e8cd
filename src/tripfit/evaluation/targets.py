"""The bookings to be predicted, as numbers, and how well top-k lists find them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.data.vocabulary import Vocabulary
from tripfit.metrics import ranking_metrics


@dataclass(frozen=True)
class Targets:
    """Distinct (traveller, item) pairs. Lists are a row of item numbers for each traveller."""

    travellers: Vocabulary
    items: Vocabulary
    #: traveller × len(items) + item, sorted.
    pairs: Longs

    @classmethod
    def of(cls, bookings: pl.DataFrame, items: Vocabulary) -> Targets:
        travellers = Vocabulary.of(bookings["user_id"])
        pairs = travellers.encode(bookings["user_id"]) * np.int64(len(items))
        return cls(travellers, items, np.unique(pairs + items.encode(bookings["item_id"])))

    @property
    def counts(self) -> Longs:
        """How many items each traveller went on to book."""
        return np.bincount(self.pairs // len(self.items), minlength=len(self.travellers))

    def only(self, items: Bools) -> Targets:
        """The same travellers, with only these items to find."""
        return Targets(self.travellers, self.items, self.pairs[items[self.pairs % len(self.items)]])

    def lists(self, ranked: pl.DataFrame, k: int) -> Longs:
        """Turn rows of ``user_id``, ``rank`` and ``item_id`` into lists, padded with -1."""
        rows, ranks = self.travellers.encode(ranked["user_id"]), ranked["rank"].to_numpy()
        kept = (rows >= 0) & (ranks <= k)
        lists = np.full((len(self.travellers), k), -1)
        lists[rows[kept], ranks[kept] - 1] = self.items.encode(ranked["item_id"])[kept]
        return lists

    def hits(self, lists: Longs) -> Bools:
        """Which places hold an item that the traveller went on to book."""
        traveller, item = np.divmod(self.pairs, len(self.items))
        hits = np.zeros(lists.shape, dtype=bool)
        for place in range(lists.shape[1]):
            hits[traveller[lists[traveller, place] == item], place] = True
        return hits

    def measure(self, lists: Longs) -> dict[str, Doubles]:
        """Each traveller's metrics, the lead one first. Without a hit they are all zero."""
        hits, k = self.hits(lists), lists.shape[1]
        lengths = k + self.counts - hits.sum(axis=1)  # the list, then the bookings that it missed
        places = (lengths.cumsum() - lengths)[:, None] + np.arange(k)
        grades, scores = np.ones(lengths.sum()), np.full(lengths.sum(), np.nan)
        grades[places], scores[places] = hits, -np.arange(k)
        names = [f"ndcg@{k}", f"recall@{k}", f"precision@{k}", f"map@{k}", f"mrr@{k}"]
        values = ranking_metrics(names, grades, scores, lengths)
        values["mrr"] = values.pop(f"mrr@{k}")
        return values
