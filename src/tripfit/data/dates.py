"""Dates and times as exports write them. A time without an offset is taken as UTC."""

import polars as pl

from tripfit.data.tables import TIMESTAMP
from tripfit.data.values import BadValueError, as_text, by_distinct, refuse
from tripfit.settings import DateOrder

_NOT_A_DATE = "is not a date. Write it like 2024-01-31 or 2024-01-31T09:30:00+01:00."

#: What Polars reads directly, and much faster than the general pattern below.
_ISO = {
    r"^\d{4}-\d\d-\d\d$": "%Y-%m-%d",
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$": "%Y-%m-%d %H:%M:%S",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$": "%Y-%m-%dT%H:%M:%S",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$": "%Y-%m-%dT%H:%M:%SZ",
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+$": "%Y-%m-%d %H:%M:%S%.f",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+$": "%Y-%m-%dT%H:%M:%S%.f",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z$": "%Y-%m-%dT%H:%M:%S%.fZ",
}
_ISO_WITH_OFFSET = {
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?[-+]\d\d:?\d\d$": "%Y-%m-%d %H:%M:%S%.f%z",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?[-+]\d\d:?\d\d$": "%Y-%m-%dT%H:%M:%S%.f%z",
}
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    r"(?<first>\d{1,4}|\p{L}{3,})(?:st|nd|rd|th)?(?<gap>[-/.,\s]+)"
    r"(?<second>\d{1,2}|\p{L}{3,})(?:st|nd|rd|th)?[-/.,\s]+(?<third>\d{4}|\d{1,2})\.?"
    r"(?:(?:t|,?\s+(?:at\s+)?)(?<hour>\d{1,2})[:.](?<minute>\d\d)"
    r"(?:[:.](?<seconds>\d\d(?:[.,]\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?)?"
    r"\s*(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)?$"
)
#: How each month's name begins in English, German, French, Spanish, Italian and Dutch.
_MONTHS = [
    "jan|jän|ene|gen", "feb|fév", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|mai|mag|mei",
    "jun|juin|giu", "jul|juil|lug", "aug|aoû|ago", "sep|set", "oct|okt|ott", "nov",
    "dec|dez|déc|dic",
]  # fmt: skip

_EXCEL_DAYS_TO_1970 = 25_569
_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_YEAR_1899, _YEAR_10000 = -25_932 * _DAY, 2_932_897 * _DAY - 1


def as_times(values: pl.Series, order: DateOrder | None, *, local: bool = False) -> pl.Series:
    """Instants in UTC or, if ``local``, what the clock on the spot said."""
    if isinstance(values.dtype, pl.Datetime):
        zoned = values.dtype.time_zone is not None and not local
        move = values.dt.convert_time_zone if zoned else values.dt.replace_time_zone
        return move("UTC").cast(TIMESTAMP)
    if values.dtype == pl.Date or not values.count():
        return values.cast(pl.Date).cast(TIMESTAMP)
    if values.dtype.is_numeric():
        return _counted(values, values.cast(pl.Float64).fill_nan(None))
    text = values.cast(pl.String)
    first = text.drop_nulls().head(1)
    for pattern, form in (_ISO if local else _ISO | _ISO_WITH_OFFSET).items():
        if first.str.contains(pattern).item():
            times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if times.null_count() == text.null_count() and _plausible(times).all():
                return times.dt.replace_time_zone("UTC")
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count() == text.null_count():
        return _counted(text, numbers)
    return by_distinct(as_text(values), lambda texts: _mixed(texts, order, local))


def _plausible(times: pl.Series) -> pl.Series:
    return times.to_physical().is_between(_YEAR_1899, _YEAR_10000)


def _mixed(texts: pl.Series, order: DateOrder | None, local: bool) -> pl.Series:
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    times = _written(texts, order, local)
    # Among written dates, a stray small number is a mistake, not a day in 1900.
    stray = (numbers < _EXCEL_DAYS_TO_1970) & bool(times.count())
    times = times.fill_null(_counted(texts, numbers))
    refuse(texts, times.is_null() | stray | ~_plausible(times), _NOT_A_DATE)
    return times


