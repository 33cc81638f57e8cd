"""Gradient descent by sub-batches: the one kernel that trains every model with every loss.

An example (user, item, target) has the score z = offset + S(user cost, item cost) · U·V, and adds

    loss(z, target) + ½ λ_user ‖U‖² + ½ λ_item ‖V‖² + ½ λ_cost ‖item cost − user cost‖²

to the objective. The two factor penalties are the example's share of its rows' whole penalties.
"""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Floats, Ints
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.similarity import Similarity, similarity_at
from tripfit.kernels.vector import (
    LANES,
    Pointer,
    Vector,
    Width,
    fma,
    folded,
    load,
    pair_sums,
    pointer,
    prefetch,
    select,
    store,
    total,
)
from tripfit.kernels.vector_math import exp

#: Examples to a sub-batch. Their errors are found together, an example to a lane.
BATCH = 64
SQUARED, LOGISTIC, HINGE = range(3)
#: A row of ``Side.extras``: two costs, the penalty per example, and padding.
PENALTY, EXTRAS = 2, 4
#: Where the scratch space keeps each example's numbers: one dot product, one slope, one pull, two
#: cost gaps, and a vector of products that are still to be summed.
_DOTS, _SLOPES, _PULLS, _GAPS, _PRODUCTS, _SCRATCH = (
    BATCH * at for at in (0, 1, 2, 3, 5, 5 + LANES)
)
_ALL_GAPS, _SQUARE = 2 * BATCH, LANES * LANES


class Side(NamedTuple):
    """The users or the items."""

    factors: Floats  # padded rows
    extras: Floats

    @classmethod
    def of(cls, factors: Floats, costs: Floats, penalties: Floats | float) -> Side:
        extras = np.zeros((len(factors), EXTRAS), np.float32)
        extras[:, :PENALTY], extras[:, PENALTY] = costs, penalties
        return cls(factors, extras)

    def unpacked(self, factors: int) -> tuple[Floats, Floats]:
        """Copies of the factors, without padding, and of the costs."""
        return self.factors[:, :factors].copy(), self.extras[:, :PENALTY].copy()


class Examples(NamedTuple):
    """What to learn from, with room for two sub-batches past the end, which are read ahead."""

    users: Ints
    items: Ints
    targets: Floats

    @classmethod
    def with_room_for(cls, count: int) -> Examples:
        size = count + 2 * BATCH
        return cls(np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size, np.float32))


class Objective(NamedTuple):
    loss: int
    similarity: Similarity
    offset: float
    cost_penalty: float


class Rates(NamedTuple):
    users: float
    items: float
    costs: float


@kernel
def descend(
    users: Side,
    items: Side,
    examples: Examples,
    count: int,
    objective: Objective,
    rates: Rates,
    width: Width,
) -> float:
    """Take a step for each sub-batch of the first ``count`` examples. Returns Σ (z − offset)²."""
    scratch, squares = np.zeros(_SCRATCH + LANES, np.float32), 0.0
    start = -np.int64(scratch.ctypes.data) % 64 // 4
    for first in range(0, count, BATCH):
        in_hand = min(BATCH, count - first)
        who, what = pointer(examples.users, first), pointer(examples.items, first)
        _measure(users, items, who, what, in_hand, pointer(scratch, start), width)
        targets = load(examples.targets, first, BATCH)
        squares += _differentiate(pointer(scratch, start), targets, objective, rates)
        _step(users, items, who, what, in_hand, pointer(scratch, start), rates, width)
    return squares


