"""Weighted links between products, or between destinations, and sums over a history's links."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tripfit.data.arrays import (
    Bools,
    Floats,
    Ints,
    Longs,
    Stored,
    require,
    require_indices,
    require_offsets,
)
from tripfit.kernels.jit import kernel
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.vector import broadcast, fma, load, lowest_bit, pointer, store

#: A history gives each of its entries this many weights, which are summed side by side.
LANES = 4
_AT_ONCE = 64


class Links(Stored, kw_only=True):
    """A square sparse matrix, whose row is what was booked and whose column is what it suggests."""

    offsets: Longs
    targets: Ints
    values: Floats

    def __post_init__(self) -> None:
        require_offsets(self.offsets, len(self), len(self.targets), "link offsets")
        require_indices(self.targets, len(self), "link targets")
        require(self.values.shape == self.targets.shape, "a value for each link")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def of(
        cls, size: int, sources: NDArray[Any], targets: NDArray[Any], values: NDArray[Any]
    ) -> Links:
        """From a list of links in any order."""
        order = np.argsort(sources, kind="stable")
        return cls(
            offsets=offsets_of(np.bincount(sources, minlength=size)),
            targets=targets[order].astype(np.int32),
            values=values[order].astype(np.float32),
        )

    @classmethod
    def identity(cls, size: int) -> Links:
        """Each to itself."""
        return cls.of(size, np.arange(size), np.arange(size), np.ones(size))

    def grown(self, size: int) -> Links:
        """With room for new products, which have no links."""
        if size == len(self):
            return self
        offsets = np.pad(self.offsets, (0, size - len(self)), mode="edge")
        return Links(offsets=offsets, targets=self.targets, values=self.values)

    @cached_property
    def sparse(self) -> Sparse:
        return Sparse(self.offsets, self.targets, self.values).checked(len(self))

    @property
    def sources(self) -> Longs:
        """The row of each link."""
        return owners_of(self.offsets)

    def follow(
        self,
        offsets: Longs,
        sources: Ints,
        weights: Floats,
        listed: Ints,
        sums: Floats,
        peaks: Floats,
    ) -> Ints:
        """Fill ``sums``, lanes × travellers × listed, with Σ weight · link over each history.

        Fills ``peaks`` with each listed target's strongest link and returns that link's source, or
        0 and -1 if none is positive. Sources and targets of -1 have no links.
        """
        strongest = np.full(listed.shape, -1, np.int32)
        slots = np.zeros(len(self) + 1, np.int32)
        totals = np.empty((listed.shape[1] + 1, LANES + 1), np.float32)
        _follow(
            self.sparse, offsets, sources, weights, listed, slots, totals, sums, peaks, strongest
        )
        return strongest


def offsets_of(lengths: NDArray[Any]) -> Longs:
    """The bounds of consecutive runs with these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def owners_of(offsets: Longs) -> Longs:
    """The run that each row lies in."""
    return np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])


def runs(starts: Longs, stops: Longs) -> tuple[Longs, Longs]:
    """The rows of several ranges one after another: their new offsets, and the rows."""
    offsets = offsets_of(stops - starts)
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts)


def strongest_of(sources: NDArray[Any], values: NDArray[Any], most: int) -> Longs:
    """Which links are among their source's ``most`` highest, best first. None may be negative."""
    descending = ~values.astype(np.float32).view(np.uint32)  # such floats sort as their bits do
    order = np.argsort(sources.astype(np.int64) << 32 | descending, kind="stable")
    ordered = sources[order]
    return np.append(order[:most], order[most:][ordered[most:] != ordered[:-most]])


def repeated(offsets: Longs, numbers: Ints) -> Bools:
    """Whether each number, from -1 up, came earlier in its run."""
    marks, repeats = np.full(int(numbers.max(initial=0)) + 2, -1), np.empty(len(numbers), bool)
    _mark_repeats(offsets, numbers, marks, repeats)
    return repeats


@kernel
def _mark_repeats(offsets: Longs, numbers: Ints, marks: Longs, repeats: Bools) -> None:
    for run in range(len(offsets) - 1):
        for row in range(offsets[run], offsets[run + 1]):
            repeats[row], marks[numbers[row]] = marks[numbers[row]] == run, run


@kernel
def _follow(
    links: Sparse,
    offsets: Longs,
    sources: Ints,
    weights: Floats,
    listed: Ints,
    slots: Ints,
    totals: Floats,
    sums: Floats,
    peaks: Floats,
    strongest: Ints,
) -> None:
    """``slots`` maps a listed target to its row of ``totals``: the lanes, then the best link."""
    width, slot_of = listed.shape[1], pointer(slots, 0)
    targets, values = pointer(links.columns, 0), pointer(links.values, 0)
    for traveller in range(len(listed)):
        origins = pointer(strongest, traveller * width - 1)
        for place in range(width):
            slots[listed[traveller, place]] = place + 1
            store(totals, (place + 1) * (LANES + 1), broadcast(np.float32(0), LANES))
            totals[place + 1, LANES] = 0
        for entry in range(offsets[traveller], offsets[traveller + 1]):
            source = sources[entry]
            if source < 0:
                continue
            lanes = load(weights, entry * LANES, LANES)
            stop = links.offsets[source + 1]
            for first in range(links.offsets[source], stop, _AT_ONCE):
                hits = 0  # Gathered as bits, since a branch for each link is often mispredicted.
                for link in range(first, min(first + _AT_ONCE, stop)):
                    hits |= int(slot_of[targets[link]] != 0) << link - first
                while hits:
                    link = first + lowest_bit(hits)
                    hits &= hits - 1
                    slot, value = slot_of[targets[link]], values[link]
                    own = pointer(totals, slot * (LANES + 1))
                    store(own, 0, fma(lanes, value, load(own, 0, LANES)))
                    stronger, before = value > own[LANES], origins[slot]
                    origins[slot] = source if stronger else before
                    own[LANES] = value if stronger else own[LANES]
        for place in range(width):
            slot = slots[listed[traveller, place]]  # a target listed twice has the later slot
            strongest[traveller, place] = strongest[traveller, slot - 1]
            peaks[traveller, place] = totals[slot, LANES]
            for lane in range(LANES):
                sums[lane, traveller, place] = totals[slot, lane]
        for place in range(width):
            slots[listed[traveller, place]] = 0
