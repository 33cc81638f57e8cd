"""What the ranker keeps of the catalogue."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tripfit.budget.fitting import destination_norms
from tripfit.data.arrays import Doubles, Floats, Longs, Stored, require
from tripfit.data.tables import CATALOG, Dataset
from tripfit.data.vocabulary import UNKNOWN, Vocabulary, stable_keys
from tripfit.ranker.attributes import Attribute
from tripfit.ranker.features.common import GRID
from tripfit.ranker.features.tables import ShelfArrays
from tripfit.ranker.features.taste import MAX_TAGS

#: A catalogue that was derived from bookings lists only items booked by this many travellers.
#: Otherwise merely being in it would give away the booking that a list led to.
MIN_TRAVELLERS = 5


def logs_of(amounts: pl.Series, unit: float = 1.0) -> Floats:
    """The kernel's ``log_of`` for a column."""
    values = amounts.cast(pl.Float64).to_numpy() / unit
    known = (values > 0) & np.isfinite(values)
    return on_grid(np.log(np.where(known, values, np.nan))).astype(np.float32)


def on_grid(values: Doubles | Floats) -> Doubles:
    """The kernel's ``on_grid`` for an array."""
    return np.rint(values.astype(np.float64) * GRID) / GRID


def usable_catalog(dataset: Dataset) -> pl.DataFrame:
    """The items that the ranker may know of."""
    catalog = CATALOG.to_frame() if dataset.catalog is None else dataset.catalog
    if dataset.catalog_given or dataset.bookings is None:
        return cheapest_departures(catalog)
    travellers = dataset.bookings.group_by("item_id").agg(n=pl.col("user_id").n_unique())
    known = travellers.filter(pl.col("n") >= MIN_TRAVELLERS)
    return cheapest_departures(catalog.join(known, on="item_id", how="semi"))


def cheapest_departures(catalog: pl.DataFrame) -> pl.DataFrame:
    """A row per item."""
    ordered = catalog.sort("item_id", "price", "start_date", nulls_last=True)
    return ordered.filter(pl.col("item_id").is_first_distinct())


class Shelf(Stored, kw_only=True):
    """The catalogue, by item key."""

    items: Longs
    destinations: Longs
    tags: Longs
    costs: Floats
    attributes: Floats
    tag_names: list[str]

    def __post_init__(self) -> None:
        shape = (len(self.items),)
        require(self.items.shape == self.destinations.shape == self.tags.shape == shape, "a shelf")
        require(self.costs.shape == (*shape, 3), "three costs per item")
        require(self.attributes.shape[:-1] == shape, "a row of attributes per item")
        require((self.tags >= 0).all(), "tags as positive bit sets")

    @classmethod
    def of(
        cls,
        catalog: pl.DataFrame,
        attributes: Sequence[Attribute],
        unit: float,
        tag_names: list[str] | None = None,
    ) -> Shelf:
        """``catalog`` has a row per item. Its commonest tags are kept, unless some are named."""
        keys = stable_keys(catalog["item_id"])
        catalog = catalog[np.argsort(keys)]
        log_prices = logs_of(catalog["price"], unit)
        places = Vocabulary.of(catalog["destination"])
        place_of = places.encode(catalog["destination"])
        norms = np.append(destination_norms(place_of, np.exp(log_prices), len(places)), np.nan)
        absent = pl.repeat(None, len(keys), dtype=pl.String, eager=True)
        listed = [one.encode(catalog.get_column(one.name, default=absent)) for one in attributes]
        tag_names, tags = _tag_bits(catalog["tags"], tag_names)
        return cls(
            items=np.sort(keys),
            destinations=stable_keys(catalog["destination"]),
            tags=tags,
            costs=_columns([log_prices, logs_of(catalog["days"]), norms[place_of]], len(keys)),
            attributes=_columns(listed, len(keys)),
            tag_names=tag_names,
        )

    def updated(self, new: Shelf) -> Shelf:
        """Whatever ``new`` says of an item, and otherwise what this says."""
        items = np.union1d(self.items, new.items)

        def merged(old: Any, fresh: Any, blank: float) -> Any:
            padded = (
                np.concatenate([column, np.full((1, *column.shape[1:]), blank, column.dtype)])
                for column in (old, fresh)
            )
            old, fresh = next(padded)[self.rows(items)], next(padded)[new.rows(items)]
            return np.where((fresh == blank) | np.isnan(fresh), old, fresh)

        columns = map(
            merged, self.arrays()[1:], new.arrays()[1:], (UNKNOWN, 0, np.nan, np.nan), strict=True
        )
        return Shelf(**ShelfArrays(items, *columns)._asdict(), tag_names=self.tag_names)

    def arrays(self) -> ShelfArrays:
        return ShelfArrays(self.items, self.destinations, self.tags, self.costs, self.attributes)

    def rows(self, keys: Longs) -> Longs:
        """The row of each key; for a stranger, one past the last."""
        rows = np.searchsorted(self.items, keys)
        return np.where(np.append(self.items, -1)[rows] == keys, rows, len(self.items))


def _columns(columns: Sequence[Floats], rows: int) -> Floats:
    return np.array(columns, np.float32).reshape(len(columns), rows).T.copy()


def _tag_bits(tags: pl.Series, known: list[str] | None) -> tuple[list[str], Longs]:
    pairs = tags.to_frame("tag").with_row_index().explode("tag").drop_nulls().unique()
    counts = pairs.group_by("tag").len().sort("len", "tag", descending=[True, False])
    names = counts["tag"].head(MAX_TAGS) if known is None else pl.Series(known, dtype=pl.String)
    bit = Vocabulary(names).encode(pairs["tag"]).astype(np.int64)
    bits = np.zeros(len(tags), np.int64)
    np.bitwise_or.at(bits, pairs["index"].to_numpy()[bit >= 0], 1 << bit[bit >= 0])
    return names.to_list(), bits
