"""How like each item is to the others that the traveller booked, clicked and viewed."""

import math

import numpy as np

from tripfit.data.arrays import Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.ranker.features.common import row_of
from tripfit.ranker.features.tables import AffinityArrays, ShelfArrays
from tripfit.ranker.timeline import Tape

FEATURES = ("shared_tags", "known_destination", "affinity")
MAX_TAGS = 63


@subroutine
def _bits(tags: int) -> int:
    count = 0
    while tags:
        tags &= tags - 1
        count += 1
    return count


@subroutine
def add_likeness(rows: Tape, touches: Tape, shelf: ShelfArrays, shelf_rows: Longs) -> None:
    """Jaccard similarity of tags, and sameness of destination, averaged over the touched items."""
    for index in range(len(rows)):
        own = shelf_rows[index]
        if own < 0:
            continue
        tags = destinations = weights = 0.0
        for touch in touches:
            other = touch.shelf_row
            if other < 0:
                continue
            weight = touch.interest
            place = shelf.destinations[own]
            destinations += weight * (place != UNKNOWN and place == shelf.destinations[other])
            shared = shelf.tags[own] & shelf.tags[other]
            if other != own:
                weights += weight
                if shared:
                    tags += weight * _bits(shared) / _bits(shelf.tags[own] | shelf.tags[other])
        rows[index].shared_tags = tags / (weights + 1)
        rows[index].known_destination = math.log1p(destinations)


@subroutine
def add_affinity(
    rows: Tape, items: Tape, touches: Tape, affinity: AffinityArrays, fold: int
) -> None:
    """The mean cosine between the item and the other touched items, shrunk towards 0."""
    vectors = affinity.vectors[fold]
    taste, own_part = np.zeros(vectors.shape[1]), np.zeros(len(rows))
    weights = 0.0
    for touch in touches:
        at = row_of(affinity.items, touch.item)
        if at >= 0 and vectors[at, 0] != 0:
            weight = touch.interest
            weights += weight
            for factor in range(len(taste)):
                taste[factor] += weight * vectors[at, factor]
            if touch.index >= 0:
                own_part[touch.index] = weight
    for index in range(len(rows)):
        at = row_of(affinity.items, items[index].item) if weights else UNKNOWN
        total = 0.0
        if at >= 0:
            for factor in range(len(taste)):
                value = vectors[at, factor]
                total += (taste[factor] - own_part[index] * value) * value
        rows[index].affinity = total / (weights - own_part[index] + 1)