@subroutine
def _measure(
    users: Side,
    items: Side,
    who: Pointer,
    what: Pointer,
    count: int,
    scratch: Pointer,
    width: Width,
) -> None:
    """Write each example's dot product and cost gap, and fetch the next sub-batch's rows."""
    size = len(width) * LANES
    for lane in range(count):
        prefetch(users.factors, who[lane + BATCH] * size, width)
        prefetch(items.factors, what[lane + BATCH] * size, width)
        prefetch(users.extras, who[lane + BATCH] * EXTRAS, EXTRAS)
        prefetch(items.extras, what[lane + BATCH] * EXTRAS, EXTRAS)
        user, item = who[lane], what[lane]
        products = load(users.factors, user * size, width) * load(items.factors, item * size, width)
        store(scratch, _PRODUCTS + lane * LANES, folded(products))
        gap = load(items.extras, item * EXTRAS, 2) - load(users.extras, user * EXTRAS, 2)
        store(scratch, _GAPS + 2 * lane, gap)
    for first in range(0, BATCH, LANES):
        square = load(scratch, _PRODUCTS + first * LANES, _SQUARE)
        store(scratch, _DOTS + first, pair_sums(pair_sums(pair_sums(pair_sums(square)))))
    for lane in range(count, BATCH):
        scratch[_DOTS + lane] = 0


@subroutine
def _differentiate(scratch: Pointer, targets: Vector, objective: Objective, rates: Rates) -> float:
    """Write ∂loss/∂dot, and the pull: the share of its gap by which each user's cost moves."""
    similarity, dots = objective.similarity, load(scratch, _DOTS, BATCH)
    gaps = load(scratch, _GAPS, _ALL_GAPS)
    alike = similarity_at(similarity, pair_sums(gaps * gaps))
    lift = alike * dots
    slope = _loss_slope(objective.loss, lift + objective.offset, targets)
    store(scratch, _SLOPES, slope * alike)
    # ∂S/∂(user cost) = 2 · decay · gap, times S itself where S is Gaussian.
    pull = slope * (lift if similarity.gaussian else dots) * (-2 * similarity.decay)
    # A sampled item is no observation of what the user spends.
    observed = (targets > 0) | (objective.loss == SQUARED)
    store(scratch, _PULLS, select(observed, pull + objective.cost_penalty, pull) * rates.costs)
    return float(total(lift * lift))


@subroutine
def _loss_slope(loss: int, scores: Vector, targets: Vector) -> Vector:
    if loss == HINGE:  # max(0, 1 − sign · z)
        signs = fma(targets, 2, -1)
        return select(signs * scores < 1, signs * -1, 0)
    # Past ±30 nothing changes but the risk of subnormal numbers, which are slow.
    chances = 1 / (1 + exp(select(scores > 30, -30, select(scores < -30, 30, scores * -1))))
    if loss == LOGISTIC:  # −t ln g(z) − (1 − t) ln(1 − g(z))
        return chances - targets
    return (chances - targets) * chances * (1 - chances)  # ½ (t − g(z))²


@subroutine
def _step(
    users: Side,
    items: Side,
    who: Pointer,
    what: Pointer,
    count: int,
    scratch: Pointer,
    rates: Rates,
    width: Width,
) -> None:
    size, one = len(width) * LANES, np.float32(1)
    user_rate, item_rate = np.float32(rates.users), np.float32(rates.items)
    for lane in range(count):
        user, item, slope = who[lane], what[lane], scratch[_SLOPES + lane]
        own, asked = pointer(users.extras, user * EXTRAS), pointer(items.extras, item * EXTRAS)
        user_row = pointer(users.factors, user * size)
        item_row = pointer(items.factors, item * size)
        user_kept, item_kept = one - user_rate * own[PENALTY], one - item_rate * asked[PENALTY]
        for at in range(0, size, LANES):  # Two long rows would not fit in AVX2's registers.
            u, v = load(user_row, at, LANES), load(item_row, at, LANES)
            store(user_row, at, fma(v, -user_rate * slope, u * user_kept))
            if item_rate:
                store(item_row, at, fma(u, -item_rate * slope, v * item_kept))
        cost = fma(load(scratch, _GAPS + 2 * lane, 2), scratch[_PULLS + lane], load(own, 0, 2))
        cost = select(cost > 0, cost, 0)
        store(own, 0, select(cost < 1, cost, 1))
