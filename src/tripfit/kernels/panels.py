"""Items laid out for top-k: in panels, one item to a lane, with a bound on each panel's scores."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tripfit.kernels.similarity import CONSTANT, Similarity
from tripfit.kernels.sparse import Sparse, plain
from tripfit.kernels.vector import aligned_zeros, padded

#: Items to a panel: four AVX-512 registers, eight of AVX2's or sixteen of Arm's.
PANEL = 64
#: A panel's lines, each of one number per item. The items' vectors follow them.
BIAS, PRICE, DAYS, COSTS, VECTORS = 0, 1, 2, 3, 5
#: A panel's bounds. A box follows for each column after the factors.
TOP_BIAS, RADIUS, LOWEST_PRICE, FEWEST_DAYS, FIRST_GROUP, LAST_GROUP, BOXES = range(7)
#: A box: the column's range and, if the next column is its square, its largest size, or else 0.
LOW, HIGH, SQUARED, BOX = range(4)
#: The share by which bounds are widened, which covers the rounding of a float32 dot product.
SLACK = 1e-3


class Links(NamedTuple):
    """Sparse rows whose columns are items, renumbered for one layout by ``ItemPanels.link``."""

    rows: Sparse
    slots: NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class ItemPanels:
    """A catalogue that ``top_k`` can scan. Build it with ``pack_items``."""

    lines: NDArray[np.float32]  # panel × line × lane
    bounds: NDArray[np.float32]  # panel × bound
    rows: NDArray[np.int32]  # slot → the caller's row
    slots: NDArray[np.int32]  # the caller's row → slot
    groups: NDArray[np.int32]  # slot → group + 1
    n_groups: int
    factors: int
    similarity: Similarity

    @property
    def columns(self) -> int:
        return int(self.lines.shape[1]) - VECTORS

    def link(self, neighbours: Sparse) -> Links:
        """Prepare a sparse matrix with a column per item, by which ``top_k`` multiplies."""
        offsets, items, values = neighbours.checked(len(self.slots))
        return Links(Sparse(offsets, self.slots[items], values), self.slots)

    def with_rows(
        self,
        rows: ArrayLike,
        vectors: ArrayLike,
        bias: ArrayLike,
        groups: ArrayLike | None = None,
        prices: ArrayLike | None = None,
        days: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> ItemPanels:
        """A copy in which some items are replaced. Links made for the original still hold."""
        slots = self.slots[plain(rows, np.intp, -1)]
        records = _records(
            plain(vectors, np.float32, len(slots), self.columns), bias, prices, days, costs
        )
        lines, bounds, numbers = (
            aligned_zeros(self.lines.shape),
            self.bounds.copy(),
            self.groups.copy(),
        )
        lines[:] = self.lines
        lines[slots // PANEL, :, slots % PANEL] = records
        numbers[slots] = _group_numbers(groups, len(slots))
        changed = np.unique(slots // PANEL)
        bounds[changed] = _bounds(lines[changed], numbers.reshape(-1, PANEL)[changed], self.factors)
        n_groups = int(numbers.max())
        return replace(self, lines=lines, bounds=bounds, groups=numbers, n_groups=n_groups)


def pack_items(
    vectors: ArrayLike,
    bias: ArrayLike,
    groups: ArrayLike | None = None,
    prices: ArrayLike | None = None,
    days: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    similarity: Similarity | None = None,
    factors: int | None = None,
) -> ItemPanels:
    """Lay items out so that the likeliest come first and whole panels can be skipped.

    A group of -1 is none. An unknown (NaN) price or length fails every finite cap. With a
    ``similarity``, each item has a point in ``costs``.

    ``factors`` affects speed alone. So many leading columns (by default all) are bounded by their
    length, which suits latent factors. The others are bounded one by one, which suits columns that
    follow price and days. A column and its square, side by side, are bounded as one parabola.
    """
    vectors = plain(vectors, np.float32, -1, -1)
    count, columns = vectors.shape
    factors = columns if factors is None or similarity else min(max(factors, 0), columns)
    records = _records(vectors, bias, prices, days, costs)
    own_numbers = _group_numbers(groups, count)
    order = _scan_order(records, own_numbers, factors)

    size = padded(count, PANEL)
    rows, numbers, slots = np.zeros(size, np.int32), np.zeros(size, np.int32), np.empty_like(order)
    rows[:count], slots[order] = order, np.arange(count)
    numbers[:count] = own_numbers[order]
    laid_out = np.zeros((size, records.shape[1]), np.float32)
    laid_out[:count], laid_out[count:, BIAS] = records[order], -np.inf
    lines = aligned_zeros((size // PANEL, records.shape[1], PANEL))
    lines[:] = laid_out.reshape(len(lines), PANEL, -1).transpose(0, 2, 1)
    bounds, n_groups = _bounds(lines, numbers.reshape(-1, PANEL), factors), int(numbers.max())
    return ItemPanels(
        lines, bounds, rows, slots, numbers, n_groups, factors, similarity or CONSTANT
    )


def _records(
    vectors: NDArray[np.float32],
    bias: ArrayLike,
    prices: ArrayLike | None,
    days: ArrayLike | None,
    costs: ArrayLike | None,
) -> NDArray[np.float32]:
    """One row per item, in the order of a panel's lines."""
    count = len(vectors)
    records = np.empty((count, VECTORS + vectors.shape[1]), np.float32)
    records[:, BIAS] = plain(bias, np.float32, count)
    for line, values in ((PRICE, prices), (DAYS, days)):
        known = np.nan if values is None else plain(values, np.float32, count)
        records[:, line] = np.fmin(known, np.inf)  # NaN becomes infinity
    records[:, COSTS:VECTORS] = 0 if costs is None else plain(costs, np.float32, count, 2)
    records[:, VECTORS:] = vectors
    if not (np.isfinite(records[:, COSTS:]).all() and (records[:, BIAS] < np.inf).all()):
        raise ValueError("expected finite item vectors, costs and biases")
    return records


