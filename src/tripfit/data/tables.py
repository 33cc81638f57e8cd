"""The canonical tables: what every reader produces and every model consumes.

Each table has all the columns of its schema, null where the source had nothing. Any further column
is one of the user's own attributes, and is Float64 or String.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Ints, Longs
from tripfit.data.values import as_text
from tripfit.settings import CatalogBasis, PriceBasis, ReadSettings

TIMESTAMP = pl.Datetime("us", "UTC")

#: A row per booking, in no particular order. ``price`` is on the catalogue's basis.
BOOKINGS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "timestamp": TIMESTAMP,
        "price": pl.Float64(),
        "days": pl.Float64(),
        "rating": pl.Float64(),
        "party_size": pl.Float64(),
        "start_date": pl.Date(),
        "booking_id": pl.String(),
        "cancelled": pl.Boolean(),
    }
)

#: A row per item and departure, sorted by them.
CATALOG = pl.Schema(
    {
        "item_id": pl.String(),
        "name": pl.String(),
        "price": pl.Float64(),
        "days": pl.Float64(),
        "destination": pl.String(),
        "tags": pl.List(pl.String()),
        "description": pl.String(),
        "start_date": pl.Date(),
        "product_id": pl.String(),
        "margin": pl.Float64(),
        "supplier_id": pl.String(),
        "available": pl.Boolean(),
    }
)

#: A row per list shown. Attributes that describe the search, not one item, stand here.
LISTS = pl.Schema(
    {
        "list_id": pl.String(),
        "session_id": pl.String(),
        "user_id": pl.String(),
        "timestamp": TIMESTAMP,
        "step": pl.Int64(),
        "length": pl.Int32(),
        "destination": pl.String(),
        "check_in": pl.Date(),
        "sort": pl.String(),  # the visitor's own order, if they chose one
        "randomised": pl.Boolean(),  # shown in random order
        "steered": pl.Boolean(),  # a policy moved its items from the order of score
        "arm": pl.String(),  # of an online experiment
        "nightly": pl.Boolean(),  # its prices are for one night, not for the trip
        "labelled": pl.Boolean(),  # its clicks are known
        "settled": pl.Boolean(),  # old enough for its bookings to be known too
        # The clickout that a trivago list stands for. They name a submission's rows, and are
        # never features: at page draw they lie in the future.
        "clickout_timestamp": pl.Int64(),
        "clickout_step": pl.Int64(),
    }
)

#: A row per list of the service's own log, with what no other log says of it.
SERVINGS = pl.Schema(
    {
        "list_id": pl.String(),
        "at": TIMESTAMP,  # by the service's clock
        "route": pl.String(),  # rank or recommend
        "deal": pl.Int32(),  # an index into ``Searches.deals``
        "signed_in_late": pl.Boolean(),  # its arm is its session's; null if the log cannot say
        "is_recent": pl.Boolean(),  # a first click may still come
    }
)

#: A row per item shown. Positions are dense ranks from 1.
IMPRESSIONS = pl.Schema(
    {
        "list_id": pl.String(),
        "item_id": pl.String(),
        "position": pl.Int32(),  # where it was shown
        "input_position": pl.Int32(),  # the caller's order; null where there is none to learn from
        "price": pl.Float64(),
        "days": pl.Float64(),
        "clicked": pl.Boolean(),
        "booked": pl.Boolean(),
        "propensity": pl.Float64(),
        "target_propensity": pl.Float64(),
        "margin": pl.Float64(),
        "bid": pl.Float64(),
        "supplier_id": pl.String(),
        "available": pl.Boolean(),
    }
)

#: A row per thing that a visitor did, the clicks and bookings that label impressions included.
ACTIONS = pl.Schema(
    {
        "session_id": pl.String(),
        "user_id": pl.String(),
        "timestamp": TIMESTAMP,
        "step": pl.Int64(),
        "action": pl.String(),
        "item_id": pl.String(),
        "detail": pl.String(),
        "list_id": pl.String(),
        "price": pl.Float64(),
        "days": pl.Float64(),
    }
)

#: A row per request for recommendations.
QUERIES = pl.Schema(
    {
        "user_id": pl.String(),
        "destination": pl.String(),
        "max_price": pl.Float64(),
        "max_days": pl.Float64(),
    }
)

#: The order in which things happen.
WHEN = ("timestamp", "step")


def conform(table: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Give ``table`` the schema's columns and types, followed by its own attributes by name."""
    known = [
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in schema.items()
    ]
    return table.with_columns(known).select(*schema, *attributes(table, schema)).head(table.height)


def attributes(table: pl.DataFrame, schema: pl.Schema) -> list[str]:
    """The names of the user's own columns."""
    return sorted(name for name in table.columns if name not in schema)


