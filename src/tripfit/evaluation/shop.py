"""The items that bookings and recommendations are matched on."""

from dataclasses import dataclass

import polars as pl

from tripfit.data.tables import CATALOG, conform
from tripfit.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Shop:
    """A tour's seasons are one product, and any of them is a hit. Its first item id names it."""

    #: ``item_id`` and ``product`` of each item that is not its product's first.
    seasons: pl.DataFrame
    products: Vocabulary
    #: A row per product, in their order: what the catalogue says, and whether it is ``listed``.
    table: pl.DataFrame

    @classmethod
    def of(cls, catalog: pl.DataFrame | None, *others: pl.Series) -> Shop:
        """The catalogue's products, and those of any ``others`` ids that it lacks."""
        catalog = conform(pl.DataFrame(), CATALOG) if catalog is None else catalog
        item = pl.col("item_id")
        first = pl.when(pl.col("product_id").is_not_null()).then(item.min().over("product_id"))
        rows = catalog.with_columns(product=first.otherwise(item), listed=True)
        seasons = rows.filter(item != pl.col("product")).select("item_id", "product")
        seasons = seasons.sort("product").unique("item_id", keep="first")
        ids = Vocabulary.of(catalog["item_id"], *others).ids
        products = Vocabulary(ids.filter(~ids.is_in(seasons["item_id"].implode())))
        described = rows.group_by(item_id="product").agg(
            pl.min("name", "price", "days", "destination"), pl.any("listed")
        )
        table = products.ids.to_frame("item_id").join(
            described, on="item_id", how="left", maintain_order="left"
        )
        return cls(seasons, products, table.with_columns(pl.col("listed").fill_null(False)))

    def by_product(self, rows: pl.DataFrame) -> pl.DataFrame:
        """``rows`` with each ``item_id`` replaced by its product's."""
        if self.seasons.is_empty():
            return rows
        return rows.with_columns(pl.col("item_id").replace(*self.seasons.get_columns()))
