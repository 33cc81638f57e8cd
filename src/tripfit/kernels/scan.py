"""The kernel behind ``top_k``.

Users are taken ``LANES`` at a time. For each panel of items, one vector with a *user* in each lane
bounds their scores there. Only those whose bound reaches their k-th score so far then score the
panel, with an *item* in each lane, while it is in the nearest cache. They add the cheap terms
first, and stop as soon as the bound on the remaining ones leaves every item short.

The pruning is exact: a bound adds its terms in the score's own order, and rounding cannot reverse
an inequality.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tripfit.kernels.heap import LOWEST, drain, key_of, replace_worst, score_of
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.panels import (
    BIAS,
    BOX,
    BOXES,
    COSTS,
    DAYS,
    FEWEST_DAYS,
    FIRST_GROUP,
    HIGH,
    LAST_GROUP,
    LOW,
    LOWEST_PRICE,
    PANEL,
    PRICE,
    RADIUS,
    SLACK,
    SQUARED,
    TOP_BIAS,
    VECTORS,
)
from tripfit.kernels.similarity import Similarity, similarity_at
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.vector import (
    LANES,
    Pointer,
    Vector,
    broadcast,
    fma,
    gather,
    lane_bits,
    load,
    lowest_bit,
    pointer,
    select,
    store,
)

#: The columns of ``Users.wishes``. A cost takes two.
MAX_PRICE, MAX_DAYS, GROUP, COST, TOP_SIMILARITY, WISHES = 0, 1, 2, 3, 5, 6
#: The lines of ``Scratch.lanes`` after the two caps. The user's own columns come last.
KTH_SCORE, REACH, TOP_GROUP_TERM, PANEL_GROUP_TERM, COLUMNS = range(2, 7)
#: A panel that spans more groups than this is bounded by the highest term of any group.
_FEW_GROUPS = 16
_ZERO, _TINY = np.float32(0), np.float32(1e-30)


class Items(NamedTuple):
    lines: NDArray[np.float32]
    bounds: NDArray[np.float32]
    rows: NDArray[np.int32]
    slots: NDArray[np.int32]
    groups: NDArray[np.int32]
    eligible: NDArray[np.uint8]  # empty if all are
    factors: int
    similarity: Similarity


class Users(NamedTuple):
    vectors: NDArray[np.float32]
    wishes: NDArray[np.float64]


class Terms(NamedTuple):
    """The sparse parts of the score. An absent one has no offsets."""

    items: Sparse
    history: Sparse
    neighbours: Sparse
    group_history: Sparse
    group_neighbours: Sparse


class Scratch(NamedTuple):
    """The state of the users in hand, each of whom has a lane."""

    heaps: NDArray[np.int64]  # lane × (k + LANES)
    item_terms: NDArray[np.float32]  # panel × lane × item, zeroed again as the scan passes
    lifts: NDArray[np.float32]  # panel × lane: a bound on the item terms, 0 only if there are none
    group_terms: NDArray[np.float32]  # (group + 1) × lane
    lanes: NDArray[np.float32]  # line × lane
    scores: NDArray[np.float32]  # one panel's


@kernel
def scan(
    items: Items,
    users: Users,
    terms: Terms,
    scratch: Scratch,
    rows: NDArray[np.int32],
    scores: NDArray[np.float32],
) -> None:
    """Fill ``rows`` and ``scores``."""
    count, k = rows.shape
    for first in range(0, count, LANES):
        in_hand = min(LANES, count - first)
        for lane in range(in_hand):
            _take_user(users, first + lane, items.factors, pointer(scratch.lanes, lane))
            _spread_item_terms(terms, first + lane, items.slots, scratch, lane)
            _spread_group_terms(terms, first + lane, pointer(scratch.group_terms, LANES + lane))
        by_group, groups = pointer(scratch.group_terms, 0), len(scratch.group_terms)
        store(scratch.lanes, TOP_GROUP_TERM * LANES, _highest(by_group, 0, groups))
        for panel in range(len(items.lines)):
            _scan_panel(items, panel, users, first, in_hand, scratch)
        for lane in range(in_hand):
            user = first + lane
            heap = pointer(scratch.heaps, lane * (k + LANES))
            drain(heap, k, pointer(rows, user * k), pointer(scores, user * k))
        for group in range(groups):
            store(by_group, group * LANES, broadcast(_ZERO, LANES))


@subroutine
def _entries(rows: Sparse, row: int) -> range:
    offsets = pointer(rows.offsets, row)
    return range(offsets[0], offsets[1]) if len(rows.offsets) else range(0)


@subroutine
def _take_user(users: Users, user: int, factors: int, lane: Pointer) -> None:
    """Write what bounds a user's scores into their lane."""
    columns = users.vectors.shape[1]
    vector, wishes = pointer(users.vectors, user * columns), pointer(users.wishes, user * WISHES)
    square = 0.0
    for column in range(factors):
        square += np.float64(vector[column]) * vector[column]
    for column in range(factors, columns):
        lane[(COLUMNS + column - factors) * LANES] = vector[column]
    lane[REACH * LANES] = np.sqrt(square) * wishes[TOP_SIMILARITY]
    lane[MAX_PRICE * LANES], lane[MAX_DAYS * LANES] = wishes[MAX_PRICE], wishes[MAX_DAYS]
    lane[KTH_SCORE * LANES] = LOWEST


