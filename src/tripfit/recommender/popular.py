"""The baseline: everybody gets what the most travellers booked."""

from functools import cached_property
from typing import Self

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs, require
from tripfit.kernels.panels import ItemPanels, pack_items
from tripfit.kernels.topk import top_k
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.listing import Listing
from tripfit.recommender.scorer import Asking, Judgement, Listed, Scene, Scorer, limits


class Popular(Scorer, kw_only=True, tag="popular"):
    """The score is the log of a product's share of all travellers' choices, plus half a one."""

    counts: Longs

    def __post_init__(self) -> None:
        require(self.counts.ndim == 1 and (self.counts >= 0).all(), "counts of bookings")

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def term_names(self) -> tuple[str, ...]:
        return ("popularity",)

    @cached_property
    def log_shares(self) -> Floats:
        """For each product, and last for an unknown one."""
        total = self.counts.sum() + np.count_nonzero(self.counts) / 2 + 1
        return np.asarray(np.log((np.append(self.counts, 0) + 0.5) / total), np.float32)

    def grown(self, listing: Listing) -> Self:
        return type(self)(counts=np.pad(self.counts, (0, len(listing) - len(self))))

    def pack(self, scene: Scene, stock: Stock, repeats: bool) -> ItemPanels:
        nothing = np.zeros((len(self), 0))
        return pack_items(nothing, self.log_shares[:-1], stock.places, stock.prices, stock.days)

    def profile(self, scene: Scene, asking: Asking) -> Asking:
        return asking

    def retrieve(
        self, profile: Asking, packed: ItemPanels, stock: Stock, wishes: Wishes, k: int
    ) -> Ints:
        nothing = np.zeros((profile.histories.size, 0))
        return top_k(packed, nothing, k, item_terms=profile.exclusions(), **limits(stock, wishes))[
            0
        ]

    def judge(self, profile: Asking, scene: Scene, listed: Listed) -> Judgement:
        return Judgement(self.log_shares[listed.products][None])

    def chances(self, profile: Asking, scores: Doubles) -> Doubles:
        return np.exp(scores)
