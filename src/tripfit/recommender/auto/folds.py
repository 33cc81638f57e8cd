"""Ways of hiding part of the log, so that weights are learned on bookings that no term has seen."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools
from tripfit.data.messages import NO_TIME
from tripfit.recommender.history import Histories
from tripfit.recommender.sample import Sample, draws

#: Each cut by time hides this much more of the log than the one before.
STEP = 0.1
#: Cuts by time need so many returning travellers; with fewer, bookings are hidden at random.
LEAST_RETURNING = 20
#: A random fold hides the only product of this share of those who have just one.
NEWCOMER_SHARE = 0.1


class Fold(NamedTuple):
    """A log that is ``cut`` at ``end`` or, with a ``salt``, lacks a product of each traveller."""

    end: int
    cut: bool = False
    salt: int | None = None

    def known(self, block: Sample) -> Bools:
        histories = block.histories
        if self.salt is None:
            return np.asarray((histories.times <= self.end) | (not self.cut))
        owners, starts = histories.owners, histories.offsets[:-1]
        luck = draws(block.keys[owners] + histories.products, self.salt)
        lowest, highest = np.minimum.reduceat(luck, starts), np.maximum.reduceat(luck, starts)
        hides = (lowest < highest) | (lowest < NEWCOMER_SHARE)
        return np.asarray(~(hides[owners] & (luck == lowest[owners])))


def end_of(histories: Histories) -> int:
    """When the log ends. A few mistyped dates far in the future do not move that."""
    times = histories.times[histories.times > NO_TIME]
    if not times.size:
        return NO_TIME
    early, late = np.quantile(times, [0.5, 0.99], method="lower")
    return int(times[times <= late + (late - early) // 10].max())


def plan(sample: Sample, count: int, seed: int) -> list[Fold]:
    """``count`` folds: by time, latest first, if enough travellers return after the cuts."""
    histories = sample.histories
    shares = 1 - STEP * np.arange(1, count + 1)
    cutoffs = np.unique(np.quantile(histories.times, shares, method="lower"))[::-1]
    firsts, lasts = (
        histories.times[histories.offsets[:-1]],
        histories.times[histories.offsets[1:] - 1],
    )
    by_time = [
        Fold(int(cutoff), cut=True)
        for cutoff in cutoffs
        if cutoff > NO_TIME and ((firsts <= cutoff) & (lasts > cutoff)).sum() >= LEAST_RETURNING
    ]
    return by_time or [Fold(end_of(histories), salt=seed + 1 + at) for at in range(count)]
