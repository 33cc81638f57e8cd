"""Picks as a table for a batch, and as plain lists for one live request."""

from datetime import date
from math import isnan
from typing import NamedTuple

import polars as pl

from tripfit.data.arrays import Bools, Doubles, Floats
from tripfit.recommender.reasons import Demand, Reasons
from tripfit.recommender.shelf import MARGIN, PRICE, Shelf
from tripfit.recommender.showcase import Picks

#: The ``fallback`` of a traveller about whom nothing is known.
STRANGER = "popular"


class Shortlist(NamedTuple):
    """One traveller's items, best first."""

    item_ids: list[str]
    score: Doubles
    #: The chance that the item is their next booking.
    relevance: Doubles
    uncertainty: Floats
    is_new: Bools
    name: list[str | None]
    destination: list[str | None]
    price: list[float | None]
    days: list[float | None]
    start_date: list[date | None]
    margin: list[float | None]
    bid: list[float | None]
    supplier_id: list[str | None]
    fallback: str | None
    #: With ``explain``: a sentence for each item, and the parts of its score.
    reason: list[str] | None
    terms: list[dict[str, float]] | None


def as_shortlist(
    picks: Picks, shelf: Shelf, demand: Demand, stranger: bool, term_names: tuple[str, ...] | None
) -> Shortlist:
    """With ``term_names``, the list is explained."""
    listing, rows = shelf.listing, picks.rows.tolist()
    cells = {name: [column[row] for row in rows] for name, column in listing.cells.items()}
    price, margin, bid = (
        [None if isnan(amount) else amount for amount in line]
        for line in shelf.money[:, picks.rows].tolist()
    )
    products = listing.products[picks.rows]
    reason = terms = None
    if term_names is not None:
        reason = Reasons(*picks.reasons).as_list(listing)
        terms = [dict(zip(term_names, own, strict=True)) for own in picks.terms.T.tolist()]
    return Shortlist(
        item_ids=cells.pop("item_id"),
        score=picks.scores,
        relevance=picks.chances,
        uncertainty=demand.uncertainty[products],
        is_new=demand.total[products] == 0,
        price=price,
        margin=margin,
        bid=bid,
        supplier_id=[shelf.supplier_at(row) for row in rows],
        fallback=STRANGER if stranger else None,
        reason=reason,
        terms=terms,
        **cells,
    )


def as_frame(
    picks: Picks, shelf: Shelf, demand: Demand, user_ids: pl.Series, strangers: Bools, reasons: bool
) -> pl.DataFrame:
    """``user_ids`` and ``strangers`` have an entry for each traveller who asked."""
    listing, rows = shelf.listing, pl.Series(picks.rows).cast(pl.UInt32)
    table, products = listing.table, listing.products[picks.rows]
    nothing = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    suppliers = pl.Series([None, *shelf.supplier_ids], dtype=pl.String)
    return pl.DataFrame(
        {
            "user_id": user_ids.gather(picks.travellers),
            "rank": picks.ranks,
            "item_id": table["item_id"].gather(rows),
            "score": picks.scores,
            "name": table["name"].gather(rows),
            "destination": table["destination"].gather(rows),
            "price": pl.Series(shelf.money[PRICE, picks.rows], nan_to_null=True),
            "days": table["days"].gather(rows),
            "start_date": table["start_date"].gather(rows),
            "reason": Reasons(*picks.reasons).as_series(listing) if reasons else nothing,
            "fallback": pl.Series([None, STRANGER]).gather(strangers[picks.travellers].view("u1")),
            "relevance": picks.chances,
            "uncertainty": demand.uncertainty[products],
            "margin": pl.Series(shelf.money[MARGIN, picks.rows], nan_to_null=True),
            "supplier_id": suppliers.gather(shelf.suppliers[picks.rows] + 1),
            "is_new": demand.total[products] == 0,
        }
    )
