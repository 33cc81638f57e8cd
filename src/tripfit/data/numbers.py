"""Numbers as people write them: ``1.234,50``, ``$1,299``, ``€ 1 299``, ``7 days``."""

import re

import polars as pl

from tripfit.data.currencies import CURRENCY
from tripfit.data.values import BadValueError, as_text, by_distinct, refuse
from tripfit.settings import DecimalMark

DAYS = r"(?i:d|days?|n|nights?|tage?|nacht|nächte|jours?|nuits?|días?|noches?)"
PEOPLE = r"(?i:pax|people|persons?|adults?|guests?)"
STARS = r"(?i:stars?|\*|★)"

_NOT_A_NUMBER = "is not a number. Correct it, or leave the cell empty."
_DECIMAL_AND_GROUP: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


def as_numbers(
    values: pl.Series, mark: DecimalMark | None, *, trust_point: bool, unit: str = CURRENCY
) -> tuple[pl.Series, pl.Series | None]:
    """The numbers in a column, and the ``unit`` beside each if any has one.

    The decimal mark is settled once for the column. ``trust_point`` says that a bare ``1.299``
    means what it does to a program, as it does in a comma-separated file.
    """
    if values.dtype.is_numeric() or values.dtype in (pl.Null, pl.Boolean):
        return _finite(values, values.cast(pl.Float64)), None
    if values.dtype == pl.Duration:
        return values.dt.total_seconds() / 86_400, None
    if values.dtype == pl.String and mark != "comma":
        plain = values.cast(pl.Float64, strict=False)
        sure = trust_point or mark == "point" or not values.str.contains(r"\.\d{3}$").any()
        if sure and plain.null_count() == values.null_count():
            return _finite(values, plain), None
    text = as_text(values)
    read = by_distinct(text, lambda texts: _written(texts, mark, trust_point, unit))
    units = read.struct.field("unit")
    return _finite(text, read.struct.field("number")), units if units.count() else None


def as_measures(values: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """A user's own column as numbers. Codes such as ``LHR2`` and ``CDG1`` are refused."""
    as_numbers(values.head(100), mark, trust_point=True)  # most text fails here, and cheaply
    numbers, units = as_numbers(values, mark, trust_point=True)
    if units is not None:
        refuse(values, units != units.drop_nulls()[0], "has another unit.")
    return numbers


def _finite(values: pl.Series, numbers: pl.Series) -> pl.Series:
    refuse(values, numbers.is_infinite(), _NOT_A_NUMBER)
    return numbers.fill_nan(None)


def _written(texts: pl.Series, mark: DecimalMark | None, trust_point: bool, unit: str) -> pl.Series:
    pieces = (
        texts.str.normalize("NFKC")
        .str.replace_all("−", "-")
        .str.replace(r"^\((.*)\)$", "-$1")  # an accountant's negative
        .str.extract_groups(
            rf"^(?<sign>[-+])?\s*(?<before>{unit})?\s*(?<inner_sign>[-+])?"
            r"(?<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)(?<power>[eE][-+]?\d+)?(?:[.,][-–]?)?"
            rf"\s*(?<after>{unit})?(?<last_sign>-)?$"
        )
        .struct.unnest()
        .with_columns(unit=pl.coalesce("before", "after"))
    )
    digits = pieces["digits"]
    refuse(texts, digits.is_null(), _NOT_A_NUMBER)
    mark = mark or _settle_mark(texts, digits, pieces["unit"], trust_point)
    refuse(
        texts,
        ~_fits(digits, mark),
        f"is not a number with a decimal {mark}. Correct it, or name the mark with --decimal.",
    )
    decimal, _ = _DECIMAL_AND_GROUP[mark]
    plain = pl.col("digits").str.replace_all(rf"[^\d{decimal}]", "").str.replace(",", ".")
    size = (plain + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
    negative = pl.coalesce("sign", "inner_sign", "last_sign") == "-"
    read = pieces.select(number=pl.when(negative).then(-size).otherwise(size), unit="unit")
    refuse(texts, read["number"].is_null(), _NOT_A_NUMBER)
    return read.to_struct()


def _fits(digits: pl.Series, mark: DecimalMark) -> pl.Series:
    decimal, group = map(re.escape, _DECIMAL_AND_GROUP[mark])
    gap = rf"[{group}'’\s]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # or in lakhs
    return digits.str.contains(rf"^(?:\d*|{grouped})(?:{decimal}\d+)?$")


def _settle_mark(
    texts: pl.Series, digits: pl.Series, units: pl.Series, trust_point: bool
) -> DecimalMark:
    point, comma = _fits(digits, "point"), _fits(digits, "comma")
    if (point != comma).any():
        return "point" if point.sum() >= comma.sum() else "comma"
    doubtful = point & digits.str.contains("[.,]")
    if not doubtful.any():
        return "point"
    only_commas = not digits.str.contains(".", literal=True).any()
    if only_commas and units.str.contains(r"^(US)?\$|£|USD|GBP").any():
        return "point"
    if trust_point and not units.count():
        return "point"
    raise BadValueError(
        texts.filter(doubtful)[0],
        "may have thousands or decimals, and no other value in the column tells which. "
        "Name the decimal mark: --decimal comma (1.299,00) or --decimal point (1,299.00).",
    )
