"""Item vectors from what the same people booked, clicked and viewed.

Vectors that had seen a visitor's own choices would give them away. So training reads, for each
visitor, vectors that were learned without that visitor's fold. Only cosines are features, and
those mean the same in every fold.
"""

import numpy as np
import polars as pl

from tripfit.data.arrays import Floats, Longs, Stored, require
from tripfit.ranker.features.tables import AffinityArrays
from tripfit.ranker.visitors import draw
from tripfit.recommender import als
from tripfit.recommender.links import offsets_of

FOLDS = 3
FACTORS = 16
ITERATIONS = 8
PENALTY = 10.0
CONFIDENCE = 5.0
#: An item that fewer visitors chose gets no vector.
MIN_VISITORS = 3


def fold_of(visitors: Longs) -> Longs:
    """The fold, from 1, whose vectors have not seen each visitor. Fold 0 has seen everybody."""
    return 1 + (draw(visitors, -2) * FOLDS).astype(np.int64)


class Affinity(Stored, kw_only=True):
    """Unit vectors by fold and item; zeros where an item has none."""

    items: Longs
    vectors: Floats

    def __post_init__(self) -> None:
        shape = self.vectors.shape
        require(shape[0] > 0 and shape[1:] == (len(self.items), FACTORS), "a vector per item")

    @classmethod
    def fit(cls, visitors: Longs, items: Longs, seed: int) -> Affinity:
        """Learn from pairs of a visitor's key and the key of an item that they chose."""
        pairs = pl.DataFrame({"visitor": visitors, "item": items}).unique()
        pairs = pairs.filter(pl.len().over("visitor") > 1).sort("visitor", "item")
        keys = np.unique(_common(pairs)["item"].to_numpy())
        folds = fold_of(pairs["visitor"].to_numpy())
        vectors = [
            _vectors(_common(pairs.filter(folds != fold)), keys, seed) for fold in range(FOLDS + 1)
        ]
        return cls(items=keys, vectors=np.stack(vectors))

    def final(self) -> Affinity:
        return Affinity(items=self.items, vectors=self.vectors[:1].copy())

    def arrays(self) -> AffinityArrays:
        return AffinityArrays(self.items, self.vectors)


def _common(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.filter(pl.len().over("item") >= MIN_VISITORS)


def _vectors(pairs: pl.DataFrame, keys: Longs, seed: int) -> Floats:
    vectors = np.zeros((len(keys), FACTORS), np.float32)
    if pairs.height:
        chosen, items = np.unique(pairs["item"].to_numpy(), return_inverse=True)
        offsets = offsets_of(np.unique(pairs["visitor"].to_numpy(), return_counts=True)[1])
        confidences = np.full(len(items), CONFIDENCE, np.float32)
        factors = als.fit(
            offsets,
            items.astype(np.int32),
            confidences,
            len(chosen),
            FACTORS,
            ITERATIONS,
            PENALTY,
            seed,
        )[1][:, :FACTORS]
        lengths = np.linalg.norm(factors, axis=1, keepdims=True)
        vectors[np.searchsorted(keys, chosen)] = factors / np.maximum(lengths, 1e-6)
    return vectors
