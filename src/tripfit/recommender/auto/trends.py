"""Terms that depend on the product alone: demand at several time scales, age, ratings, season.

They are ratios to the average product, so they keep their scale when the log grows.
"""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints
from tripfit.recommender.auto.digest import Digest, RatingScale
from tripfit.recommender.history import DAY, NO_TIME, Histories
from tripfit.recommender.links import owners_of

HALF_LIVES = (7, 30, 120, 480)  # days
YEAR, OLDEST = 365, 20 * 365
#: The season is the coming weeks, in earlier years.
SEASON_AHEAD, SEASON_WIDTH = 40, 35
YOUTH = 180
RATING_STRENGTH = 5.0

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
    regulars: Doubles  # those who booked something else too
    lengths: Doubles  # logs of the lengths of their histories
    rated: Doubles
    ratings: Doubles  # in standard deviations above the usual
    last_years: Doubles
    in_season: Doubles
    oldest: Doubles  # the ages in days of the first and the latest booking
    newest: Doubles

    @classmethod
    def of(
        cls, histories: Histories, digest: Digest, size: int, end: int, scale: RatingScale
    ) -> "Tally":
        products = digest.products.astype(np.intp)
        lengths = np.diff(digest.offsets)[owners_of(digest.offsets)]
        ratings = (histories.ratings[digest.entries] - scale.usual) / scale.spread
        rated = np.flatnonzero(~np.isnan(ratings))
        ages = np.clip((end - histories.times[digest.entries]) // DAY, 0, OLDEST)

        def total(weights: Doubles | None = None) -> Doubles:
            return np.bincount(products, weights, size).astype(np.float64)

        days = np.arange(OLDEST + 1)
        last_years = (days > YEAR / 2) * 0.5 ** (days / YEAR)
        off_season = (days + SEASON_AHEAD + YEAR / 2) % YEAR - YEAR / 2
        oldest, newest = np.zeros(size, np.int64), np.full(size, OLDEST)
        np.maximum.at(oldest, products, ages)
        np.minimum.at(newest, products, ages)
        return cls(
            travellers=total(),
            faded=np.array([total((0.5 ** (days / life))[ages]) for life in HALF_LIVES]),
            regulars=total((lengths > 1) * 0.5 ** (days / HALF_LIVES[-1])[ages]),
            lengths=total(np.log(lengths)),
            rated=np.bincount(products[rated], minlength=size).astype(np.float64),
            ratings=np.bincount(products[rated], ratings[rated], size).astype(np.float64),
            last_years=total(last_years[ages]),
            in_season=total((last_years * np.exp(-((off_season / SEASON_WIDTH) ** 2) / 2))[ages]),
            oldest=oldest.astype(np.float64),
            newest=newest.astype(np.float64),
        )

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


def _relative(counts: Doubles, smoothing: float = 0.5) -> Doubles:
    mean = counts.sum() / max(np.count_nonzero(counts), 1)
    return np.asarray(np.log((counts + smoothing) / (mean + smoothing)))


def _lift(part: Doubles, whole: Doubles, strength: float = 3.0) -> Doubles:
    """The log of how much more than its share of ``part`` each has."""
    expected = whole * part.sum() / max(whole.sum(), 1e-9)
    return np.asarray(np.log((part + strength) / (expected + strength)))
