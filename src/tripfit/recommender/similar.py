"""More like this: by who books it, by its words, by where it is and by what it costs."""

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Longs
from tripfit.recommender.candidates import Stock
from tripfit.recommender.scorer import Scene

#: The parts of a similarity, which add up to at most 1.
BOOKERS, THEMES, WORDS, PLACE, PRICE, LENGTH = 0.3, 0.2, 0.2, 0.15, 0.1, 0.05
#: Who books a product counts half when it has this many bookings.
BOOKINGS_TO_TRUST = 5
#: Prices or lengths this far apart in logs are 61% alike.
LOG_SPREAD = 0.5


def likeness(
    product: int, scene: Scene, stock: Stock, embedding: Floats | None, bookings: Longs
) -> Doubles:
    """The similarity of every product to one. A part that is unknown adds nothing."""
    themes, links, places = scene.content.themes[:-1], scene.content.links, stock.places
    alike = THEMES * np.einsum("pt,t->p", themes, themes[product], dtype=np.float64)
    own = slice(*links.offsets[product : product + 2])
    alike[links.targets[own]] += WORDS * links.values[own]
    alike += PLACE * ((places == places[product]) & (places >= 0))
    alike += PRICE * _closeness(stock.prices, product) + LENGTH * _closeness(stock.days, product)
    if embedding is not None and product < len(embedding):
        counts = bookings[: len(embedding)]
        lengths = np.sqrt(np.einsum("pf,pf->p", embedding, embedding)) + 1e-12
        trust = np.sqrt(counts / (counts + BOOKINGS_TO_TRUST)) / lengths
        dots = np.einsum("pf,f->p", embedding, embedding[product])
        alike[: len(embedding)] += BOOKERS * dots * trust * trust[product]
    return np.asarray(alike)


def _closeness(costs: Floats, product: int) -> Floats:
    logs = np.log(np.maximum(costs, 1e-30))  # what is free is close only to what is free
    return np.asarray(np.nan_to_num(np.exp(-(((logs - logs[product]) / LOG_SPREAD) ** 2) / 2)))