def stack(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table under another. An attribute that is text in any of them becomes text in all."""
    text = {column.name for table in tables for column in table if column.dtype == pl.String}
    alike = [
        table.with_columns(as_text(c) for c in table if c.name in text and c.dtype != pl.String)
        for table in tables
    ]
    return pl.concat(alike, how="diagonal_relaxed") if alike[1:] else alike[0]


class Deal(NamedTuple):
    """How the service dealt visitors into arms for a time. With no arms, it did not."""

    experiment: str
    #: The share of visitors meant for each arm that was meant to get any.
    shares: dict[str, float]


@dataclass(frozen=True, repr=False)
class Searches:
    """A search log.

    ``lists`` is sorted by timestamp, step and id. ``impressions`` holds the same lists in the same
    order, ``length`` rows each, by ``input_position`` or, lacking that, by item id. Events happen
    in the order of (timestamp, step), a null being first. At a tie a list precedes an action, and
    two lists do not see each other.
    """

    lists: pl.DataFrame
    impressions: pl.DataFrame
    actions: pl.DataFrame
    servings: pl.DataFrame = field(default_factory=SERVINGS.to_frame)
    deals: Sequence[Deal] = ()

    def __repr__(self) -> str:
        return (
            f"<Searches: {self.lists.height:,} lists, {self.impressions.height:,} impressions, "
            f"{self.actions.height:,} actions>"
        )

    @cached_property
    def offsets(self) -> Longs:
        """List ``n`` is rows ``offsets[n]`` up to ``offsets[n + 1]`` of ``impressions``."""
        return np.concatenate([[0], np.cumsum(self.lists["length"].to_numpy(), dtype=np.int64)])

    @property
    def list_rows(self) -> Ints:
        """For each impression, its row of ``lists``."""
        return np.repeat(np.arange(self.lists.height, dtype=np.int32), np.diff(self.offsets))

    def select(self, mask: pl.Series | pl.Expr | Bools) -> Searches:
        """Some of the lists, and every action: what a visitor did before is still known."""
        chosen = mask if isinstance(mask, pl.Expr) else pl.lit(pl.Series(mask, dtype=pl.Boolean))
        kept = self.lists.select(chosen.fill_null(False)).to_series()
        rows = np.repeat(kept.to_numpy(), np.diff(self.offsets))
        return replace(
            self, lists=self.lists.filter(kept), impressions=self.impressions.filter(rows)
        )

    def select_sessions(self, mask: pl.Series | pl.Expr | Bools) -> Searches:
        """Some of the lists, without the actions on the others or in sessions left with none."""
        kept = self.select(mask)
        actions = self.actions
        for key in ("list_id", "session_id"):
            gone = self.lists.select(key).join(kept.lists, on=key, how="anti")
            actions = actions.join(gone, on=key, how="anti", maintain_order="left")
        return replace(kept, actions=actions)

    def before(self, moment: datetime) -> Searches:
        """The log as it stood then. A click or booking that came later has not happened."""
        earlier = (pl.col("timestamp") < moment).fill_null(True)
        # trivago logs a list only once it is clicked.
        logged = (pl.col("clickout_timestamp") < moment.timestamp()).fill_null(True)
        kept = self.select(earlier & logged)
        actions, later = self.actions.filter(earlier), self.actions.filter(~earlier)
        impressions, shown = kept.impressions, pl.struct("list_id", "item_id")
        for label, causes in (("clicked", ["click", "book"]), ("booked", ["book"])):
            caused = pl.col("action").is_in(causes)
            undone = later.filter(caused).join(
                actions.filter(caused), on=["list_id", "item_id"], how="anti"
            )
            is_undone = shown.is_in(undone.select(shown).to_series().implode())
            impressions = impressions.with_columns(pl.col(label) & ~is_undone)
        return replace(kept, impressions=impressions, actions=actions)


@dataclass(frozen=True)
class Dataset:
    """Everything that the user brought. Cancelled bookings are gone."""

    bookings: pl.DataFrame | None = None
    #: The user's catalogue or, lacking one, what the bookings say of each item.
    catalog: pl.DataFrame | None = None
    searches: Searches | None = None
    #: Whether ``catalog`` is the user's own, so that items which it lacks are retired.
    catalog_given: bool = False
    price_basis: PriceBasis | None = None
    catalog_basis: CatalogBasis | None = None
    currency: str | None = None

    def reading(self, settings: ReadSettings) -> ReadSettings:
        """``settings`` with what reading settled, so that later prices compare with these."""
        basis = self.catalog_basis or settings.catalog_basis
        return msgspec.structs.replace(
            settings, catalog_basis=basis, currency=settings.currency or self.currency
        )
