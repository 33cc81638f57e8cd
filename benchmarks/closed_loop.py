"""Four claims about policies, put to the simulated market through serve, log and train.

    python -m benchmarks.closed_loop [revenue] [position] [kept] [exploration] [intervals] [alarms]

Every figure is the planted expectation for the lists served, not a count of noisy clicks.
"""

import argparse
import json
import logging
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import t

from benchmarks.closed_loop_alarms import alarms
from benchmarks.closed_loop_intervals import intervals
from benchmarks.closed_loop_revenue import revenue
from benchmarks.closed_loop_site import Figures, Served, Site
from benchmarks.harness import print_table
from tripfit.kernels.threads import limit_threads
from tripfit.market.policy import Policy
from tripfit.progress import notices

ROUNDS = 5
LOW_POSITION = 20
SEEDS = {"revenue": 60, "position": 10, "kept": 5, "exploration": 15, "intervals": 10, "alarms": 10}
EXPLORING = Policy(max_relevance_loss=0.05, seek_revenue=False, exploration=0.5)
NEW_ITEMS, GOOD_ITEMS = 40, 10


def share_of_ideal(served: list[Served]) -> float:
    """Planted clicks in order of score, as a share of those in order of planted relevance."""
    ideal = sum(each.clicks(each.visit.relevance) for each in served)
    return sum(each.clicks(each.scores) for each in served) / ideal


def position(folder: Path, seed: int) -> Figures:
    """Each model learns only from the log of the one before, so more data cannot hide a decay."""
    return _retrained(folder, seed, logs_read=1)


def kept(folder: Path, seed: int) -> Figures:
    """As ``position``, for a site that keeps its logs and trains on them all."""
    return _retrained(folder, seed, logs_read=ROUNDS + 1)


def _retrained(folder: Path, seed: int, logs_read: int) -> Figures:
    found: Figures = defaultdict(dict)
    curves = {}
    for name, corrected in (("Corrected", True), ("Uncorrected", False)):
        site, row = Site(folder / name, seed), found[name]
        logs, model = [site.past.searches], site.first_model(corrected)
        for round_ in range(ROUNDS + 1):
            if round_:
                model = site.train(*logs[-logs_read:], correct_position=corrected)
            log, served = site.serve(model, 1_500, days=7)
            logs.append(log)
            row[f"Round {round_}"] = share_of_ideal(served)
            if corrected:
                planted = site.market.truth.examination[LOW_POSITION - 1]
                curves[f"Round {round_}"] = model.ranker.examination[LOW_POSITION - 1] / planted
        row["Mean of 1 to 5"] = np.mean(list(row.values())[1:])
        row["Round 5 less 1"] = row["Round 5"] - row["Round 1"]
    found["Difference"] = _less(found["Corrected"], found["Uncorrected"])
    return found | {f"Attention at {LOW_POSITION}, fitted / planted": curves}


def exploration(folder: Path, seed: int) -> Figures:
    """New items arrive, and the site retrains every day on all of its logs."""
    probes = _Probes(Site(folder / "probes", seed))
    found: Figures = defaultdict(dict)
    clicks, attention, poor = (defaultdict(float) for _ in range(3))
    for name, policy in (("Exploring", EXPLORING), ("Not exploring", Policy())):
        site = Site(folder / name, seed)
        logs = [site.past.searches]
        model = site.first_model()
        new, curve = set(site.market.add_items(NEW_ITEMS)), site.market.truth.examination
        for day in range(1, ROUNDS + 1):
            log, served = site.serve(model, 150, days=1, policy=policy)
            logs.append(log)
            model = site.train(*logs)
            found[name][f"Day {day}"], of_poor = probes.attention_found(model)
            poor[name] += of_poor / ROUNDS
            clicks[name] += sum(each.clicks() for each in served)
            for each in served:
                attention[name] += curve[: len(each.shown)] @ [id_ in new for id_ in each.shown]
        found[name]["Mean"] = np.mean(list(found[name].values()))
        found[name]["The poorest, mean"] = poor[name]
    found["Difference"] = _less(found["Exploring"], found["Not exploring"])
    for label, totals in (("Clicks", clicks), ("New items' attention", attention)):
        found["Difference"][label] = totals["Exploring"] / totals["Not exploring"] - 1
    return found


class _Probes:
    """Fixed lists, never logged, on which to see where a model puts the new items."""

    def __init__(self, site: Site) -> None:
        new = site.market.add_items(NEW_ITEMS)
        site.market.visits(1_000, days=ROUNDS)  # the visitors that the sites will meet
        self._visits = list(site.market.visits(500, days=1))
        self._curve = site.market.truth.examination
        relevance = defaultdict(list)
        for visit in self._visits:
            for item, planted in zip(visit.request.items, visit.relevance, strict=True):
                relevance[item.item_id].append(planted)
        seen = sorted(relevance.keys() & new, key=lambda id_: -np.mean(relevance[id_]))
        self._groups = set(seen[:GOOD_ITEMS]), set(seen[-GOOD_ITEMS:])

    def attention_found(self, model) -> np.ndarray:
        """The best and the poorest new items' planted clicks, against theirs in the ideal order."""
        got, ideal = np.zeros((2, 2))
        for visit in self._visits:
            items = visit.request.items
            among = np.array([[item.item_id in group for group in self._groups] for item in items])
            if among.any():
                score = model.ranker.score_list(visit.request, b"", model.recommender).score
                curve, clicks = self._curve[: len(items)], among * visit.relevance[:, None]
                got += curve @ clicks[np.argsort(-score)]
                ideal += curve @ clicks[np.argsort(-visit.relevance)]
        return got / ideal


def _less(these: dict[str, float], those: dict[str, float]) -> dict[str, float]:
    return {name: these[name] - those[name] for name in these}


def print_figures(by_seed: list[Figures]) -> None:
    """Each figure's mean over the seeds in percent, ± half its 95% t interval."""

    def cell(row: str, column: str) -> str:
        if column not in by_seed[0][row]:
            return ""
        values = 100 * np.array([figures[row][column] for figures in by_seed])
        if len(values) == 1:
            return f"{values[0]:.2f}"
        error = t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
        return f"{values.mean():.2f} ± {error:.2f}"

    columns = list(dict.fromkeys(column for row in by_seed[0].values() for column in row))
    print_table(["%", *columns], ([row, *(cell(row, c) for c in columns)] for row in by_seed[0]))


def main() -> None:
    claims = {
        claim.__name__: claim for claim in (revenue, position, kept, exploration, intervals, alarms)
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("claims", nargs="*", help=f"of {', '.join(claims)}; by default all")
    parser.add_argument("--seeds", type=int, help=f"by default {SEEDS}")
    parser.add_argument("--first-seed", type=int, default=0, help="100 or more while developing")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    notices.setLevel(logging.ERROR)
    for name in arguments.claims or claims:
        by_seed, seeds = [], arguments.seeds or SEEDS[name]
        for seed in range(arguments.first_seed, arguments.first_seed + seeds):
            with tempfile.TemporaryDirectory() as folder, limit_threads(arguments.threads):
                by_seed.append(claims[name](Path(folder), seed))
            print(f"{name}: seed {seed}: {json.dumps(by_seed[-1], default=float)}", file=sys.stderr)
        print(f"\n{name}, simulated, {seeds} seeds\n")
        print_figures(by_seed)


if __name__ == "__main__":
    main()
