"""Text ids and the numbers that stand for them inside the package."""

from functools import cached_property

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from tripfit.data.arrays import Ints, Longs

UNKNOWN = -1


class Vocabulary:
    """Distinct ids, numbered from 0."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids.cast(pl.String).rename("id")

    @classmethod
    def of(cls, *columns: pl.Series) -> "Vocabulary":
        """Number the ids found in ``columns`` in sorted order, so that row order cannot matter."""
        found = pl.concat([column.unique().cast(pl.String) for column in columns])
        return cls(found.drop_nulls().unique().sort())

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} ids>"

    def encode(self, ids: pl.Series) -> Ints:
        """The number of each id; ``UNKNOWN`` for a stranger or a null."""
        rows = self.ids.to_frame().with_row_index("row")
        asked = ids.cast(pl.String).to_frame("id")
        found = asked.join(rows, on="id", how="left", maintain_order="left")["row"]
        return found.cast(pl.Int32).fill_null(UNKNOWN).to_numpy(writable=True)

    def decode(self, rows: Ints | Longs) -> pl.Series:
        """The id of each number."""
        return self.ids.gather(rows)

    @cached_property
    def row_of(self) -> dict[str, int]:
        """For one look-up at a time, where a table operation would cost more than the answer."""
        return {id_: row for row, id_ in enumerate(self.ids.to_list())}


def stable_key(text: str) -> int:
    """A 63-bit number for ``text`` that is the same in every process, model and release."""
    return xxh3_64_intdigest(text.encode()) >> 1


def stable_keys(ids: pl.Series) -> Longs:
    """``stable_key`` of each id; ``UNKNOWN`` for a null."""
    vocabulary = Vocabulary(ids.drop_nulls().unique())
    keys = np.array([*map(stable_key, vocabulary.ids.to_list()), UNKNOWN], dtype=np.int64)
    return keys[vocabulary.encode(ids)]
