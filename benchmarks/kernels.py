"""The four kernels beside the fastest peers, on simulated data, with held-out quality.

Run with no OPENBLAS_* variables set, so that the peers get the best BLAS for the processor.
"""

import time
from contextlib import nullcontext
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Timing, best_of, main
from benchmarks.kernel_data import simulate_ratings
from tripfit import progress
from tripfit.kernels.panels import pack_items
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.threads import parallel_map, spans, thread_count
from tripfit.kernels.topk import top_k
from tripfit.ranker.forest import Forest
from tripfit.recommender import als
from tripfit.recommender.factors.model import FactorModel
from tripfit.settings import TrainSettings

EPOCHS, ITERATIONS = 15, 6
CONFIDENCE, PENALTY = 20.0, 50.0
#: Top-k is timed on so many users. Both sides take time in proportion to their number.
TOP_K_USERS = 32_768


def shortest_round(train):
    """The result of ``train``, and the least time between two of its reports of progress."""
    times = []
    with progress.shown_by(lambda *_: nullcontext(lambda _: times.append(time.perf_counter()))):
        result = train()
    return result, float(np.diff(times).min())


def time_gcpmf(data, factors, size):
    pairs, (users, items, _) = data.train.tocoo(), data.held_out
    settings = TrainSettings(model="gcpmf", loss="squared", factors=factors, epochs=EPOCHS)
    model, seconds = shortest_round(
        lambda: FactorModel.fit(
            pairs.row, pairs.col, pairs.data, data.costs, *pairs.shape, settings
        )
    )
    rmse = data.rmse(model.predict(users, items, data.costs))
    runs = [
        cornac_mf(data, factors, threads, biased)
        for threads, biased in sorted({(1, False), (1, True), (thread_count(), True)})
    ]
    peer_seconds, peer_rmse = np.min(runs, axis=0)
    remark = (
        f"RMSE {rmse:.3f}; peer's best {peer_rmse:.3f}; {seconds / pairs.nnz * 1e9:.1f} ns a pair"
    )
    work = f"GcPMF epoch, {size}, {factors} factors"
    return Timing(work, seconds, "cornac MF", peer_seconds, remark)


def cornac_mf(data, factors, threads, biased):
    """The shortest epoch of cornac's compiled loop alone, on user-sorted pairs, and its RMSE."""
    from cornac.models.mf.backend_cpu import fit_sgd

    pairs, mean, rng = data.train.tocoo(), data.train.data.mean(), np.random.default_rng(0)
    rows = [rng.normal(0, 0.01, (count, factors)).astype(np.float32) for count in pairs.shape]
    biases = [np.zeros(count, np.float32) for count in pairs.shape]
    triples = pairs.row.astype(np.int64), pairs.col.astype(np.int64), pairs.data - mean
    epoch = partial(
        fit_sgd, *triples, *rows, *biases, 0.01, 0.02, 0, 1, threads, biased, False, False
    )
    seconds, (users, items, _) = best_of(epoch, EPOCHS), data.held_out
    dots = (rows[0][users] * rows[1][items]).sum(axis=1)
    return seconds, data.rmse(mean + dots + biases[0][users] + biases[1][items])


def booked(data, users):
    """Item terms that exclude what each of ``users`` has booked."""
    rows = data.train[users]
    return Sparse(rows.indptr, rows.indices, np.full(rows.nnz, -np.inf, np.float32))


def plain_ndcg(data, user_factors, item_factors):
    users, panels = (
        data.held_out[0][:TOP_K_USERS],
        pack_items(item_factors, np.zeros(len(item_factors))),
    )
    return data.ndcg(top_k(panels, user_factors[users], 10, item_terms=booked(data, users))[0])


def time_als(data, factors):
    from irspack import IALSRecommender

    matrix = data.train.copy()
    matrix.data[:] = CONFIDENCE
    runs = matrix.indptr, matrix.indices, matrix.data
    fitted, seconds = shortest_round(
        lambda: als.fit(*runs, matrix.shape[1], factors, ITERATIONS, PENALTY, seed=0)
    )
    # The same objective, as irspack adds alpha0 to each confidence. Each side keeps its own solver:
    # three plain conjugate-gradient steps a row there, two whitened ones here.
    options = {"alpha0": 1.0, "reg": PENALTY, "nu": 0.0, "loss_type": "ORIGINAL"}
    matrix.data -= 1
    peer = IALSRecommender(matrix, factors, n_threads=thread_count(), **options)
    peer.start_learning()
    peer_seconds = best_of(peer.run_epoch, ITERATIONS)
    peer_ndcg = plain_ndcg(data, peer.get_user_embedding(), peer.get_item_embedding())
    remark = f"NDCG@10 {plain_ndcg(data, *fitted):.4f}; peer {peer_ndcg:.4f}"
    work = f"ALS iteration, large, {factors} factors"
    return Timing(work, seconds, "irspack", peer_seconds, remark), fitted


