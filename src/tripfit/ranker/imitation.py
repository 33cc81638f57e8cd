"""The score by which an earlier ranker ordered its lists, recovered from the orders alone.

A position does not say by how much an item led, and least squares on positions would take a list
of near ties for as telling as any other. So each list's own predicted scores are dealt out in the
order shown, the highest to the top, and least squares is repeated on those. A score that gives
every order as shown is left as it is.
"""

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats
from tripfit.kernels.threads import limit_threads
from tripfit.ranker.lessons import Lessons
from tripfit.recommender.links import owners_of

#: Slight, as every row speaks and none is noisy.
RIDGE = 10.0


class ShownOrder:
    """The order in which some of the lessons' ``lists`` were shown."""

    def __init__(self, lessons: Lessons, lists: Bools) -> None:
        owners = owners_of(lessons.offsets)
        rows = np.flatnonzero(lists[owners] & (lessons.positions > 0))
        #: The rows shown, list by list from the top.
        self._rows = rows[np.lexsort((lessons.positions[rows], owners[rows]))]
        self._lengths = lessons.count(lessons.positions > 0)[lists]
        self._lists = np.repeat(np.arange(len(self._lengths)), self._lengths)

    def deal(self, scores: Doubles) -> Doubles:
        """Each list's scores, moved so that they fall down the list. Other rows keep their own."""
        dealt = scores.copy()
        dealt[self._rows] = self._sorted(scores[self._rows])
        return dealt

    def imitate(self, terms: Floats, guess: Doubles, rounds: int) -> Doubles:
        """Weights of ``terms`` whose score has a spread of 1 within lists, from a guess at it."""
        terms, scores = terms[self._rows], guess[self._rows]
        # Only differences within a list are fitted, as a position says nothing about other lists.
        means = np.add.reduceat(terms, np.cumsum(self._lengths) - self._lengths)
        terms -= (means / self._lengths[:, None].astype(np.float32))[self._lists]
        with limit_threads(1):  # BLAS may add in another order on several threads
            inverse = np.linalg.inv(terms.T @ terms + RIDGE * np.eye(terms.shape[1]))
            for _ in range(rounds):
                weights = inverse @ (self._sorted(scores).astype(np.float32) @ terms)
                scores = (terms @ weights.astype(np.float32)).astype(np.float64)
                spread = max(scores.std(), 1e-6)
                weights, scores = weights / spread, scores / spread
        return np.asarray(weights)

    def _sorted(self, scores: Doubles) -> Doubles:
        """One sort does for all lists, once each has a range of its own."""
        floors = self._lists * (np.ptp(scores) + 1 if scores.size else 0.0)
        return np.asarray(floors - np.sort(floors - scores))
