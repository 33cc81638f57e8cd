"""The frontier between travellers' relevance, the platform's revenue and suppliers' exposure."""

from itertools import product
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from tripfit.data.searches import read_searches
from tripfit.data.simulated import is_simulated
from tripfit.data.sources import Source
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import stable_keys
from tripfit.errors import DataError
from tripfit.evaluation import estimates as shared
from tripfit.evaluation.estimates import Estimate, cell
from tripfit.evaluation.frontier_points import Gauge, Point
from tripfit.evaluation.results import Finding
from tripfit.market.policy import Policy
from tripfit.model.batch import scored_impressions
from tripfit.model.model import Model
from tripfit.model.options import Config, resolve
from tripfit.progress import task

GUARDRAILS = (0.005, 0.01, 0.02, 0.05, 0.1)
EVEN_EXPOSURES = (0.7, 0.9)
HEADLINE_GUARDRAIL = 0.02
#: Larger logs are sampled. The intervals are narrow long before this.
MOST_LISTS = 20_000
#: No booking counts for more than this quantile of all the items' margins.
CAP_QUANTILE = 0.99
#: Stands in where nothing states a margin. Any rate gives the same lists and relative figures.
NOMINAL_COMMISSION = 0.1


class Frontier(Estimate, kw_only=True):
    """Policies to choose from."""

    lists: int
    points: list[Point]

    @property
    def suggested(self) -> Point:
        """The point that the verdict is about."""
        return _suggested(self.points)

    def checks(self) -> list[str]:
        checks = ["Supplier exposure is not shown: the items do not name several suppliers."]
        if self.points[0].supplier_exposure is not None:
            checks = [
                "Least seen: the attention of each list's least-seen supplier, as a share of what "
                "a random order would give it."
            ]
        if any(self._beater_of(point) is not None for point in self.points):
            checks.append(
                "Beaten by: a point that is better on every count, with no wider guardrail."
            )
        return checks

    def table(self) -> pl.DataFrame:
        rows = pl.DataFrame(
            {
                "Point": str(point.number),
                "Guardrail": f"{point.policy.max_relevance_loss:.1%}",
                "Click worth": f"{point.policy.click_worth:g}",
                "Even exposure": cell(point.supplier_exposure and point.policy.even_exposure, "g"),
                "Relevance": f"{point.relevance.value:+.1%}",
                "Revenue": f"{point.revenue.value:+.1%}",
                "Least seen": cell(point.supplier_exposure, ".0%"),
                "Beaten by": cell(self._beater_of(point), "d"),
            }
            for point in self.points
        )
        return rows.select(column for column in rows if (column != "").any())

    def _beater_of(self, point: Point) -> int | None:
        return next((other.number for other in self.points if other.beats(point)), None)


def estimate_frontier(
    model: Model, searches: Source | Searches, *, config: Config = None, **options: Any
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
    policies = _policies(base, has_suppliers, _usual_click_worth(rows, base))

    gauge = Gauge(rows, model, policies[0], has_suppliers, settings.training.seed)
    points = []
    with task("Trying policies", len(policies)) as advance:
        for number, policy in enumerate(policies):
            points.append(gauge.point(number, policy))
            advance(1)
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
    is_ranked, notes = shared.ranked_lists(searches)
    ranked = searches.lists.filter(is_ranked)
    ids = ranked.filter(pl.col("sort").is_null())["list_id"]
    sample = ids.gather(np.argsort(stable_keys(ids))[:MOST_LISTS])
    scored = scored_impressions(model.ranker, model.recommender, searches)
    rows = model.listed.complete(scored).filter(
        pl.col("list_id").is_in(sample.implode()), pl.col("available").fill_null(True)
    )
    if rows.is_empty():
        raise DataError(
            "There is no list to re-rank: all are empty, recommended, or sorted by visitors."
        )
    rows = shared.with_lists(
        rows,
        searches,
        visitor=shared.visitors(),
        nightly=pl.col("nightly"),
        clicks_known=shared.known(searches, "clicks"),
        revenue_known=shared.known(searches, "revenue"),
    )
    if by_visitors := ranked.height - len(ids):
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
            "Its rate changes no percentage."
        )
    cap = worth.filter(worth > 0).quantile(CAP_QUANTILE)
    notes.append(
        f"A booking's worth is capped at the {CAP_QUANTILE * 100:.0f}th percentile, so that no one "
        "search decides the result."
    )
    return rows.with_columns(worth=pl.min_horizontal(worth, cap)), policy, notes


def _usual_click_worth(rows: pl.DataFrame, policy: Policy) -> float:
    """What an average click is expected to earn, to two digits."""
    money, clicks = (
        shared.numbers(rows, shared.amount(outcome, policy, expected=True))
        for outcome in ("revenue", "clicks")
    )
    capped = np.minimum(money, np.quantile(money, CAP_QUANTILE))
    return float(f"{max(capped.sum(), 0) / clicks.sum():.2g}") if clicks.any() else 0.0


def _policies(base: Policy, has_suppliers: bool, click_worth: float) -> list[Policy]:
    """Relevance alone, and then a grid that includes the settings' own policy."""
    alone = Policy(
        commission=base.commission, page_size=base.page_size, max_per_supplier=base.max_per_supplier
    )
    guardrails = sorted({*GUARDRAILS, base.max_relevance_loss} - {0})
    families = [(base.click_worth, base.even_exposure), (click_worth, base.even_exposure)]
    families += [(click_worth, exposure) for exposure in EVEN_EXPOSURES if has_suppliers]
    return [alone] + [
        replace(base, max_relevance_loss=guardrail, click_worth=worth, even_exposure=exposure)
        for (worth, exposure), guardrail in product(dict.fromkeys(families), guardrails)
    ]


def _suggested(points: list[Point]) -> Point:
    return next(point for point in points if point.policy.max_relevance_loss == HEADLINE_GUARDRAIL)


def _findings(point: Point) -> list[Finding]:
    findings = [
        Finding(
            f"Within a {point.policy.max_relevance_loss:.0%} guardrail, the model expects revenue "
            f"to change by {point.revenue:+.1%}.",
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
