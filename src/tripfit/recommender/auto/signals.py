"""All that ``auto`` learns from bookings before it weighs anything."""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np

from tripfit.data.arrays import Floats, Ints, Longs, Stored, require
from tripfit.recommender import als
from tripfit.recommender.auto import neighbours
from tripfit.recommender.auto.digest import Digest, RatingScale
from tripfit.recommender.auto.trends import PLACE_TERMS, PRODUCT_TERMS, STYLES, Tally
from tripfit.recommender.history import Histories
from tripfit.recommender.links import Links
from tripfit.recommender.listing import Listing
from tripfit.settings import TrainSettings

FACTORS, ITERATIONS, ALS_PENALTY = 32, 8, 100.0
#: EASE keeps as many links a product as lets one pass over all histories follow about so many.
LINK_WORK, FEWEST_LINKS, MOST_LINKS = 200_000_000, 32, 96
MOST_ROUTES = 64
#: ``als.fit``, or a function that does the same on a cluster.
type FitAls = Callable[[Longs, Ints, Floats, int, int, int, float, int], tuple[Floats, Floats]]


class Signals(Stored, kw_only=True):
    """Arrays by product or by destination end with a blank, for one that was never seen."""

    #: Terms × products, and terms × destinations.
    product_terms: Floats
    place_terms: Floats
    factors: Floats
    ease: Links
    sequels: Links
    routes: Links
    rating_scale: RatingScale
    end: int

    def __post_init__(self) -> None:
        size = len(self.ease)
        require(self.product_terms.shape == (len(PRODUCT_TERMS), size + 1), "terms by product")
        require(self.place_terms.shape == (len(PLACE_TERMS), len(self.routes) + 1), "place terms")
        require(self.factors.ndim == 2 and len(self.factors) == size + 1, "factors by product")
        require(len(self.sequels) == size, "sequels by product")

    @classmethod
    def fit(
        cls,
        histories: Histories,
        end: int,
        listing: Listing,
        settings: TrainSettings,
        fit_als: FitAls,
    ) -> Signals:
        """Learn from a log that ends at ``end``."""
        size, n_places, places = len(listing), len(listing.destinations), listing.places
        digest, scale = Digest.of(histories, size), RatingScale.of(histories)
        tally = Tally.of(histories, digest, size + 1, end, scale)
        travellers = tally.travellers[:-1]
        head = neighbours.head_of(travellers, neighbours.MOST_PRODUCTS)
        by_place = np.bincount(places + 1, tally.travellers, n_places + 1)[1:]
        hubs = neighbours.head_of(by_place, neighbours.MOST_PLACES)
        products = neighbours.together(digest.offsets, digest.products, head, size)
        destinations = neighbours.together(digest.offsets, places[digest.products], hubs, n_places)
        most = int(np.clip(LINK_WORK // max(travellers.sum(), 1), FEWEST_LINKS, MOST_LINKS))
        shape = (size + 1, settings.factors or FACTORS, settings.epochs or ITERATIONS)
        return cls(
            product_terms=tally.product_terms(end),
            place_terms=tally.place_terms(places, n_places),
            factors=fit_als(*digest.pairs(), *shape, ALS_PENALTY, settings.seed)[1],
            ease=neighbours.ease(products, head, size, most),
            sequels=neighbours.sequels(histories, travellers),
            routes=neighbours.routes(
                destinations, by_place, hubs, n_places, min(most // 2, MOST_ROUTES)
            ),
            rating_scale=scale,
            end=end,
        )

    def grown(self, listing: Listing) -> Signals:
        """With the blank entry for each new product and destination."""
        size, n_places = len(listing), len(listing.destinations)
        more, more_places = (0, size - len(self.ease)), (0, n_places - len(self.routes))
        return msgspec.structs.replace(
            self,
            product_terms=np.pad(self.product_terms, ((0, 0), more), mode="edge"),
            place_terms=np.pad(self.place_terms, ((0, 0), more_places)),
            factors=np.pad(self.factors, (more, (0, 0))),
            ease=self.ease.grown(size),
            sequels=self.sequels.grown(size),
            routes=self.routes.grown(n_places),
        )

    @cached_property
    def solver(self) -> als.Solver:
        """Finds any traveller's factors, so that a new one is treated exactly as a known one."""
        return als.Solver(self.factors, ALS_PENALTY)

    @cached_property
    def styles(self) -> Floats:
        """Products × ``STYLES``."""
        rows = [PRODUCT_TERMS.index(name) for name in STYLES]
        return np.ascontiguousarray(self.product_terms[rows].T)

    @cached_property
    def same_product(self) -> Links:
        return Links.identity(len(self.ease))

    @cached_property
    def same_place(self) -> Links:
        return Links.identity(len(self.routes))
