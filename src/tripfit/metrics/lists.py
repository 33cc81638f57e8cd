"""What lists are like, whether or not they are right.

Lists are a matrix of item numbers from 0, a list in each row, padded with -1. No list repeats an
item. Functions that give a value for each list give NaN where it is undefined.
"""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.metrics.inputs import share, vectors


def coverage(lists: ArrayLike, catalog_size: int) -> float:
    """The share of the catalogue that is in at least one list."""
    items = _matrix(lists)
    return float(np.count_nonzero(np.bincount(items[items >= 0])) / catalog_size)


def novelty(lists: ArrayLike, bookings: ArrayLike) -> Doubles:
    """Mean −log2 of an item's share of all ``bookings``, in bits. Each item is given one more."""
    items, counts = _matrix(lists), np.asarray(bookings) + 1.0
    return _mean_where(-np.log2(counts / counts.sum())[items], items >= 0)


def diversity(lists: ArrayLike, groups: ArrayLike) -> Doubles:
    """The share of a list's pairs whose items are in different ``groups``; group -1 is unknown."""
    items = _matrix(lists)
    group = np.where(items >= 0, np.asarray(groups)[items], -1).T.copy()
    known = (group >= 0).sum(axis=0)
    alike = np.zeros(len(items))
    for place in range(1, len(group)):
        alike += (group[:place] == group[place]).sum(axis=0) * (group[place] >= 0)
    return np.where(known > 1, 1 - share(alike, known * (known - 1) / 2), np.nan)


def serendipity(lists: ArrayLike, relevant: ArrayLike, obvious: ArrayLike) -> Doubles:
    """The share of places whose item is ``relevant`` and not in the ``obvious`` list."""
    items = _matrix(lists)
    surprises = np.asarray(relevant, dtype=bool) & (items >= 0) & ~_found(items, _matrix(obvious))
    return share(surprises.sum(axis=1), items.shape[1])


def over_budget(prices: ArrayLike, budgets: ArrayLike) -> Doubles:
    """The share of each row of ``prices`` above that row's budget. NaN prices are left out."""
    price = np.atleast_2d(np.asarray(prices, dtype=np.float64))
    limit = np.asarray(budgets, dtype=np.float64).reshape(-1, 1)
    return _mean_where(price > limit, ~np.isnan(price + limit))


def jaccard(lists: ArrayLike, others: ArrayLike) -> Doubles:
    """The items in both lists, as a share of those in either."""
    ours, theirs = _matrix(lists), _matrix(others)
    both = _found(ours, theirs).sum(axis=1)
    either = (ours >= 0).sum(axis=1) + (theirs >= 0).sum(axis=1) - both
    return np.where(either > 0, share(both, either), np.nan)


def spearman(scores: ArrayLike, others: ArrayLike, lengths: ArrayLike | None = None) -> Doubles:
    """The correlation of two rankers' ranks for the same items; ties share their mean rank.

    The scores are one list, or many end to end with their ``lengths``.
    """
    sizes = np.asarray([np.size(scores)] if lengths is None else lengths, dtype=np.int64)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    ours, theirs, _ = vectors(scores=scores, others=others, lengths=owner)
    table = pl.DataFrame({"list": owner, "a": ours, "b": theirs})
    ranks = table.select(pl.col("a", "b").rank().over("list")).to_numpy()
    a, b = ranks.T - np.repeat((sizes + 1) / 2, sizes)
    ab, aa, bb = (np.bincount(owner, term, len(sizes)) for term in (a * b, a * a, b * b))
    return np.where(aa * bb > 0, share(ab, np.sqrt(aa * bb)), np.nan)


def _matrix(lists: ArrayLike) -> Longs:
    return np.atleast_2d(np.asarray(lists, dtype=np.int64))


def _found(items: Longs, others: Longs) -> Bools:
    """Whether each item is in the same row of ``others``."""
    found = np.zeros(items.shape, dtype=bool)
    for column in others.T:
        found |= items == column[:, None]
    return found & (items >= 0)


def _mean_where(values: Doubles | Bools, known: Bools) -> Doubles:
    count = known.sum(axis=1)
    return np.where(count > 0, share((values * known).sum(axis=1), count), np.nan)
