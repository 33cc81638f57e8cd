"""A history as distinct products, each with the weights by which its links are summed."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Floats, Ints, Longs
from tripfit.kernels.jit import kernel
from tripfit.kernels.sparse import Sparse
from tripfit.recommender.history import Histories
from tripfit.recommender.links import LANES

#: Booked at all; booked lately; rated above the usual; clicked or viewed.
PLAIN, RECENT, LIKED, BROWSED = range(LANES)
LANE_NAMES = ("", " lately", " liked", " browsed")
#: Only so many of the latest entries are read, so that one bot makes nothing quadratic.
MOST_READ = 1000
#: Each earlier occasion counts this much of the next.
FADING = 0.7
#: ALS trusts a booking this much more than its absence.
CONFIDENCE = 10.0


class RatingScale(NamedTuple):
    """The mean and the standard deviation of the log's ratings."""

    usual: float
    spread: float

    @classmethod
    def of(cls, histories: Histories) -> RatingScale:
        ratings = histories.ratings[~np.isnan(histories.ratings)].astype(np.float64)
        return cls(float(ratings.mean()), float(ratings.std()) or 1.0) if ratings.size else UNRATED


UNRATED = RatingScale(0.0, 1.0)


class Digest(NamedTuple):
    """A run of distinct products for each traveller, latest first."""

    offsets: Longs
    products: Ints
    #: The latest entry of each in the history.
    entries: Longs
    #: The strongest intent shown for each.
    intents: Floats
    #: Products × lanes, scaled so that long and short histories have sums of a like size.
    weights: Floats

    @classmethod
    def of(cls, histories: Histories, size: int, scale: RatingScale = UNRATED) -> Digest:
        """``size`` is the number of products."""
        room = len(histories.products)
        offsets, slots = np.zeros(histories.size + 1, np.int64), np.zeros(size, np.int32)
        products, entries = np.empty(room, np.int32), np.empty(room, np.int64)
        intents, weights = np.zeros(room, np.float32), np.zeros((room, LANES), np.float32)
        read = (histories.products, histories.times, histories.ratings, histories.intents)
        _digest(
            histories.offsets, *read, *scale, slots, offsets, products, entries, intents, weights
        )
        stop = offsets[-1]
        return cls(offsets, products[:stop], entries[:stop], intents[:stop], weights[:stop])

    def pairs(self) -> Sparse:
        """Each product with its confidence for ALS."""
        return Sparse(self.offsets, self.products, 1 + np.float32(CONFIDENCE) * self.intents)


@kernel
def _digest(
    bounds: Longs,
    chosen: Ints,
    times: Longs,
    ratings: Floats,
    shown: Floats,
    usual_rating: float,
    rating_spread: float,
    slots: Ints,
    offsets: Longs,
    products: Ints,
    entries: Longs,
    intents: Floats,
    weights: Floats,
) -> None:
    """``slots`` holds each product's latest row of the output, plus one."""
    stop = 0
    for traveller in range(len(bounds) - 1):
        start, last = stop, bounds[traveller + 1] - 1
        recency = attention = 1.0
        booked = recent = browsed = 0.0
        occasion = 0
        for entry in range(last, max(bounds[traveller] - 1, last - MOST_READ), -1):
            product = chosen[entry]
            if product < 0:
                continue
            if slots[product] <= start:
                products[stop], entries[stop] = product, entry
                stop += 1
                slots[product] = stop
            row = slots[product] - 1
            if shown[entry] < 1:
                weights[row, BROWSED] += attention * shown[entry]
                browsed += attention * shown[entry]
                attention *= math.sqrt(FADING)
            else:
                if booked and times[entry] != occasion:
                    recency *= FADING
                occasion = times[entry]
                weights[row, RECENT] += recency
                recent += recency
                if intents[row] < 1:
                    booked += 1
                    weights[row, PLAIN] = 1
                    if not math.isnan(ratings[entry]):
                        weights[row, LIKED] = (ratings[entry] - usual_rating) / rating_spread
            intents[row] = max(intents[row], shown[entry])
        for row in range(start, stop):
            if booked:
                weights[row, PLAIN] /= math.sqrt(booked)
                weights[row, LIKED] /= math.sqrt(booked)
                weights[row, RECENT] /= math.sqrt(recent)
            if browsed:
                weights[row, BROWSED] /= math.sqrt(browsed)
        offsets[traveller + 1] = stop
