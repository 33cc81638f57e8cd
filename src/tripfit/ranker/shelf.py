"""What the ranker keeps of the catalogue and of the bookings on file."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tripfit.budget.fitting import destination_norms
from tripfit.data.arrays import Doubles, Floats, Longs, Stored, require
from tripfit.data.tables import BOOKINGS, CATALOG, Dataset, Searches
from tripfit.data.vocabulary import Vocabulary, stable_keys
from tripfit.ranker.attributes import Attribute
from tripfit.ranker.features.common import GRID
from tripfit.ranker.features.history import MAX_BOOKINGS
from tripfit.ranker.features.tables import LedgerArrays, ShelfArrays
from tripfit.ranker.features.taste import MAX_TAGS
from tripfit.ranker.timeline import NO_TIME
from tripfit.ranker.visitors import TIME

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
    """A row per item, at its cheapest departure."""
    catalog = CATALOG.to_frame() if dataset.catalog is None else dataset.catalog
    if not dataset.catalog_given and dataset.bookings is not None:
        travellers = dataset.bookings.group_by("item_id").agg(n=pl.col("user_id").n_unique())
        known = travellers.filter(pl.col("n") >= MIN_TRAVELLERS)
        catalog = catalog.join(known, on="item_id", how="semi")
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
    def of(cls, catalog: pl.DataFrame, attributes: Sequence[Attribute], unit: float) -> "Shelf":
        """``catalog`` has a row per item, and its columns lead ``attributes``."""
        keys = stable_keys(catalog["item_id"])
        catalog = catalog[np.argsort(keys)]
        log_prices = logs_of(catalog["price"], unit)
        places = Vocabulary.of(catalog["destination"])
        place_of = places.encode(catalog["destination"])
        norms = np.append(destination_norms(place_of, np.exp(log_prices), len(places)), np.nan)
        listed = [
            one.encode(catalog[one.name])
            for one in attributes
            if one.name in catalog.columns and one.name not in CATALOG
        ]
        tag_names, tags = _tag_bits(catalog["tags"])
        return cls(
            items=np.sort(keys),
            destinations=stable_keys(catalog["destination"]),
            tags=tags,
            costs=_columns([log_prices, logs_of(catalog["days"]), norms[place_of]], len(keys)),
            attributes=_columns(listed, len(keys)),
            tag_names=tag_names,
        )

    def arrays(self) -> ShelfArrays:
        return ShelfArrays(self.items, self.destinations, self.tags, self.costs, self.attributes)

    def rows(self, keys: Longs) -> Longs:
        """The row of each key; for a stranger, one past the last."""
        rows = np.searchsorted(self.items, keys)
        return np.where(np.append(self.items, -1)[rows] == keys, rows, len(self.items))


def _columns(columns: Sequence[Floats], rows: int) -> Floats:
    return np.array(columns, np.float32).reshape(len(columns), rows).T.copy()


def _tag_bits(tags: pl.Series) -> tuple[list[str], Longs]:
    pairs = tags.to_frame("tag").with_row_index().explode("tag").drop_nulls().unique()
    counts = pairs.group_by("tag").len().sort("len", "tag", descending=[True, False])
    names = counts["tag"].head(MAX_TAGS)
    bit = Vocabulary(names).encode(pairs["tag"]).astype(np.int64)
    bits = np.zeros(len(tags), np.int64)
    np.bitwise_or.at(bits, pairs["index"].to_numpy()[bit >= 0], 1 << bit[bit >= 0])
    return names.to_list(), bits


class Ledger(Stored, kw_only=True):
    """Each traveller's bookings, oldest first."""

    users: Longs
    times: Longs
    items: Longs
    log_prices: Floats
    log_days: Floats

    def __post_init__(self) -> None:
        require({column.shape for column in self.arrays()} == {(len(self.users),)}, "a ledger")

    @classmethod
    def of(
        cls, bookings: pl.DataFrame | None, unit: float, timed: bool, taught: Searches | None = None
    ) -> "Ledger":
        """The ledger to rank with or, given the log that is ``taught``, the one to train with.

        ``timed`` says whether lists have timestamps. Where they or a booking have none, there is
        no telling whether a list led to it, so training hides every item shown to its traveller.
        """
        table = (BOOKINGS.to_frame() if bookings is None else bookings).with_columns(TIME)
        table = table.with_columns(user=stable_keys(table["user_id"]))
        table = table.sort("user", "time", "item_id", "price", "days")
        if not timed:
            table = table.with_columns(time=pl.lit(NO_TIME, pl.Int64))
        if taught is None:
            table = table.filter(pl.int_range(pl.len(), 0, -1).over("user") <= 2 * MAX_BOOKINGS)
        elif (table["time"] == NO_TIME).any():
            viewers = taught.lists.select("list_id", "user_id")
            shown = taught.impressions.join(viewers, on="list_id").select(
                "user_id", "item_id", time=pl.lit(NO_TIME, pl.Int64)
            )
            table = table.join(shown, on=shown.columns, how="anti", maintain_order="left")
        return cls(
            users=table["user"].to_numpy().copy(),
            times=table["time"].to_numpy().copy(),
            items=stable_keys(table["item_id"]),
            log_prices=logs_of(table["price"], unit),
            log_days=logs_of(table["days"]),
        )

    @classmethod
    def concat(cls, parts: Sequence["Ledger"]) -> "Ledger":
        """Join ledgers that have no traveller in common."""
        columns = [np.concatenate(pieces) for pieces in zip(*map(cls.arrays, parts), strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(**LedgerArrays(*(column[order] for column in columns))._asdict())

    def arrays(self) -> LedgerArrays:
        return LedgerArrays(self.users, self.times, self.items, self.log_prices, self.log_days)
