"""The model's tables, as the feature kernel reads them. Each is sorted by its first array."""

from typing import NamedTuple

from tripfit.data.arrays import Doubles, Floats, Ints, Longs

#: Columns of ``ShelfArrays.costs``. The norm is the usual log price in the item's destination.
LOG_PRICE, LOG_DAYS, NORM = range(3)

#: Columns of ``CountArrays.totals``. An exposure is a showing, weighted by its chance of being
#: looked at. PRICES and PLACES are sums of logs over the PRICED and PLACED showings.
COUNTS = (
    "showings",
    "exposure",
    "clicks",
    "settled_exposure",
    "bookings",
    "priced",
    "prices",
    "placed",
    "places",
    "visits",
    "sales",
)
(
    SHOWINGS,
    EXPOSURE,
    CLICKS,
    SETTLED_EXPOSURE,
    BOOKINGS,
    PRICED,
    PRICES,
    PLACED,
    PLACES,
    VISITS,
    SALES,
) = range(len(COUNTS))
#: The key of everything's counts. Items have keys from 0 up, and destinations lower ones.
EVERYWHERE = -2


class ShelfArrays(NamedTuple):
    """The catalogue."""

    items: Longs
    destinations: Longs
    tags: Longs  # a bit for each of the commonest tags
    costs: Floats
    attributes: Floats


class CountArrays(NamedTuple):
    """Decayed running totals at the end of each period in which a key was seen."""

    keys: Longs
    periods: Ints
    totals: Floats
    half_lives: Doubles  # elapsed at the end of each period


class LedgerArrays(NamedTuple):
    """The bookings on file, by traveller and then time."""

    users: Longs
    times: Longs
    items: Longs
    log_prices: Floats
    log_days: Floats


class AffinityArrays(NamedTuple):
    """Unit vectors that are close for items which the same people chose."""

    items: Longs
    vectors: Floats  # fold × item × factor
