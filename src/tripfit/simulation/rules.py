"""The simulated market's settings and its rule of choice.

They were fixed before any model was compared on them. Changing one voids every comparison.

No model has this rule's form. It multiplies where they add, its budget is a soft ceiling with a
long tail below where theirs is a bell, and each trip has a purpose and a budget of its own.
"""

import numpy as np

# Calendar, in days.
HISTORY_DAYS = 730
SEARCH_DAYS = 60
MEAN_LEAD_DAYS = 45

# Supply. Prices are dollars a person for the whole trip.
LOWEST_PRICE, HIGHEST_PRICE = 50, 10_000
LONGEST_TRIP = 20
DAY_RATE_BY_STARS = (60.0, 100.0, 180.0, 400.0)  # two to five
ITEMS_A_PLACE = 30
LATE_LAUNCH_SHARE = 0.15
SEASONAL_PRICE_SWING = 0.10
WEEKLY_PRICE_SWING = 0.05
SALE_SHARE, SALE_PRICE = 0.07, 0.8
SOLD_OUT_SHARE = 0.04

# Demand.
BOOKINGS_A_TRAVELLER = 4
TRIP_BUDGET_SPREAD = 0.2  # of its log, about the traveller's own
SPLURGE_SHARE, SPLURGE = 0.07, 2.0
SHORTLIST_PLACES, SHORTLIST_ITEMS = 4, 5  # compared before a booking: places, and items in each
RETURN_SHARE = 0.2  # of trips, to the traveller's favourite place

# Searching.
LIST_LENGTH = 25
CANDIDATE_DRAWS = 48
ANOTHER_LIST_SHARE, MOST_LISTS = 0.55, 8
OTHER_PLACE_SHARE = 0.2
SIGNED_IN_SHARE = 0.7
FILTER_SHARE = 0.15
RANDOMISED_SHARE = 0.1
SORTED_SHARE = 0.03
CALLER_NOISE = 0.8
VIEWS_A_CLICK = 2.5


def appeal(
    *,
    interest: np.ndarray,
    price_over_budget: np.ndarray,
    days_over_wish: np.ndarray,
    price_over_usual: np.ndarray,
    quality: np.ndarray,
    whim: np.ndarray,
) -> np.ndarray:
    """How much a traveller wants an item for one trip. A failing in any respect sinks it.

    ``interest`` is the share of their taste that it meets, and ``whim`` a uniform number.
    """
    squared = np.square(price_over_budget / np.float32(1.25))
    affordable = 1 / (1 + squared * squared * squared)
    good_enough = np.minimum(price_over_budget * np.float32(1.15), 1) ** np.float32(1.5)
    right_length = 1 / (1 + np.square(days_over_wish - 1 / days_over_wish))
    bargain = 1 / np.square(price_over_usual)
    liking = (np.float32(0.08) + interest) * (np.float32(0.4) + np.float32(2.4) * whim**3)
    return np.asarray(affordable * good_enough * right_length * bargain * quality * liking)


def relevance(appeal: np.ndarray) -> np.ndarray:
    """The chance of a click on an item that was looked at."""
    return np.asarray(0.004 + 0.8 * appeal / (appeal + 0.45))


def conversion(appeal: np.ndarray) -> np.ndarray:
    """The chance that a clicked item convinces a visitor who is ready to book."""
    return np.asarray(0.6 * appeal / (appeal + 0.5))


def examination(position: np.ndarray) -> np.ndarray:
    """The chance that a position, counted from 1, is looked at."""
    return np.asarray(0.1 + 0.9 / (1 + ((position - 1) / 3.5) ** 1.3))