def _group_numbers(groups: ArrayLike | None, count: int) -> NDArray[np.int32]:
    if groups is None:
        return np.zeros(count, np.int32)
    return np.array(plain(groups, np.int32, count).clip(-1) + 1, np.int32)


def _scan_order(
    records: NDArray[np.float32], groups: NDArray[np.int32], factors: int
) -> NDArray[np.int32]:
    """Items by falling bias and length; then by group, days and price if columns follow those."""
    taste = records[:, VECTORS : VECTORS + factors]
    lengths = np.sqrt(np.einsum("if,if->i", taste, taste))
    order = np.argsort(-_standardised(records[:, BIAS]) - _standardised(lengths), kind="stable")
    start = PANEL
    while VECTORS + factors < records.shape[1] and start < len(order):
        # Each tier is as large as all before it, so under Zipf's law it spans a like range of bias.
        tier = order[start : 2 * start]
        own = groups[tier] * (2 * len(tier) >= PANEL * groups.max())  # if panels will hold few
        by_days = np.lexsort((records[tier, DAYS], own))
        tier[:], own = tier[by_days], own[by_days]
        panels = np.bincount(own)[own] / PANEL
        strips = np.arange(len(tier)) // (PANEL * np.round(panels**0.6 + 0.5))
        tier[:] = tier[np.lexsort((records[tier, PRICE], strips, own))]
        start *= 2
    return order.astype(np.int32)


def _standardised(values: NDArray[Any]) -> NDArray[Any]:
    finite = values[np.isfinite(values)].astype(np.float64)
    return np.asarray(values / ((finite.std() if len(finite) else 0) or 1))


def _bounds(
    lines: NDArray[np.float32], groups: NDArray[np.int32], factors: int
) -> NDArray[np.float32]:
    taste, rest = lines[:, VECTORS : VECTORS + factors], lines[:, VECTORS + factors :]
    bounds = np.empty((len(lines), BOXES + BOX * rest.shape[1]), np.float32)
    bounds[:, TOP_BIAS] = lines[:, BIAS].max(axis=1)
    squares = np.einsum("pfi,pfi->pi", taste, taste, dtype=np.float64)
    bounds[:, RADIUS] = np.sqrt(squares.max(axis=1)) * (1 + SLACK)
    bounds[:, LOWEST_PRICE] = lines[:, PRICE].min(axis=1)
    bounds[:, FEWEST_DAYS] = lines[:, DAYS].min(axis=1)
    bounds[:, FIRST_GROUP], bounds[:, LAST_GROUP] = groups.min(axis=1), groups.max(axis=1)
    lowest, highest = rest.min(axis=2), rest.max(axis=2)
    sizes = np.maximum(-lowest, highest)
    bounds[:, BOXES + LOW :: BOX] = lowest - SLACK * sizes
    bounds[:, BOXES + HIGH :: BOX] = highest + SLACK * sizes
    squared = np.zeros(sizes.shape, bool)
    misses = np.abs(np.square(rest[:, :-1], dtype=np.float64) - rest[:, 1:])
    squared[:, :-1] = misses.max(axis=2) <= SLACK / 100 * sizes[:, 1:]
    bounds[:, BOXES + SQUARED :: BOX] = sizes * squared
    return bounds
