"""How like each item is to the others that the traveller booked, clicked and viewed."""

import numpy as np

from tripfit.data.arrays import Longs
from tripfit.data.vocabulary import UNKNOWN
from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import set_bits
from tripfit.ranker.features.common import in_lanes, log_one_plus, rows_of
from tripfit.ranker.features.tables import AffinityArrays, ShelfArrays
from tripfit.ranker.timeline import Tape

FEATURES = ("shared_tags", "known_destination", "affinity")
MAX_TAGS = 63


@subroutine
def add_likeness(rows: Tape, touches: Tape, shelf: ShelfArrays, shelf_rows: Longs) -> None:
    """Jaccard similarity of tags, and sameness of destination, averaged over the touched items."""
    own, sums = np.zeros((3, in_lanes(len(rows))), np.int64), np.zeros((3, in_lanes(len(rows))))
    own_rows, own_tags, places = own[0], own[1], own[2]
    likeness, weights, visits = sums[0], sums[1], sums[2]
    for index in range(len(rows)):
        at = own_rows[index] = shelf_rows[index]
        if at >= 0:
            own_tags[index], places[index] = shelf.tags[at], shelf.destinations[at]
    for touch in touches:
        at = touch.shelf_row
        if at < 0:
            continue
        interest, tags, place = touch.interest, shelf.tags[at], shelf.destinations[at]
        for index in range(len(places)):
            visits[index] += interest if (place != UNKNOWN) & (place == places[index]) else 0.0
            weight = interest if own_rows[index] != at else 0.0
            either = max(set_bits(own_tags[index] | tags), 1)
            likeness[index] += weight * set_bits(own_tags[index] & tags) / either
            weights[index] += weight
    for index in range(len(rows)):
        if shelf_rows[index] >= 0:
            rows[index].shared_tags = likeness[index] / (weights[index] + 1)
            rows[index].known_destination = log_one_plus(visits[index])


@subroutine
def add_affinity(
    rows: Tape, items: Tape, touches: Tape, affinity: AffinityArrays, fold: int
) -> None:
    """The mean cosine between the item and the other touched items, shrunk towards 0."""
    vectors = affinity.vectors[fold]
    taste, own_part = np.zeros(vectors.shape[1]), np.zeros(len(rows))
    weights = 0.0
    touched, listed = rows_of(affinity.items, touches), rows_of(affinity.items, items)
    for number in range(len(touches)):
        touch, at = touches[number], touched[number]
        if at >= 0 and vectors[at, 0] != 0:
            weight = touch.interest
            weights += weight
            for factor in range(len(taste)):
                taste[factor] += weight * vectors[at, factor]
            if touch.index >= 0:
                own_part[touch.index] = weight
    for index in range(len(rows)):
        at = listed[index] if weights else UNKNOWN
        total = 0.0
        if at >= 0:
            for factor in range(len(taste)):
                value = vectors[at, factor]
                total += (taste[factor] - own_part[index] * value) * value
        rows[index].affinity = total / (weights - own_part[index] + 1)