def _counted(values: pl.Series, numbers: pl.Series) -> pl.Series:
    """Excel's day numbers, 20240131, or seconds to nanoseconds since 1970, told by their size."""
    typical = numbers.to_frame().median().item() or 0
    if 1900_00_00 < typical < 2100_00_00 or 1900e10 < typical < 2100e10:
        form = "%Y%m%d" if typical < 1e8 else "%Y%m%d%H%M%S"
        times = as_text(numbers).str.to_datetime(form, time_unit="us", strict=False)
    elif typical < 100_000:
        milliseconds = ((numbers - _EXCEL_DAYS_TO_1970) * 86_400_000).round()
        times = (milliseconds * 1000).cast(pl.Int64, strict=False)
    else:
        thousands = sum(typical >= limit for limit in (1e11, 1e14, 1e17))
        times = (numbers * (_SECOND / 1000**thousands)).round().cast(pl.Int64, strict=False)
    times = times.cast(pl.Int64)
    refuse(values, numbers.is_not_null() & ~_plausible(times).fill_null(False), _NOT_A_DATE)
    return times.cast(TIMESTAMP)


def _written(texts: pl.Series, order: DateOrder | None, local: bool) -> pl.Series:
    pieces = texts.str.to_lowercase().str.extract_groups(_WRITTEN).struct.unnest()
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = first.str.contains(r"^\d{4}")
    month_first = first.str.contains(r"^\D")
    numeric = ~year_first & ~month_first & second.str.contains(r"^\d")
    if (order or _settle_order(pieces.with_columns(text=texts).filter(numeric))) == "mdy":
        month_first |= numeric
    digits = pl.when(year_first).then(first).otherwise(third)
    year = digits.cast(pl.Int32, strict=False)
    year += pl.when(digits.str.len_bytes() > 2).then(0).when(year < 69).then(2000).otherwise(1900)
    month = _month(pl.when(month_first).then(first).otherwise(second))
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    seconds = _clock() if local else _clock() - _offset()
    instant = date.cast(pl.Int64) * _DAY + (seconds * _SECOND).round().cast(pl.Int64)
    return pieces.select(instant.cast(TIMESTAMP)).to_series()


def _settle_order(dates: pl.DataFrame) -> DateOrder:
    first, second = (dates[name].cast(pl.Int32, strict=False) for name in ("first", "second"))
    day_first, month_first = (first > 12).sum(), (second > 12).sum()
    if day_first or month_first:
        return "dmy" if day_first >= month_first else "mdy"
    # Nobody writes the month first with dots.
    doubtful = dates.filter((first != second) & ~dates["gap"].str.starts_with("."))
    if doubtful.height:
        raise BadValueError(
            doubtful["text"][0],
            "may have the day or the month first, and no other value in the column tells which. "
            "Say so with --date-order dmy or --date-order mdy.",
        )
    return "dmy"


def _month(written: pl.Expr) -> pl.Expr:
    named = [
        pl.when(written.str.contains(f"^({starts})")).then(number)
        for number, starts in enumerate(_MONTHS, 1)
    ]
    return pl.coalesce(written.cast(pl.Int32, strict=False), *named)


def _number(piece: str) -> pl.Expr:
    return pl.col(piece).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _clock() -> pl.Expr:
    """Seconds since midnight; null for a time that no clock shows."""
    hour, minute, seconds, half = *map(_number, ("hour", "minute", "seconds")), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    total = 3600 * hour + 60 * minute + seconds
    return pl.when((total <= 86_400) & (minute < 60) & (seconds < 61)).then(total)


def _offset() -> pl.Expr:
    size = 3600 * _number("zone_hours") + 60 * _number("zone_minutes")
    return pl.when(pl.col("sign") == "-").then(-size).otherwise(size)
