"""Who a list belongs to, and seeded samples that keep each visitor whole."""

from dataclasses import replace

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Doubles, Longs
from tripfit.data.messages import NO_TIME
from tripfit.data.tables import Searches
from tripfit.data.vocabulary import stable_keys
from tripfit.ranker.timeline import NO_STEP
from tripfit.recommender.links import offsets_of

TIME = pl.col("timestamp").dt.epoch("us").fill_null(NO_TIME).alias("time")
STEP = pl.col("step").clip(NO_STEP, -NO_STEP - 1).fill_null(NO_STEP).cast(pl.Int32)

#: A visitor with more lists than this, and ten times the mean, is taken for a robot.
MANY_LISTS = 500
ROWS_AT_ONCE = 1_000_000


def slices_of(table: pl.DataFrame) -> list[pl.DataFrame]:
    """At least one slice. Working on one at a time bounds the memory of a join or a grouping."""
    return list(table.iter_slices(ROWS_AT_ONCE)) or [table]


def session_owners(searches: Searches) -> pl.DataFrame:
    """``session_id`` and ``owner``: the user who signed in to it, or the least of several."""
    signed = [
        part.select("session_id", "user_id").drop_nulls().unique()
        for table in (searches.lists, searches.actions)
        for part in slices_of(table)
    ]
    return pl.concat(signed).group_by("session_id").agg(owner=pl.col("user_id").min())


def visitors_of(table: pl.DataFrame, owners: pl.DataFrame) -> Longs:
    """A key for the visitor of each list or action: its user, or else its session, or its list."""
    visitor = pl.coalesce("owner", "user_id", "session_id", "list_id")
    owned = (
        part.join(owners, on="session_id", how="left", maintain_order="left")
        for part in slices_of(table.select("session_id", "user_id", "list_id"))
    )
    return np.concatenate([stable_keys(part.select(visitor).to_series()) for part in owned])


def draw(keys: Longs, salt: int) -> Doubles:
    """A uniform number in [0, 1) for each key, by SplitMix64. Another salt gives others."""
    mixed = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((mixed >> np.uint64(11)) / 2**53)


def teaching_lists(searches: Searches, visitors: Longs) -> Bools:
    """The lists whose clicks are known, less those of a robot after its first few hundred."""
    ordinal = pl.int_range(pl.len()).over("visitor")
    usual = len(visitors) / max(len(np.unique(visitors)), 1)
    early = pl.DataFrame({"visitor": visitors}).select(ordinal < max(MANY_LISTS, 10 * usual))
    return (early.to_series() & searches.lists["labelled"].fill_null(True)).to_numpy()


def sample_visitors(searches: Searches, share: float, seed: int) -> Searches:
    """About ``share`` of the visitors. The parts of a log give the same sample as the whole."""
    if share >= 1:
        return searches
    owners = session_owners(searches)
    lists, actions = (
        draw(visitors_of(table, owners), seed) < share
        for table in (searches.lists, searches.actions)
    )
    return replace(searches.select(lists), actions=searches.actions.filter(actions))


def rows_of(starts: Longs, lengths: Longs) -> Longs:
    """``range(start, start + length)`` for each pair, joined."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
