"""What other visitors did with an item, from the last snapshot of the counts.

Clicks are Poisson at a rate per exposure. The rate has a Gamma prior centred on the destination's
rate, whose own prior is centred on everybody's, so a posterior mean is

    rate = (clicks + strength) / (exposure + strength / prior rate)

Bookings are treated alike.
"""

import math
from typing import Any, NamedTuple

from tripfit.data.arrays import Doubles
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import first_at_least, log_one_plus, ratio
from tripfit.ranker.features.tables import (
    BOOKINGS,
    CLICKS,
    EVERYWHERE,
    EXPOSURE,
    PLACED,
    PLACES,
    PRICED,
    PRICES,
    SALES,
    SETTLED_EXPOSURE,
    SHOWINGS,
    VISITS,
    CountArrays,
)
from tripfit.ranker.timeline import Record

FEATURES = (
    "click_lift",
    "booking_lift",
    "destination_lift",
    "showings",
    "visits",
    "sales",
    "usual_place",
    "price_over_usual",
    "price_over_destination",
    "uncertainty",
)

#: A prior counts as this many clicks, or bookings.
ITEM_STRENGTH = 3.0
DESTINATION_STRENGTH = 20.0


class Norms(NamedTuple):
    """What is usual in one destination."""

    click_rate: float
    click_lift: float  # the log of that rate over everybody's
    booking_rate: float  # 0 if nothing was ever booked
    log_price: float


@subroutine
def destination_key(key: Any) -> Any:
    """Where a destination's counts stand. It also takes an array of keys."""
    return EVERYWHERE - 1 - key // 2


@subroutine
def read_destination(counts: CountArrays, destination: int, period: int, totals: Doubles) -> None:
    """``read_counts`` for a destination or, if that is unknown, for everything."""
    key = destination_key(destination)
    read_counts(counts, key, first_at_least(counts.keys, key), period, totals)


@subroutine
def read_counts(counts: CountArrays, key: int, first: int, period: int, totals: Doubles) -> None:
    """Fill ``totals`` with a key's counts, from row ``first``, as they were before ``period``."""
    at = first
    while at < len(counts.keys) and counts.keys[at] == key and counts.periods[at] < period:
        at += 1
    if at == first:
        for column in range(len(totals)):
            totals[column] = 0.0
        return
    now = counts.half_lives[min(period, len(counts.half_lives)) - 1]
    decay = math.exp2(counts.half_lives[counts.periods[at - 1]] - now)
    for column in range(len(totals)):
        totals[column] = decay * counts.totals[at - 1, column]


@subroutine
def _rate(totals: Doubles, hits: int, exposure: int, prior: float, strength: float) -> float:
    return float((totals[hits] + strength) / (totals[exposure] + strength / prior))


@subroutine
def norms_of(local: Doubles, everywhere: Doubles) -> Norms:
    """From the counts of a destination and of everything."""
    usual_clicks = _rate(everywhere, CLICKS, EXPOSURE, 0.1, 1.0)
    clicks = _rate(local, CLICKS, EXPOSURE, usual_clicks, DESTINATION_STRENGTH)
    usual_bookings = _rate(everywhere, BOOKINGS, SETTLED_EXPOSURE, 0.01, 1.0)
    bookings = _rate(local, BOOKINGS, SETTLED_EXPOSURE, usual_bookings, DESTINATION_STRENGTH)
    return Norms(
        clicks,
        math.log(clicks / usual_clicks),
        bookings if everywhere[BOOKINGS] else 0.0,
        ratio(local[PRICES], local[PRICED]),
    )


@subroutine
def add_popularity(row: Record, own: Doubles, norms: Norms) -> None:
    """From the item's ``own`` counts."""
    prior = norms.click_rate
    row.destination_lift = norms.click_lift
    row.click_lift = math.log(_rate(own, CLICKS, EXPOSURE, prior, ITEM_STRENGTH) / prior)
    # The posterior's standard deviation, as a share of the prior's mean.
    row.uncertainty = math.sqrt(own[CLICKS] + ITEM_STRENGTH) / (
        own[EXPOSURE] * prior + ITEM_STRENGTH
    )

    prior = norms.booking_rate
    rate = _rate(own, BOOKINGS, SETTLED_EXPOSURE, prior, ITEM_STRENGTH)
    row.booking_lift = math.log(rate / prior) if prior else 0.0

    row.showings, row.visits = log_one_plus(own[SHOWINGS]), log_one_plus(own[VISITS])
    row.sales = log_one_plus(own[SALES])
    row.usual_place = ratio(own[PLACES], own[PLACED])
    row.price_over_usual = row.log_price - ratio(own[PRICES], own[PRICED])
    row.price_over_destination = row.log_price - norms.log_price
