"""Terms that depend on the product alone: demand at several time scales, age, ratings, season.

They are ratios to the average product, so they keep their scale when the log grows.
"""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.data.messages import NO_TIME
from tripfit.kernels.jit import kernel
from tripfit.kernels.vector import load, pointer, store
from tripfit.recommender.auto.digest import Digest, RatingScale
from tripfit.recommender.history import DAY, Histories

HALF_LIVES = (7, 30, 120, 480)  # days
YEAR, OLDEST = 365, 20 * 365
#: The season is the coming weeks, in earlier years.
SEASON_AHEAD, SEASON_WIDTH = 40, 35
YOUTH = 180
RATING_STRENGTH = 5.0
#: A product's sums: first those that depend on a booking's age alone, and then the others.
_BY_AGE = len(HALF_LIVES) + 4
_LENGTHS, _RATED, _RATINGS, _OLDEST, _NEWEST, _SUMS = range(_BY_AGE, _BY_AGE + 6)

PRODUCT_TERMS = (
    "bookings",
    *(f"bookings in {days} days" for days in HALF_LIVES),
    "regulars",
    "crowd",
    "age",
    "young",
    "idle",
    "unbooked",
    "rating",
    "season",
)
#: Terms on which a traveller may have a leaning, such as towards the obscure or the well rated.
STYLES = ("bookings", "crowd", "age", "rating")
PLACE_TERMS = ("place bookings", "place lately", "place regulars", "place season", "place size")


class Tally(NamedTuple):
    """Sums for each product over the travellers who booked it."""

    travellers: Doubles
    faded: Doubles  # a row for each half-life
    last_years: Doubles
    in_season: Doubles
    regulars: Doubles  # those who booked something else too
    lengths: Doubles  # logs of the lengths of their histories
    rated: Doubles
    ratings: Doubles  # in standard deviations above the usual
    oldest: Doubles  # the ages in days of the first and the latest booking
    newest: Doubles

    @classmethod
    def of(
        cls, histories: Histories, digest: Digest, size: int, end: int, scale: RatingScale
    ) -> Tally:
        days = np.arange(OLDEST + 1)
        fading = [0.5 ** (days / life) for life in HALF_LIVES]
        last_years = (days > YEAR / 2) * 0.5 ** (days / YEAR)
        off_season = (days + SEASON_AHEAD + YEAR / 2) % YEAR - YEAR / 2
        in_season = last_years * np.exp(-((off_season / SEASON_WIDTH) ** 2) / 2)
        once = [np.ones(len(days)), *fading, last_years, in_season]
        by_age = np.array([np.column_stack([*once, regular * fading[-1]]) for regular in (0, 1)])
        sums = np.zeros((size, _SUMS))
        sums[:, _NEWEST] = OLDEST
        booked = (digest.offsets, digest.products, digest.entries)
        _add_up(*booked, histories.times, histories.ratings, end, *scale, by_age, sums)
        columns = np.ascontiguousarray(sums.T)
        travellers, *faded, last_years, in_season, regulars = columns[:_BY_AGE]
        return cls(travellers, np.array(faded), last_years, in_season, regulars, *columns[_BY_AGE:])

    def product_terms(self, end: int) -> Floats:
        """``PRODUCT_TERMS`` × products."""
        booked, timed = self.travellers > 0, end > NO_TIME
        usual_length = self.lengths.sum() / max(self.travellers.sum(), 1)
        terms = [
            _relative(self.travellers),
            *(timed * _relative(faded) for faded in self.faded),
            _lift(self.regulars, self.faded[-1]),
            (self.lengths - usual_length * self.travellers) / (self.travellers + 2),
            np.log1p(self.oldest / 30) - np.log1p(self.oldest.max() / 30),
            np.exp(-self.oldest / YOUTH) * booked * timed,
            np.log1p(self.newest / 7) * booked,
            ~booked,
            self.ratings / (self.rated + RATING_STRENGTH),
            _lift(self.in_season, self.last_years),
        ]
        return np.array(terms, np.float32)

    def place_terms(self, places: Ints, count: int) -> Floats:
        """``PLACE_TERMS`` × destinations, and last a column for no destination."""

        def total(values: Doubles) -> Doubles:
            return np.bincount(places + 1, values, count + 1)[1:].astype(np.float64)

        terms = np.zeros((len(PLACE_TERMS), count + 1), np.float32)
        if count:
            terms[:, :-1] = [
                _relative(total(self.travellers)),
                _lift(total(self.faded[2]), total(self.travellers)),
                _lift(total(self.regulars), total(self.faded[-1])),
                _lift(total(self.in_season), total(self.last_years)),
                _relative(total(np.asarray(self.travellers > 0, np.float64))),
            ]
        return terms


@kernel
def _add_up(
    offsets: Longs,
    products: Ints,
    entries: Longs,
    times: Longs,
    ratings: Floats,
    end: int,
    usual_rating: float,
    rating_spread: float,
    by_age: Doubles,
    sums: Doubles,
) -> None:
    """``by_age`` has what a booking adds: (whether its traveller has others) × age × sum."""
    for traveller in range(len(offsets) - 1):
        length = offsets[traveller + 1] - offsets[traveller]
        table, log_length = pointer(by_age, (length > 1) * by_age.size // 2), math.log(length)
        for row in range(offsets[traveller], offsets[traveller + 1]):
            own, entry = pointer(sums, products[row] * _SUMS), entries[row]
            age = min(max((end - times[entry]) // DAY, 0), OLDEST)
            store(own, 0, load(own, 0, _BY_AGE) + load(table, age * _BY_AGE, _BY_AGE))
            own[_LENGTHS] += log_length
            own[_OLDEST], own[_NEWEST] = max(own[_OLDEST], age), min(own[_NEWEST], age)
            if not math.isnan(ratings[entry]):
                own[_RATED] += 1
                own[_RATINGS] += (ratings[entry] - usual_rating) / rating_spread


def _relative(counts: Doubles, smoothing: float = 0.5) -> Doubles:
    mean = counts.sum() / max(int(np.count_nonzero(counts)), 1)
    return np.asarray(np.log((counts + smoothing) / (mean + smoothing)))


def _lift(part: Doubles, whole: Doubles, strength: float = 3.0) -> Doubles:
    """The log of how much more than its share of ``part`` each has."""
    expected = whole * part.sum() / max(whole.sum(), 1e-9)
    return np.asarray(np.log((part + strength) / (expected + strength)))
