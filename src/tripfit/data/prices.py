"""Paid prices, put on the catalogue's basis: a family of four is not rich."""

import math
from itertools import permutations

import polars as pl
from msgspec.structs import replace

from tripfit.data.journal import counted
from tripfit.errors import DataError, SettingsError
from tripfit.progress import notices
from tripfit.settings import CatalogBasis, ReadSettings

#: A price on each basis is the booking's total × party_size^a × days^b, for these (a, b).
_POWERS: dict[CatalogBasis, tuple[int, int]] = {
    "person": (-1, 0),
    "total": (0, 0),
    "nightly": (0, -1),
    "person-nightly": (-1, -1),
}
_SAMPLE = 50_000
#: The share of bookings at whole multiples of the listed price that counts as typical.
_TYPICAL_SHARE = 0.3
#: The fall in mean |log(paid / listed)| that marks another basis as plainly better.
_PLAINLY_BETTER = 0.15
#: No discount or season typically moves a price by this factor.
_OTHER_SCALE = 5
_PAID_OVER_LISTED = pl.col("price") / pl.col("listed")

_ASK = (
    "Say what a booking's price is: --price-basis total (for the whole party and stay), "
    "person or nightly."
)


def settle_basis(
    bookings: pl.DataFrame, catalog: pl.DataFrame | None, settings: ReadSettings, *, nightly: bool
) -> ReadSettings:
    """Find the catalogue's basis. ``nightly`` says that the search log's prices are per night."""
    paid = _beside_listed(bookings, catalog)
    if settings.price_basis is None:
        if settings.catalog_basis is not None:
            raise SettingsError(f"--catalog-basis is of no use alone. {_ASK}")
        _refuse_unstated_totals(paid, bookings)
        return settings
    if settings.catalog_basis is not None:
        return settings
    source = settings.price_basis
    # Without listed prices to compare with, the first possible basis wins.
    preferred: CatalogBasis = "nightly" if nightly else "total" if source == "nightly" else "person"
    possible = [
        basis
        for basis in (preferred, source, *_POWERS)
        if all(bookings[column].count() for column in _needed(source, basis))
    ]
    target = min(possible, key=lambda basis: round(_misfit(paid, source, basis), 2))
    if source == target == "total" and _whole_multiples(paid):
        raise DataError(
            "Paid prices are totals, and whole multiples of the catalogue's, but the bookings have "
            "no party_size or days to divide them by. Add one, or name it with --column. "
            "To take the prices as they are, use --price-basis person."
        )
    return replace(settings, catalog_basis=target)


def convert_prices(bookings: pl.DataFrame, settings: ReadSettings) -> pl.DataFrame:
    """Convert from ``price_basis`` to ``catalog_basis``. A price that cannot be becomes unknown."""
    source, target = settings.price_basis, settings.catalog_basis
    if source is None or target is None or source == target:
        return bookings
    converted = bookings.with_columns(_converted(source, target))
    notices.info(f"Converted paid prices from the basis {source!r} to {target!r}.")
    if lost := converted["price"].null_count() - bookings["price"].null_count():
        notices.warning(
            f"The price of {counted(lost, 'booking')} counts as unknown: converting it takes "
            f"{' and '.join(_needed(source, target))}."
        )
    return converted


def notice_other_scale(bookings: pl.DataFrame, catalog: pl.DataFrame) -> None:
    """Tell the user of paid prices that look like cents, or like another currency."""
    ratio = _beside_listed(bookings, catalog).select(_PAID_OVER_LISTED.median()).item()
    if ratio is not None and not 1 / _OTHER_SCALE < ratio < _OTHER_SCALE:
        notices.warning(
            f"Paid prices are typically {ratio:.3g} times the catalogue's, so budgets will not fit "
            "its items. Check that both have the same currency and unit, and see --price-basis."
        )


