"""The time that policies, offers and estimates take."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from benchmarks.harness import Timing, best_of, main
from tripfit.data.messages import Item, Offer
from tripfit.evaluation.experiment import estimate_ab
from tripfit.evaluation.frontier import estimate_frontier
from tripfit.evaluation.offpolicy import estimate_policy
from tripfit.market.arrange import Candidates, arrange
from tripfit.market.offers import OfferBook
from tripfit.market.policy import Policy
from tripfit.model.training import fit
from tripfit.ranker.examination import usual_curve
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market

NOW = datetime(2026, 1, 1, tzinfo=UTC)
EVERY_STEP = Policy(
    max_relevance_loss=0.02,
    max_offer_markup=0.05,
    max_per_supplier=3,
    diversity=0.2,
    min_exposure={"s1": 0.2},
    min_new_exposure=0.05,
    even_exposure=0.7,
    exploration=0.1,
)
POLICIES = {
    "default policy": Policy(),
    "revenue within 2%": Policy(max_relevance_loss=0.02),
    "every policy step": EVERY_STEP,
}


def candidates(length: int, rng: np.random.Generator) -> Candidates:
    """Columns as the service passes them: arrays from the ranker, lists from the request."""
    relevance, price = rng.beta(1.5, 10, length), rng.lognormal(6, 0.5, length)
    return Candidates(
        score=np.log(relevance),
        relevance=relevance,
        booking_probability=0.1 * relevance,
        uncertainty=rng.random(length),
        is_new=rng.random(length) < 0.1,
        price=price.tolist(),
        margin=(price * rng.uniform(0.05, 0.2, length)).tolist(),
        bid=rng.random(length).tolist(),
        supplier_id=[f"s{number}" for number in rng.integers(6, size=length)],
    )


def arranging(length: int, count: int) -> list[Timing]:
    rng, curve = np.random.default_rng(0), usual_curve()
    lists = [candidates(length, rng) for _ in range(count)]

    def arrange_all(policy: Policy) -> None:
        for seed, each in enumerate(lists):
            arrange(policy, each, curve, seed)

    return [
        Timing(
            f"Arrange a list of {length:,}, {name}",
            best_of(lambda p=policy: arrange_all(p)) / count,
        )
        for name, policy in POLICIES.items()
    ]


def resolving(count: int) -> list[Timing]:
    items = [Item(item_id=f"h{number}", price=100.0) for number in range(25)]
    timings = []
    for suppliers, name in enumerate(("no offers", "one offer each", "two suppliers each")):
        book = OfferBook()
        for supplier in range(suppliers):
            terms = {"supplier_id": f"s{supplier}", "price": 99.0 + supplier, "bid": 0.3}
            book.update([Offer(item_id=item.item_id, **terms) for item in items], NOW)
        seconds = best_of(
            lambda b=book: [b.resolve(items, None, NOW, EVERY_STEP) for _ in range(count)]
        )
        timings.append(Timing(f"Resolve a list of 25, {name}", seconds / count))
    return timings


def estimating(sessions: int) -> list[Timing]:
    market = Market()
    model = fit(market.dataset(sessions=1_000), ReadSettings(), TrainSettings())
    log = market.searches(sessions)
    arm = (pl.coalesce("user_id", "session_id").hash() % 2).cast(pl.String)
    log = replace(log, lists=log.lists.with_columns(arm=arm))
    works = {
        "frontier": lambda: estimate_frontier(model, log),
        "policy": lambda: estimate_policy(log, model, policy=EVERY_STEP, weights="position"),
        "ab": lambda: estimate_ab(log),
    }
    size = f"{log.impressions.height:,} simulated impressions"
    return [Timing(f"estimate {name}, {size}", best_of(work, 2)) for name, work in works.items()]


def run(scale: float) -> list[Timing]:
    def scaled(count: int) -> int:
        return max(round(count * scale), 2)

    return [
        *arranging(25, scaled(5_000)),
        *arranging(5_000, scaled(20)),
        *resolving(scaled(5_000)),
        *estimating(scaled(20_000)),
    ]


if __name__ == "__main__":
    main(run)
