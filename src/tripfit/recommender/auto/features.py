"""The features of a traveller and a product: the product's own, dot products and link sums."""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Floats, Ints, Longs
from tripfit.kernels.jit import kernel, subroutine
from tripfit.kernels.vector import Pointer, load, pointer, store
from tripfit.recommender.auto.costs import (
    COLUMNS,
    COMMON_TERMS,
    PERSONAL_TERMS,
    cost_coefficients,
    cost_columns,
)
from tripfit.recommender.auto.digest import BROWSED, LANE_NAMES, PLAIN, RECENT, Digest
from tripfit.recommender.auto.signals import Signals
from tripfit.recommender.auto.trends import PLACE_TERMS, PRODUCT_TERMS, STYLES
from tripfit.recommender.history import DAY
from tripfit.recommender.links import LANES, Links
from tripfit.recommender.scorer import Asking, Listed, Scene

PRODUCT_LINKS = ("together", "after", "alike", "own")
PLACE_LINKS = ("route", "been")
LINKS = PRODUCT_LINKS + PLACE_LINKS
STYLE_TERMS = tuple(f"{name} lean" for name in STYLES)
NAMES = (
    *PRODUCT_TERMS,
    *PLACE_TERMS,
    *COMMON_TERMS,
    *PERSONAL_TERMS,
    *STYLE_TERMS,
    "factors",
    "themes",
    *(table + lane for table in LINKS for lane in LANE_NAMES),
)
ROW = {name: row for row, name in enumerate(NAMES)}


def _rows(names: tuple[str, ...]) -> slice:
    return slice(ROW[names[0]], ROW[names[-1]] + 1)


OWN, PLACE, COMMON, PERSONAL = map(
    _rows, (PRODUCT_TERMS, PLACE_TERMS, COMMON_TERMS, PERSONAL_TERMS)
)
STYLE = _rows(STYLE_TERMS)
FACTORS, THEMES = ROW["factors"], ROW["themes"]
LINKED = slice(THEMES + 1, len(NAMES))
#: Further rows, which only the refiner reads: the weighted sum, two traits of the traveller, and
#: the strongest single link in each table.
SUM, SEASONING, ABSENCE = range(len(NAMES), len(NAMES) + 3)
STRONGEST = slice(ABSENCE + 1, ABSENCE + 1 + len(LINKS))
ROWS = STRONGEST.stop

#: A traveller's weights are the sum of three sets, each times one of these.
RETURNING, SEASONED, STRANGER = range(3)

#: The term and the column of each of a traveller's budget coefficients.
_BUDGET_CELLS = np.divmod(np.arange(len(PERSONAL_TERMS) * COLUMNS), COLUMNS)
#: The kernels take so many travellers, and so many numbers of a row, at a time.
_IN_CACHE, _STRIDE = 64, 8


class Profile(NamedTuple):
    """The travellers' side of every feature."""

    asking: Asking
    digest: Digest
    #: The destination of each of the digest's products.
    places: Ints
    factors: Floats
    themes: Floats
    styles: Floats
    budget: Floats
    #: Travellers × (``RETURNING``, ``SEASONED``, ``STRANGER``). Seasoning grows from 0 towards 1.
    kinds: Floats
    #: Log days since the latest booking.
    absence: Floats

    @classmethod
    def of(cls, signals: Signals, scene: Scene, asking: Asking) -> Profile:
        histories = asking.histories
        digest = Digest.of(histories, len(scene.listing), signals.rating_scale)
        lengths = digest.offsets[1:] - digest.offsets[:-1]
        known = (lengths > 0) | asking.evidence.any(axis=1)
        logs = np.log(np.maximum(lengths, 1))
        latest = np.append(histories.times, signals.end)[histories.offsets[1:] - 1]
        return cls(
            asking=asking,
            digest=digest,
            places=scene.listing.places[digest.products],
            factors=signals.solver.solve_rows(*digest.pairs()),
            themes=_mean_of(scene.content.themes, digest),
            styles=_mean_of(signals.styles, digest),
            budget=cost_coefficients(scene.prior.terms, asking.evidence),
            kinds=np.array([known, logs / (logs + 2), ~known], np.float32).T,
            absence=np.log1p(np.clip((signals.end - latest) / DAY, 0, 1e4) * known, dtype="f"),
        )


def _mean_of(vectors: Floats, digest: Digest) -> Floats:
    means = np.zeros((len(digest.offsets) - 1, vectors.shape[1]), np.float32)
    _blend(digest.offsets, digest.products, digest.weights, vectors, means)
    return means


