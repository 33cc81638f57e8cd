"""Each user's best k items, without ever building the users × items matrix.

    score = similarity(user cost, item cost) · (user · item) + bias + group term + item terms

Ties go to the lower row. A user's result has the same bits alone as in any batch.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tripfit.kernels import scan
from tripfit.kernels.heap import empty_heaps
from tripfit.kernels.panels import COSTS, PANEL, VECTORS, ItemPanels, Links
from tripfit.kernels.sparse import Sparse, plain
from tripfit.kernels.vector import LANES, aligned_zeros

_NO_ROWS = Sparse(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
_ALL_ELIGIBLE = np.zeros(0, np.uint8)


def top_k(
    panels: ItemPanels,
    user_vectors: ArrayLike,
    k: int,
    *,
    eligible: ArrayLike | None = None,
    item_terms: Sparse | None = None,
    links: tuple[Sparse, Links] | None = None,
    group_links: tuple[Sparse, Sparse] | None = None,
    max_price: ArrayLike | None = None,
    max_days: ArrayLike | None = None,
    group: ArrayLike | None = None,
    user_costs: ArrayLike | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Rows and scores, users × k, best first. Where too few items pass, the rest is (-1, -∞).

    ``eligible`` has a flag per item. ``item_terms`` has a sparse row per user, in which -∞
    excludes. ``links`` adds the product of a sparse row per user and a matrix with a column per
    item, and ``group_links`` that of a row and a matrix with a column per group.
    ``max_price``, ``max_days`` and ``group`` (-1 for any) filter per user. Runs on one thread.
    """
    vectors = plain(user_vectors, np.float32, -1, panels.columns)
    users, items = len(vectors), len(panels.slots)
    rows, scores = np.empty((users, k), np.int32), np.empty((users, k), np.float32)
    if rows.size == 0:
        return rows, scores

    flags = _ALL_ELIGIBLE if eligible is None else plain(eligible, np.bool_, items).view(np.uint8)
    history, neighbours = _checked_links(links, panels, users)
    terms = _NO_ROWS if item_terms is None else Sparse(*item_terms).checked(items, users)
    *by_group, n_groups = _checked_groups(group_links, panels, users)
    in_hand = min(users, LANES)
    layout = panels.lines, panels.bounds, panels.rows, panels.slots, panels.groups
    scan.scan(
        scan.Items(*layout, flags, panels.factors, panels.similarity),
        scan.Users(vectors, _wishes(panels, users, max_price, max_days, group, user_costs)),
        scan.Terms(terms, history, neighbours, *by_group),
        scan.Scratch(
            heaps=empty_heaps(in_hand, k),
            item_terms=aligned_zeros((len(panels.lines), in_hand, PANEL)),
            lifts=np.zeros((len(panels.lines), LANES), np.float32),
            group_terms=np.zeros((n_groups + 1, LANES), np.float32),
            lanes=np.zeros((scan.COLUMNS + panels.columns, LANES), np.float32),
            scores=np.empty(PANEL, np.float32),
        ),
        rows,
        scores,
    )
    return rows, scores


def _checked_links(
    links: tuple[Sparse, Links] | None, panels: ItemPanels, users: int
) -> tuple[Sparse, Sparse]:
    if links is None:
        return _NO_ROWS, _NO_ROWS
    history, neighbours = links
    if neighbours.slots is not panels.slots:
        raise ValueError("expected links that were made for these panels")
    return Sparse(*history).checked(neighbours.rows.n_rows, users), neighbours.rows


def _checked_groups(
    links: tuple[Sparse, Sparse] | None, panels: ItemPanels, users: int
) -> tuple[Sparse, Sparse, int]:
    """Group links, which may name groups that have no item today, and how many groups there are."""
    if links is None:
        return _NO_ROWS, _NO_ROWS, 0
    history, neighbours = (Sparse(*rows) for rows in links)
    n_groups = max(panels.n_groups, int(np.max(neighbours.columns, initial=-1)) + 1)
    return history.checked(neighbours.n_rows, users), neighbours.checked(n_groups), n_groups


def _wishes(
    panels: ItemPanels,
    users: int,
    max_price: ArrayLike | None,
    max_days: ArrayLike | None,
    group: ArrayLike | None,
    costs: ArrayLike | None,
) -> NDArray[np.float64]:
    """The numbers that the scan needs about each user, beside the vector."""
    wishes = np.empty((users, scan.WISHES))
    wishes[:] = np.inf, np.inf, -1, 0, 0, panels.similarity.peak
    for column, values in (
        (scan.MAX_PRICE, max_price),
        (scan.MAX_DAYS, max_days),
        (scan.GROUP, group),
    ):
        if values is not None:
            wishes[:, column] = plain(values, np.float64, users)
    if panels.similarity.decay:
        points = plain(np.nan if costs is None else costs, np.float32, users, 2)
        wishes[:, scan.COST : scan.COST + 2] = points
        if not panels.similarity.gaussian:  # It falls without limit, and may outgrow its peak.
            item_costs = panels.lines[:, COSTS:VECTORS]
            low, high = item_costs.min(axis=(0, 2)), item_costs.max(axis=(0, 2))
            fall = panels.similarity.decay * (np.maximum(points - low, high - points) ** 2).sum(1)
            peak = panels.similarity.peak
            wishes[:, scan.TOP_SIMILARITY] = np.maximum(peak, fall - peak)
    return wishes
