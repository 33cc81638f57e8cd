"""Text ids and the numbers that stand for them inside the package."""

from functools import cached_property

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from tripfit.data.arrays import Ints, Longs

UNKNOWN = -1
#: Ids become Python objects to be hashed, so this many bound the memory.
_KEYS_AT_ONCE = 1 << 20
_REPEATS_SAMPLE = 1 << 14


class Vocabulary:
    """Distinct ids, numbered from 0."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids.cast(pl.String).rename("id")

    @classmethod
    def of(cls, *columns: pl.Series) -> Vocabulary:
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
    keys = np.full(len(ids), UNKNOWN, np.int64)
    for start in range(0, len(ids), _KEYS_AT_ONCE):
        piece = ids.slice(start, _KEYS_AT_ONCE).cast(pl.String)
        known = piece.drop_nulls()
        head = known.head(_REPEATS_SAMPLE)
        if head.n_unique() < len(head) / 2:  # then hashing each id once is worth a join
            distinct = Vocabulary(known.unique())
            hashed = _hashed(distinct.ids)[distinct.encode(known)]
        else:
            hashed = _hashed(known)
        keys[start : start + len(piece)][piece.is_not_null().to_numpy()] = hashed
    return keys


def _hashed(ids: pl.Series) -> Longs:
    digests = np.fromiter(
        map(xxh3_64_intdigest, ids.cast(pl.Binary).to_list()), np.uint64, len(ids)
    )
    return (digests >> 1).astype(np.int64)
