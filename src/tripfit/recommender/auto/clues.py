"""Which facts about a traveller's history lie behind a score."""

import numpy as np

from tripfit.data.arrays import Floats, Ints
from tripfit.recommender import reasons
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.digest import BROWSED, PLAIN
from tripfit.recommender.links import LANES
from tripfit.recommender.scorer import Cells, Clue, Listed, Scene

#: A reason that names something persuades more, so a vague one counts for this share of its term.
VAGUE = 0.3
#: Two descriptions are called similar, and two themes the same kind, from these cosines on.
LEAST_LIKENESS, LEAST_THEME = 0.2, 0.5


def clues_of(
    features: Floats,
    weights: Floats,
    strongest: list[Ints],
    scene: Scene,
    listed: Listed,
    cells: Cells,
) -> list[Clue]:
    """Each clue has the strength of its terms where its sentence is true, and otherwise none."""
    flat = cells[0] * listed.products.shape[1] + cells[1]
    likeness = features[f.STRONGEST][f.LINKS.index("alike")].take(flat)
    features = features.reshape(len(features), -1)[f.FACTORS : f.LINKED.stop].take(flat, axis=1)
    parts = features * weights.T[f.FACTORS :].take(cells[0], axis=1)
    strongest = [sources.take(flat) for sources in strongest]
    sums, by_lane = (
        array[2:].reshape(len(strongest), LANES, len(flat)) for array in (features, parts)
    )
    booked, browsed = by_lane[:, :BROWSED].sum(axis=1), by_lane[:, BROWSED]
    together, after, alike, own, route, been = range(len(sums))
    linked = (booked + browsed) * (np.array(strongest) >= 0)
    here, there = listed.products.take(flat), scene.listing.examples[strongest[route]]
    return [
        Clue(reasons.BOOKED, 1e3 * sums[own, PLAIN], here),
        Clue(reasons.BROWSED, 1e2 * sums[own, BROWSED], here),
        Clue(reasons.TOGETHER, linked[together], strongest[together]),
        Clue(reasons.AFTER, linked[after], strongest[after]),
        Clue(
            reasons.ALIKE,
            linked[alike] * (likeness > LEAST_LIKENESS),
            strongest[alike],
        ),
        Clue(reasons.BEEN, (booked[been] + booked[route]) * (sums[been, PLAIN] > 0), here),
        Clue(reasons.LOOKING, browsed[been], here),
        Clue(reasons.ROUTE, linked[route] * (sums[been].max(axis=0) == 0), there),
        Clue(reasons.TASTE, VAGUE * parts[0] * (features[0] > 0), here),
        Clue(reasons.THEME, VAGUE * parts[1] * (features[1] > LEAST_THEME), here),
    ]
