"""Ways to set rows aside for testing. None of them depends on the order of the rows."""

from datetime import datetime

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools
from tripfit.data.vocabulary import Vocabulary
from tripfit.errors import DataError


def time_cutoff(timestamps: pl.Series, share: float) -> datetime:
    """The moment from which about ``share`` of the rows date, with at least one row before it."""
    times = timestamps.drop_nulls().sort()
    later = times.filter(times > times.first()) if len(times) else times
    if later.is_empty():
        raise DataError("A cut-off needs rows from at least two different times.")
    cutoff: datetime = later[-min(max(round(len(times) * share), 1), len(later))]
    return cutoff


def random_holdout(keys: pl.DataFrame, share: float, seed: int = 0) -> Bools:
    """Mark a seeded ``share`` of the distinct rows of ``keys``. Equal rows stay together."""
    distinct = keys.unique().sort(keys.columns)
    order = np.random.default_rng(seed).permutation(distinct.height)
    marked = distinct.with_columns(_held=order < round(distinct.height * share))
    joined = keys.join(marked, on=keys.columns, how="left", nulls_equal=True, maintain_order="left")
    return joined["_held"].to_numpy()


def k_core(pairs: pl.DataFrame, k: int) -> pl.DataFrame:
    """Drop users and items with fewer than ``k`` rows, again and again until none is left."""
    users, items = (Vocabulary.of(pairs[c]).encode(pairs[c]) for c in ("user_id", "item_id"))
    rows = np.arange(pairs.height)
    while True:
        user, item = users[rows], items[rows]
        enough = (np.bincount(user)[user] >= k) & (np.bincount(item)[item] >= k)
        if enough.all():
            return pairs[rows]
        rows = rows[enough]
