"""The kernel that takes lists through every step of a policy, for one list and for many alike."""

import math

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.kernels.jit import kernel, subroutine
from tripfit.market.exploration import draw, find_trial
from tripfit.market.page import fill_page, fillable
from tripfit.market.policy import Policy
from tripfit.market.slate import Rows, Slate, copy_into, expected, sort_by
from tripfit.market.trade import affordable_diversity, trade

#: The rows of the kernel's input, which has a column per item and NaN for what is unknown. A
#: supplier is given as the number, within the list, of its first item. PROBE is a place from 0.
INPUTS = 12
(SCORE, RELEVANCE, BOOKING, UNCERTAINTY, IS_NEW, PRICE) = range(6)
(MARGIN, BID, SUPPLIER, MIN_EXPOSURE, DESTINATION, PROBE) = range(6, INPUTS)

#: The rows of its output. By place: the chance of the drawn item being there. By item: its expected
#: attention, and its chance of being at the place probed.
OUTPUTS = 3
PROPENSITY, ATTENTION, PROBED = range(OUTPUTS)

type Rules = tuple[float, float, float, int, int, float, float, float, float]


def rules_of(policy: Policy) -> Rules:
    """The policy's numbers, in types that never vary, so that the kernel compiles once."""
    paged = policy.max_per_supplier is not None or policy.diversity > 0
    return (
        float(policy.max_relevance_loss),
        float(policy.click_worth) if policy.seek_revenue else math.inf,
        float(policy.commission),
        policy.page_size if paged else 0,
        min(policy.max_per_supplier or policy.page_size, policy.page_size),
        float(policy.diversity),
        float(policy.min_new_exposure),
        float(policy.even_exposure),
        float(policy.exploration),
    )


@kernel
def plan(
    rules: Rules, items: Doubles, offsets: Longs, seeds: Longs, curve: Doubles, k: int
) -> tuple[Longs, Doubles]:
    """The order of each list, as rows within it, and the outputs named above."""
    order = np.empty(items.shape[1], np.int64)
    outputs = np.zeros((OUTPUTS, items.shape[1]))
    for index in range(len(seeds)):
        start, stop = offsets[index], offsets[index + 1]
        slate = _slate(rules, items, start, stop - start, curve, k)
        orders, chances, count = _options(rules, slate, items, start)
        drawn = orders[draw(chances, count, seeds[index])]
        for place in range(stop - start):
            order[start + place] = drawn[place]
            for option in range(count):
                row, chance = orders[option, place], chances[option]
                outputs[PROPENSITY, start + place] += chance * (row == drawn[place])
                outputs[ATTENTION, start + row] += chance * slate.attention[place]
                probed = place < k and items[PROBE, start + row] == place
                outputs[PROBED, start + row] += chance * probed
            outputs[PROPENSITY, start + place] = min(outputs[PROPENSITY, start + place], 1.0)
    return order, outputs


@subroutine
def _options(rules: Rules, slate: Slate, items: Doubles, start: int) -> tuple[Rows, Doubles, int]:
    """Every list that the policy might show, their chances, and how many there are."""
    max_loss, click_worth, _, _, _, diversity, _, _, exploration = rules
    n = len(slate.relevance)
    ranked, best = np.empty(n, np.uint32), np.empty(n, np.uint32)
    score, variance = np.empty(n), np.empty(n)
    for row in range(n):
        ranked[row] = row
        score[row] = _known(items[SCORE, start + row], -np.inf)
        variance[row] = _known(items[UNCERTAINTY, start + row] ** 2, 0.0) if exploration else 0.0
    for key in (score, slate.relevance):  # so that the score breaks ties of relevance
        sort_by(key, ranked)
    fill_page(slate, slate.relevance, ranked, 0.0, best)
    most = expected(slate.relevance, slate.attention, best)
    least = most - max_loss * most

    orders, chances = np.empty((2, n), np.uint32), np.ones(2)
    copy_into(orders[0], best)
    if max_loss > 0:
        diversity = affordable_diversity(slate, ranked, diversity, least)
        trade(slate, ranked, diversity, least, click_worth, orders[0])
    if exploration > 0 and find_trial(slate, best, variance, least, orders[1]):
        chances[0], chances[1] = 1 - exploration, exploration
        return orders, chances, 2
    return orders, chances, 1


@subroutine
def _slate(rules: Rules, items: Doubles, start: int, n: int, curve: Doubles, k: int) -> Slate:
    _, _, commission, page, cap, diversity, new_share, evenness, _ = rules
    relevance, value, log_price = np.empty(n), np.empty(n), np.empty(n)
    supplier, novelty = np.empty(n, np.uint32), np.empty(n, np.uint32)
    attention, total = _attention(curve, n, k)
    owed = np.zeros(n + 2)
    for row in range(n):
        column = start + row
        price = items[PRICE, column]
        relevance[row] = max(_known(items[RELEVANCE, column], 0.0), 0.0)
        margin = _known(items[MARGIN, column], commission * _known(price, 0.0))
        booking = _known(items[BOOKING, column], relevance[row])
        value[row] = booking * margin + relevance[row] * _known(items[BID, column], 0.0)
        log_price[row] = math.log(price) if diversity > 0 and price > 0 else np.nan
        supplier[row] = int(_known(items[SUPPLIER, column], float(n)))
        novelty[row] = n + (items[IS_NEW, column] > 0)
        owed[supplier[row]] += evenness * total / n
        owed[novelty[row]] = new_share * total
    for row in range(n):
        named = _known(items[MIN_EXPOSURE, start + row], 0.0) * total
        owed[supplier[row]] = max(owed[supplier[row]], named)
    owed[n] = 0.0
    page = fillable(supplier, min(page, k), cap)
    destination = items[DESTINATION, start : start + n]
    return Slate(
        relevance, value, log_price, destination, supplier, novelty, attention, owed, page, cap
    )


@subroutine
def _attention(curve: Doubles, n: int, k: int) -> tuple[Doubles, float]:
    """The attention of each place, and its sum."""
    attention, total = np.zeros(n), 0.0
    for place in range(min(n, k)):
        attention[place] = curve[place]
        total += curve[place]
    return attention, total


@subroutine
def _known(number: float, otherwise: float) -> float:
    return number if math.isfinite(number) else otherwise


def attention_curve(examination: Floats | Doubles, places: int) -> Doubles:
    """The examination curve over at least ``places``: never rising, and 1/position past its end."""
    curve = np.minimum.accumulate(examination, dtype=np.float64) if len(examination) else np.ones(1)
    if places <= len(curve):
        return curve
    beyond = np.arange(len(curve) + 1, places + 1)
    return np.concatenate([curve, curve[-1] * len(curve) / beyond])
