"""A sample of travellers, and random draws that depend on who they are, not on their order."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Doubles, Longs
from tripfit.recommender.history import Histories

SAMPLE_SIZE = 100_000


class Sample(NamedTuple):
    """Travellers' whole histories, with a key for each from which random draws are made."""

    histories: Histories
    keys: Longs

    @classmethod
    def whole(cls, histories: Histories) -> Sample:
        return cls(histories, histories.trained.astype(np.int64) << 32)

    def take(self, travellers: Longs) -> Sample:
        return Sample(self.histories.take(travellers), self.keys[travellers])

    def shuffled(self, seed: int) -> Sample:
        """At most ``SAMPLE_SIZE`` of them, in random order."""
        return self.take(np.random.default_rng(seed).permutation(len(self.keys))[:SAMPLE_SIZE])


def draws(keys: Longs, salt: int) -> Doubles:
    """A number in [0, 1) for each key, whatever others come with it (SplitMix64's finaliser)."""
    mixed = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53
