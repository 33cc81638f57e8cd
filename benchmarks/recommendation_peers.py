"""The recommenders that tripfit is measured against. Each yields scores for several settings."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import polars as pl
from scipy.linalg import inv
from scipy.sparse import csr_matrix

from tripfit.data.vocabulary import Vocabulary


class Log:
    """Bookings as a binary matrix, and the rows of the travellers who are asked about."""

    def __init__(self, bookings: pl.DataFrame, items: Vocabulary, asked: pl.Series) -> None:
        users = Vocabulary.of(bookings["user_id"])
        self.bookings, self.items = bookings, items.encode(bookings["item_id"])
        cells = (users.encode(bookings["user_id"]), self.items)
        counts = csr_matrix((np.ones(bookings.height), cells), shape=(len(users), len(items)))
        self.matrix, self.asked = (counts > 0).astype(np.float32), users.encode(asked)

    def for_everyone(self, scores: np.ndarray) -> np.ndarray:
        return np.tile(scores.astype(np.float32), (len(self.asked), 1))


def popularity(log: Log) -> Iterator[np.ndarray]:
    yield log.for_everyone(np.asarray(log.matrix.sum(axis=0)))


def recent_popularity(log: Log) -> Iterator[np.ndarray]:
    times = log.bookings["timestamp"]
    if times.null_count():
        return
    ages = (times.max() - times).dt.total_days().to_numpy()
    for half_life in (7, 30, 90, 365):
        yield log.for_everyone(
            np.bincount(log.items, 0.5 ** (ages / half_life), log.matrix.shape[1])
        )


def ease(log: Log) -> Iterator[np.ndarray]:
    gram = (log.matrix.T @ log.matrix).toarray()
    identity = np.eye(len(gram), dtype=np.float32)
    for penalty in (30, 100, 300, 1000):
        inverse = inv(gram + penalty * identity, assume_a="pos")
        yield log.matrix[log.asked] @ (identity - inverse / inverse.diagonal())


def _factorised(model, log: Log) -> np.ndarray:
    model.fit(log.matrix, show_progress=False)
    return model.user_factors[log.asked] @ model.item_factors.T


def implicit_als(log: Log) -> Iterator[np.ndarray]:
    from implicit.cpu.als import AlternatingLeastSquares

    for factors, (penalty, alpha) in product((16, 64), ((10, 3), (100, 10))):
        model = AlternatingLeastSquares(factors, penalty, alpha, num_threads=1, random_state=0)
        yield _factorised(model, log)


def implicit_bpr(log: Log) -> Iterator[np.ndarray]:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    for rate in (0.01, 0.05):
        model = BayesianPersonalizedRanking(64, rate, 0.01, num_threads=1, random_state=0)
        yield _factorised(model, log)


PEERS: dict[str, Callable[[Log], Iterator[np.ndarray]]] = {
    "popularity": popularity,
    "recent popularity": recent_popularity,
    "implicit BPR": implicit_bpr,
    "implicit ALS": implicit_als,
    "EASE": ease,
}
