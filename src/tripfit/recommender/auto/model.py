"""``auto``: a weighted sum of features, found in one pass and, where it pays, refined."""

from functools import cached_property, partial
from typing import NamedTuple, Self

import msgspec
import numpy as np

from tripfit.data.arrays import Doubles, Floats, Ints, Longs, require
from tripfit.kernels import panels
from tripfit.kernels.sparse import Sparse
from tripfit.kernels.topk import top_k
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.clues import clues_of
from tripfit.recommender.auto.costs import COMMON_TERMS, cost_columns
from tripfit.recommender.auto.features import Profile
from tripfit.recommender.auto.signals import Signals
from tripfit.recommender.auto.weights import GROUP_OF, GROUPS, Weights
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.links import LANES, offsets_of, owners_of, runs
from tripfit.recommender.listing import Listing
from tripfit.recommender.scorer import Asking, Judgement, Listed, Scene, Scorer, limits


class Packed(NamedTuple):
    products: panels.ItemPanels
    #: The tables of ``PRODUCT_LINKS``, their rows interleaved.
    links: panels.Links
    #: Those of ``PLACE_LINKS``.
    place_links: Sparse


class Auto(Scorer, kw_only=True, tag="auto"):
    """The score is the log of the odds of being the traveller's next booking, plus a constant."""

    signals: Signals
    #: For products that are new to the traveller, and for all products.
    fresh: Weights
    again: Weights
    #: The features that the weights belong to.
    features: list[str]

    def __post_init__(self) -> None:
        require(self.features == list(f.NAMES), "this release's recommender features")

    def __len__(self) -> int:
        return len(self.signals.ease)

    @property
    def term_names(self) -> tuple[str, ...]:
        return (*GROUPS, "interplay")

    @cached_property
    def embedding(self) -> Floats:
        return self.signals.factors[:-1]

    def weights(self, repeats: bool) -> Weights:
        return self.again if repeats else self.fresh

    def check(self, scene: Scene, travellers: int) -> None:
        require(
            len(self.signals.routes) == len(scene.listing.destinations), "routes by destination"
        )

    def grown(self, listing: Listing) -> Self:
        return msgspec.structs.replace(self, signals=self.signals.grown(listing))

    def pack(self, scene: Scene, stock: Stock, repeats: bool) -> Packed:
        everything = np.arange(len(self))
        latent = self.signals.factors.shape[1] + scene.content.themes.shape[1]
        products = panels.pack_items(*self._rows(scene, stock, repeats, everything), factors=latent)
        tables, split = f.link_tables(self.signals, scene), len(f.PRODUCT_LINKS)
        by_product, by_place = (
            _interleaved([table.sparse for table in part])
            for part in (tables[:split], tables[split:])
        )
        return Packed(products, products.link(by_product), by_place)

    def repack(
        self, packed: Packed, scene: Scene, stock: Stock, repeats: bool, changed: Longs
    ) -> Packed:
        rows = self._rows(scene, stock, repeats, changed)
        return packed._replace(products=packed.products.with_rows(changed, *rows))

    def _rows(
        self, scene: Scene, stock: Stock, repeats: bool, products: Longs
    ) -> tuple[Floats, Floats, Ints, Floats, Floats]:
        """Vectors, biases, destinations, prices and days, as ``pack_items`` takes them."""
        signals, linear = self.signals, self.weights(repeats).linear
        places = scene.listing.places[products]
        prices, days = stock.prices[products], stock.days[products]
        costs = cost_columns(scene.prior.terms, prices, days, scene.listing.norms[places])
        own = (signals.product_terms[:, products], signals.place_terms[:, places])
        own_terms = np.vstack([*own, costs[: len(COMMON_TERMS)]])
        totals = np.zeros((len(linear), len(products)), np.float32)
        for weights, term in zip(linear.T[: f.COMMON.stop], own_terms, strict=True):
            totals += weights[:, None] * term
        bias, seasoned, stranger = totals
        latent = (signals.factors[products], scene.content.themes[products])
        vectors = np.column_stack(
            [*latent, signals.styles[products], seasoned, stranger - bias, costs.T]
        )
        return vectors, bias, stock.places[products], prices, days

    def profile(self, scene: Scene, asking: Asking) -> Profile:
        return Profile.of(self.signals, scene, asking)

    def retrieve(
        self, profile: Profile, packed: Packed, stock: Stock, wishes: Wishes, k: int
    ) -> Ints:
        weights, digest = self.weights(profile.asking.repeats), profile.digest
        own = weights.of(profile.kinds)
        vectors = np.concatenate(
            [
                profile.factors * own[:, f.FACTORS, None],
                profile.themes * own[:, f.THEMES, None],
                profile.styles * own[:, f.STYLE],
                profile.kinds[:, f.SEASONED :],
                np.einsum("uf,ufc->uc", own[:, f.PERSONAL], profile.budget),
            ],
            axis=1,
        )
        by_table = own[:, f.LINKED].reshape(len(own), len(f.LINKS), LANES)[
            owners_of(digest.offsets)
        ]
        strengths, split = np.einsum("etl,el->et", by_table, digest.weights), len(f.PRODUCT_LINKS)
        history = _rows_to_follow(digest.offsets, digest.products, strengths[:, :split])
        places = _rows_to_follow(digest.offsets, profile.places, strengths[:, split:])
        return top_k(
            packed.products,
            vectors,
            min(weights.shortlist(k), len(self)),
            item_terms=profile.asking.exclusions(),
            links=(history, packed.links),
            group_links=(places, packed.place_links),
            **limits(stock, wishes),
        )[0]

    def judge(self, profile: Profile, scene: Scene, listed: Listed) -> Judgement:
        return self.judge_with_features(profile, scene, listed)[0]

    def judge_with_features(
        self, profile: Profile, scene: Scene, listed: Listed
    ) -> tuple[Judgement, Floats]:
        weights = self.weights(profile.asking.repeats)
        features, strongest = f.describe(self.signals, scene, profile, listed)
        own = weights.of(profile.kinds)
        terms = f.weighted_sums(own, GROUP_OF, len(self.term_names), features)
        for term in terms:
            features[f.SUM] += term
        if weights.refiner is not None:
            terms[-1] = weights.refiner.adjustment(features) * profile.kinds[:, f.RETURNING, None]
        return Judgement(
            terms, partial(clues_of, features, own, strongest, scene, listed)
        ), features

    def chances(self, profile: Profile, scores: Doubles) -> Doubles:
        return self.weights(profile.asking.repeats).chances(scores, profile.kinds)


def _interleaved(tables: list[Sparse]) -> Sparse:
    """One table whose row ``r · len(tables) + t`` is row ``r`` of table ``t``."""
    shifts = offsets_of(np.array([len(table.columns) for table in tables]))
    bounds = np.array([table.offsets for table in tables]).T + shifts[:-1]
    offsets, rows = runs(bounds[:-1].ravel(), bounds[1:].ravel())
    columns = np.concatenate([table.columns for table in tables])
    values = np.concatenate([table.values for table in tables])
    return Sparse(offsets, columns[rows], values[rows])


def _rows_to_follow(offsets: Longs, sources: Ints, strengths: Floats) -> Sparse:
    """Each traveller's weights on the rows of interleaved tables."""
    tables = strengths.shape[1]
    rows = sources[:, None] * tables + np.arange(tables, dtype=np.int32)
    used = (rows >= 0) & (strengths != 0)
    return Sparse(offsets_of(used.ravel())[offsets * tables], rows[used], strengths[used])
