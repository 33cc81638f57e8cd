"""Everything that was ever listed or booked, numbered by product.

A product is one item or, where ``product_id`` joins them, the seasons of one tour. Models learn
about products, so a new season starts with all that the last one taught.
"""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tripfit.budget.fitting import destination_norms
from tripfit.data.arrays import Bools, Floats, Ints, Longs, Stored, require, require_indices
from tripfit.data.tables import CATALOG, conform
from tripfit.data.vocabulary import UNKNOWN, Vocabulary

#: What a booking can say about an item that the catalogue no longer has.
_DESCRIBED_BY_BOOKINGS = ("name", "destination", "product_id")


class Listing(Stored, kw_only=True):
    """Arrays by product or by destination end with a blank entry, which ``UNKNOWN`` indexes."""

    #: The catalogue with ``product`` and ``listed`` (false once retired), sorted by product.
    table: pl.DataFrame
    destinations: Vocabulary
    #: The usual log price in each destination.
    norms: Floats

    def __post_init__(self) -> None:
        require(all(self.table.schema.get(n) == t for n, t in CATALOG.items()), "a catalogue")
        steps = np.diff(self.products, prepend=-1)
        require(self.table.height > 0 and self.products[0] == 0, "products numbered from 0")
        require_indices(steps, 2, "steps between product numbers")
        require(self.norms.shape == (len(self.destinations) + 1,), "a norm per destination")

    @classmethod
    def of(cls, catalog: pl.DataFrame | None, booked: pl.DataFrame) -> Listing:
        """List ``catalog``, and keep as retired the other items that bookings ``described``.

        A column that the catalogue leaves empty is taken from the bookings too.
        """
        listed = conform(booked if catalog is None else catalog, CATALOG)
        blank = [name for name in booked.columns if not listed[name].count()]
        listed = listed.update(booked.select("item_id", *blank), on="item_id")
        retired = conform(booked.join(listed, on="item_id", how="anti"), CATALOG)
        unnumbered = pl.lit(None, pl.Int32).alias("product")
        table = _stack(listed.with_columns(unnumbered), retired)
        return cls._numbered(table, Vocabulary(pl.Series([], dtype=pl.String)), np.zeros(0, "f"))

    def revised(self, catalog: pl.DataFrame, *, retire_others: bool = True) -> Listing:
        """List ``catalog`` instead. Known products keep their numbers, and new ones follow them.

        A column that it leaves empty keeps its old values, so a file of ids and prices is enough.
        """
        catalog = conform(catalog, CATALOG)
        blank = [name for name in CATALOG if catalog[name].null_count() == catalog.height]
        kept = [name for name in blank if name not in ("item_id", "start_date", "available")]
        old = self.table.unique("item_id", keep="first").select("item_id", "product", *kept)
        listed = catalog.drop(kept).join(old, on="item_id", how="left", maintain_order="left")
        others = self.table.join(catalog, on="item_id", how="anti", maintain_order="left")
        table = _stack(listed, others.drop("listed") if retire_others else others)
        return self._numbered(table, self.destinations, self.norms[:-1])

    @classmethod
    def _numbered(cls, table: pl.DataFrame, known: Vocabulary, norms: Floats) -> Listing:
        key = pl.coalesce("p" + pl.col("product_id"), "i" + pl.col("item_id"))
        table = table.with_columns(pl.col("product").fill_null(pl.col("product").min().over(key)))
        first_item = pl.when(pl.col("product").is_null()).then(pl.col("item_id").min().over(key))
        fresh = pl.col("product").max().fill_null(-1) + first_item.rank("dense").cast(pl.Int32)
        table = table.with_columns(pl.col("product").fill_null(fresh)).sort(
            "product", ~pl.col("listed"), "item_id", "start_date", maintain_order=True
        )
        found = Vocabulary.of(table["destination"]).ids
        destinations = Vocabulary(pl.concat([known.ids, found.filter(known.encode(found) < 0)]))
        leads = table.filter(pl.col("product").is_first_distinct())
        prices = leads["price"].to_numpy().astype(np.float32)
        places = destinations.encode(leads["destination"])
        all_norms = destination_norms(places, prices, len(destinations) + 1)
        all_norms[: len(norms)] = norms
        return cls(table=table.rechunk(), destinations=destinations, norms=all_norms)

    def __len__(self) -> int:
        """The number of products."""
        return int(self.products[-1]) + 1

    @cached_property
    def products(self) -> Ints:
        """The product of each row of ``table``."""
        return self.table["product"].cast(pl.Int32).to_numpy(writable=True)

    @cached_property
    def offsets(self) -> Longs:
        """The bounds of each product's rows. The first of them describes it."""
        return np.searchsorted(self.products, np.arange(len(self) + 1))

    @cached_property
    def leads(self) -> pl.DataFrame:
        """The row that describes each product."""
        return self.table[self.offsets[:-1]]

    @cached_property
    def listed(self) -> Bools:
        """Whether each row is in the catalogue, and not retired."""
        return self.table["listed"].to_numpy()

    @cached_property
    def row_places(self) -> Ints:
        """The destination of each row."""
        return self.destinations.encode(self.table["destination"])

    @cached_property
    def places(self) -> Ints:
        """The destination of each product."""
        return np.append(self.row_places[self.offsets[:-1]], np.int32(UNKNOWN))

    @cached_property
    def examples(self) -> Ints:
        """A product in each destination."""
        examples = np.zeros(len(self.destinations) + 1, np.int32)
        examples[self.places[:-1]] = np.arange(len(self))
        return examples

    @cached_property
    def product_norms(self) -> Floats:
        """The usual log price in each product's destination."""
        return self.norms[self.places]

    @cached_property
    def days(self) -> Floats:
        """The length of each row's trip."""
        return self.table["days"].to_numpy().astype(np.float32)

    @cached_property
    def lengths_vary(self) -> bool:
        """Whether some product has departures of different lengths."""
        return not np.array_equal(self.days, self.days[self.offsets[self.products]], equal_nan=True)

    @cached_property
    def labels(self) -> pl.Series:
        """What to call each product in a sentence."""
        return self.leads["name"].fill_null(self.leads["item_id"])

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The first row of each item."""
        ids = self.cells["item_id"]
        return dict(zip(ids[::-1], range(len(ids) - 1, -1, -1), strict=True))

    @cached_property
    def cells(self) -> dict[str, list[Any]]:
        """Columns as lists, for the live path, where a table operation would cost too much."""
        names = ("item_id", "name", "destination", "days", "start_date")
        return {name: self.table[name].to_list() for name in names}

    def rows_of(self, item_ids: pl.Series) -> Ints:
        """The first row of each item; ``UNKNOWN`` for a stranger."""
        firsts = self.table["item_id"].is_first_distinct().arg_true()
        rows = np.append(firsts.to_numpy().astype(np.int32), np.int32(UNKNOWN))
        return rows[Vocabulary(self.table["item_id"].gather(firsts)).encode(item_ids)]

    def products_at(self, rows: Ints) -> Ints:
        """The product of each row, with ``UNKNOWN`` left as it is."""
        return np.where(rows < 0, rows, self.products[rows])

    def place_of(self, destination: str | None) -> int:
        """A destination's number, in any case; -1 for None; an unused one for a stranger."""
        if destination is None:
            return UNKNOWN
        nowhere = len(self.destinations)
        loosely = self._folded_places.get(destination.strip().casefold(), nowhere)
        return self.destinations.row_of.get(destination, loosely)

    @cached_property
    def _folded_places(self) -> dict[str, int]:
        return {name.casefold(): place for name, place in self.destinations.row_of.items()}


def described(bookings: pl.DataFrame) -> pl.DataFrame:
    """A row for each item in ``bookings``, with what they say of it. Can be applied twice."""
    said = [name for name in _DESCRIBED_BY_BOOKINGS if name in bookings.columns]
    filled = [name for name in said if bookings[name].count()]
    texts = bookings.select("item_id", pl.col(filled).cast(pl.String))
    items = texts.group_by("item_id").min() if filled else texts["item_id"].unique().to_frame()
    blanks = {name: pl.lit(None, pl.String) for name in said if name not in filled}
    return items.with_columns(**blanks).select("item_id", *said)


def _stack(listed: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    table = pl.concat([listed.with_columns(listed=True), others], how="diagonal_relaxed")
    return table.with_columns(pl.col("listed").fill_null(False))
