"""The session ranker's quality beside simpler rankers, with paired 95% intervals.

python -m benchmarks.ranking DATA                     the test files
python -m benchmarks.ranking DATA --cross-validate    the training files alone, for tuning
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from benchmarks.harness import print_table
from tripfit import metrics
from tripfit.data.challenge import read_ground_truth, with_answers
from tripfit.data.searches import read_searches
from tripfit.data.tables import IMPRESSIONS, LISTS, Dataset, Searches, attributes
from tripfit.kernels.threads import limit_threads, thread_count
from tripfit.ranker.features.describe import FEATURES
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.replay import Replay
from tripfit.ranker.visitors import draw, session_owners, visitors_of
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market

FOLDS = 4
SESSIONS = 6000
TASKS = {
    "draw": "trivago at page draw, MRR",
    "challenge": "trivago under the challenge's rules, MRR",
    "expedia": "Expedia without position, NDCG",
    "simulated": "Simulated market, NDCG of planted relevance",
}
VARIANTS = {
    "tripfit": TrainSettings(),
    "tripfit without the budget": TrainSettings(use_budget=False),
    "tripfit without position correction": TrainSettings(correct_position=False),
}


@dataclass(frozen=True)
class Split:
    """What to train on, the lists to rank, and the grade of each of their items."""

    train: Dataset
    test: Searches
    grades: np.ndarray


def graded(train: Searches, test: Searches) -> Split:
    """Expedia's grades: 5 for a booking and 1 for a click."""
    outcomes = test.impressions
    return Split(
        Dataset(searches=train), test, np.where(outcomes["booked"], 5, outcomes["clicked"])
    )


def held_back(data: Path, task: str) -> Iterator[Split]:
    """On trivago, training also reads the test users' unmasked clicks, as in the challenge."""
    reading = ReadSettings(challenge=task == "challenge")
    if task == "expedia":
        yield graded(
            *(read_searches(data / f"expedia/{part}.csv.gz", reading) for part in ("train", "test"))
        )
        return
    file = data / "trivago" / ("test.csv.gz" if reading.challenge else "test_at_draw.csv.gz")
    masked = read_searches(file, reading).select(~pl.col("labelled"))
    test = with_answers(masked, read_ground_truth(data / "trivago/ground_truth.csv.gz"))
    yield graded(read_searches([data / "trivago/train.csv.gz", file], reading), test)


def folds(data: Path, task: str) -> Iterator[Split]:
    """Hold out whole visitors, and rank the last list of each."""
    file = data / ("expedia" if task == "expedia" else "trivago") / "train.csv.gz"
    log = read_searches(file, ReadSettings(challenge=task == "challenge"))
    visitors = visitors_of(log.lists, session_owners(log))
    fold, last = (draw(visitors, 99) * FOLDS).astype(int), pl.Series(visitors).is_last_distinct()
    for held in range(FOLDS):
        yield graded(log.select_sessions(fold != held), log.select(last & pl.Series(fold == held)))


def simulated_split() -> Iterator[Split]:
    """Both logs of a simulated market, then its last lists, graded by what was truly wanted."""
    market = Market(seed=1)
    log, dataset = market.log(SESSIONS), market.dataset(SESSIONS)
    cutoff = log.searches.lists["timestamp"].quantile(0.75, "lower")
    bookings = dataset.bookings.filter(pl.col("timestamp") < cutoff)
    train = replace(dataset, bookings=bookings, searches=log.searches.before(cutoff))
    test = log.searches.select(pl.col("timestamp") >= cutoff)
    # With the gain 2^grade − 1, an item's gain is then its planted relevance.
    yield Split(
        train, test, np.log2(1 + log.truth["relevance"].to_numpy()[-test.impressions.height :])
    )


def session_facts(ranker: Ranker, searches: Searches) -> pl.DataFrame:
    """The built-in features. Those read here depend on the session alone."""
    replay = Replay(searches)
    named = np.empty((searches.impressions.height, len(FEATURES)), np.float32)
    for reel in map(replay.reel, replay.spans):
        named[reel.rows] = ranker.scorer.describer.of_reel(searches, reel).named
    return pl.DataFrame(named, FEATURES, orient="row")


