"""Implicit ALS by blocks: each half-step solves blocks of users, or of items, on the workers."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tripfit import progress
from tripfit.cluster.job import Job
from tripfit.cluster.scratch import Kept, Scratch, discard
from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.kernels.sparse import Sparse
from tripfit.recommender import als


class _Block(NamedTuple):
    """Some rows' pairs. Their columns count within ``named``, the other side's rows they need."""

    pairs: Sparse
    named: Ints


class _Side(NamedTuple):
    """The factors of users or of items: a file for the rows between each two ``bounds``."""

    bounds: list[int]
    files: list[Path]
    gram: Doubles

    def rows(self, wanted: Ints) -> Floats:
        """The factors of these rows, which are sorted. Only they are read from disk."""
        cuts = pairwise(np.searchsorted(wanted, self.bounds))
        return np.concatenate(
            [
                np.load(file, mmap_mode="r")[wanted[low:high] - first]
                for file, first, (low, high) in zip(self.files, self.bounds, cuts, strict=False)
            ]
        )


def fit(
    job: Job,
    offsets: Longs,
    items: Ints,
    confidences: Floats,
    n_items: int,
    factors: int,
    iterations: int,
    penalty: float,
    seed: int,
) -> tuple[Floats, Floats]:
    """``recommender.als.fit``, to within rounding."""
    count, scratch = job.tasks_for(len(items)), job.scratch
    if count == 1:
        return als.fit(offsets, items, confidences, n_items, factors, iterations, penalty, seed)
    by_user = Sparse(offsets, items, confidences).checked(n_items)
    user_bounds, user_blocks = _cut(scratch, by_user, count)
    item_bounds, item_blocks = _cut(scratch, by_user.transposed(n_items), count)
    users = _side(scratch, user_bounds, np.zeros((by_user.n_rows, factors), np.float32))
    items_side = _side(scratch, item_bounds, als.initial_factors(n_items, factors, seed))
    with progress.task("Learning tastes", iterations) as advance:
        for _ in range(iterations):
            users = _half_step(job, user_blocks, users, items_side, penalty)
            items_side = _half_step(job, item_blocks, items_side, users, penalty)
            advance(1)
    discard([user_blocks, item_blocks])
    return _collected(users), _collected(items_side)


def _cut(scratch: Scratch, pairs: Sparse, count: int) -> tuple[list[int], list[Kept[_Block]]]:
    """Blocks with about equally many pairs."""
    marks = np.linspace(pairs.offsets[0], pairs.offsets[-1], count + 1)[1:-1]
    bounds = [0, *np.searchsorted(pairs.offsets, marks).tolist(), pairs.n_rows]
    blocks = []
    for first, stop in pairwise(bounds):
        offsets = pairs.offsets[first : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        named, columns = np.unique(pairs.columns[entries], return_inverse=True)
        own = Sparse(offsets - offsets[0], columns.astype(np.int32), pairs.values[entries])
        blocks.append(scratch.keep(_Block(own, named)))
    return bounds, blocks


def _side(scratch: Scratch, bounds: list[int], factors: Floats) -> _Side:
    files = [_saved(scratch, factors[first:stop]) for first, stop in pairwise(bounds)]
    return _Side(bounds, files, als.gram(factors))


def _saved(scratch: Scratch, factors: Floats) -> Path:
    np.save(path := scratch.new_path(".npy"), factors)
    return path


def _half_step(
    job: Job, blocks: list[Kept[_Block]], solved: _Side, fixed: _Side, penalty: float
) -> _Side:
    starts = list(zip(blocks, solved.files, strict=True))
    files, grams = zip(
        *job.map("Solving", _solve, starts, fixed, penalty, job.scratch), strict=True
    )
    for file in solved.files:
        file.unlink()
    return _Side(solved.bounds, list(files), np.sum(grams, axis=0))


def _solve(
    start: tuple[Kept[_Block], Path], fixed: _Side, penalty: float, scratch: Scratch
) -> tuple[Path, Doubles]:
    block = start[0].load()
    solver = als.Solver(fixed.rows(block.named), penalty, fixed.gram)
    factors = solver.solve_rows(*block.pairs, np.load(start[1]), als.TRAINING_STEPS)
    return _saved(scratch, factors), als.gram(factors)


def _collected(side: _Side) -> Floats:
    return np.concatenate([np.load(file) for file in side.files])
