"""The default recommender beside its peers on real bookings.

    python -m benchmarks.recommendations DATA [--sets hotels steam retail]

Each set has ``bookings``, ``catalog`` and ``test``, which holds one new item for each returning
traveller. A peer gets the best of its settings on the test file; tripfit gets its defaults.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from benchmarks.recommendation_peers import PEERS, Log
from tripfit import metrics
from tripfit.data.bookings import read_bookings
from tripfit.data.dataset import read_dataset
from tripfit.data.vocabulary import Vocabulary
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Recommender
from tripfit.settings import ReadSettings, TrainSettings

K = 10
#: One in so many travellers, or items, is left out of training to make them cold.
COLD_EVERY = 5
POPULAR = ("popularity", "recent popularity")
type Column = dict[str, str]


class Task:
    """One data set, with the default model trained on it."""

    def __init__(self, folder: Path) -> None:
        files = {name: folder / f"{name}.csv.gz" for name in ("bookings", "catalog", "test")}
        self.name = folder.name
        self.dataset = read_dataset(files["bookings"], files["catalog"], None, ReadSettings())
        self.catalog = self.dataset.catalog.sort("item_id")
        listed = self.catalog.select("item_id", "destination", listed_price="price")
        test = read_bookings(files["test"], ReadSettings()).join(listed, on="item_id", how="left")
        self.test = test.with_columns(pl.col("price").fill_null(pl.col("listed_price"))).sort(
            "user_id"
        )
        self.items = Vocabulary(self.catalog["item_id"])
        self.log = Log(self.dataset.bookings, self.items, self.test["user_id"])
        start = time.process_time()
        self.model = self.fit()
        self.cpu_seconds = time.process_time() - start

    def fit(self, kept: pl.Expr | bool = True, **settings) -> Recommender:
        dataset = replace(self.dataset, bookings=self.dataset.bookings.filter(kept))
        return Recommender.fit(dataset, TrainSettings(**settings))

    def gains_of_scores(
        self, scores: np.ndarray, in_city: bool = False, known: bool = True
    ) -> np.ndarray:
        """A peer's NDCG for each test row. Ties count as the mean over their orders."""
        answers = self.items.encode(self.test["item_id"])
        scores = scores.copy()
        if known:
            scores[self.log.matrix[self.log.asked].nonzero()] = np.nan
        if in_city:
            places = Vocabulary.of(self.catalog["destination"]).encode(self.catalog["destination"])
            scores[places != places[answers, None]] = np.nan
        return metrics.ndcg(np.arange(len(self.items)) == answers[:, None], scores, k=K)

    def best(self, peers: dict, **how) -> dict[str, np.ndarray]:
        tried = {
            name: [self.gains_of_scores(s, **how) for s in peer(self.log)]
            for name, peer in peers.items()
        }
        return {name: max(found, key=np.mean) for name, found in tried.items() if found}


def gains(model: Recommender, test: pl.DataFrame, in_city: bool = False, only=None) -> np.ndarray:
    """tripfit's NDCG for each test row."""
    queries = test.select("user_id", "destination") if in_city else test.select("user_id")
    lists = pl.concat(model.recommend(queries, K, Filters(only=only), reasons=False))
    found = test.join(lists, on=["user_id", "item_id"], how="left", maintain_order="left")
    return (1 / (found["rank"] + 1).log(2)).fill_null(0).to_numpy()


def versus(ours: np.ndarray, theirs: np.ndarray) -> str:
    # Rounded, so that the last bits of two equal lists do not count as a difference.
    difference = metrics.paired_difference((ours - theirs).round(6), 0 * ours)
    return f"{difference:+.4f}: {('tie', 'better', 'worse')[difference.sign]}"


def ranking(task: Task, blind: Recommender, in_city: bool) -> Column:
    ours, without = (gains(model, task.test, in_city) for model in (task.model, blind))
    peers = task.best(PEERS, in_city=in_city)
    return {
        **{name: f"{peers[name].mean():.4f}" if name in peers else "" for name in PEERS},
        "**tripfit**": f"{metrics.mean_interval(ours):.4f}",
        "less the best peer": versus(ours, max(peers.values(), key=np.mean)),
        "tripfit without budgets": f"{without.mean():.4f}",
        "what budgets add": versus(ours, without),
        "CPU time to train": "" if in_city else f"{task.cpu_seconds:.0f} s",
    }