def link_tables(signals: Signals, scene: Scene) -> tuple[Links, ...]:
    """``PRODUCT_LINKS``, then ``PLACE_LINKS``."""
    by_product = (signals.ease, signals.sequels, scene.content.links, signals.same_product)
    return (*by_product, signals.routes, signals.same_place)


def describe(
    signals: Signals, scene: Scene, profile: Profile, listed: Listed
) -> tuple[Floats, list[Ints]]:
    """Features × travellers × places; and for each table of links, the strongest source."""
    products, digest = listed.products, profile.digest
    places = scene.listing.places[products]
    features = np.empty((ROWS, *products.shape), np.float32)
    signals.product_terms.take(products, axis=1, out=features[OWN], mode="wrap")
    signals.place_terms.take(places, axis=1, out=features[PLACE], mode="wrap")
    norms = scene.listing.norms[places]
    columns = cost_columns(scene.prior.terms, listed.prices, listed.days, norms)
    features[COMMON] = columns[: len(COMMON_TERMS)]
    features[PERSONAL] = 0
    budget = profile.budget.reshape(len(products), len(_BUDGET_CELLS[0]))
    _add_weighted(budget, *_BUDGET_CELLS, columns, features[PERSONAL])
    styles = signals.styles.take(products, axis=0) * profile.styles[:, None]
    features[STYLE] = styles.transpose(2, 0, 1)
    features[SUM] = 0
    features[SEASONING], features[ABSENCE] = (
        profile.kinds[:, SEASONED, None],
        profile.absence[:, None],
    )
    _dots(profile.factors, signals.factors, products, features[FACTORS])
    _dots(profile.themes, scene.content.themes, products, features[THEMES])
    sums = features[LINKED].reshape(len(LINKS), LANES, *products.shape)
    strongest = []
    for number, links in enumerate(link_tables(signals, scene)):
        by_product = number < len(PRODUCT_LINKS)
        sources, targets = (digest.products, products) if by_product else (profile.places, places)
        strongest.append(
            links.follow(
                digest.offsets,
                sources,
                digest.weights,
                targets,
                sums[number],
                features[STRONGEST][number],
            )
        )
    return features, strongest


def weighted_sums(weights: Floats, groups: Longs, count: int, features: Floats) -> Floats:
    """``count`` groups × travellers × places: the weighted sum of each group's features."""
    sums = np.zeros((count, *features.shape[1:]), np.float32)
    _add_weighted(weights, groups, np.arange(len(groups)), features, sums)
    return sums


@kernel
def _add_weighted(
    weights: Floats, rows: Longs, columns: Longs, values: Floats, out: Floats
) -> None:
    """``out[rows[n]] += weights[:, n] · values[columns[n]]``, in the order of n."""
    _, travellers, width = out.shape
    for first in range(0, travellers, _IN_CACHE):
        for term in range(len(rows)):
            for traveller in range(first, min(first + _IN_CACHE, travellers)):
                weight = pointer(weights, traveller * len(rows))[term]
                if weight:
                    sums = pointer(out, (rows[term] * travellers + traveller) * width)
                    own = pointer(values, (columns[term] * travellers + traveller) * width)
                    _add_multiple(sums, weight, own, width)


@subroutine
def _add_multiple(sums: Pointer, weight: np.float32, values: Pointer, count: int) -> None:
    whole = count & -_STRIDE
    for at in range(0, whole, _STRIDE):
        store(sums, at, load(sums, at, _STRIDE) + load(values, at, _STRIDE) * weight)
    while whole < count:
        sums[whole] += weight * values[whole]
        whole += 1


@kernel
def _dots(travellers: Floats, products: Floats, listed: Ints, out: Floats) -> None:
    for traveller in range(len(listed)):
        own = travellers[traveller]
        for place in range(listed.shape[1]):
            theirs, total = products[listed[traveller, place]], np.float32(0)
            for column in range(len(own)):
                total += own[column] * theirs[column]
            out[traveller, place] = total


@kernel
def _blend(offsets: Longs, products: Ints, weights: Floats, vectors: Floats, out: Floats) -> None:
    """Each traveller's mean vector, with recent bookings and clicks counting more."""
    for traveller in range(len(out)):
        total, size = np.float32(1e-9), out.shape[1]
        for entry in range(offsets[traveller], offsets[traveller + 1]):
            weight = weights[entry, PLAIN] + weights[entry, RECENT] + weights[entry, BROWSED]
            total += weight
            vector = pointer(vectors, products[entry] * size)
            _add_multiple(pointer(out, traveller * size), weight, vector, size)
        for column in range(out.shape[1]):
            out[traveller, column] /= total
