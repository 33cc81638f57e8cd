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

MOST_PRODUCTS = 4096
MOST_PLACES = 512
MOST_ROUTES = 64
MOST_SEQUELS = 16
EASE_PENALTY = 100.0
#: A route's lift is drawn towards 1 as if by this many travellers, and a sequel's share by these.
ROUTE_STRENGTH, SEQUEL_STRENGTH = 5.0, 10.0


def head_of(counts: Doubles, most: int) -> Longs:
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


def routes(counts: Floats, head: Longs, size: int) -> Links:
    """The log of how much likelier than chance two destinations are to share a traveller."""
    pairs = counts.astype(np.float64)
    np.fill_diagonal(pairs, 0)
    totals = pairs.sum(axis=1)
    expected = np.outer(totals, totals) / np.maximum(totals.sum() - totals[:, None], 1)
    lifts = np.log((pairs + ROUTE_STRENGTH) / (expected + ROUTE_STRENGTH))
    np.fill_diagonal(lifts, 0)
    return _pruned(lifts, head, size, MOST_ROUTES)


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
