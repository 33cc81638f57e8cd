"""Simulated long-tailed ratings for timing the kernels, with enough structure to score a model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

SEGMENTS = 40


@dataclass(frozen=True)
class Ratings:
    train: sparse.csr_matrix
    #: One pair of every fifth user or so, as (users, items, ratings).
    held_out: tuple[np.ndarray, np.ndarray, np.ndarray]
    #: Each item's price and days.
    costs: np.ndarray

    def rmse(self, predicted):
        return float(np.sqrt(np.mean((predicted - self.held_out[2]) ** 2)))

    def ndcg(self, lists):
        """NDCG@10 of a list for each of the first held-out users."""
        hits = lists == self.held_out[1][: len(lists), None]
        return float((hits / np.log2(np.arange(10) + 2)).sum(axis=1).mean())


def simulate_ratings(n_users, n_items, n_pairs, seed=0):
    """Items follow Zipf's law. Most of a user's come from one segment, which has its own costs."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 0.8, n_users)
    users = np.repeat(np.arange(n_users), rng.poisson(activity * 1.3 * n_pairs / activity.sum()))
    popularity = 1 / (np.arange(n_items) + 10)
    ranks = rng.choice(n_items, len(users), p=popularity / popularity.sum())
    at_home = ranks - ranks % SEGMENTS + rng.integers(SEGMENTS, size=n_users)[users]
    ranks = np.where((rng.random(len(users)) < 0.6) & (at_home < n_items), at_home, ranks)
    item_of_rank = rng.permutation(n_items)
    pairs = rng.permutation(np.unique(users * n_items + item_of_rank[ranks]))[:n_pairs]
    users, items = np.divmod(pairs, n_items)

    segments = np.argsort(item_of_rank) % SEGMENTS
    levels = rng.normal(0, 0.6, (SEGMENTS, 2))[segments] + rng.normal(0, 0.3, (n_items, 2))
    likes, traits = rng.normal(0.5, 0.5, (n_users, 3)), rng.normal(0, 0.6, (n_items, 3))
    liking = (likes[users] * traits[items]).sum(axis=1) + rng.normal(3.3, 0.5, len(users))
    ratings = liking.round().clip(1, 5).astype(np.float32)

    held = np.zeros(len(users), bool)
    held[np.unique(users[: n_users // 4], return_index=True)[1]] = True
    train = sparse.csr_matrix((ratings[~held], (users[~held], items[~held])), (n_users, n_items))
    return Ratings(train, (users[held], items[held], ratings[held]), np.exp(levels) * [900, 6])
