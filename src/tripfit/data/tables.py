"""The canonical tables: what every reader produces and every model consumes.

Each table has all the columns of its schema, null where the source had nothing. Any further column
is one of the user's own attributes, and is Float64 or String.
"""

from dataclasses import dataclass

import polars as pl

from tripfit.settings import PriceBasis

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
        "arm": pl.String(),  # of an online experiment
        "labelled": pl.Boolean(),  # its clicks are known
        "settled": pl.Boolean(),  # old enough for its bookings to be known too
        # The clickout that a trivago list stands for. They name a submission's rows, and are
        # never features: at page draw they lie in the future.
        "clickout_timestamp": pl.Int64(),
        "clickout_step": pl.Int64(),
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

    def __repr__(self) -> str:
        return (
            f"<Searches: {self.lists.height:,} lists, {self.impressions.height:,} impressions, "
            f"{self.actions.height:,} actions>"
        )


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
