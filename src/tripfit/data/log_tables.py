"""The service's records as columns, a block of records at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np
import polars as pl

from tripfit.data.columns import normalise
from tripfit.data.log_records import ListServed, identity
from tripfit.data.messages import MAX_ATTRIBUTES, Attributes, Event, as_text
from tripfit.data.tables import ACTIONS, IMPRESSIONS, LISTS, SERVINGS, TIMESTAMP
from tripfit.progress import notices

_SERVING_FIELDS = ("list_id", "at", "route", "signed_in_late")
_LIST_FIELDS = (
    *("list_id", "session_id", "user_id", "timestamp", "step"),
    *("check_in", "sort", "steered", "arm"),
)
_ITEM_FIELDS = ("item_id", "price", "days", "margin", "bid", "supplier_id")


class AttributeCells:
    """Callers' own attributes, gathered by name until their types are known.

    One that was always a number or a truth value becomes a number, and any other becomes text.
    Names are spelt as those of a file's columns are.
    """

    def __init__(self, reserved: Iterable[str], standard: Sequence[str] = ()) -> None:
        """Of the ``reserved`` names, callers may fill only the ``standard`` ones, as text."""
        self._reserved = {"", *reserved}
        self._standard = frozenset(standard)
        self._texts = set(standard)
        self._blocks: dict[str, list[pl.DataFrame]] = {}
        self._rows = 0

    def add(self, rows: Sequence[Attributes | None]) -> None:
        """Take the attributes of the table's next rows."""
        cells: dict[str, tuple[list[int], list[float | bool | str]]] = {}
        for row, attributes in enumerate(rows, self._rows):
            for key, value in attributes.items() if attributes else ():
                name = key if key in self._standard else normalise(key)
                if value is not None and (key in self._standard or name not in self._reserved):
                    places, values = cells.get(name) or cells.setdefault(name, ([], []))
                    places.append(row)
                    values.append(value)
        for name, (places, values) in cells.items():
            self._blocks.setdefault(name, []).append(_typed_cells(places, values))
            if name.endswith("_id") or any(isinstance(value, str) for value in values):
                self._texts.add(name)
        self._rows += len(rows)

    def columns(self) -> list[pl.Series]:
        """A column for each of the commonest names."""
        counts = Counter({name: sum(map(len, self._blocks[name])) for name in sorted(self._blocks)})
        if len(counts) > MAX_ATTRIBUTES:
            notices.warning(
                f"The log has {len(counts):,} attribute names. Kept the commonest {MAX_ATTRIBUTES}."
            )
        return [self._column(name) for name, _ in counts.most_common(MAX_ATTRIBUTES)]

    def _column(self, name: str) -> pl.Series:
        cells = pl.concat(self._blocks[name])
        values = cells["number"]
        if name in self._texts:
            spelling = {number: as_text(number) for number in values.drop_nulls().unique()}
            spelt = values.replace_strict(spelling, default=None, return_dtype=pl.String)
            values = cells["text"].fill_null(spelt)
        return values.clear(self._rows).scatter(cells["row"], values).alias(name)


def _typed_cells(rows: list[int], values: list[float | bool | str]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "row": rows,
            "number": [None if isinstance(value, str) else float(value) for value in values],
            "text": [None if type(value) is float else as_text(value) for value in values],
        },
        schema={"row": pl.UInt32, "number": pl.Float64, "text": pl.String},
    )


def list_rows(served: Sequence[ListServed]) -> pl.DataFrame:
    """A row for each list, with the time at which it was received."""
    return _fields(served, {name: LISTS[name] for name in _LIST_FIELDS} | {"at": TIMESTAMP})


def serving_rows(served: Sequence[ListServed], deals: Sequence[tuple[int, bool]]) -> pl.DataFrame:
    """A row for each list. ``deals`` has its deal's number, and whether sign-ins were marked."""
    own = _fields(served, {name: SERVINGS[name] for name in _SERVING_FIELDS})
    dealt = pl.DataFrame(deals, {"deal": SERVINGS["deal"], "marked": pl.Boolean}, orient="row")
    return own.hstack(dealt).with_columns(pl.when("marked").then("signed_in_late")).drop("marked")


def impression_rows(served: Sequence[ListServed]) -> pl.DataFrame:
    """A row for each item, in the caller's order."""
    items = [item for record in served for item in record.items]
    lengths = np.array([len(record.items) for record in served], dtype=np.int64)
    starts = np.cumsum(lengths) - lengths
    position = np.full(len(items), np.nan)
    propensity = np.full(len(items), np.nan)
    for start, record in zip(starts, served, strict=True):
        rows = start + np.array(record.shown, dtype=np.int64)
        position[rows] = np.arange(1, len(rows) + 1)
        propensity[rows] = record.propensities or 1.0
    owner = np.repeat(np.arange(len(served)), lengths)
    return _fields(items, {name: IMPRESSIONS[name] for name in _ITEM_FIELDS}).with_columns(
        pl.Series("list_id", [record.list_id for record in served], pl.String).gather(owner),
        pl.Series("input_position", np.arange(len(items)) - starts[owner] + 1, pl.Int32),
        pl.Series("position", position, nan_to_null=True).cast(pl.Int32),
        pl.Series("propensity", propensity, nan_to_null=True),
    )


def event_rows(events: Sequence[Event]) -> pl.DataFrame:
    """A row for each event, with what its retries would share."""
    return _fields(events, {**ACTIONS, "booking_id": pl.String()}).with_columns(
        pl.Series("identity", [identity(event) for event in events], pl.String)
    )


def _fields(rows: Iterable[object], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    return pl.DataFrame({name: list(map(attrgetter(name), rows)) for name in schema}, schema=schema)
