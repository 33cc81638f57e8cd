"""The one kernel that turns lists into feature rows: for training, files and the service."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.vector import borrowed
from tripfit.ranker.features import budget, order, popularity, price, session, taste
from tripfit.ranker.features.columns import complete_attributes, fill_columns, fill_gaps
from tripfit.ranker.features.common import firsts_at_least, rows_of
from tripfit.ranker.features.history import index_items, index_of, items_of
from tripfit.ranker.features.tables import (
    COUNTS,
    LOG_DAYS,
    LOG_PRICE,
    AffinityArrays,
    CountArrays,
    LedgerArrays,
    ShelfArrays,
)
from tripfit.ranker.features.touches import interest, look_back
from tripfit.ranker.timeline import Record, Tape

#: The built-in features, under the terms by which a score is explained.
GROUPS = {
    "order": order.FEATURES,
    "price": price.FEATURES,
    "budget": budget.FEATURES,
    "session": session.FEATURES,
    "context": session.CONTEXT,
    "popularity": popularity.FEATURES,
    "taste": taste.FEATURES,
}
FEATURES = tuple(name for names in GROUPS.values() for name in names)
ROW = np.dtype([(name, "f4") for name in FEATURES])

#: A list to describe: where it and its history stand on the tape, and what it may read.
QUERY = np.dtype(
    [
        (name, "<i8")
        for name in (
            *("head", "events_start", "events_stop", "lists_start", "lists_stop"),
            *("user", "period", "fold"),
        )
    ]
)
_TOTALS = len(COUNTS)
_WIDTH = len(FEATURES)


class Tables(NamedTuple):
    """All that the kernel needs from the model."""

    unit: float  # the money in which prices are counted
    budget_terms: Doubles
    shelf: ShelfArrays
    counts: CountArrays
    ledger: LedgerArrays
    affinity: AffinityArrays
    forms: Ints
    sources: Ints
    typical: Floats


@kernel
def describe(
    tables: Tables, tape: Tape, queries: Tape, values: Floats, named: Floats, out: Floats
) -> None:
    """Fill each item's row of ``named`` (all built-in features) and ``out`` (the model's columns).

    ``values`` has the attributes that came with each item.
    """
    tables, tape, values, named, out = borrowed((tables, tape, values, named, out))
    start = 0
    for query in queries:
        items = items_of(tape, query.head)
        span = slice(start, start + len(items))
        past = look_back(tape, query, tables.ledger, tables.unit)
        places = index_items(items), rows_of(tables.shelf.items, items)
        _describe_list(tables, tape, query, past, places, values[span], named[span], out[span])
        start += len(items)


@subroutine
def _describe_list(
    tables: Tables,
    tape: Tape,
    query: Record,
    past: tuple[Longs, Longs, Tape],
    places: tuple[Longs, Longs],
    values: Floats,
    named: Floats,
    out: Floats,
) -> None:
    events, lists, touches = borrowed(past)
    slots, shelf_rows = borrowed(places)
    now, items, shelf = tape[query.head], items_of(tape, query.head), tables.shelf
    for index in range(len(items)):
        for feature in range(_WIDTH):
            named[index, feature] = math.nan
    rows = named.reshape(-1).view(ROW)
    for index in range(len(items)):
        price.add_cost(rows[index], items[index], shelf, shelf_rows[index], tables.unit)
    price.add_list_prices(rows)
    _add_popularity(rows, now, items, shelf, shelf_rows, tables.counts, query.period)

    _locate(touches, rows, items, slots, shelf)
    session.add_touches(rows, now, touches)
    session.add_showings(rows, items, slots, tape, lists, tables.unit)
    session.add_context(rows, now, tape, events, lists)
    budget.add_budget(rows, touches, shelf, shelf_rows, tables.budget_terms)
    budget.add_recent_prices(rows, touches)
    taste.add_likeness(rows, touches, shelf, shelf_rows)
    taste.add_affinity(rows, items, touches, tables.affinity, query.fold)
    if len(items) and items[0].place:
        order.add_order(rows)
        order.add_progress(rows, touches)

    complete_attributes(values, shelf, shelf_rows)
    fill_columns(tables.forms, tables.sources, named, values, touches, shelf, shelf_rows, out)
    fill_gaps(out, tables.typical)


@kernel
def budget_evidence(tables: Tables, tape: Tape, queries: Tape) -> Doubles:
    """What the first query's history says of the traveller's budget. Its list is empty."""
    touches = look_back(tape, queries[0], tables.ledger, tables.unit)[2]
    items = items_of(tape, queries[0].head)
    _locate(touches, np.empty(0, ROW), items, index_items(items), tables.shelf)
    return budget.evidence_of(touches, tables.shelf, tables.budget_terms)


@subroutine
def _locate(touches: Tape, rows: Tape, items: Tape, slots: Longs, shelf: ShelfArrays) -> None:
    """Find each touched item in this list and in the catalogue, and there the costs it lacks."""
    shelf_rows = rows_of(shelf.items, touches)
    for number in range(len(touches)):
        touch = touches[number]
        touch.interest, touch.shelf_row = interest(touch), shelf_rows[number]
        touch.index = index_of(slots, items, touch.item)
        log_price = log_days = math.nan
        if touch.index != UNKNOWN:
            log_price, log_days = rows[touch.index].log_price, rows[touch.index].log_days
            if math.isnan(touch.list_log_price):
                touch.list_log_price = rows[touch.index].median_price
        elif touch.shelf_row != UNKNOWN:
            log_price = shelf.costs[touch.shelf_row, LOG_PRICE]
            log_days = shelf.costs[touch.shelf_row, LOG_DAYS]
        if math.isnan(touch.log_price):
            touch.log_price = log_price
        if math.isnan(touch.log_days):
            touch.log_days = log_days


@subroutine
def _add_popularity(
    rows: Tape,
    now: Record,
    items: Tape,
    shelf: ShelfArrays,
    shelf_rows: Longs,
    counts: CountArrays,
    period: int,
) -> None:
    own, local, everywhere = np.empty(_TOTALS), np.empty(_TOTALS), np.empty(_TOTALS)
    firsts = firsts_at_least(counts.keys, items)
    popularity.read_destination(counts, UNKNOWN, period, everywhere)
    read, norms = UNKNOWN, popularity.norms_of(everywhere, everywhere)
    for index in range(len(items)):
        destination = now.item
        if destination == UNKNOWN and shelf_rows[index] != UNKNOWN:
            destination = shelf.destinations[shelf_rows[index]]
        if index == 0 or destination != read:
            popularity.read_destination(counts, destination, period, local)
            read, norms = destination, popularity.norms_of(local, everywhere)
        popularity.read_counts(counts, items[index].item, firsts[index], period, own)
        popularity.add_popularity(rows[index], own, norms)