def budget_columns(data, users):
    """Item and user columns whose product falls with the squared gap in log costs."""
    logs = np.log(data.costs) - np.log(data.costs).mean(axis=0)
    history = data.train[users].sign()
    usual = history @ logs / (history.getnnz(axis=1)[:, None] + 1)
    return np.hstack([logs, logs**2]), 0.01 * np.hstack([2 * usual, -np.ones_like(usual)])


def time_top_k(data, user_factors, item_factors, kind):
    """Ours packs the items, adds a budget term, and filters by price, availability and history."""
    from implicit.cpu.als import AlternatingLeastSquares

    users, (n_items, factors) = data.held_out[0][:TOP_K_USERS], item_factors.shape
    item_columns, user_columns = budget_columns(data, users)
    vectors = np.hstack([user_factors[users], user_columns], dtype=np.float32)
    available = np.random.default_rng(0).random(n_items) < 0.98
    max_price = np.full(len(users), np.quantile(data.costs[:, 0], 0.98))
    blocks = [(slice(*span), booked(data, users[slice(*span)])) for span in spans(len(users), 2048)]

    def recommend():
        columns = np.hstack([item_factors, item_columns], dtype=np.float32)
        panels = pack_items(columns, np.zeros(n_items), None, *data.costs.T, factors=factors)

        def best(block):
            rows, seen = block
            filters = {"eligible": available, "item_terms": seen, "max_price": max_price[rows]}
            return top_k(panels, vectors[rows], 10, **filters)[0]

        return np.vstack(parallel_map(best, blocks))

    with threadpool_limits(1, "blas"):  # As implicit asks.
        peer = AlternatingLeastSquares(factors, num_threads=thread_count())
    peer.user_factors, peer.item_factors = user_factors, item_factors
    peer_recommend = partial(peer.recommend, users, None, 10, filter_already_liked_items=False)
    peer_times = []
    for blas_threads in {1, thread_count()}:
        with threadpool_limits(blas_threads, "blas"):
            peer_times.append(best_of(peer_recommend, 2))
    peer_ndcg = data.ndcg(peer.recommend(users, data.train[users], 10)[0])
    unfiltered = plain_ndcg(data, user_factors, item_factors)
    remark = (
        f"NDCG@10 {data.ndcg(recommend()):.4f}, or {unfiltered:.4f}"
        f" with no budget or filter; peer {peer_ndcg:.4f}"
    )
    work = f"Top 10 with budget and filters, per user, {factors} {kind} factors"
    return Timing(
        work, best_of(recommend) / len(users), "implicit", min(peer_times) / len(users), remark
    )


def time_forest(scale):
    """Lists of 25 through 300 trees of 32 leaves, on 60 features of which some are missing."""
    import catboost
    import lightgbm

    rng = np.random.default_rng(0)
    rows = rng.normal(size=(max(int(50_000 * scale), 10_000), 60)).astype(np.float32)
    labels = (
        np.sin(rows[:, :20]).sum(axis=1) + rows[:, 20] * rows[:, 21] + rng.normal(size=len(rows))
    )
    rows[:, ::4][rng.random((len(rows), 15)) < 0.2] = np.nan
    lists, truth = rows[:5000].reshape(-1, 25, 60), labels[:5000]
    options = {"num_leaves": 32, "verbose": -1, "num_threads": thread_count()}
    booster = lightgbm.train(options, lightgbm.Dataset(rows[5000:], labels[5000:]), 300)
    cat = catboost.CatBoostRegressor(
        300, depth=5, silent=True, allow_writing_files=False, thread_count=thread_count()
    ).fit(rows[5000:], labels[5000:])

    def measure(predict):
        rmse = np.sqrt(np.mean((np.concatenate([predict(each) for each in lists]) - truth) ** 2))
        return best_of(lambda: [predict(each) for each in lists], 5) / len(lists), rmse

    seconds, rmse = measure(Forest.from_booster(booster).predict)
    peers = {
        "LightGBM": measure(partial(booster.predict, num_threads=1)),
        "CatBoost": measure(partial(cat.predict, thread_count=1)),
    }
    return [
        Timing(
            "One list through the forest",
            seconds,
            name,
            peer_seconds,
            f"RMSE {rmse:.4f}; peer {peer_rmse:.4f}",
        )
        for name, (peer_seconds, peer_rmse) in peers.items()
    ]


def run(scale):
    large = simulate_ratings(*(int(count * scale) for count in (500_000, 50_000, 5_000_000)))
    papers = simulate_ratings(5724, 1384, 34_007)
    timings = []
    for factors in (32, 10, 100):
        timing, fitted = time_als(large, factors)
        timings += [
            time_gcpmf(large, factors, "large"),
            time_gcpmf(papers, factors, "the paper's size"),
            timing,
            time_top_k(large, *fitted, "learned"),
        ]
    # The worst case: among random factors there is no long tail to skip.
    rng = np.random.default_rng(0)
    noise = [rng.standard_normal((count, 32), np.float32) for count in large.train.shape]
    return [*timings, time_top_k(large, *noise, "random"), *time_forest(scale)]


if __name__ == "__main__":
    main(run)
