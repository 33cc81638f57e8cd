"""How often an A/A test finds a difference, from enough tests to tell 5% from 7%."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.closed_loop_site import Figures, Site
from tripfit.data.searches import read_searches
from tripfit.evaluation.experiment import estimate_ab
from tripfit.market.arms import assign

LOGS_A_SEED, DEALS, SESSIONS = 4, 50, 600
ARMS = {"control": 1.0, "twin": 1.0}


def alarms(folder: Path, seed: int) -> Figures:
    """Equal arms serve the same lists, so one log stands for any deal of its visitors."""
    site = Site(folder, seed)
    model, signs = site.first_model(), []
    for _ in range(LOGS_A_SEED):
        searches = read_searches(site.serve(model, SESSIONS, days=0.1)[0], model.reading)
        # As the service deals: a session that begins signed out keeps an arm of its own.
        user = pl.when(pl.col("user_id").is_not_null().all().over("session_id")).then("user_id")
        names = searches.lists.select(pl.coalesce(user, "session_id")).to_series()
        for _ in range(DEALS):
            arms = [assign(name, ARMS, f"{seed} {len(signs)}") for name in names]
            dealt = replace(searches, lists=searches.lists.with_columns(arm=pl.Series(arms)))
            changes = estimate_ab(dealt).arms["twin"].changes
            signs.append([changes[outcome].sign for outcome in ("clicks", "revenue")])
    clicks, revenue = np.mean(np.array(signs) != 0, axis=0)
    return {"False alarms": {"Clicks": clicks, "Revenue": revenue}}
