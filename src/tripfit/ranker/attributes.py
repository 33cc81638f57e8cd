"""The user's own columns as numbers, from a log, a catalogue or a request alike."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tripfit.data.arrays import Floats, Longs, Stored
from tripfit.data.columns import normalise
from tripfit.data.messages import MAX_NUMBER, RankRequest, as_text
from tripfit.data.tables import CATALOG, IMPRESSIONS, LISTS, Searches, attributes
from tripfit.progress import notices

MAX_ATTRIBUTES = 200
MAX_CATEGORIES = 63
#: A rarer category is treated as unknown, and so is one that training never saw.
MIN_CATEGORY_ROWS = 5


class Attribute(Stored, kw_only=True):
    """One of the user's columns."""

    name: str
    #: The commonest values, or ``None`` for a number.
    categories: list[str] | None
    #: Whether it describes the search and not one item.
    per_list: bool

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {category: float(code) for code, category in enumerate(self.categories or ())}

    def encode(self, column: pl.Series) -> Floats:
        """Numbers, or codes of categories. What is missing or not understood is NaN."""
        if self.categories is None:
            numbers = column.cast(pl.Float64, strict=False).clip(-MAX_NUMBER, MAX_NUMBER)
            return numbers.cast(pl.Float32).to_numpy()
        if column.dtype.is_float():
            column = column.cast(pl.String).str.strip_suffix(".0")
        codes = column.cast(pl.String).replace_strict(
            self._codes, default=None, return_dtype=pl.Float32
        )
        return codes.to_numpy()

    def encode_one(self, value: float | bool | str | None) -> float:
        """``encode`` for a value of a request."""
        if value is None:
            return math.nan
        if self.categories is not None:
            return self._codes.get(as_text(value), math.nan)
        if not isinstance(value, str):
            return value
        try:
            return min(max(float(value), -MAX_NUMBER), MAX_NUMBER)
        except ValueError:
            return math.nan


def find_attributes(searches: Searches, catalog: pl.DataFrame | None) -> list[Attribute]:
    """The columns that can teach something. The catalogue's come first."""
    found: dict[str, Attribute] = {}
    tables = [(searches.impressions, IMPRESSIONS), (searches.lists, LISTS)]
    for table, schema in tables if catalog is None else [(catalog, CATALOG), *tables]:
        for name in attributes(table, schema):
            column = table[name]
            if name in found or column.n_unique() < 2:
                continue
            categories = _commonest(column) if column.dtype == pl.String else None
            if categories != []:
                found[name] = Attribute(name=name, categories=categories, per_list=schema is LISTS)
    if len(found) > MAX_ATTRIBUTES:
        notices.warning(f"The ranker reads only {MAX_ATTRIBUTES} of {len(found):,} attributes.")
    listed = () if catalog is None else catalog.columns
    return sorted(found.values(), key=lambda one: one.name not in listed)[:MAX_ATTRIBUTES]


def _commonest(column: pl.Series) -> list[str]:
    counts = column.drop_nulls().rename("value").value_counts()
    common = counts.filter(pl.col("count") >= MIN_CATEGORY_ROWS)
    return common.sort("count", "value", descending=[True, False])["value"].to_list()[
        :MAX_CATEGORIES
    ]


def values_of_log(
    known: Sequence[Attribute], searches: Searches, lists: Longs, rows: Longs
) -> Floats:
    """A row for each of the ``rows`` of impressions, which belong to ``lists``."""
    values = np.full((len(rows), len(known)), np.nan, np.float32)
    lengths = searches.lists["length"].gather(lists).to_numpy()
    for source, attribute in enumerate(known):
        if attribute.name in searches.lists.columns:
            shared = attribute.encode(searches.lists[attribute.name].gather(lists))
            values[:, source] = np.repeat(shared, lengths)
        if attribute.name in searches.impressions.columns:
            own = attribute.encode(searches.impressions[attribute.name].gather(rows))
            np.copyto(values[:, source], own, where=~np.isnan(own))
    return values


def values_of_requests(
    known: dict[str, tuple[int, Attribute]], requests: Sequence[RankRequest]
) -> Floats:
    """A row for each item of each list. ``known`` has each attribute, with its number, by name."""
    values = np.empty((sum(len(request.items) for request in requests), len(known)), np.float32)
    values.fill(np.nan)
    row = 0
    for request in requests if known else ():
        if request.context:
            for name, value in request.context.items():
                if entry := known.get(normalise(name)):
                    values[row : row + len(request.items), entry[0]] = entry[1].encode_one(value)
        for item in request.items:
            if item.attributes:
                for name, value in item.attributes.items():
                    if value is not None and (entry := known.get(normalise(name))):
                        values[row, entry[0]] = entry[1].encode_one(value)
            row += 1
    return values