def small_lightgbm(ranker: Ranker, split: Split) -> np.ndarray:
    """Regularised LambdaMART on the log's own numbers, the last item touched and past clicks."""
    log = split.train.searches.select(pl.col("labelled"))
    own, shared = (
        [name for name in attributes(table, schema) if table[name].dtype.is_numeric()]
        for table, schema in ((log.impressions, IMPRESSIONS), (log.lists, LISTS))
    )

    def columns(searches: Searches) -> np.ndarray:
        facts = session_facts(ranker, searches).select(pl.col("touched_ago") == 0, "clicks")
        table = searches.lists[searches.list_rows].select("length", *shared).hstack(facts)
        table = table.hstack(searches.impressions.select("input_position", "price", "days", *own))
        return table.cast(pl.Float32).to_numpy()

    rows = lightgbm.Dataset(
        columns(log), graded(log, log).grades, group=log.lists["length"].to_numpy()
    )
    settings = {
        "objective": "lambdarank",
        "num_leaves": 7,
        "learning_rate": 0.03,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.5,
        "lambda_l2": 10,
        "num_threads": thread_count(),
        "verbosity": -1,
    }
    return lightgbm.train(settings, rows, 200).predict(columns(split.test))


def measure(split: Split, task: str) -> pl.DataFrame:
    """A row per test list: each ranker's figure, and which slices the list is in."""
    test, lengths = split.test, split.test.lists["length"].to_numpy()
    variants = dict(list(VARIANTS.items())[: 2 if task in ("draw", "challenge") else 3])
    rankers = {name: Ranker.fit(split.train, None, one) for name, one in variants.items()}
    found = {name: ranker.score_searches(test, None) for name, ranker in rankers.items()}
    facts, shown = session_facts(rankers["tripfit"], test), -test.impressions["position"].to_numpy()
    scores = {
        **{name: table["score"].to_numpy() for name, table in found.items()},
        "the order shown": shown,
        "last touched first": np.where(facts["touched_ago"] == 0, 0, shown),
        "small LightGBM": small_lightgbm(rankers["tripfit"], split),
    }
    metric = metrics.reciprocal_rank if task in ("draw", "challenge") else metrics.ndcg
    best = split.grades == np.repeat(np.maximum.reduceat(split.grades, test.offsets[:-1]), lengths)
    return pl.DataFrame(
        {
            **{name: metric(split.grades, score, lengths) for name, score in scores.items()},
            "visitor": visitors_of(test.lists, session_owners(test)),
            "no earlier event": (facts["events"] == 0).gather(test.offsets[:-1]),
            "chosen item is new": np.logical_or.reduceat(
                best & found["tripfit"]["is_new"].to_numpy(), test.offsets[:-1]
            ),
            "random order": test.lists["randomised"].fill_null(False),
        }
    )


def report(results: pl.DataFrame) -> None:
    """Each ranker's mean, tripfit's lead over it, and its mean on each slice."""
    bootstrap, ours = (
        metrics.Bootstrap(results["visitor"].to_numpy(), 0),
        results["tripfit"].to_numpy(),
    )
    slices = [flags for flags in results.select(pl.col(pl.Boolean)) if 0 < flags.sum() < len(flags)]
    rows = []
    for figures in results.select(pl.col(pl.Float64)):
        lead = bootstrap.difference(ours, figures.to_numpy())
        verdict = {1: "better", 0: "a tie", -1: "worse"}[lead.sign]
        compared = "" if figures.name == "tripfit" else f"{lead:+.4f}: {verdict}"
        by_slice = (f"{figures.filter(flags).mean():.4f}" for flags in slices)
        rows.append([figures.name, f"{figures.mean():.4f}", compared, *by_slice])
    labels = (f"{flags.name.capitalize()} ({flags.sum():,})" for flags in slices)
    print_table(["Ranker", f"All ({results.height:,})", "tripfit's lead", *labels], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with trivago/ and expedia/")
    parser.add_argument("--cross-validate", action="store_true")
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    real_splits = folds if arguments.cross_validate else held_back
    with limit_threads(arguments.threads):
        for task in arguments.task or TASKS:
            splits = simulated_split() if task == "simulated" else real_splits(arguments.data, task)
            results = pl.concat([measure(split, task) for split in splits])
            print(f"\n{TASKS[task]}\n")
            report(results)


if __name__ == "__main__":
    main()