def notice_party_totals(bookings: pl.DataFrame, catalog: pl.DataFrame) -> None:
    """Tell the user of new bookings that look like totals. They may be too few to be sure."""
    parties = _beside_listed(bookings.filter(pl.col("party_size") > 1), catalog)
    if _misfit(parties, "total", "person") < _misfit(parties, "total", "total") / 4:
        notices.warning(
            "The new bookings' prices look like totals for the whole party, and are taken as they "
            "are. To divide them by party_size, add --price-basis total."
        )


def _needed(source: CatalogBasis, target: CatalogBasis) -> dict[str, int]:
    """The columns that a conversion multiplies by, and their powers."""
    pairs = zip(("party_size", "days"), _POWERS[source], _POWERS[target], strict=True)
    return {column: to - start for column, start, to in pairs if to != start}


def _converted(source: CatalogBasis, target: CatalogBasis) -> pl.Expr:
    price = pl.col("price")
    for column, power in _needed(source, target).items():
        count = pl.when(pl.col(column) > 0).then(column)
        price = price * count if power > 0 else price / count
    return price


def _beside_listed(bookings: pl.DataFrame, catalog: pl.DataFrame | None) -> pl.DataFrame:
    """A sample of paid prices with the item's ``listed`` one. Row order does not affect it."""
    paid = _sample(bookings, "user_id")
    if catalog is None:
        return paid.clear().with_columns(listed=pl.col("price"))
    priced = catalog.filter(pl.col("price") > 0)
    usual = priced.group_by("item_id").agg(listed=pl.median("price"))
    dated = priced.select("item_id", "start_date", dated="price")
    return (
        paid.join(usual, on="item_id")
        .join(dated, on=["item_id", "start_date"], how="left")
        .with_columns(listed=pl.coalesce("dated", "listed"))
    )


def _sample(bookings: pl.DataFrame, whole: str) -> pl.DataFrame:
    one_in = math.ceil(max(bookings.height, 1) / _SAMPLE)
    chosen = (pl.col("price") > 0) & (pl.col(whole).hash(0) % one_in == 0)
    return bookings.filter(chosen)


def _misfit(paid: pl.DataFrame, source: CatalogBasis, target: CatalogBasis) -> float:
    error = (_converted(source, target) / pl.col("listed")).log().abs()
    return float(paid.select(error.mean().fill_null(math.inf)).item())


def _whole_multiples(paid: pl.DataFrame) -> bool:
    ratio = _PAID_OVER_LISTED
    whole = (ratio.round() >= 2) & ((ratio - ratio.round()).abs() < 0.05)
    return bool(paid.select(whole.mean().fill_null(0) >= _TYPICAL_SHARE).item())


def _refuse_unstated_totals(paid: pl.DataFrame, bookings: pl.DataFrame) -> None:
    if _whole_multiples(paid):
        row = paid.sort(_PAID_OVER_LISTED, "item_id").row(paid.height * 5 // 6, named=True)
        raise DataError(
            "Paid prices are typically whole multiples of the catalogue's: item "
            f"{row['item_id']!r} is listed at {row['listed']:g} and was booked at "
            f"{row['price']:g}. {_ASK}"
        )
    as_given = _misfit(paid, "total", "total")
    best = min(_misfit(paid, *bases) for bases in permutations(_POWERS, 2))
    if best < min(as_given - _PLAINLY_BETTER, as_given / 2):
        raise DataError(f"Paid and listed prices differ by the size of the party or stay. {_ASK}")
    if paid.is_empty() and _grows_with_party(bookings):
        raise DataError(f"Paid prices grow with the size of the party. {_ASK}")


def _grows_with_party(bookings: pl.DataFrame) -> bool:
    """Whether, among bookings of one item, log price rises nearly one for one with log party."""
    if not bookings["party_size"].count():
        return False
    logs = (pl.col(name).log() for name in ("party_size", "price"))
    party, price = (value - value.mean().over("item_id") for value in logs)
    known = _sample(bookings, "item_id").filter(pl.col("party_size") > 0)
    spread, shared = known.select(a=(party * party).sum(), b=(party * price).sum()).row(0)
    return bool(spread > 1 and shared > 0.7 * spread)
