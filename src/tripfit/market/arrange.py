"""One scored list, put in the order that a policy asks for. No tables: this is the live path."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from tripfit.data.arrays import Bools, Doubles, Floats, Longs
from tripfit.market import planner
from tripfit.market.policy import Policy

type Numbers = Floats | Doubles | Sequence[float | None]


class Candidates(Struct, kw_only=True):
    """The items of one list, as equally long columns. A plain policy reads only ``score``."""

    score: Floats | Doubles
    #: The probability of a click (for recommendations, of a booking) once looked at.
    relevance: Numbers
    #: The probability of a booking once looked at; by default, ``relevance``.
    booking_probability: Numbers | None = None
    uncertainty: Numbers | None = None
    is_new: Bools | Sequence[bool] | None = None
    price: Numbers | None = None
    margin: Numbers | None = None
    bid: Numbers | None = None
    supplier_id: Sequence[str | None] | None = None
    destination: Sequence[str | None] | None = None


class Arrangement(NamedTuple):
    """The candidates' rows, best place first, and the chance that each had of being there."""

    order: Longs
    propensity: Doubles


#: The candidates' columns that reach the kernel as they are.
NUMBERS = {
    "score": planner.SCORE,
    "relevance": planner.RELEVANCE,
    "booking_probability": planner.BOOKING,
    "uncertainty": planner.UNCERTAINTY,
    "is_new": planner.IS_NEW,
    "price": planner.PRICE,
    "margin": planner.MARGIN,
    "bid": planner.BID,
}

SEED_BITS = 2**63 - 1


def by_score(score: Floats | Doubles) -> Longs:
    """The order under a plain policy: best score first, and ties as they came."""
    return (-score).argsort(kind="stable")


def arrange(
    policy: Policy,
    candidates: Candidates,
    examination: Floats | Doubles,
    seed: int = 0,
    k: int | None = None,
) -> Arrangement:
    """Order the best ``k`` candidates, or all. ``seed`` settles the draw: vary it between lists."""
    n = len(candidates.score)
    k = n if k is None else min(k, n)
    if policy.is_plain:
        return Arrangement(by_score(candidates.score)[:k], np.ones(k))
    order, outputs = planner.plan(
        planner.rules_of(policy),
        _inputs(policy, candidates),
        np.array((0, n)),
        np.array((seed & SEED_BITS,)),
        planner.attention_curve(examination[:k], k),
        k,
    )
    return Arrangement(order[:k], outputs[planner.PROPENSITY, :k])


def _inputs(policy: Policy, candidates: Candidates) -> Doubles:
    items = np.empty((planner.INPUTS, len(candidates.score)))
    items.fill(np.nan)
    for name, row in NUMBERS.items():
        if (column := getattr(candidates, name)) is not None:
            items[row] = column
    if (suppliers := candidates.supplier_id) is not None:
        items[planner.SUPPLIER] = _first_rows(suppliers)
        for name, share in policy.min_exposure.items():
            if name in suppliers:  # one of a supplier's rows speaks for all
                items[planner.MIN_EXPOSURE, suppliers.index(name)] = share
    if policy.diversity and candidates.destination is not None:
        items[planner.DESTINATION] = _first_rows(candidates.destination)
    return items


def _first_rows(names: Sequence[str | None]) -> list[float]:
    """For each name, the row at which it first stands; NaN for none."""
    first: dict[str | None, float] = {None: np.nan}
    return list(map(first.setdefault, names, range(len(names)), strict=True))
