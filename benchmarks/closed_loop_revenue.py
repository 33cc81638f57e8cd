"""A 2% guardrail against fixed boosts, tuned in hindsight to lose as many planted clicks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq

from benchmarks.closed_loop_site import Figures, Served, Site
from tripfit.data.searches import read_searches
from tripfit.market.policy import Policy
from tripfit.model.batch import scored_impressions
from tripfit.model.model import Model

GUARDRAIL = 0.02
A_CLICK = pl.col("bid") + pl.col("margin") * pl.col("booking_probability") / pl.col("relevance")

#: For each list, the numbers by which its items are ordered.
type Keys = list[np.ndarray]


def revenue(folder: Path, seed: int) -> Figures:
    site = Site(folder, seed)
    own_log, _ = site.serve(site.first_model(), 1_000, days=7)
    model = site.train(site.past.searches, own_log)
    before = _scored(model, own_log)
    # What an average click earned in the week before.
    usual = before.select(A_CLICK.dot("click_probability") / pl.sum("click_probability")).item()
    found = {}
    for name, click_worth in (("2% guardrail", 0), ("with click_worth", usual)):
        policy = Policy(max_relevance_loss=GUARDRAIL, click_worth=click_worth)
        trial = _Trial(model, *site.serve(model, 700, days=7, policy=policy))
        found[name] = ours = trial.figures(trial.as_served)
        for rival, boosted in (("margin", trial.margin_boost), ("value", trial.value_boost)):
            found[f"{name}: {rival} boost"] = theirs = trial.figures(trial.matched(boosted))
            theirs["Guardrail's lead"] = ours["Revenue"] - theirs["Revenue"]
    return found


class _Trial:
    """The lists that a policy served, and other orders of the same lists with the same scores."""

    def __init__(self, model: Model, log: Path, served: list[Served]) -> None:
        rows = _scored(model, log).select(
            "list_id",
            "position",
            "relevance",
            margin=pl.col("margin") / pl.col("margin").mean(),
            value=A_CLICK / A_CLICK.mean(),
        )
        lists = rows.partition_by("list_id", as_dict=True)
        self._served, self._curve = served, model.ranker.examination
        self._relevances, self._margins, self._values, self.as_served = (
            [sign * lists[each.list_id,][name].to_numpy() for each in served]
            for name, sign in (("relevance", 1), ("margin", 1), ("value", 1), ("position", -1))
        )
        self._plain = self._totals(self._relevances)

    def margin_boost(self, size: float) -> Keys:
        """The usual rule: score + size × margin."""
        return [s.scores + size * m for s, m in zip(self._served, self._margins, strict=True)]

    def value_boost(self, size: float) -> Keys:
        """Relevance + size × expected money: by the model, the best rule for a given mean loss."""
        return [r + size * r * v for r, v in zip(self._relevances, self._values, strict=True)]

    def matched(self, boosted: Callable[[float], Keys]) -> Keys:
        goal = self._totals(self.as_served)[0]
        return boosted(
            brentq(lambda size: self._totals(boosted(size))[0] - goal, 0, 20, rtol=0.005)
        )

    def figures(self, keys: Keys) -> dict[str, float]:
        clicks, money = self._totals(keys) / self._plain - 1
        losses = np.array(list(map(self._loss, self._relevances, keys, strict=True)))
        return {
            "Clicks": clicks,
            "Revenue": money,
            "Lists past 2%": np.mean(losses > GUARDRAIL + 1e-6),
            "Worst list's loss": losses.max(),
        }

    def _loss(self, relevance: np.ndarray, key: np.ndarray) -> float:
        curve = self._curve[: len(key)]
        return 1 - curve @ relevance[np.argsort(-key)] / (curve @ np.sort(relevance)[::-1])

    def _totals(self, keys: Keys) -> np.ndarray:
        """Planted clicks and money."""
        worths = (
            s.visit.worth(s.ordered_by(key)) for s, key in zip(self._served, keys, strict=True)
        )
        return np.sum([(worth.clicks, worth.margin + worth.bids) for worth in worths], axis=0)


def _scored(model: Model, log: Path) -> pl.DataFrame:
    return scored_impressions(model.ranker, model.recommender, read_searches(log, model.reading))
