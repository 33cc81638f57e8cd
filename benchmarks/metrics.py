"""Ranking metrics beside ranx, and the cost of an evaluation beside the training inside it."""

import time
import warnings

import numpy as np

from benchmarks.harness import Timing, best_of, main
from tripfit import metrics
from tripfit.evaluation import evaluate
from tripfit.simulation import Market

NAMES = ["ndcg@10", "mrr", "map", "recall@10", "precision@10"]
LENGTH = 25


def run(scale: float) -> list[Timing]:
    return [ranking_metrics(round(1_000_000 * scale)), evaluation(round(1_000_000 * scale))]


def ranking_metrics(lists: int) -> Timing:
    """ranx gets its inputs already sorted and in its own arrays; tripfit starts from raw scores."""
    import numba
    import ranx

    rng = np.random.default_rng(0)
    grades = rng.choice([0.0, 1.0, 5.0], (lists, LENGTH), p=[0.95, 0.04, 0.01])
    grades[np.arange(lists), rng.integers(LENGTH, size=lists)] = 1
    scores = rng.normal(size=grades.shape) + (grades > 0)

    def best_first(values: np.ndarray) -> np.ndarray:
        order = np.argsort(-values, axis=1)
        return np.stack([order, np.take_along_axis(values, order, axis=1)], axis=2)

    @numba.njit
    def typed_list(rows: np.ndarray, lengths: np.ndarray) -> numba.typed.List:
        return numba.typed.List([rows[n, : lengths[n]].copy() for n in range(len(rows))])

    qrels = typed_list(best_first(grades), (grades > 0).sum(axis=1))
    ranked = typed_list(best_first(scores), np.full(lists, LENGTH))

    def ours() -> list[float]:
        return [v.mean() for v in metrics.ranking_metrics(NAMES, grades, scores).values()]

    def theirs() -> list[float]:
        names = [name.replace("ndcg", "ndcg_burges") for name in NAMES]  # gain 2^grade − 1
        return list(ranx.evaluate(qrels, ranked, names, save_results_in_run=False).values())

    with warnings.catch_warnings(action="ignore"):
        gap = np.abs(np.subtract(ours(), theirs())).max()
    work = f"five ranking metrics on {lists:,} lists of {LENGTH}"
    return Timing(work, best_of(ours), "ranx", best_of(theirs), f"means differ by {gap:.0e}")


def evaluation(bookings: int) -> Timing:
    """From tables in memory, with the default settings."""

    def timed(count: int) -> tuple[float, float]:
        market = Market(travellers=count // 5, items=max(count // 100, 120))
        tables = market.bookings(count), market.catalog()
        start = time.perf_counter()
        trained = evaluate(*tables).bookings.training_seconds
        return time.perf_counter() - start, sum(trained.values())

    timed(min(bookings, 20_000))  # loads the kernels
    whole, training = timed(bookings)
    remark = f"{whole / training:.2f} times the {training:.1f} s of training inside it"
    return Timing(f"evaluate {bookings:,} simulated bookings", whole, remark=remark)


if __name__ == "__main__":
    main(run)
