"""An item's price and length, against the rest of its list."""

import math

import numpy as np

from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import log_of, ratio, sort_by
from tripfit.ranker.features.tables import LOG_DAYS, LOG_PRICE, ShelfArrays
from tripfit.ranker.timeline import Record, Tape

FEATURES = (
    "log_price",
    "free",
    "price_over_median",
    "price_from_median",
    "price_rank",
    "median_price",
    "log_days",
    "days_over_mean",
    "daily_price_over_median",
)


@subroutine
def add_cost(row: Record, item: Record, shelf: ShelfArrays, shelf_row: int, unit: float) -> None:
    """The list's own price and days, or failing those the catalogue's."""
    row.log_price, row.log_days = log_of(item.price, unit), log_of(item.days, 1.0)
    row.free = item.price == 0
    if shelf_row >= 0 and math.isnan(item.price):
        row.log_price = shelf.costs[shelf_row, LOG_PRICE]
    if shelf_row >= 0 and math.isnan(item.days):
        row.log_days = shelf.costs[shelf_row, LOG_DAYS]


@subroutine
def _is_cheaper(rows: Tape, left: int, right: int) -> bool:
    return bool(rows[left].log_price < rows[right].log_price)


@subroutine
def add_list_prices(rows: Tape) -> None:
    """The median, not the mean, so that one mistyped price moves no other item."""
    order = np.empty(len(rows), np.int64)
    priced, days, with_days = 0, 0.0, 0
    for index in range(len(rows)):
        if not math.isnan(rows[index].log_price):
            order[priced] = index
            priced += 1
        if not math.isnan(rows[index].log_days):
            days += rows[index].log_days
            with_days += 1
    median = math.nan
    if priced:
        sort_by(_is_cheaper, rows, order[:priced])
        median = (rows[order[(priced - 1) // 2]].log_price + rows[order[priced // 2]].log_price) / 2
    cheaper = 0
    for rank in range(priced):
        row = rows[order[rank]]
        if row.log_price > rows[order[cheaper]].log_price:
            cheaper = rank
        row.price_rank = cheaper / priced
    for row in rows:
        row.median_price = median
        row.price_over_median = row.log_price - median
        row.price_from_median = abs(row.price_over_median)
        row.days_over_mean = row.log_days - ratio(days, with_days)
        row.daily_price_over_median = row.price_over_median - row.days_over_mean
