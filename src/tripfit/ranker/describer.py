"""The part of a ranker that turns lists into feature rows, with everything that this needs."""

import struct
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
import polars as pl
from msgspec import structs

from tripfit.budget.prior import Prior
from tripfit.data.arrays import Doubles, Floats, Stored, require
from tripfit.data.messages import NO_TIME
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import UNKNOWN, stable_key
from tripfit.ranker.affinity import Affinity
from tripfit.ranker.attributes import Attribute, values_of_log, values_of_requests
from tripfit.ranker.counts import PERIODS, Counts
from tripfit.ranker.features.columns import BUILT_IN, IN_LIST, NEAR_LIKED, RAW, SAME_AS_LIKED, TAG
from tripfit.ranker.features.describe import (
    FEATURES,
    GROUPS,
    QUERY,
    Tables,
    budget_evidence,
    describe,
)
from tripfit.ranker.ledger import Ledger
from tripfit.ranker.replay import Reel
from tripfit.ranker.shelf import Shelf, cheapest_departures
from tripfit.ranker.timeline import RECORD, SECOND, LiveList, Tape

#: The period that reads the last snapshot.
FINAL = PERIODS + 1
TAG_COLUMNS = 24

_RECORD_BYTES = RECORD.itemsize
_pack_query = struct.Struct("<8q").pack


class Column(NamedTuple):
    """One input of the model."""

    #: What it is explained as: a group of built-in features, an attribute, or the tags.
    term: str
    form: int
    source: int
    categorical: bool = False


def possible_columns(attributes: list[Attribute], tags: list[str]) -> dict[str, Column]:
    """Every column that these attributes and tags allow, by name."""
    columns = {
        name: Column(term, BUILT_IN, FEATURES.index(name))
        for term, names in GROUPS.items()
        for name in names
    }
    for source, attribute in enumerate(attributes):
        categorical = attribute.categories is not None
        forms = {"value": RAW}
        if not attribute.per_list and categorical:
            forms["same as liked"] = SAME_AS_LIKED
        elif not attribute.per_list:
            forms |= {"within the list": IN_LIST, "distance from liked": NEAR_LIKED}
        for label, form in forms.items():
            column = Column(attribute.name, form, source, categorical and form == RAW)
            columns[f"{attribute.name}: {label}"] = column
    for bit, tag in enumerate(tags[:TAG_COLUMNS]):
        columns[f"tagged {tag!r}"] = Column("tags", TAG, bit)
    return columns


class Features(NamedTuple):
    """A row per item."""

    named: Floats  # all of ``FEATURES``
    columns: Floats  # the model's inputs


class Describer(Stored, kw_only=True):
    """The tables behind the features, and the names of those that the model reads."""

    #: Prices are counted in this much money, so that the currency cannot matter.
    unit: float
    prior: Prior
    attributes: list[Attribute]
    shelf: Shelf
    counts: Counts
    ledger: Ledger
    affinity: Affinity
    names: list[str]
    #: What stands in for a missing value in the columns that had none in training. Trees would
    #: read it as 0, which may mean the cheapest or the nearest.
    typical: dict[str, float]

    def __post_init__(self) -> None:
        require(self.shelf.attributes.shape[1] <= len(self.attributes), "a name per attribute")
        unknown = set(self.names) - possible_columns(self.attributes, self.shelf.tag_names).keys()
        require(not unknown, f"features that this release computes, not {sorted(unknown)}")

    @cached_property
    def named_columns(self) -> dict[str, Column]:
        possible = possible_columns(self.attributes, self.shelf.tag_names)
        return {name: possible[name] for name in self.names}

    @cached_property
    def columns(self) -> list[Column]:
        return list(self.named_columns.values())

    @cached_property
    def _tables(self) -> Tables:
        return Tables(
            self.unit,
            self.prior.terms,
            self.shelf.arrays(),
            self.counts.arrays(),
            self.ledger.arrays(),
            self.affinity.arrays(),
            np.array([column.form for column in self.columns], np.int32),
            np.array([column.source for column in self.columns], np.int32),
            np.array([self.typical.get(name, np.nan) for name in self.names], np.float32),
        )

    @cached_property
    def _kernel(self) -> Callable[..., None]:
        """``describe`` without Numba's look at the arguments' types, which is slow for tuples."""
        matrix = np.empty((0, 0), np.float32)
        arguments = (self._tables, np.empty(0, RECORD), np.empty(0, QUERY), matrix, matrix, matrix)
        return describe.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined, no-any-return]

    @cached_property
    def _by_name(self) -> dict[str, tuple[int, Attribute]]:
        return {one.name: (source, one) for source, one in enumerate(self.attributes)}

    def with_bookings(self, bookings: pl.DataFrame) -> Describer:
        flags = bookings["cancelled"].fill_null(False)
        new, cancelled = (
            Ledger.of(bookings.filter(rows), self.unit, timed=True) for rows in (~flags, flags)
        )
        return structs.replace(self, ledger=self.ledger.with_new(new).without(cancelled))

    def with_catalog(self, catalog: pl.DataFrame) -> Describer:
        listed = self.attributes[: self.shelf.attributes.shape[1]]
        new = Shelf.of(cheapest_departures(catalog), listed, self.unit, self.shelf.tag_names)
        return structs.replace(self, shelf=self.shelf.updated(new))

    def of_lists(self, lists: Sequence[LiveList]) -> Features:
        """The features of live lists, one after another."""
        values = values_of_requests(self._by_name, [live.request for live in lists])
        return self._describe(*spool(lists), values)

    def of_reel(self, searches: Searches, reel: Reel) -> Features:
        """The features of ``reel.rows``, from the snapshots and folds that its queries name."""
        values = values_of_log(self.attributes, searches, reel.lists, reel.rows)
        return self._describe(reel.tape, reel.queries, values)

    def budget(self, live: LiveList) -> Doubles:
        """The belief's ``INTERVAL_COLUMNS`` as of an empty list."""
        interval = self.prior.intervals(budget_evidence(self._tables, *spool([live])))
        interval[:3] *= self.unit
        return interval

    def _describe(self, tape: Tape, queries: Tape, values: Floats) -> Features:
        named = np.empty((len(values), len(FEATURES)), np.float32)
        columns = np.empty((len(values), len(self.names)), np.float32)
        self._kernel(self._tables, tape, queries, values, named, columns)
        return Features(named, columns)


def spool(lists: Sequence[LiveList]) -> tuple[Tape, Tape]:
    """Live lists as a tape and its queries. One without a timestamp follows all of its history."""
    parts: list[bytes] = []
    queries, undated, head = [], [], 0
    for live in lists:
        request = live.request
        start = head + 1 + len(request.items)
        require(len(live.packed) == (start - head) * _RECORD_BYTES, "a record for each item")
        stop = start + len(live.history) // _RECORD_BYTES
        user = UNKNOWN if request.user_id is None else stable_key(request.user_id)
        parts += live.packed, live.history
        queries.append(_pack_query(head, start, stop, start, stop, user, FINAL, 0))
        if request.timestamp is None:
            undated.append(slice(head, stop))
        head = stop
    tape = np.frombuffer(bytearray().join(parts), RECORD)
    require(len(tape) == head, "histories of whole records")
    for records in undated:
        times = tape["time"][records]
        latest = times[times != 0].max(initial=NO_TIME)
        times[0] = time.time_ns() // 1000 if latest == NO_TIME else latest + SECOND
    return tape, np.frombuffer(bytearray().join(queries), QUERY)
