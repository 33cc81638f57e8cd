"""From scores to probabilities.

With q an item's softmax share of its list, and m the log of the list's mean exp(score),

    relevance            = σ(a · log q − b · log(1 − q) + c · m + d · log length + e)
    click probability    = relevance × the chance that its position is looked at
    booking probability  = relevance × σ(f · log q + g · m + h)

Where every list has one click, a = b = 1 and relevance is q. As a, b ≥ 0, it rises with the score.
"""

import math
from collections.abc import Callable

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Longs, Stored, require
from tripfit.kernels.jit import kernel
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.logit import newton

TERMS = 5
_CLICK_CENTRE, _CLICK_PRECISION = np.array([1.0, 1, 0, 0, 0]), np.array([10, 10, 10, 10, 0.1])
_BOOK_CENTRE, _BOOK_PRECISION = np.zeros(TERMS), np.array([3, 1e9, 3, 1e9, 0.1])
#: Weights under which every click is a booking, for a log that records none.
_ALWAYS = np.array([0.0, 0, 0, 0, 40])


@kernel
def list_terms(scores: Doubles, offsets: Longs, terms: Doubles) -> None:
    """The five terms of the formula for each row."""
    for at in range(len(offsets) - 1):
        start, stop = offsets[at], offsets[at + 1]
        top, total = -math.inf, 0.0
        for row in range(start, stop):
            top = max(top, scores[row])
        for row in range(start, stop):
            total += math.exp(scores[row] - top)
        log_total, log_length = top + math.log(total), math.log(stop - start)
        for row in range(start, stop):
            log_share = scores[row] - log_total
            terms[row, 0], terms[row, 1] = log_share, -math.log(1.001 - math.exp(log_share))
            terms[row, 2], terms[row, 3], terms[row, 4] = log_total - log_length, log_length, 1.0


class Calibration(Stored, kw_only=True):
    """The weights of the five terms: a row for clicks, and one for bookings given a click."""

    weights: Doubles

    def __post_init__(self) -> None:
        require(self.weights.shape == (2, TERMS), "five weights each for clicks and bookings")
        require(np.isfinite(self.weights).all(), "finite weights")

    @classmethod
    def fit(cls, scores: Doubles, lessons: Lessons, bias: Floats) -> Calibration:
        """Learn from lists that the scores were not fitted to."""
        terms = np.empty((len(scores), TERMS))
        list_terms(scores, lessons.offsets, terms)
        exposure = np.exp(lessons.log_exposure(bias))
        clicks = _fit(terms, lessons.clicked, exposure, _CLICK_CENTRE, _CLICK_PRECISION)
        if (clicks[:2] < 0).any():
            centre = np.append(np.maximum(clicks[:2], [0.05, 0]), np.zeros(TERMS - 2))
            precision = np.append([1e12, 1e12], _CLICK_PRECISION[2:])
            clicks = _fit(terms, lessons.clicked, exposure, centre, precision)
        known = lessons.clicked & np.repeat(lessons.settled, lessons.lengths)
        bookings = _ALWAYS
        if lessons.booked[known].any():
            booked, certain = lessons.booked[known], np.ones(known.sum())
            bookings = _fit(terms[known], booked, certain, _BOOK_CENTRE, _BOOK_PRECISION)
        return cls(weights=np.array([clicks, bookings]))


def _fit(
    terms: Doubles, hit: Bools, ceiling: Doubles, centre: Doubles, precision: Doubles
) -> Doubles:
    """Fisher scoring of  P(hit) = ceiling × σ(terms · weights)."""

    def objective(weights: Doubles) -> tuple[float, Callable[[], tuple[Doubles, Doubles]]]:
        sigmoid = 1 / (1 + np.exp(-np.clip(terms @ weights, -25, 25)))
        chance = ceiling * sigmoid

        def slopes() -> tuple[Doubles, Doubles]:
            leverage = (1 - sigmoid) / (1 - chance)
            information = chance * (1 - sigmoid) * leverage
            return ((chance - hit) * leverage) @ terms, (terms.T * information) @ terms

        return -float(np.log(np.where(hit, chance, 1 - chance)).sum()), slopes

    return newton(objective, centre, precision)
