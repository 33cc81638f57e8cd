"""One point of the frontier: a policy, and what it does to a set of lists."""

import json
import operator

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from tripfit.data.arrays import Doubles
from tripfit.evaluation import estimates as shared
from tripfit.market.policy import Policy
from tripfit.market.table import ScoredLists
from tripfit.metrics import Bootstrap, Interval
from tripfit.model.model import Model


class Point(Struct, kw_only=True):
    """One policy. Changes are shares of the figure under the first point: relevance alone."""

    number: int
    policy: Policy
    #: What the model expects.
    relevance: Interval
    revenue: Interval
    #: The largest share of expected relevance that any one list gave up.
    worst_loss: float
    #: The attention of each list's least-seen supplier, as a share of what a random order gives it.
    supplier_exposure: float | None
    #: The log's own outcomes, moved to the new positions along the examination curve.
    logged_clicks: Interval | None
    logged_revenue: Interval | None

    def beats(self, other: Point) -> bool:
        """Whether there is no reason to choose the other."""
        own, theirs = self._merits, other._merits
        return own != theirs and all(map(operator.ge, own, theirs, strict=True))

    @property
    def _merits(self) -> tuple[float, ...]:
        exposure, guardrail = self.supplier_exposure or 0.0, self.policy.max_relevance_loss
        return self.relevance.value, self.revenue.value, exposure, -guardrail

    @property
    def settings(self) -> str:
        """The table to put in a settings file."""
        chosen, usual = msgspec.to_builtins(self.policy), msgspec.to_builtins(Policy())
        lines = [
            f"{name} = {_toml(chosen[name])}" for name in chosen if chosen[name] != usual[name]
        ]
        return "\n".join(["[policy]", *lines])


class Gauge:
    """Measures policies on one set of lists, against a baseline policy."""

    def __init__(
        self, rows: pl.DataFrame, model: Model, baseline: Policy, has_suppliers: bool, seed: int
    ) -> None:
        self.lists = ScoredLists(rows, "list_id", model.ranker.examination)
        self._has_suppliers = has_suppliers
        self._bootstrap = Bootstrap(rows["visitor"].to_numpy()[self.lists.offsets[:-1]], seed)
        self._baseline = self.lists.plan(baseline).attention
        capped = rows.with_columns(margin="worth")
        shown = self.lists.attention_as_shown()

        def logged(outcome: shared.Outcome) -> Doubles:
            amounts = shared.amount(outcome, baseline) * pl.col(f"{outcome}_known")
            return np.nan_to_num(shared.numbers(capped, amounts) / shown)

        self._clicks, self._revenue = logged("clicks"), logged("revenue")
        self._relevance = shared.numbers(capped, pl.col("relevance"))
        self._value = shared.numbers(capped, shared.amount("revenue", baseline, expected=True))

    def point(self, number: int, policy: Policy) -> Point:
        attention = self.lists.plan(policy).attention
        kept, best = (self._by_list(self._relevance, each) for each in (attention, self._baseline))
        return Point(
            number=number,
            policy=policy,
            relevance=self._change(self._relevance, attention),
            revenue=self._change(self._value, attention),
            worst_loss=float(np.max(1 - kept[best > 0] / best[best > 0], initial=0)),
            supplier_exposure=self._least_seen(attention) if self._has_suppliers else None,
            logged_clicks=self._change(self._clicks, attention) if self._clicks.any() else None,
            logged_revenue=self._change(self._revenue, attention) if self._revenue.any() else None,
        )

    def _by_list(self, amounts: Doubles, attention: Doubles) -> Doubles:
        return np.add.reduceat(amounts * attention, self.lists.offsets[:-1])

    def _change(self, amounts: Doubles, attention: Doubles) -> Interval:
        new, old = self._by_list(amounts, attention), self._by_list(amounts, self._baseline)
        return self._bootstrap.interval(lambda new, old: (new - old) / np.abs(old), new, old)

    def _least_seen(self, attention: Doubles) -> float:
        relative = pl.col("attention") / pl.col("attention").mean().over("list_id")
        suppliers = (
            self.lists.scored.select("list_id", "supplier_id", attention=attention)
            .with_columns(relative)
            .drop_nulls("supplier_id")
            .group_by("list_id", "supplier_id")
            .mean()
        )
        least = suppliers.group_by("list_id").agg(pl.col("attention").min())["attention"]
        return float(least.sort().to_numpy().mean())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {each}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