@subroutine
def _spread_item_terms(
    terms: Terms, user: int, slots: NDArray[np.int32], scratch: Scratch, lane: int
) -> None:
    sums = pointer(scratch.item_terms, lane * PANEL)
    lifts, stride = pointer(scratch.lifts, lane), len(scratch.heaps) * PANEL
    linked, strengths = pointer(terms.neighbours.columns, 0), pointer(terms.neighbours.values, 0)
    for entry in _entries(terms.history, user):
        weight = terms.history.values[entry]
        for link in _entries(terms.neighbours, terms.history.columns[entry]):
            _add_term(sums, stride, lifts, linked[link], weight * strengths[link])
    named, values = pointer(terms.items.columns, 0), pointer(terms.items.values, 0)
    for entry in _entries(terms.items, user):
        _add_term(sums, stride, lifts, pointer(slots, 0)[named[entry]], values[entry])


@subroutine
def _add_term(sums: Pointer, stride: int, lifts: Pointer, slot: int, term: np.float32) -> None:
    panel, item = np.int64(np.uint32(slot) // PANEL), slot & PANEL - 1
    sums[panel * stride + item] = added = sums[panel * stride + item] + term
    added, lift = added if added > _TINY else _TINY, lifts[panel * LANES]
    lifts[panel * LANES] = added if added > lift else lift


@subroutine
def _spread_group_terms(terms: Terms, user: int, sums: Pointer) -> None:
    history, neighbours = terms.group_history, terms.group_neighbours
    linked, strengths = pointer(neighbours.columns, 0), pointer(neighbours.values, 0)
    for entry in _entries(history, user):
        weight = history.values[entry]
        for link in _entries(neighbours, history.columns[entry]):
            sums[linked[link] * LANES] += weight * strengths[link]


@subroutine
def _highest(group_terms: Pointer, first: int, stop: int) -> Vector:
    """Each user's highest term for these groups."""
    top = load(group_terms, first * LANES, LANES)
    for group in range(first + 1, stop):
        top = _higher(load(group_terms, group * LANES, LANES), top)
    return top


@subroutine
def _higher(left: Vector, right: Vector) -> Vector:
    """Where ``left`` is NaN, it is ``right``."""
    return select(left > right, left, right)


@subroutine
def _top_of_parabola(a: Vector, b: Vector, box: Pointer) -> Vector:
    """A bound on a·x + b·x² in the box: at one of its ends, or as near the vertex as it allows."""
    low, high, size = broadcast(box[LOW], LANES), broadcast(box[HIGH], LANES), box[SQUARED]
    vertex = _higher(a / (b * -2), low)
    vertex = select(vertex < high, vertex, high)
    ends = _higher(fma(b, low, a) * low, fma(b, high, a) * high)
    slack = fma(_higher(b, b * -1), size, _higher(a, a * -1)) * (size * SLACK)
    return _higher(fma(b, vertex, a) * vertex, ends) + slack


@subroutine
def _hopeful_lanes(bounds: Pointer, boxes: int, lifts: Pointer, lanes: Pointer) -> int:
    """A bit for each user whose k-th score some item of the panel might reach."""
    bound = broadcast(_ZERO, LANES)
    column = 0
    while column < boxes:
        box, weights = (
            pointer(bounds, BOXES + column * BOX),
            pointer(lanes, (COLUMNS + column) * LANES),
        )
        slopes = load(weights, 0, LANES)
        if box[SQUARED]:
            bound += _top_of_parabola(slopes, load(weights, LANES, LANES), box)
            column += 2
        else:
            bound += _higher(slopes * box[LOW], slopes * box[HIGH])
            column += 1
    bound = bound + bounds[TOP_BIAS] + load(lifts, 0, LANES)
    bound += load(lanes, PANEL_GROUP_TERM * LANES, LANES)
    bound += load(lanes, REACH * LANES, LANES) * bounds[RADIUS]
    affordable = load(lanes, MAX_PRICE * LANES, LANES) >= bounds[LOWEST_PRICE]
    short_enough = load(lanes, MAX_DAYS * LANES, LANES) >= bounds[FEWEST_DAYS]
    reaches = bound >= load(lanes, KTH_SCORE * LANES, LANES)
    return int(lane_bits(reaches & affordable & short_enough))


@subroutine
def _scan_panel(
    items: Items, panel: int, users: Users, first: int, in_hand: int, scratch: Scratch
) -> None:
    """Offer the panel's items to each user in hand who might take one."""
    columns, start, lanes = users.vectors.shape[1], panel * PANEL, pointer(scratch.lanes, 0)
    bounds = pointer(items.bounds, panel * items.bounds.shape[1])
    lines, groups = pointer(items.lines, start * (VECTORS + columns)), pointer(items.groups, start)
    terms = pointer(scratch.item_terms, start * len(scratch.heaps))
    lifts = pointer(scratch.lifts, panel * LANES)
    by_group, low, high = pointer(scratch.group_terms, 0), 0, 1
    if len(scratch.group_terms) > 1:
        low, high = int(bounds[FIRST_GROUP]), int(bounds[LAST_GROUP]) + 1
    if high - low > _FEW_GROUPS:
        store(lanes, PANEL_GROUP_TERM * LANES, load(lanes, TOP_GROUP_TERM * LANES, LANES))
    else:
        store(lanes, PANEL_GROUP_TERM * LANES, _highest(by_group, low, high))
    waiting = _hopeful_lanes(bounds, columns - items.factors, lifts, lanes) & (1 << in_hand) - 1
    eligible = _eligible(items, start) if waiting else 0
    while waiting and eligible:
        lane = lowest_bit(waiting)
        waiting &= waiting - 1
        own, wishes = pointer(lanes, lane), pointer(users.wishes, (first + lane) * WISHES)
        allowed = eligible & _in_group(groups, wishes[GROUP])
        if not allowed:
            continue
        kth, top_taste = own[KTH_SCORE * LANES], own[REACH * LANES] * bounds[RADIUS]
        vector = pointer(users.vectors, (first + lane) * columns)
        scores = _dots(lines, vector, items.factors, columns) + load(lines, BIAS * PANEL, PANEL)
        scores += load(terms, lane * PANEL, PANEL)
        if not allowed & lane_bits(scores + own[PANEL_GROUP_TERM * LANES] + top_taste >= kth):
            continue
        if high - low == 1:
            scores += own[PANEL_GROUP_TERM * LANES]
        else:
            scores += gather(by_group, lane, load(groups, 0, PANEL) * LANES)
            if not allowed & lane_bits(scores + top_taste >= kth):
                continue
        scores += _taste(lines, vector, items.factors, items.similarity, wishes)
        allowed &= lane_bits(scores >= kth)
        if allowed:
            offered = allowed & _within_caps(lines, wishes)
            _offer(scores, offered, pointer(items.rows, start), scratch, lane)
    _clear_terms(terms, lifts)


@subroutine
def _clear_terms(terms: Pointer, lifts: Pointer) -> None:
    touched = lane_bits(load(lifts, 0, LANES) > 0)
    store(lifts, 0, broadcast(_ZERO, LANES))
    while touched:
        store(terms, lowest_bit(touched) * PANEL, broadcast(_ZERO, PANEL))
        touched &= touched - 1


@subroutine
def _eligible(items: Items, start: int) -> int:
    if not len(items.eligible):
        return -1
    return int(lane_bits(gather(items.eligible, 0, load(items.rows, start, PANEL)) != 0))


@subroutine
def _in_group(groups: Pointer, group: float) -> int:
    return -1 if group < 0 else int(lane_bits(load(groups, 0, PANEL) == group + 1))


@subroutine
def _within_caps(lines: Pointer, wishes: Pointer) -> int:
    affordable = load(lines, PRICE * PANEL, PANEL) <= wishes[MAX_PRICE]
    short_enough = load(lines, DAYS * PANEL, PANEL) <= wishes[MAX_DAYS]
    return int(lane_bits(affordable & short_enough))


@subroutine
def _dots(lines: Pointer, vector: Pointer, first: int, stop: int) -> Vector:
    even = odd = broadcast(_ZERO, PANEL)  # Two sums, so that neither waits for its last step.
    for column in range(first, stop - 1, 2):
        even = fma(load(lines, (VECTORS + column) * PANEL, PANEL), vector[column], even)
        odd = fma(load(lines, (VECTORS + column + 1) * PANEL, PANEL), vector[column + 1], odd)
    if (stop - first) & 1:
        even = fma(load(lines, (VECTORS + stop - 1) * PANEL, PANEL), vector[stop - 1], even)
    return even + odd


@subroutine
def _taste(
    lines: Pointer, vector: Pointer, factors: int, similarity: Similarity, wishes: Pointer
) -> Vector:
    dots = _dots(lines, vector, 0, factors)
    if not similarity.decay:
        return dots
    across = load(lines, COSTS * PANEL, PANEL) - wishes[COST]
    down = load(lines, (COSTS + 1) * PANEL, PANEL) - wishes[COST + 1]
    return dots * similarity_at(similarity, fma(across, across, down * down))


@subroutine
def _offer(scores: Vector, offered: int, rows: Pointer, scratch: Scratch, lane: int) -> None:
    """Put the offered items into a user's heap, where they beat its worst."""
    k = scratch.heaps.shape[1] - LANES
    heap, spilled = pointer(scratch.heaps, lane * (k + LANES)), pointer(scratch.scores, 0)
    store(spilled, 0, scores)
    while offered:
        item = lowest_bit(offered)
        offered &= offered - 1
        key = key_of(spilled[item], rows[item])
        if key > heap[0]:
            replace_worst(heap, k, key)
    pointer(scratch.lanes, KTH_SCORE * LANES)[lane] = score_of(heap[0])
