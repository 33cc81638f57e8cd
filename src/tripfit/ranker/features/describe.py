"""The one kernel that turns lists into feature rows: for training, files and the service."""

import math
from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import kernel, subroutine
from tripfit.ranker.features import budget, order, popularity, price, session, taste
from tripfit.ranker.features.columns import complete_attributes, fill_columns, fill_gaps
from tripfit.ranker.features.common import row_of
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
    shelf, start = tables.shelf, 0
    for query in queries:
        now, items = tape[query.head], items_of(tape, query.head)
        stop = start + len(items)
        for index in range(start, stop):
            for feature in range(_WIDTH):
                named[index, feature] = math.nan
        rows = named[start:stop].reshape(-1).view(ROW)
        shelf_rows = np.empty(len(items), np.int64)
        for index in range(len(items)):
            shelf_rows[index] = row_of(shelf.items, items[index].item)
            price.add_cost(rows[index], items[index], shelf, shelf_rows[index], tables.unit)
        price.add_list_prices(rows)
        _add_popularity(rows, now, items, shelf, shelf_rows, tables.counts, query.period)

        events, lists, touches = look_back(tape, query, tables.ledger, tables.unit)
        slots = index_items(items)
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

        own = values[start:stop]
        complete_attributes(own, shelf, shelf_rows)
        fill_columns(
            tables.forms,
            tables.sources,
            named[start:stop],
            own,
            touches,
            shelf,
            shelf_rows,
            out[start:stop],
        )
        fill_gaps(out[start:stop], tables.typical)
        start = stop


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
    for touch in touches:
        touch.interest = interest(touch)
        touch.index = index_of(slots, items, touch.item)
        touch.shelf_row = row_of(shelf.items, touch.item)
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
    popularity.read_counts(counts, popularity.destination_key(UNKNOWN), period, everywhere)
    read = UNKNOWN
    for index in range(len(items)):
        destination = now.item
        if destination == UNKNOWN and shelf_rows[index] != UNKNOWN:
            destination = shelf.destinations[shelf_rows[index]]
        if index == 0 or destination != read:
            popularity.read_counts(counts, popularity.destination_key(destination), period, local)
            read = destination
        popularity.read_counts(counts, items[index].item, period, own)
        popularity.add_popularity(rows[index], own, local, everywhere)
