"""The caller's order, and where in it the visitor had got to. All is NaN where there is none."""

import math

from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import ratio
from tripfit.ranker.timeline import Tape

FEATURES = (
    "log_place",
    "first",
    "place_share",
    "price_over_previous",
    "price_over_next",
    "price_over_first",
    "price_over_cheapest_above",
    "price_trend",
    "offset_from_last",
    "just_below_last",
    "below_last",
    "offset_from_second",
    "offset_from_lowest",
    "offset_from_heading",
    "offset_from_habit",
    "fresh_above",
    "passed_over",
    "place_change",
)


@subroutine
def add_order(rows: Tape) -> None:
    """The item's place, and its price against its neighbours'."""
    n = len(rows)
    cheapest, rises = math.nan, 0.0
    for index in range(n):
        row = rows[index]
        row.log_place, row.first, row.place_share = math.log(index + 1), index == 0, index / n
        row.price_over_first = row.log_price - rows[0].log_price
        row.price_over_cheapest_above = row.log_price - cheapest
        if not row.log_price >= cheapest and not math.isnan(row.log_price):
            cheapest = row.log_price
        if index:
            row.price_over_previous = row.log_price - rows[index - 1].log_price
            rows[index - 1].price_over_next = -row.price_over_previous
            rises += row.price_over_previous >= 0
    for row in rows:
        row.price_trend = ratio(rises, n - 1)


@subroutine
def add_progress(rows: Tape, touches: Tape) -> None:
    """People work down a list, so the next click is near, and mostly below, the last."""
    last = second = lowest = math.nan
    places = placed = 0.0
    for touch in touches:
        if touch.place > 0:
            places += math.log(touch.place)
            placed += 1
        if touch.index >= 0 and touch.this_session:
            if math.isnan(last):
                last = lowest = touch.index
            elif math.isnan(second):
                second = touch.index
            lowest = max(lowest, touch.index)
    fresh = 0
    for index in range(len(rows)):
        row = rows[index]
        row.offset_from_last, row.offset_from_second = index - last, index - second
        row.offset_from_lowest = index - lowest
        row.offset_from_heading = abs(index - (2 * last - second))
        row.offset_from_habit = abs(row.log_place - ratio(places, placed))
        row.just_below_last = 1 / (index - last) if index > last else 0.0
        row.below_last = index > last
        untouched = math.isnan(row.touched_ago)
        row.passed_over = untouched and index < lowest
        row.fresh_above = math.log1p(fresh)
        fresh += untouched and not row.in_last_list
        row.place_change = row.log_place - row.place_change
