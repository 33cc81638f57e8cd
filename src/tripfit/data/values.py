"""Ids, text, flags and tags, from whatever type a column came in."""

from collections.abc import Callable

import polars as pl

#: What exports write for a missing number, date or flag. In an id or a name these are just text.
MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n", "-", "–", "—"]

_TRUE = ["1", "1.0", "true", "t", "yes", "y", "x", "ja", "wahr", "oui", "vrai", "si", "sí"]
_FALSE = ["0", "0.0", "false", "f", "no", "n", "nein", "falsch", "non", "faux"]


class BadValueError(Exception):
    """A cell that cannot be read. The sheet adds the file, line and column."""

    def __init__(self, value: object, complaint: str) -> None:
        self.value, self.complaint = value, complaint


def refuse(values: pl.Series, bad: pl.Series, complaint: str) -> None:
    """Raise for the first of ``values`` that is ``bad``."""
    if bad.any():
        raise BadValueError(values.filter(bad)[0], complaint)


def as_text(values: pl.Series) -> pl.Series:
    """Text without the spaces round it, and null for none. The number 7.0 is the id ``7``."""
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if values.dtype.is_float():
        values = values.fill_nan(None)
        whole = values.cast(pl.Int128, strict=False).cast(pl.String)
        is_whole = (values == values.floor()) & whole.is_not_null()
        return whole.zip_with(is_whole, values.cast(pl.String))
    if isinstance(values.dtype, pl.List):
        values = values.cast(pl.List(pl.String)).list.join("|")
    text = values.cast(pl.String)
    stripped = text.str.strip_chars()
    lengths = stripped.str.len_bytes()
    if lengths.min() != 0 and lengths.equals(text.str.len_bytes()):
        return text
    return stripped.set((lengths == 0).fill_null(False), None)


def as_words(values: pl.Series) -> pl.Series:
    """``as_text``, with one spelling for accents and spaces, which ids do not get."""
    if values.dtype != pl.String:
        values = as_text(values)
    distinct = values.unique()
    words = as_text(distinct).str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return values if words.equals(distinct) else values.replace_strict(distinct, words)


def by_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply a slow conversion once to each distinct text that is not a word for "missing"."""
    distinct = values.drop_nulls().unique(maintain_order=True)
    distinct = distinct.filter(~distinct.str.to_lowercase().is_in(MISSING))
    converted = convert(distinct)
    if distinct.is_empty():
        return converted.extend_constant(None, len(values))
    return values.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def as_flags(values: pl.Series, words: dict[str, bool] | None = None) -> pl.Series:
    """Yes or no. ``words`` are further spellings that suit this column."""
    if values.dtype == pl.Boolean:
        return values
    meanings = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False) | (words or {})

    def convert(texts: pl.Series) -> pl.Series:
        flags = texts.str.to_lowercase().replace_strict(meanings, default=None)
        refuse(texts, flags.is_null(), "is not yes or no. Write yes/no, true/false or 1/0.")
        return flags.cast(pl.Boolean)

    if values.dtype.is_integer() and values.is_between(0, 1).all():
        return values.cast(pl.Boolean)
    return by_distinct(as_text(values), convert)


def as_tags(values: pl.Series) -> pl.Series:
    """Sorted tags. ``|`` parts them if any cell has one, and else ``;`` or ``,``."""
    text = as_words(values)
    if text.str.contains(r"^\[.*\]$").all():  # a list, as JSON or pandas writes one
        text = text.str.replace_all(r"""^\[['"]?|['"]?\]$""", "")
        text = text.str.replace_all(r"""['"],?\s*['"]""", "|")
    nested = isinstance(values.dtype, pl.List)
    if not nested and not text.str.contains("|", literal=True).any():
        text = text.str.replace_all("[;,]", "|")
    tag = pl.element().str.strip_chars()
    return text.str.split("|").list.eval(tag.filter(tag != "").unique().sort())
