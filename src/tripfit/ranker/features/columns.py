"""The matrix that the model reads: built-in features, and forms of the user's attributes."""

import math

from tripfit.data.arrays import Floats, Ints, Longs
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import ratio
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
            table = built_in if form == BUILT_IN else values
            for index in range(len(out)):
                out[index, column] = table[index, source]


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
    for index in range(len(out)):
        total = weights = 0.0
        own = values[index, source]
        for touch in touches:
            if touch.index >= 0:
                other = values[touch.index, source] if touch.index != index else math.nan
            elif touch.shelf_row >= 0 and source < shelf.attributes.shape[1]:
                other = shelf.attributes[touch.shelf_row, source]
            else:
                continue
            if not math.isnan(own - other):
                total += touch.interest * (abs(own - other) if numeric else own == other)
                weights += touch.interest
        out[index, column] = ratio(total, weights) if numeric else total / (weights + 1)
