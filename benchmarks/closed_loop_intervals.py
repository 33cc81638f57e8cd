"""Whether the estimates' 95% intervals hold the planted truth, over repeated experiments."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.closed_loop_site import Figures, Served, Site
from tripfit.data.searches import read_searches
from tripfit.evaluation.experiment import estimate_ab
from tripfit.evaluation.offpolicy import estimate_policy
from tripfit.market.policy import Policy
from tripfit.service.settings import Arm

RUNS_A_SEED, SESSIONS = 10, 600
EXPLORING = Policy(max_relevance_loss=0.1, seek_revenue=False, exploration=0.5)
ARMS = {
    "control": Arm(policy=EXPLORING),
    "twin": Arm(policy=EXPLORING),
    "revenue": Arm(policy=Policy(max_relevance_loss=0.1)),
}
ESTIMATORS = {
    "ips": "IPS",
    "snips": "self-normalised",
    "clipped": "clipped",
    "doubly_robust": "doubly robust",
}


def intervals(folder: Path, seed: int) -> Figures:
    """The truth is each policy's planted expectation over all the runs' lists.

    Offline, the order of score is estimated from the exploring arms by their propensities, and
    from the revenue arm, which does not explore, by the position model.
    """
    site = Site(folder, seed)
    model = site.first_model()
    found, everything, alarms = defaultdict(list), [], []
    for run in range(RUNS_A_SEED):
        log, served = site.serve(model, SESSIONS, days=0.1, arms=ARMS, experiment=f"{seed} {run}")
        everything += served
        searches = read_searches(log, model.reading)
        online = estimate_ab(searches).arms
        alarms.append(online["twin"].changes["clicks"].sign != 0)
        for outcome in ("clicks", "revenue"):
            found[f"Online, change in {outcome}", outcome].append(
                online["revenue"].changes[outcome]
            )
        offline = estimate_policy(searches.select(pl.col("arm") != "revenue"), model)
        for name, label in ESTIMATORS.items():
            found[f"Offline, {label}", "plain"].append(offline.intervals[name])
        offline = estimate_policy(
            searches.select(pl.col("arm") == "revenue"), model, weights="position"
        )
        found["Offline, position model, doubly robust", "plain"].append(
            offline.intervals["doubly_robust"]
        )

    truth = _truth(everything)
    figures = {
        label: {"Runs": np.mean([each.low <= truth[of] <= each.high for each in runs])}
        for (label, of), runs in found.items()
    }
    return figures | {"A/A, false alarms": {"Runs": np.mean(alarms)}}


def _truth(served: list[Served]) -> dict[str, float]:
    shown = sum(len(each.shown) for each in served)
    means = {}
    for treated in (True, False):
        worths = [
            each.visit.worth(each.shown) for each in served if (each.arm == "revenue") == treated
        ]
        means[treated] = np.mean([(w.clicks, w.margin + w.bids) for w in worths], axis=0)
    clicks, revenue = means[True] / means[False] - 1
    plain = sum(each.clicks(each.scores) for each in served) / shown
    return {"clicks": clicks, "revenue": revenue, "plain": plain}
