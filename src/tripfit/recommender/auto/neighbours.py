"""Links learned from who booked what: EASE, what is booked next, and where else people go."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.kernels.jit import kernel
from tripfit.kernels.threads import spans
from tripfit.kernels.vector import pointer
from tripfit.recommender.history import Histories
from tripfit.recommender.links import Links, strongest_of

#: EASE covers the most booked products. Twice as many take eight times as long, for no gain.
MOST_PRODUCTS = 2048
MOST_PLACES = 512
MOST_SEQUELS = 16
EASE_PENALTY = 100.0
#: A destination's rate of return, and a sequel's share, are shrunk as if by so many travellers.
RETURN_STRENGTH, SEQUEL_STRENGTH = 40.0, 10.0
#: A matrix is mirrored in squares with this side, so that both halves stay in the cache.
_TILE = 8


def head_of(counts: NDArray[Any], most: int) -> Longs:
    """The numbers of the ``most`` highest positive counts, in rising order of number."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def together(offsets: Longs, chosen: Ints, head: Longs, size: int) -> Floats:
    """For each two of ``head``, how many travellers chose both. ``chosen`` may repeat or be -1."""
    numbers = np.full(size + 1, -1, np.int32)
    numbers[head] = np.arange(len(head))
    counts = np.zeros((len(head), len(head)), np.float32)
    marks, own = np.full(len(head) + 1, -1), np.empty(len(head) + 1, np.int32)
    _count_pairs(offsets, chosen, numbers, marks, own, counts)
    return counts


@kernel
def _count_pairs(
    offsets: Longs, chosen: Ints, numbers: Ints, marks: Longs, own: Ints, counts: Floats
) -> None:
    """``marks`` has the latest traveller to choose each, and ``own`` one traveller's choices."""
    for traveller in range(len(offsets) - 1):
        found, marks[-1] = 0, traveller
        for entry in range(offsets[traveller], offsets[traveller + 1]):
            own[found] = number = numbers[chosen[entry]]
            found += marks[number] != traveller
            marks[number] = traveller
        for first in range(found):
            row, columns = pointer(counts, own[first] * len(counts)), pointer(own, 0)
            for second in range(found):
                row[columns[second]] += 1


def ease(counts: Floats, head: Longs, size: int, most: int) -> Links:
    """EASE (Steck, 2019): B = −P / diag(P) off the diagonal, where P = (XᵀX + λI)⁻¹.

    Only the ``most`` largest weights of each row are kept, scaled so that a row's largest is
    typically 1. A positive link always joins products that somebody really booked both of.
    ``counts`` is overwritten.
    """
    from scipy.linalg.lapack import spotrf, spotri

    if not head.size:
        return _pruned(counts, head, size, most)
    travellers = counts.diagonal().copy()
    # The second part keeps a log of millions within single precision.
    counts[np.diag_indices(len(head))] += EASE_PENALTY + 1e-3 * travellers
    factor = spotrf(counts.T, lower=True, clean=False, overwrite_a=True)[0]
    weights = spotri(factor, lower=True, overwrite_c=True)[0].T
    _weigh_pairs(weights, -np.reciprocal(weights.diagonal()))
    np.fill_diagonal(weights, 0)
    links = _pruned(weights, head, size, most)
    links.values /= np.maximum(np.average(weights.max(axis=1), weights=travellers), 1e-3)
    return links


@kernel
def _weigh_pairs(matrix: Floats, scales: Floats) -> None:
    """Make EASE's weights of a matrix with P above its diagonal, and still the counts below."""
    size, cells, scale = len(matrix), pointer(matrix, 0), pointer(scales, 0)
    for first in range(0, size, _TILE):
        for column in range(first + 1, size):
            for row in range(first, min(first + _TILE, column)):
                above, below = row * size + column, column * size + row
                floor = np.float32(-np.inf if cells[below] else 0)
                inverse = cells[above] if cells[above] > floor else floor
                cells[above], cells[below] = inverse * scale[column], inverse * scale[row]


def routes(counts: Floats, booked: NDArray[Any], head: Longs, size: int, most: int) -> Links:
    """The log of how much likelier than chance a traveller to one destination is to choose another.

    ``booked`` counts travellers once for each product, and the diagonal of ``counts`` once for each
    destination, so the difference is those who came back.
    """
    pairs = counts.astype(np.float64)
    returns = booked[head] - pairs.diagonal()
    np.fill_diagonal(pairs, 0)
    totals = pairs.sum(axis=1) + 1e-9
    if len(head) < 2:
        return _pruned(pairs, head, size, most)
    lifts = _denoised_lifts(pairs, totals)
    # People return to small and large destinations about equally often, which is a far greater
    # lift for a small one. The common part of that is left to the "been" feature.
    odds = (returns + RETURN_STRENGTH * (returns.sum() + 1) / (totals.sum() + 1)) / (
        totals + RETURN_STRENGTH
    )
    loyalty = np.log(odds / (totals + 5))
    np.fill_diagonal(lifts, loyalty - np.average(loyalty, weights=totals))
    return _pruned(lifts, head, size, most)


def _denoised_lifts(pairs: Doubles, totals: Doubles) -> Doubles:
    """Keep only those patterns in the counts whose eigenvalues stand out from Poisson noise."""
    pull = totals
    for _ in range(20):  # so that pull ⊗ pull, without its diagonal, has these totals
        pull = np.sqrt(pull * totals / np.maximum(pull.sum() - pull, 1e-9))
    expected = np.outer(pull, pull)
    np.fill_diagonal(expected, 0)
    deviations = np.sqrt(expected + 1)
    sizes, patterns = np.linalg.eigh((pairs - expected) / deviations)
    noise = (expected / deviations**2).sum(axis=1).max() + 1e-9
    sizes *= 1 - noise / np.maximum(sizes**2, noise)
    smooth = np.maximum(expected + (patterns * sizes) @ patterns.T * deviations, expected / 5)
    lifts = np.log((smooth + 1) / (expected + 1))
    return np.asarray(np.where(pairs > 0, lifts, np.minimum(lifts, 0)))


def _pruned(weights: NDArray[Any], head: Longs, size: int, most: int) -> Links:
    cells, dropped = [np.zeros(0, np.intp)], max(len(head) - most, 0)
    for start, stop in spans(len(head), 64):
        sizes = np.abs(weights[start:stop])
        least = np.partition(sizes, dropped - 1, axis=1)[:, dropped - 1 : dropped] if dropped else 0
        cells.append(np.flatnonzero(sizes > least) + start * len(head))
    rows, columns = np.divmod(np.concatenate(cells), max(len(head), 1))
    return Links.of(size, head[rows], head[columns], weights[rows, columns])


def sequels(histories: Histories, travellers: Doubles) -> Links:
    """As cosines, how often a booking of one product was the next after one of another.

    A succession that was seen only once is left out.
    """
    size, products, times = len(travellers), histories.products, histories.times
    follows = np.append(False, (times[1:] > times[:-1]) & (products[1:] != products[:-1]))
    follows[histories.offsets[histories.offsets < len(follows)]] = False
    pairs = products[:-1][follows[1:]] * np.int64(size)
    pairs += products[1:][follows[1:]]
    pairs.sort()
    pairs, again = np.unique(pairs[1:][pairs[1:] == pairs[:-1]], return_counts=True)
    before, after = np.divmod(pairs, size)
    sizes = np.sqrt(travellers + SEQUEL_STRENGTH)
    cosines = 10 * again / (sizes[before] * sizes[after])
    kept = strongest_of(before, cosines, MOST_SEQUELS)
    return Links.of(size, before[kept], after[kept], cosines[kept])
