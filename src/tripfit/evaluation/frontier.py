"""The frontier between travellers' relevance, the platform's revenue and suppliers' exposure."""

import json
from itertools import product
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from tripfit.data.arrays import Doubles
from tripfit.data.searches import read_searches
from tripfit.data.simulated import is_simulated
from tripfit.data.sources import Source
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import stable_keys
from tripfit.errors import DataError
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import Estimate
from tripfit.evaluation.results import Finding
from tripfit.market.policy import Policy
from tripfit.market.table import ScoredLists
from tripfit.metrics import Bootstrap, Interval
from tripfit.model.batch import scored_impressions
from tripfit.model.model import Model
from tripfit.model.options import Config, resolve
from tripfit.progress import task

GUARDRAILS = (0.005, 0.01, 0.02, 0.05, 0.1)
EVEN_EXPOSURES = (0.0, 0.6, 0.8)
HEADLINE_GUARDRAIL = 0.02
#: Larger logs are sampled. The intervals are narrow long before this.
MOST_LISTS = 20_000
#: No booking counts for more than this quantile of all the items' margins.
CAP_QUANTILE = 0.99
#: Stands in where nothing states a margin. Any rate gives the same lists and relative figures.
NOMINAL_COMMISSION = 0.1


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

    @property
    def settings(self) -> str:
        """The table to put in a settings file."""
        chosen, usual = msgspec.to_builtins(self.policy), msgspec.to_builtins(Policy())
        lines = [
            f"{name} = {_toml(chosen[name])}" for name in chosen if chosen[name] != usual[name]
        ]
        return "\n".join(["[policy]", *lines])


class Frontier(Estimate, kw_only=True):
    """Policies to choose from."""

    lists: int
    points: list[Point]

    @property
    def suggested(self) -> Point:
        """The point that the verdict is about."""
        return _suggested(self.points)

    def table(self) -> pl.DataFrame:
        def cell(figure: Interval | float | None, form: str) -> str | None:
            return None if figure is None else format(figure, form)

        rows = pl.DataFrame(
            {
                "Point": str(point.number),
                "Guardrail": f"{point.policy.max_relevance_loss:.1%}",
                "Even exposure": cell(point.supplier_exposure and point.policy.even_exposure, "g"),
                "Relevance": f"{point.relevance.value:+.1%}",
                "Revenue": f"{point.revenue:+.1%}" if point.number else "+0.0%",
                "Least-seen supplier": cell(point.supplier_exposure, ".0%"),
            }
            for point in self.points
        )
        return rows.select(column for column in rows if column.null_count() < rows.height)


def estimate_frontier(
    model: Model, searches: "Source | Searches", *, config: Config = None, **options: Any
) -> Frontier:
    """Re-rank ``searches`` under a range of guardrails and exposures, and measure each.

    The settings' ``policy`` is the starting point: its cap, commission and the rest stay.
    """
    settings = resolve(config, options, reading=model.reading)
    if not isinstance(searches, Searches):
        searches = read_searches(searches, settings.reading)
    rows, notes = _scored_sample(model, searches)
    rows, base, value_notes = _valued(rows, settings.policy)
    has_suppliers = rows["supplier_id"].drop_nulls().n_unique() > 1
    policies = _policies(base, has_suppliers)

    gauge = _Gauge(rows, model, policies[0], has_suppliers, settings.training.seed)
    points = []
    with task("Trying policies", len(policies)) as advance:
        for number, policy in enumerate(policies):
            points.append(gauge.point(number, policy))
            advance(1)
    if not has_suppliers:
        notes.append("Supplier exposure is not shown: the items do not name several suppliers.")
    if model.ranker.given_click:
        notes.append("Every training list had a click, so only relative figures mean anything.")
    return Frontier(
        findings=_findings(_suggested(points)),
        notes=[*value_notes, *notes],
        simulated=is_simulated(rows["item_id"]),
        lists=len(gauge.lists.offsets) - 1,
        points=points,
    )