def newcomers(task: Task) -> Column:
    """First bookings in the last tenth of the training file, from a model of the rest."""
    labels = ("real newcomers", "less their best popularity list")
    bookings = task.dataset.bookings.sort("timestamp", "user_id", "item_id")
    if bookings["timestamp"].null_count():
        return dict.fromkeys(labels, "")
    earlier = pl.col("timestamp") <= bookings["timestamp"].quantile(0.9)
    firsts = bookings.filter(pl.col("timestamp") == pl.col("timestamp").min().over("user_id"))
    firsts = firsts.filter(~earlier).sample(fraction=1, shuffle=True, seed=0)
    test = firsts.unique("user_id", keep="first", maintain_order=True)
    log = Log(bookings.filter(earlier), task.items, test["user_id"])
    answers = np.arange(len(task.items)) == task.items.encode(test["item_id"])[:, None]
    lists = (metrics.ndcg(answers, scores, k=K) for name in POPULAR for scores in PEERS[name](log))
    ours = gains(task.fit(earlier), test)
    cells = (f"{ours.mean():.4f}", versus(ours, max(lists, key=np.mean)))
    return dict(zip(labels, cells, strict=True))


def cold_travellers(task: Task) -> Column:
    strangers = gains(task.model, task.test.with_columns(pl.col("user_id") + " unseen"))
    lists = task.best({name: PEERS[name] for name in POPULAR}, known=False)
    popular = max(lists.values(), key=np.mean)
    test = task.test.gather_every(COLD_EVERY)
    left_out = pl.col("user_id").is_in(test["user_id"].implode())
    later = task.fit(~left_out).with_bookings(task.dataset.bookings.filter(left_out))
    folded, trained = gains(later, test), gains(task.model, test)
    return {
        "returning travellers, unrecognised": f"{strangers.mean():.4f}",
        "less the best popularity list": versus(strangers, popular),
        "history given after training": f"{folded.mean():.4f}",
        "less the same travellers trained on": versus(folded, trained),
    }


def cold_items(task: Task) -> Column:
    cold = task.catalog["item_id"].sample(fraction=1 / COLD_EVERY, seed=0).to_list()
    is_cold = pl.col("item_id").is_in(cold)
    warm = replace(
        task.dataset,
        bookings=task.dataset.bookings.filter(~is_cold),
        catalog=task.catalog.filter(~is_cold),
    )
    model = Recommender.fit(warm, TrainSettings()).with_catalog(task.catalog)
    found = gains(model, task.test.filter(is_cold), only=cold)
    at_random = (1 / np.log2(np.arange(2, K + 2))).sum() / len(cold)
    return {
        "new items, among themselves": f"{metrics.mean_interval(found):.4f}",
        "in random order": f"{at_random:.4f}",
    }


def budget_interval(task: Task) -> Column:
    paid = task.test.filter(pl.col("price") > 0)
    budgets = task.model.budgets(paid["user_id"])
    price, low, high = (
        column.log().to_numpy()
        for column in (paid["price"], budgets["price_low"], budgets["price_high"])
    )
    earlier = task.model.ledger.prices
    common = np.quantile(np.log(earlier[earlier > 0]), [0.1, 0.9])

    def scores(low, high):
        return np.array(
            [metrics.interval_score([p], [a], [b]) for p, a, b in np.broadcast(price, low, high)]
        )

    ours, theirs = scores(low, high), scores(*common)
    return {
        "next prices inside the 80% interval": f"{metrics.interval_coverage(price, low, high):.1%}",
        "interval score (lower is better)": f"{ours.mean():.3f}",
        "one interval for everybody": f"{theirs.mean():.3f}",
        "gain": versus(theirs, ours),
    }


def show(title: str, columns: dict[str, Column]) -> None:
    labels = next(iter(columns.values()))
    print_table(
        [title, *columns], ([label, *(c[label] for c in columns.values())] for label in labels)
    )
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["hotels", "steam", "retail"])
    arguments = parser.parse_args()
    tasks, ranked = [Task(arguments.data / name) for name in arguments.sets], {}
    for task in tasks:
        blind = task.fit(use_budget=False)
        with threadpool_limits(1):  # implicit asks for this
            ranked[task.name] = ranking(task, blind, in_city=False)
            if task.catalog["destination"].count():
                ranked[f"{task.name}, in city"] = ranking(task, blind, in_city=True)
    show("NDCG@10", ranked)
    show(
        "NDCG@10",
        {task.name: newcomers(task) | cold_travellers(task) | cold_items(task) for task in tasks},
    )
    show("Budget", {task.name: budget_interval(task) for task in tasks})


if __name__ == "__main__":
    main()
