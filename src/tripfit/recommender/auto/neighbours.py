"""Links learned from who booked what: EASE, what is booked next, and where else people go."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.kernels.jit import kernel
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.threads import spans
from tripfit.recommender.history import Histories
from tripfit.recommender.links import Links, offsets_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: EASE covers the most booked products. Where neither log nor catalogue is small, it covers half as
#: many, at an eighth of the cost, and ALS, which has enough to learn from there, does the rest.
MOST_PRODUCTS, LARGE_LOG = 4096, 1_000_000
MOST_PLACES = 512
MOST_SEQUELS = 16
EASE_PENALTY = 100.0
#: A destination's rate of return, and a sequel's share, are shrunk as if by so many travellers.
RETURN_STRENGTH, SEQUEL_STRENGTH = 40.0, 10.0


def ease_size(products: int, bookings: int) -> int:
    """How many products EASE covers."""
    if products <= MOST_PRODUCTS:
        return products
    return MOST_PRODUCTS if bookings < LARGE_LOG else MOST_PRODUCTS // 2


def head_of(counts: NDArray[Any], most: int) -> Longs:
    """The numbers of the ``most`` highest positive counts, in rising order of number."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def together(offsets: Longs, chosen: Ints, head: Longs, size: int) -> Floats:
    """For each two of ``head``, how many travellers chose both. ``chosen`` may repeat or be -1."""
    numbers = np.full(size + 1, -1, np.int32)
    numbers[head] = np.arange(len(head))
    columns = numbers[chosen]
    inside = columns >= 0
    columns = columns[inside]
    by_user = Sparse(offsets_of(inside)[offsets], columns, np.empty(len(columns), np.float32))
    counts = np.zeros((len(head), len(head)), np.float32)
    _count_pairs(by_user, by_user.transposed(len(head)), np.zeros(len(head), np.int64), counts)
    return counts


@kernel
def _count_pairs(by_user: Sparse, by_item: Sparse, marks: Longs, counts: Floats) -> None:
    visit = 0
    for item in range(len(counts)):
        row, previous = counts[item], -1
        for entry in range(by_item.offsets[item], by_item.offsets[item + 1]):
            user = by_item.columns[entry]
            if user != previous:
                previous, visit = user, visit + 1
                for other in range(by_user.offsets[user], by_user.offsets[user + 1]):
                    column = np.uint32(by_user.columns[np.uint64(other)])
                    row[column] += marks[column] != visit
                    marks[column] = visit


def ease(counts: Floats, head: Longs, size: int, most: int) -> Links:
    """EASE (Steck, 2019): B = −P / diag(P) off the diagonal, where P = (XᵀX + λI)⁻¹.

    Only the ``most`` largest weights of each row are kept, scaled so that a row's largest is
    typically 1. A positive link always joins products that somebody really booked both of.
    """
    from scipy.linalg.lapack import spotrf, spotri

    if not head.size:
        return _pruned(counts, head, size, most)
    penalised = np.array(counts.T, order="F")
    # The second part keeps a log of millions within single precision.
    penalised[np.diag_indices(len(head))] += EASE_PENALTY + 1e-3 * counts.diagonal()
    half = spotri(spotrf(penalised, overwrite_a=True)[0], overwrite_c=True)[0].T
    scale = -1 / half.diagonal()
    weights = half + half.T
    weights *= scale
    np.fill_diagonal(weights, 0)
    np.minimum(weights, 0, out=weights, where=counts == 0)
    typical = np.average(weights.max(axis=1), weights=counts.diagonal())
    weights /= max(typical, 1e-3)
    return _pruned(weights, head, size, most)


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
    sources, targets = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    dropped = max(len(head) - most, 0)
    for start, stop in spans(len(head), 64):
        sizes = np.abs(weights[start:stop])
        least = np.partition(sizes, dropped - 1, axis=1)[:, dropped - 1 : dropped] if dropped else 0
        rows, columns = np.nonzero(sizes > least)
        sources.append(rows + start)
        targets.append(columns)
    rows, columns = np.concatenate(sources), np.concatenate(targets)
    return Links.of(size, head[rows], head[columns], weights[rows, columns])


def successions(histories: Histories, size: int) -> "csr_array[np.float32]":
    """How often a booking of one product was the next after one of another."""
    from scipy.sparse import coo_array

    before, after = histories.products[:-1], histories.products[1:]
    follows = (np.diff(histories.times) > 0) & (np.diff(histories.owners) == 0) & (before != after)
    ones = np.ones(np.count_nonzero(follows), np.float32)
    return coo_array((ones, (before[follows], after[follows])), shape=(size, size)).tocsr()


def sequels(counts: "csr_array[np.float32]", travellers: Doubles) -> Links:
    """Successions that were seen more than once, as cosines."""
    pairs = counts.tocoo()
    seen = pairs.data > 1
    before, after = pairs.row[seen], pairs.col[seen]
    sizes = np.sqrt(travellers + SEQUEL_STRENGTH)
    cosines = 10 * (pairs.data[seen] - 1) / (sizes[before] * sizes[after])
    return Links.strongest(len(travellers), before, after, cosines, MOST_SEQUELS)