def _scored_sample(model: Model, searches: Searches) -> tuple[pl.DataFrame, list[str]]:
    """The bookable items of the lists that a policy would order."""
    ids = searches.lists.filter(pl.col("sort").is_null())["list_id"]
    sample = ids.gather(np.argsort(stable_keys(ids))[:MOST_LISTS])
    rows = scored_impressions(model.ranker, model.recommender, searches).filter(
        pl.col("list_id").is_in(sample.implode()), pl.col("available").fill_null(True)
    )
    if rows.is_empty():
        raise DataError("There is no list to re-rank: all are empty or sorted by their visitors.")
    rows = shared.with_lists(
        rows,
        searches,
        visitor=shared.visitors(),
        nightly=pl.col("nightly"),
        clicks_known=shared.known("clicks"),
        revenue_known=shared.known("revenue"),
    )
    notes = []
    if by_visitors := searches.lists.height - len(ids):
        notes.append(f"{by_visitors:,} lists that their visitors sorted are left out.")
    if len(sample) < len(ids):
        notes.append(f"The figures are from a sample of {len(sample):,} of {len(ids):,} lists.")
    return rows, notes


def _valued(rows: pl.DataFrame, policy: Policy) -> tuple[pl.DataFrame, Policy, list[str]]:
    """Add ``worth``, each item's capped margin, by which policies are measured but not steered."""
    notes = [shared.FIXED_BIDS] if rows["bid"].is_not_null().any() else []
    worth = shared.margin(policy)
    if rows["margin"].is_null().all() and rows["bid"].is_null().all():
        if rows["price"].is_null().all():
            raise DataError("Revenue needs a margin, bid or price column, and the log has none.")
        policy = replace(policy, commission=policy.commission or NOMINAL_COMMISSION)
        worth = shared.margin(policy) * pl.when("nightly").then("days").fill_null(1)
        basis = "price × nights" if rows["nightly"].any() else "the price"
        notes.append(
            f"No item has a margin or a bid, so revenue is a fixed commission on {basis}. "
            "Its rate changes no figure here."
        )
    cap = worth.filter(worth > 0).quantile(CAP_QUANTILE)
    notes.append(
        f"A booking's worth is capped at the {CAP_QUANTILE * 100:.0f}th percentile, so that no one "
        "search decides the result."
    )
    return rows.with_columns(worth=pl.min_horizontal(worth, cap)), policy, notes


def _policies(base: Policy, has_suppliers: bool) -> list[Policy]:
    """Relevance alone, and then a grid that includes the settings' own policy."""
    alone = Policy(
        commission=base.commission, page_size=base.page_size, max_per_supplier=base.max_per_supplier
    )
    guardrails = sorted({*GUARDRAILS, base.max_relevance_loss} - {0})
    exposures = sorted({*EVEN_EXPOSURES, base.even_exposure}) if has_suppliers else [0.0]
    return [alone] + [
        replace(base, max_relevance_loss=guardrail, even_exposure=exposure)
        for exposure, guardrail in product(exposures, guardrails)
    ]


class _Gauge:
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


def _suggested(points: list[Point]) -> Point:
    return next(point for point in points if point.policy.max_relevance_loss == HEADLINE_GUARDRAIL)


def _findings(point: Point) -> list[Finding]:
    findings = [
        Finding(
            f"Within a {point.policy.max_relevance_loss:.0%} guardrail, the model expects revenue "
            f"to change by {point.revenue.value:+.1%}.",
            f"Relevance changes by {point.relevance.value:+.1%} overall, and by "
            f"{-point.worst_loss:+.1%} on the worst list. This is point {point.number}.",
            "good" if point.revenue.sign > 0 else "neutral",
        )
    ]
    if (logged := point.logged_revenue) is not None:
        agreement = ("can neither confirm nor deny", "also show", "contradict")[logged.sign]
        findings.append(
            Finding(
                f"The log's own outcomes {agreement} a gain.",
                f"Moved to their new positions, they change revenue by {logged:+.1%}.",
                ("neutral", "good", "bad")[logged.sign],
            )
        )
    return findings


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {each}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
