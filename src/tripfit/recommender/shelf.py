"""What is on sale now, and on what terms."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Doubles, Ints, Stored, require, require_indices
from tripfit.data.messages import CATALOGUED, WORDS, Offer, words_of
from tripfit.data.tables import CATALOG
from tripfit.data.vocabulary import UNKNOWN, Vocabulary
from tripfit.recommender.content import Content
from tripfit.recommender.listing import Listing

PRICE, MARGIN, BID = range(3)
#: Above any real price or length, and still within single precision.
HUGE = 1e30
#: What an offer says of an item that the catalogue lacks.
_DESCRIPTION = ("item_id", "price", "days", *WORDS)
_nature = attrgetter("days", *WORDS)


class Shelf(Stored, kw_only=True):
    """A listing with the terms of each of its rows, which offers replace."""

    listing: Listing
    content: Content
    #: A line each for ``PRICE``, ``MARGIN`` and ``BID``; NaN where unknown.
    money: Doubles
    available: Bools
    suppliers: Ints
    supplier_ids: list[str]

    def __post_init__(self) -> None:
        rows = self.listing.table.height
        require(self.money.shape == (3, rows), "money for each catalogue row")
        require(self.available.shape == self.suppliers.shape == (rows,), "terms for each row")
        require_indices(self.suppliers, len(self.supplier_ids), "suppliers", start=UNKNOWN)
        require(len(self.content) == len(self.listing), "content for each product")

    @classmethod
    def of(cls, listing: Listing, content: Content | None = None) -> Shelf:
        """The catalogue's own terms. ``content``, if given, is extended to new products."""
        table = listing.table
        suppliers = Vocabulary.of(table["supplier_id"])
        money = table.select("price", "margin", bid=pl.lit(None, pl.Float64)).to_numpy()
        return cls(
            listing=listing,
            content=Content.of(listing) if content is None else content.extended(listing),
            money=np.array(money.T, order="C"),
            available=(table["listed"] & table["available"].fill_null(True)).to_numpy(),
            suppliers=suppliers.encode(table["supplier_id"]),
            supplier_ids=suppliers.ids.to_list(),
        )

    @cached_property
    def catalogue_terms(self) -> Shelf:
        """The shelf as it was before any offer."""
        return Shelf.of(self.listing, self.content)

    @cached_property
    def _described(self) -> dict[str, Offer]:
        """The offer behind each item that is listed only because of one."""
        return {}

    def with_offers(self, offers: Sequence[Offer]) -> Shelf:
        """Each offer replaces any earlier one for its item; what it omits is the catalogue's.

        An offer with a ``check_in`` speaks for that departure alone, where the item has dates.
        """
        offers = [offer for offer in offers if not self._is_left_over(offer)]
        strangers = {offer.item_id: offer for offer in offers if self._is_news(offer)}
        shelf = self._with_items(strangers) if strangers else self
        base = shelf.catalogue_terms
        money, available = shelf.money.copy(), shelf.available.copy()
        suppliers = shelf.suppliers.copy()
        numbers = {name: number for number, name in enumerate(shelf.supplier_ids)}
        for offer in offers:
            for row in shelf._rows_for(offer.item_id, offer.check_in):
                for line, amount in enumerate((offer.price, offer.margin, offer.bid)):
                    money[line, row] = base.money[line, row] if amount is None else amount
                available[row] = base.available[row] if offer.available is None else offer.available
                supplier = offer.supplier_id or base.supplier_at(row)
                known = numbers.setdefault(supplier, len(numbers)) if supplier else UNKNOWN
                suppliers[row] = known
        changed = msgspec.structs.replace(
            shelf, money=money, available=available, suppliers=suppliers, supplier_ids=list(numbers)
        )
        changed.catalogue_terms = base
        changed._described = self._described | strangers if strangers else self._described
        return changed

    def supplier_at(self, row: int) -> str | None:
        """Who supplies one row."""
        return None if self.suppliers[row] < 0 else self.supplier_ids[self.suppliers[row]]

    def suppliers_of(self, item_id: str) -> tuple[str, ...]:
        """Those that the catalogue names for any of the item's departures."""
        rows = self._rows_for(item_id, None) if item_id in self.listing.row_of else ()
        return tuple(filter(None, map(self.catalogue_terms.supplier_at, rows)))

    def is_listed(self, item_id: str) -> bool:
        row = self.listing.row_of.get(item_id)
        return row is not None and bool(self.listing.listed[row])

    def _rows_for(self, item_id: str, check_in: date | None) -> list[int]:
        cells, first = self.listing.cells, self.listing.row_of[item_id]
        return [
            row
            for row in range(first, self.listing.offsets[self.listing.products[first] + 1])
            if cells["item_id"][row] == item_id
            and (check_in is None or cells["start_date"][row] in (None, check_in))
        ]

    def _is_left_over(self, offer: Offer) -> bool:
        """Whether it is for an item of an earlier catalogue, which nobody has described since."""
        return offer.description == CATALOGUED and not (
            any(words_of(offer)) or self.is_listed(offer.item_id)
        )

    def _is_news(self, offer: Offer) -> bool:
        """Whether it adds an item that the catalogue lacks, or changes what such an item is.

        One that is known only from its bookings must be described, since a mere price may be stale,
        and must not be an old season of a product that is on sale.
        """
        if (earlier := self._described.get(offer.item_id)) is not None:
            return _nature(offer) != _nature(earlier) and any(_nature(offer))
        if (row := self.listing.row_of.get(offer.item_id)) is None:
            return True
        lead = self.listing.offsets[self.listing.products[row]]  # a listed row, if there is one
        return any(words_of(offer)) and not self.listing.listed[lead]

    def _with_items(self, offers: dict[str, Offer]) -> Shelf:
        """List these items. The rows of all others keep their order and their terms."""
        columns = {name: [getattr(it, name) for it in offers.values()] for name in _DESCRIPTION}
        items = pl.DataFrame(columns, {name: CATALOG[name] for name in _DESCRIPTION})
        known = self.listing.table.select(_DESCRIPTION).unique("item_id", keep="first")
        items = items.update(known, on="item_id").update(items, on="item_id")
        listing = self.listing.revised(items, retire_others=False)
        old, new = (
            ~each.table["item_id"].is_in(list(offers)).to_numpy()
            for each in (self.listing, listing)
        )
        grown = Shelf.of(listing, self.content.extended(listing, listing.products[~new].tolist()))
        money, available = grown.money.copy(), grown.available.copy()
        suppliers = np.full_like(grown.suppliers, UNKNOWN)
        money[:, new], available[new] = self.money[:, old], self.available[old]
        suppliers[new] = self.suppliers[old]
        return msgspec.structs.replace(
            grown,
            money=money,
            available=available,
            suppliers=suppliers,
            supplier_ids=self.supplier_ids,
        )
