"""What the catalogue tells a policy of items, where a request, an offer or a log does not."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from tripfit.data.arrays import Stored, require
from tripfit.data.messages import Item
from tripfit.data.tables import CATALOG
from tripfit.market.arrange import Candidates
from tripfit.ranker.scores import Scores
from tripfit.ranker.shelf import cheapest_departures

_TERMS = ("margin", "supplier_id", "destination")
_SCHEMA = pl.Schema({name: CATALOG[name] for name in ("item_id", *_TERMS)})
_UNLISTED = (None, None, None)


class ListedTerms(Stored, kw_only=True):
    """The margin, supplier and destination of each item that has any."""

    table: pl.DataFrame

    def __post_init__(self) -> None:
        require(self.table.schema == _SCHEMA, "listed terms")
        require(self.table["item_id"].is_unique().all(), "one row of terms per item")

    @classmethod
    def of(cls, catalog: pl.DataFrame | None = None) -> ListedTerms:
        """Take each item's terms from its cheapest departure."""
        rows = cheapest_departures(CATALOG.to_frame() if catalog is None else catalog)
        stated = pl.any_horizontal(pl.col(_TERMS).is_not_null())
        return cls(table=rows.select(*_SCHEMA).filter(stated))

    def complete(self, impressions: pl.DataFrame) -> pl.DataFrame:
        """The impressions, with the catalogue's terms where they have none."""
        listed = impressions.select("item_id").join(
            self.table, on="item_id", how="left", maintain_order="left"
        )
        return impressions.with_columns(
            impressions[name].fill_null(listed[name]) if name in impressions else listed[name]
            for name in _TERMS
        )

    def suppliers_of(self, item_id: str) -> tuple[str, ...]:
        """The item's supplier, if it has one."""
        return (name,) if (name := self._terms.get(item_id, _UNLISTED)[1]) else ()

    def candidates(self, items: Sequence[Item], scores: Scores) -> Candidates:
        """One scored list, ready to arrange, completed in the same way."""
        terms = self._terms
        listed = [terms.get(item.item_id, _UNLISTED) for item in items]
        pairs = list(zip(items, listed, strict=True))
        return Candidates(
            score=scores.score,
            relevance=scores.relevance,
            booking_probability=scores.booking_probability,
            uncertainty=scores.uncertainty,
            is_new=scores.is_new,
            price=[item.price for item in items],
            margin=[its[0] if item.margin is None else item.margin for item, its in pairs],
            bid=[item.bid for item in items],
            supplier_id=[item.supplier_id or its[1] for item, its in pairs],
            destination=[its[2] for its in listed],
        )

    @cached_property
    def _terms(self) -> dict[str, tuple[float | None, str | None, str | None]]:
        return dict(zip(self.table["item_id"], self.table.select(_TERMS).iter_rows(), strict=True))


NOTHING_LISTED = ListedTerms.of()
