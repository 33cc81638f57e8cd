"""The matrix that the model reads: built-in features, and forms of the user's attributes."""

import math

import numpy as np

from tripfit.data.arrays import Floats, Ints, Longs
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import pointer
from tripfit.ranker.features.common import in_lanes, ratio
from tripfit.ranker.features.tables import ShelfArrays
from tripfit.ranker.timeline import Tape

#: How a column is made from its source: a built-in feature, an attribute, or a tag's bit.
BUILT_IN, RAW, IN_LIST, NEAR_LIKED, SAME_AS_LIKED, TAG = range(6)
FORMS = 6


@subroutine
def complete_attributes(values: Floats, shelf: ShelfArrays, shelf_rows: Longs) -> None:
    """What the list does not say of an item comes from the catalogue."""
    for index in range(len(values)):
        if shelf_rows[index] >= 0:
            for source in range(shelf.attributes.shape[1]):
                if math.isnan(values[index, source]):
                    values[index, source] = shelf.attributes[shelf_rows[index], source]


@subroutine
def fill_columns(
    forms: Ints,
    sources: Ints,
    built_in: Floats,
    values: Floats,
    touches: Tape,
    shelf: ShelfArrays,
    shelf_rows: Longs,
    out: Floats,
) -> None:
    for column in range(len(forms)):
        form, source = forms[column], sources[column]
        if form == IN_LIST:
            _standardise(values, source, out, column)
        elif form in (NEAR_LIKED, SAME_AS_LIKED):
            _compare(values, source, form == NEAR_LIKED, touches, shelf, out, column)
        elif form == TAG:
            for index in range(len(out)):
                row = shelf_rows[index]
                out[index, column] = shelf.tags[row] >> source & 1 if row >= 0 else math.nan
        else:
            table = pointer(built_in, source) if form == BUILT_IN else pointer(values, source)
            stride = built_in.shape[1] if form == BUILT_IN else values.shape[1]
            for index in range(len(out)):
                pointer(out, column)[index * len(forms)] = table[index * stride]


@subroutine
def fill_gaps(out: Floats, typical: Floats) -> None:
    for index in range(len(out)):
        for column in range(len(typical)):
            value = out[index, column]
            out[index, column] = typical[column] if math.isnan(value) else value


@subroutine
def _standardise(values: Floats, source: int, out: Floats, column: int) -> None:
    """Standard deviations from the list's mean."""
    total = squares = count = 0.0
    for index in range(len(out)):
        if not math.isnan(values[index, source]):
            total += values[index, source]
            count += 1
    mean = ratio(total, count)
    for index in range(len(out)):
        if not math.isnan(values[index, source]):
            squares += (values[index, source] - mean) ** 2
    scale = math.sqrt(count / squares) if squares else 0.0
    for index in range(len(out)):
        out[index, column] = (values[index, source] - mean) * scale


@subroutine
def _compare(
    values: Floats,
    source: int,
    numeric: bool,
    touches: Tape,
    shelf: ShelfArrays,
    out: Floats,
    column: int,
) -> None:
    """The mean distance from the other touched items, or the share of them in its category."""
    lanes = in_lanes(len(out))
    own, totals, weights = np.zeros(lanes, np.float32), np.zeros(lanes), np.zeros(lanes)
    for index in range(len(out)):
        own[index] = values[index, source]
    for touch in touches:
        itself, interest = touch.index, touch.interest
        if itself >= 0:
            other = values[itself, source]
        elif touch.shelf_row >= 0 and source < shelf.attributes.shape[1]:
            other = shelf.attributes[touch.shelf_row, source]
        else:
            continue
        for index in range(lanes):
            gap = abs(own[index] - other)
            counts = (index != itself) & (gap >= 0)
            term = gap if numeric else np.float32(gap == 0)
            totals[index] += interest * (term if counts else np.float32(0))
            weights[index] += interest * counts
    for index in range(len(out)):
        total, weight = totals[index], weights[index]
        out[index, column] = ratio(total, weight) if numeric else total / (weight + 1)
