"""A sheet's cells as typed columns. A cell that cannot be read is reported with its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import polars as pl

from tripfit.data import numbers
from tripfit.data.columns import BOOKING_TABLE
from tripfit.data.currencies import CURRENCY, in_one_currency
from tripfit.data.dates import as_times
from tripfit.data.journal import counted
from tripfit.data.sheets import FILE, ROW, Sheet
from tripfit.data.values import BadValueError, as_flags, as_tags, as_text, as_words, refuse
from tripfit.errors import DataError
from tripfit.progress import notices

_UNITS = {
    "days": numbers.DAYS,
    "max_days": numbers.DAYS,
    "party_size": numbers.PEOPLE,
    "rating": numbers.STARS,
}
_MONEY = ("price", "max_price", "margin", "bid")
_SIGNED = ("margin", "rating", "step", "score")
_PROBABILITIES = ("propensity", "target_propensity")
_FLAG_WORDS = {
    "cancelled": dict.fromkeys(["cancelled", "canceled", "refunded", "storniert"], True)
    | dict.fromkeys(["confirmed", "booked", "completed", "paid", "active", "ok"], False),
    "available": {"available": True, "unavailable": False, "sold out": False},
}
#: A database's words for "none". As an optional id, one would join all anonymous visitors.
_NO_TEXT = ["NULL", "\\N"]
_FALSE_ID = r"^(NULL|\\N|#N/A|\d[.,]\d+E\+\d\d)$"
_TOTALS = r"(?i)^(grand )?(totals?|sum|summe|gesamt):?$"
#: An attribute is a number with some bad cells, not a category, if this share of it is numbers.
_MOSTLY = 0.95


class Cells:
    """Rows of a sheet, as ``Sheet.load`` gives them."""

    def __init__(self, sheet: Sheet, rows: pl.DataFrame) -> None:
        self.sheet, self.rows = sheet, rows
        self._settings = sheet.journal.settings
        self._keys: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        keys: Sequence[str] | None = None,
        names: Sequence[str] = (),
        exempt: pl.Expr | None = None,
    ) -> Cells:
        """Read the columns ``names`` from the rows that have all ``keys`` or are ``exempt``.

        By default that is every column, and the keys are those that the layout needs.
        """
        cells = cls(sheet, sheet.load(names or list(sheet.indices)))
        sheet.note.rows = cells.rows.height
        cells._keep_records(sheet.layout.needs if keys is None else keys, exempt)
        return cells

    def typed(self, schema: pl.Schema) -> pl.DataFrame:
        """Those of the schema's columns that the sheet has."""
        names = [name for name in schema if name in self.rows.columns]
        return pl.DataFrame([self.column(name, schema[name]) for name in names])

    def column(self, name: str, dtype: pl.DataType, role: str | None = None) -> pl.Series:
        """One column as ``dtype``. Its ``role``, by default its name, sets its units and range."""
        with self._located(name):
            values = self._convert(name, dtype, role or name)
        self.sheet.note.describe(name, values)
        return values.alias(role or name)

    def attributes(self, names: Sequence[str]) -> list[pl.Series]:
        """The user's own columns: numbers where they are numbers or flags, and otherwise text."""
        flat = [name for name in names if not _is_opaque(self.rows[name].dtype)]
        columns = [self._attribute(name).alias(name) for name in flat]
        for column in columns:
            self.sheet.note.describe(column.name, column, "your own attribute: ")
        return columns

    def origins(self) -> pl.DataFrame:
        """What ``Sheet.place`` needs to find each row."""
        return self.rows.select(FILE, ROW)

    def _keep_records(self, keys: Sequence[str], exempt: pl.Expr | None) -> None:
        for name in keys:
            with self._located(name):
                self.rows = self.rows.with_columns(self._ids(name))
        self._keys, skip = keys, self.sheet.skip
        keyless = pl.any_horizontal(pl.col(keys).is_null())
        keyless = keyless if exempt is None else keyless & ~exempt
        if self.rows.select(keyless.any()).item():
            no_text = pl.col(pl.String).str.strip_chars().fill_null("") == ""
            no_others = pl.selectors.exclude(FILE, ROW, pl.String).is_null()
            self.rows = skip(
                self.rows, pl.all_horizontal(no_text, no_others), "with nothing in any column"
            )
            self.rows = skip(self.rows, keyless, f"without {' or '.join(keys)}")
        # Exports that were joined end to end repeat their header.
        header = pl.all_horizontal(pl.col(key) == self.sheet.note.headers[key] for key in keys)
        self.rows = skip(self.rows, header, "repeating the header")
        if self.rows.tail(1).select(pl.col(keys[0]).str.contains(_TOTALS).any()).item():
            self.rows = skip(self.rows, pl.int_range(pl.len()) == pl.len() - 1, "of totals")

    def _convert(self, name: str, dtype: pl.DataType, role: str) -> pl.Series:
        values = self.rows[name]
        if dtype == pl.String:
            return values if name in self._keys else self._optional_text(name, role)
        if dtype == pl.Boolean:
            return as_flags(values, _FLAG_WORDS.get(role))
        if isinstance(dtype, pl.List):
            return as_tags(values)
        if dtype.is_temporal():
            return as_times(values, self._settings.date_order, local=dtype == pl.Date).cast(dtype)
        read = self._numbers(name, role)
        if dtype.is_integer():
            whole = read.cast(dtype, strict=False)
            refuse(values, whole.ne_missing(read), "is not a whole number. Correct it.")
            return whole
        return read

    def _ids(self, name: str) -> pl.Series:
        ids = as_text(self.rows[name])
        # pandas writes every number of a column as 7.0 as soon as one of them is missing.
        if ids.count() > 1 and all(
            part.str.contains(r"^[1-9]\d*\.0$|^0\.0$").all() for part in (ids.head(100), ids)
        ):
            notices.warning(
                f"{self.sheet.note.name}: every {name} ends in .0, as whole numbers do when "
                "pandas writes them. They are read without it."
            )
            return ids.str.strip_suffix(".0")
        if self.sheet.layout is BOOKING_TABLE and name in BOOKING_TABLE.needs:
            self._notice_false_ids(name, ids)
        return ids

    def _notice_false_ids(self, name: str, ids: pl.Series) -> None:
        """Ids are kept exactly, but these would each join many travellers or items into one."""
        false = ids.str.contains(_FALSE_ID).fill_null(False)
        if ids.filter(false).is_duplicated().any():
            notices.warning(
                f"{counted(int(false.sum()), 'row')} have ids such as {ids.filter(false)[0]!r}, "
                "which an export writes for a missing id or Excel for a long one. Equal ones count "
                f"as one {name} (the first: {self._place(name, false)})."
            )

    def _optional_text(self, name: str, role: str) -> pl.Series:
        is_id = role.endswith("_id") or role in ("reference", "impressions", "prices")
        text = self._ids(name) if is_id else as_words(self.rows[name])
        return text.replace(_NO_TEXT, None) if text.is_in(_NO_TEXT).any() else text

    def _numbers(self, name: str, role: str) -> pl.Series:
        values = self.rows[name]
        read, units = numbers.as_numbers(
            values,
            self._settings.decimal,
            # Where commas part the fields, or nothing does, 1.299 is written as programs write it.
            trust_point=self.sheet.grids[0].separator in (None, ","),
            unit=_UNITS.get(role, CURRENCY),
        )
        if role not in _SIGNED and (read < 0).any():
            read = read.set((read < 0).fill_null(False) & self._cancelled(), None)  # a refund
            refuse(values, read < 0, "is below zero. Correct it, or leave the cell empty.")
        if role in _PROBABILITIES:
            refuse(values, read > 1, "is not a probability, from 0 to 1. Correct it.")
        if role in _MONEY and "currency" in self.rows.columns:
            stated = self.column("currency", pl.String())
            units = stated if units is None else units.fill_null(stated)
        if role not in _MONEY or units is None:
            return read
        return in_one_currency(read, units, self.sheet.journal, partial(self._place, name))

    def _cancelled(self) -> pl.Series | bool:
        marked = "cancelled" in self.sheet.layout.columns and "cancelled" in self.rows.columns
        return marked and self.column("cancelled", pl.Boolean()).fill_null(False)

    def _attribute(self, name: str) -> pl.Series:
        values = self.rows[name]
        if name.endswith(("_id", "_code")) or values.dtype.is_temporal():
            return self._optional_text(name, name)
        if values.dtype.is_float():
            return (
                values.cast(pl.Float64)
                .set(values.is_infinite().fill_null(False), None)
                .fill_nan(None)
            )
        with suppress(BadValueError):
            return numbers.as_measures(values, self._settings.decimal)
        text = self._optional_text(name, name)
        if all(part.str.contains("(?i)^(true|false|yes|no)$").all() for part in (text[:100], text)):
            return as_flags(text).cast(pl.Float64)
        read = text.cast(pl.Float64, strict=False)
        good = read.is_finite().fill_null(False)
        if good.sum() < _MOSTLY * text.count():
            return text
        bad = text.is_not_null() & ~good
        notices.warning(
            f"Took {counted(int(bad.sum()), 'value')} as missing among the numbers of an "
            f"attribute (the first: {self._place(name, bad)})."
        )
        return read.set(bad, None)

    def _place(self, name: str, mask: pl.Series) -> str:
        return self.sheet.place(self.origins().filter(mask), name)

    @contextmanager
    def _located(self, name: str) -> Iterator[None]:
        try:
            yield
        except BadValueError as bad:
            text = as_text(pl.Series([bad.value]))[0]
            place = self._place(name, as_text(self.rows[name]) == text)
            raise DataError(f"{place}: {text[:60]!r} {bad.complaint}") from None
        except pl.exceptions.PolarsError:
            raise DataError(
                f"{self.sheet.note.name}, column {self.sheet.note.headers[name]!r} has the type "
                f"{self.rows[name].dtype}, which {name} cannot have. Give it as text or numbers."
            ) from None


def _is_opaque(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration)
