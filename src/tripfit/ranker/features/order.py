"""The caller's order, and where in it the visitor had got to. All is NaN where there is none."""

import math

import numpy as np

from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import in_lanes, ratio
from tripfit.ranker.timeline import Tape

FEATURES = (
    "log_place",
    "first",
    "place_share",
    "place_change",
    "price_over_previous",
    "price_over_next",
    "price_over_first",
    "price_over_cheapest_above",
    "cheaper_above",
    "price_trend",
    "offset_from_last",
    "distance_from_last",
    "just_below_last",
    "scroll_speed",
    "offset_from_second",
    "offset_from_lowest",
    "distance_from_heading",
    "near_touched",
    "place_once_browsing",
    "place_habit",
    "fresh_above",
)
#: How far up the list a visitor still has prices in mind.
PAGE = 25
#: The log of the place at which people click, roughly. Only differences from it matter.
USUAL_LOG_PLACE = 1.5


@subroutine
def add_order(rows: Tape) -> None:
    """The item's place, and its price against those that the visitor passed on the way to it."""
    cheapest, rises = math.nan, 0.0
    for index in range(len(rows)):
        row = rows[index]
        row.log_place, row.first = math.log(index + 1), index == 0
        row.place_share, row.place_change = index / len(rows), row.log_place - row.last_log_place
        row.price_over_first = row.log_price - rows[0].log_price
        row.price_over_cheapest_above = row.log_price - cheapest
        if row.log_price < cheapest or math.isnan(cheapest):
            cheapest = row.log_price
        cheaper = 0
        for above in range(max(index - PAGE, 0), index):
            cheaper += rows[above].log_price <= row.log_price
        row.cheaper_above = math.nan if math.isnan(row.log_price) else math.sqrt(cheaper)
        if index:
            row.price_over_previous = row.log_price - rows[index - 1].log_price
            rows[index - 1].price_over_next = -row.price_over_previous
            rises += row.price_over_previous >= 0
    for row in rows:
        row.price_trend = ratio(rises, len(rows) - 1)


@subroutine
def add_progress(rows: Tape, touches: Tape) -> None:
    """People work down a list, so the next click is near, and mostly below, the last."""
    last = second = lowest = math.nan
    depths = placed = 0.0
    for touch in touches:
        if touch.place > 0:
            depths += math.log(touch.place) - USUAL_LOG_PLACE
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
        row.distance_from_last = math.sqrt(abs(index - last))
        row.distance_from_heading = abs(index - (2 * last - second))
        row.just_below_last = 0.0
        if index > last:
            row.just_below_last = 1 / (index - last)
            row.scroll_speed = math.log(index - last) - row.seconds_since_event
        row.place_once_browsing = row.log_place * (row.touched_here > 0)
        row.place_habit = row.log_place * depths / (placed + 2)
        row.fresh_above = math.sqrt(fresh)
        fresh += math.isnan(row.touched_ago) and not row.in_last_list
    _add_nearness(rows, touches)


@subroutine
def _add_nearness(rows: Tape, touches: Tape) -> None:
    nearness = np.zeros(in_lanes(len(rows)), np.float32)
    for touch in touches:
        at = touch.index
        if at >= 0:
            for index in range(len(nearness)):
                nearness[index] += 1 / abs(at - index) if at != index else 0.0
    for index in range(len(rows)):
        rows[index].near_touched = nearness[index]
