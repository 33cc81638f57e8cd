"""Prices are compared with each other, so all of them must be in one currency."""

from collections.abc import Callable

import polars as pl

from tripfit.data.journal import Journal, counted
from tripfit.data.values import MISSING
from tripfit.errors import DataError
from tripfit.progress import notices

#: What may stand beside an amount: a symbol, an ISO code, or a common abbreviation.
CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|(?i:eur|euros?|usd|gbp|chf|kr\.?|zł|kč|fr\.)"

_CODES = {
    "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₺": "TRY", "₽": "RUB", "฿": "THB",
    "US$": "USD", "A$": "AUD", "AU$": "AUD", "C$": "CAD", "CA$": "CAD", "NZ$": "NZD", "R$": "BRL",
    "ZŁ": "PLN", "KČ": "CZK", "FR.": "CHF", "EURO": "EUR", "EUROS": "EUR", "KR.": "KR",
}  # fmt: skip
#: Symbols that stand for several currencies, and agree with any one of them.
_SHARED = {
    "$": {"USD", "AUD", "CAD", "NZD", "SGD", "HKD", "MXN", "ARS", "CLP", "COP"},
    "KR": {"SEK", "NOK", "DKK", "ISK"},
    "¥": {"JPY", "CNY"},
}


def in_one_currency(
    amounts: pl.Series, marks: pl.Series, journal: Journal, place: Callable[[pl.Series], str]
) -> pl.Series:
    """Refuse a mixture or, if one currency is to be kept, make the others' amounts unknown.

    ``marks`` has each amount's symbol or code, and ``place`` locates the first row of a mask.
    """
    keep = journal.settings.currency
    for mark in marks.filter(amounts.is_not_null()).drop_nulls().unique(maintain_order=True):
        if mark.lower() in MISSING:
            continue
        code, rows = _code(mark), marks.eq_missing(mark) & amounts.is_not_null()
        if keep and not _agree(code, _code(keep)):
            notices.warning(
                f"Took {counted(int(rows.sum()), 'amount')} in {code} as unknown, because only "
                f"{keep} is kept (the first: {place(rows)})."
            )
            amounts = amounts.set(rows, None)
        elif code not in journal.currencies:
            meet_currency(journal, code, place(rows))
    return amounts


def meet_currency(journal: Journal, code: str, place: str) -> None:
    """Note a currency, or refuse it if it is not the one met so far."""
    for other, other_place in journal.currencies.items():
        if not _agree(other, code):
            raise DataError(
                f"Prices mix currencies: {other} ({other_place}) and {code} ({place}). "
                f"Convert them to one, or keep only one's prices with --currency {other}."
            )
    journal.currencies.setdefault(code, place)


def _code(mark: str) -> str:
    return _CODES.get(mark.strip().upper(), mark.strip().upper())


def _agree(one: str, other: str) -> bool:
    return one == other or one in _SHARED.get(other, ()) or other in _SHARED.get(one, ())
