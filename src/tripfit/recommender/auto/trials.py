"""Held-out bookings as questions: given this history, which of these products came next?"""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.features import Profile
from tripfit.recommender.auto.folds import Fold
from tripfit.recommender.auto.logit import Choices
from tripfit.recommender.auto.model import Auto
from tripfit.recommender.auto.refining import Shortlists
from tripfit.recommender.auto.signals import Signals
from tripfit.recommender.auto.weights import REFINED, Weights
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.history import Histories
from tripfit.recommender.links import offsets_of
from tripfit.recommender.sample import Sample, draws
from tripfit.recommender.scorer import Asking, Listed, Scene

#: The candidates of one choice: what was booked, the likeliest others, and a sample of the rest.
ANSWERS, LIKELIEST, SAMPLED = 8, 24, 32
#: A booking on a later occasion counts this much of one on the occasion before.
LATER = 0.5
#: The share of travellers on whom the refiner is checked.
CHECKED = 0.25
#: The share who also give it a filtered list, and the number of stand-ins for destinations.
FILTERED, PARTS = 0.3, 16


class Trial(NamedTuple):
    """The travellers of one fold."""

    signals: Signals
    scene: Scene
    stock: Stock
    profile: Profile
    #: Travellers × ``ANSWERS``: what they booked next, padded with -1, and shares that add up to 1.
    answers: Ints
    shares: Floats
    keys: Longs

    @classmethod
    def of(
        cls,
        sample: Sample,
        scene: Scene,
        stock: Stock,
        repeats: bool,
        fold: Fold,
        signals: Signals,
        returning: bool,
        most: int,
    ) -> "Trial":
        """Up to ``most`` travellers with a hidden booking, and a known one if ``returning``."""
        everyone, known = sample.histories, fold.known(sample)
        n_known = np.diff(offsets_of(known)[everyone.offsets])
        suits = (n_known < np.diff(everyone.offsets)) & ((n_known > 0) == returning)
        block = sample.take(np.flatnonzero(suits)[: 2 * most])
        known = fold.known(block) if block.keys.size else np.zeros(0, bool)
        past, future = block.histories.where(known), block.histories.where(~known)
        answers, shares = _answers(past, future, len(scene.listing), repeats)
        asked = np.flatnonzero(answers[:, 0] >= 0)[:most]
        past = past.take(asked)
        asking = Asking(past, past.evidence(scene.prior, scene.listing), repeats)
        profile = Profile.of(signals, scene, asking)
        return cls(signals, scene, stock, profile, answers[asked], shares[asked], block.keys[asked])

    @property
    def size(self) -> int:
        return len(self.answers)

    def where(self, kept: Bools) -> "Trial":
        """Only some of the travellers."""
        travellers = np.flatnonzero(kept)
        profile = Profile.of(self.signals, self.scene, self.profile.asking.take(travellers))
        return Trial(*self[:3], profile, self.answers[kept], self.shares[kept], self.keys[kept])

    def model(self, weights: Weights) -> Auto:
        return Auto(signals=self.signals, fresh=weights, again=weights, features=list(f.NAMES))

    def retrieve(self, weights: Weights, k: int, filtered: bool = False) -> Listed:
        """If ``filtered``, each traveller asks for the destination that they then booked.

        Where there are none, arbitrary parts of the catalogue stand in for them.
        """
        stock, places = self.stock, np.full(self.size, -1, np.int32)
        if filtered:
            if not len(self.scene.listing.destinations):
                stock = stock._replace(places=np.arange(len(stock.places), dtype=np.int32) % PARTS)
            places = stock.places[self.answers[:, 0]]
        model, unlimited = self.model(weights), np.full(self.size, np.inf, np.float32)
        packed = model.pack(self.scene, stock, self.profile.asking.repeats)
        wishes = Wishes(unlimited, unlimited, places)
        return self.listed(model.retrieve(self.profile, packed, stock, wishes, k))

    def listed(self, products: Ints) -> Listed:
        return Listed(products, self.stock.prices[products], self.stock.days[products])

    def chosen(self, products: Ints) -> Floats:
        """The share of each traveller's next bookings that went to each of ``products``."""
        matches = products[:, :, None] == self.answers[:, None, :]
        return np.asarray(np.einsum("qca,qa->qc", matches, self.shares))

    def outcomes(self, weights: Weights, k: int) -> tuple[Doubles, Floats, Floats]:
        """The scores of each traveller's best ``k``, their kinds, and what they chose of those."""
        listed = self.retrieve(weights, k)
        judged = self.model(weights).judge(self.profile, self.scene, listed)
        products, scores, _ = listed.best(judged.scores)
        return scores[:, :k], self.profile.kinds, self.chosen(products[:, :k])

    def shortlists(self, weights: Weights, filtered: bool, seed: int) -> Shortlists:
        """The shortlists that hold something which was then booked.

        Filtered ones teach the refiner about the lesser products that a filter brings up.
        """
        share = FILTERED if filtered else 1
        asked = self.where(draws(self.keys + self.answers[:, 0], seed + 1) < share)
        products = asked.retrieve(weights, REFINED, filtered).products
        hit = np.asarray(asked.chosen(products).any(axis=1))
        asked, products = asked.where(hit), products[hit]
        listed = self.listed(products)
        _, features = self.model(weights).judge_with_features(asked.profile, self.scene, listed)
        offsets = np.where(products < 0, -np.inf, 0).astype(np.float32)
        checks = draws(asked.keys, seed) < CHECKED
        return Shortlists(features, offsets, asked.chosen(products), checks)

    def choices(self, weights: Weights, seed: int) -> Choices:
        """Candidates whose odds, with their offsets, add up to an estimate of the catalogue's."""
        likeliest = self.retrieve(weights, LIKELIEST).products
        likeliest = np.where(self.chosen(likeliest) > 0, -1, likeliest)
        exact = np.hstack([self.answers, likeliest])
        odds = np.exp(0.6 * self.signals.product_terms[0, :-1], dtype=np.float64)
        chances = odds / odds.sum()
        sampled = np.random.default_rng(seed).choice(len(odds), (self.size, SAMPLED), p=chances)
        counted = (sampled[:, :, None] == exact[:, None, :]).any(axis=2)
        products = np.hstack([exact, np.where(counted, -1, sampled)]).astype(np.int32)
        features, _ = f.describe(self.signals, self.scene, self.profile, self.listed(products))
        offsets = np.hstack([np.zeros(exact.shape), -np.log(SAMPLED * chances[sampled])])
        barred = (features[f.ROW["own"]] > 0) & (not self.profile.asking.repeats)
        offsets[(products < 0) | barred] = -np.inf
        chosen = np.pad(self.shares, ((0, 0), (0, products.shape[1] - ANSWERS)))
        return Choices(
            features[: len(f.NAMES)], self.profile.kinds, offsets.astype(np.float32), chosen
        )


def _answers(past: Histories, future: Histories, size: int, repeats: bool) -> tuple[Ints, Floats]:
    """The first few distinct products of each future. Of a large basket, a few at random."""
    pairs = future.owners * size + future.products
    rows = np.unique(pairs, return_index=True)[1]
    if not repeats:
        rows = rows[~np.isin(pairs[rows], past.owners * size + past.products)]
    owners, times = future.owners[rows], future.times[rows]
    order = np.lexsort((draws(pairs[rows], 0), times, owners))
    rows, owners, times = rows[order], owners[order], times[order]
    firsts = offsets_of(np.bincount(owners, minlength=future.size))[owners]
    occasions = np.cumsum(np.diff(times, prepend=0) != 0)
    places = np.arange(len(rows)) - firsts
    kept = places < ANSWERS
    cells = (owners[kept], places[kept])
    answers = np.full((future.size, ANSWERS), -1, np.int32)
    shares = np.zeros(answers.shape, np.float32)
    answers[cells] = future.products[rows[kept]]
    shares[cells] = LATER ** (occasions - occasions[firsts])[kept]
    return answers, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1)
