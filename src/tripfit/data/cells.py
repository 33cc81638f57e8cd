"""A sheet's cells as typed columns. A cell that cannot be read is reported with its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import polars as pl

from tripfit.data import numbers
from tripfit.data.dates import as_times
from tripfit.data.journal import counted
from tripfit.data.sheets import FILE, ROW, Sheet
from tripfit.data.values import MISSING, BadValueError, as_flags, as_tags, as_text, refuse
from tripfit.errors import DataError
from tripfit.progress import notices

_UNITS = {"days": numbers.DAYS, "party_size": numbers.PEOPLE, "rating": numbers.STARS}
_UNITS["max_days"] = numbers.DAYS
_MONEY = ("price", "max_price", "margin", "bid")
_SIGNED = ("margin", "rating", "step", "score")
_PROBABILITIES = ("propensity", "target_propensity")
_FLAG_WORDS = {
    "cancelled": dict.fromkeys(["cancelled", "canceled", "refunded", "storniert"], True)
    | dict.fromkeys(["confirmed", "booked", "completed", "paid", "active", "ok"], False),
    "available": {"available": True, "unavailable": False, "sold out": False},
}


class Cells:
    """The rows of a sheet that have every one of ``keys``."""

    def __init__(self, sheet: Sheet, rows: pl.DataFrame, keys: Sequence[str] = ()) -> None:
        self.sheet, self._keys = sheet, keys
        self._settings = sheet.journal.settings
        # Where commas part the fields, or there are no fields to part, 1.299 is a program's number.
        self._trust_point = sheet.grids[0].separator in (None, ",")
        self.rows = rows
        self.rows = rows.with_columns(self._text(name) for name in keys)
        if keys:
            self._skip_keyless()

    @classmethod
    def of(
        cls, sheet: Sheet, keys: Sequence[str] | None = None, names: Sequence[str] = ()
    ) -> "Cells":
        """Read the sheet: by default every column, and the rows that have all that it needs."""
        rows = sheet.load(names or list(sheet.indices))
        sheet.note.rows = rows.height
        return cls(sheet, rows, sheet.layout.needs if keys is None else keys)

    def typed(self, schema: pl.Schema) -> pl.DataFrame:
        """Those of the schema's columns that the sheet has."""
        names = [name for name in schema if name in self.rows.columns]
        return pl.DataFrame([self.column(name, schema[name]) for name in names])

    def column(self, name: str, dtype: pl.DataType, role: str | None = None) -> pl.Series:
        """One column as ``dtype``. Its ``role``, by default its name, sets its units and range."""
        with self._located(name):
            values, meaning = self._convert(name, dtype, role or name)
        self.sheet.note.meanings[name] = meaning
        return values.alias(role or name)

    def attributes(self, names: Sequence[str]) -> list[pl.Series]:
        """The user's own columns: numbers where they are numbers or flags, and otherwise text."""
        columns = []
        for name in names:
            if not self.rows[name].dtype.is_nested() and not self.rows[name].dtype.is_object():
                columns.append(self._attribute(name).alias(name))
                kind = "number" if columns[-1].dtype == pl.Float64 else "category"
                self.sheet.note.meanings[name] = f"your own attribute: {kind}"
        return columns

    def origins(self) -> pl.DataFrame:
        """What ``Sheet.place`` needs to find each row."""
        return self.rows.select(FILE, ROW)

    def _skip_keyless(self) -> None:
        text = pl.col(pl.String).str.strip_chars().fill_null("") == ""
        others = pl.selectors.exclude(FILE, ROW, pl.String).is_null()
        keyless = pl.any_horizontal(pl.col(self._keys).is_null())
        if self.rows.select(keyless.any()).item():
            blank = pl.all_horizontal(text, others)
            self.rows = self.sheet.skip(self.rows, blank, "with nothing in them")
            self.rows = self.sheet.skip(self.rows, keyless, f"without {' or '.join(self._keys)}")
        # Exports that were joined end to end repeat their header.
        header = [pl.col(key) == self.sheet.note.headers[key] for key in self._keys]
        self.rows = self.sheet.skip(self.rows, pl.all_horizontal(header), "repeating the header")

    def _text(self, name: str) -> pl.Series:
        with self._located(name):
            return as_text(self.rows[name])

    def _convert(self, name: str, dtype: pl.DataType, role: str) -> tuple[pl.Series, str]:
        values = self.rows[name]
        if name in self._keys and dtype == pl.String:
            return values, "text"
        if dtype == pl.String:
            # A database's word for "none" must not join all anonymous visitors into one.
            return as_text(values).replace(["NULL", "\\N"], None), "text"
        if dtype == pl.Boolean:
            return as_flags(values, _FLAG_WORDS.get(role)), "yes or no"
        if isinstance(dtype, pl.List):
            return as_tags(values), "tags"
        if dtype.is_temporal():
            times = as_times(values, self._settings.date_order, local=dtype == pl.Date).cast(dtype)
            return times, _span("date" if dtype == pl.Date else "time (UTC)", times.dt.date())
        read = self._numbers(name, role)
        if dtype.is_integer():
            whole = read.cast(dtype, strict=False)
            refuse(values, whole.ne_missing(read), "is not a whole number. Correct it.")
            read = whole
        return read, _span("number", read)

    def _numbers(self, name: str, role: str) -> pl.Series:
        values = self.rows[name]
        read, units = numbers.as_numbers(
            values,
            self._settings.decimal,
            trust_point=self._trust_point,
            unit=_UNITS.get(role, numbers.CURRENCY),
        )
        if role not in _SIGNED:
            negative = read < 0
            if "cancelled" in self.sheet.layout.columns and negative.any():
                # The row that cancels a booking often carries its refund.
                if "cancelled" in self.rows.columns:
                    refund = negative & self.column("cancelled", pl.Boolean()).fill_null(False)
                    read, negative = read.set(refund.fill_null(False), None), negative & ~refund
            refuse(values, negative, "is below zero. Correct it, or leave the cell empty.")
        if role in _PROBABILITIES:
            refuse(values, read > 1, "is not a probability, from 0 to 1. Correct it.")
        return self._in_one_currency(name, read, units) if role in _MONEY else read

    def _in_one_currency(self, name: str, amounts: pl.Series, marks: pl.Series | None) -> pl.Series:
        if "currency" in self.rows.columns:
            stated = self.column("currency", pl.String())
            marks = stated if marks is None else marks.fill_null(stated)
        if marks is None:
            return amounts
        keep, met = self._settings.currency, self.sheet.journal.currencies
        for mark in marks.filter(amounts.is_not_null()).drop_nulls().unique(maintain_order=True):
            code, rows = numbers.currency_code(mark), (marks == mark).fill_null(False)
            if keep and not numbers.same_currency(code, numbers.currency_code(keep)):
                notices.warning(
                    f"{self.sheet.note.name}: {counted(int(rows.sum()), 'row')} in {code} now "
                    f"count as having no {name}, because only {keep} is kept."
                )
                amounts = amounts.set(rows, None)
            elif code not in met and mark.lower() not in MISSING:
                here = self.sheet.place(self.rows.filter(rows), name)
                if other := next((c for c in met if not numbers.same_currency(c, code)), None):
                    raise DataError(
                        f"Prices mix currencies: {other} ({met[other]}) and {code} ({here}). "
                        f"Convert them to one, or keep the prices of one with --currency {other}."
                    )
                met[code] = here
        return amounts

    def _attribute(self, name: str) -> pl.Series:
        values = self.rows[name]
        if not name.endswith(("_id", "_code")) and not values.dtype.is_temporal():
            if values.dtype.is_float():
                return values.cast(pl.Float64).set(~values.is_finite().fill_null(True), None)
            with suppress(BadValueError):
                return numbers.as_numbers(values, self._settings.decimal, trust_point=True)[0]
            with suppress(BadValueError):
                return as_flags(values).cast(pl.Float64)
        return as_text(values).replace(["NULL", "\\N"], None)

    @contextmanager
    def _located(self, name: str) -> Iterator[None]:
        try:
            yield
        except BadValueError as bad:
            text = as_text(pl.Series([bad.value]))[0]
            place = self.sheet.place(self.rows.filter(as_text(self.rows[name]) == text), name)
            raise DataError(f"{place}: {text[:60]!r} {bad.complaint}") from None
        except pl.exceptions.PolarsError:
            raise DataError(
                f"{self.sheet.note.name}, column {self.sheet.note.headers[name]!r} has the type "
                f"{self.rows[name].dtype}, which {name} cannot have. Give it as text or numbers."
            ) from None


def _span(kind: str, values: pl.Series) -> str:
    if not values.count():
        return f"{kind}, always missing"
    ends = (
        f"{end:,.10g}" if kind == "number" else str(end) for end in (values.min(), values.max())
    )
    missing = f", {values.null_count():,} missing" if values.null_count() else ""
    return f"{kind}, {' to '.join(ends)}{missing}"
