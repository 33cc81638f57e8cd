"""Held-out bookings as questions: given this history, which of these products came next?"""

from typing import NamedTuple

import numpy as np

from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.kernels.threads import spans
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.features import Profile
from tripfit.recommender.auto.folds import Fold
from tripfit.recommender.auto.logit import Choices
from tripfit.recommender.auto.model import Auto, Packed
from tripfit.recommender.auto.refining import Shortlists
from tripfit.recommender.auto.signals import Signals
from tripfit.recommender.auto.weights import CALIBRATED_ON, REFINED, Weights
from tripfit.recommender.candidates import Stock, Wishes
from tripfit.recommender.history import Histories
from tripfit.recommender.links import offsets_of, repeated, runs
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
#: A trial has at most so many travellers, so that its features stay in the processor's cache.
PIECE = 512


class Stage(NamedTuple):
    """The model of one fold under some weights, with the catalogue laid out for it."""

    model: Auto
    scene: Scene
    stock: Stock
    packed: Packed

    @classmethod
    def of(cls, signals: Signals, weights: Weights, scene: Scene, stock: Stock) -> Stage:
        """Where there are no destinations, arbitrary parts of the catalogue stand in for them."""
        if not len(scene.listing.destinations):
            stock = stock._replace(places=np.arange(len(stock.places), dtype=np.int32) % PARTS)
        model = Auto(signals=signals, fresh=weights, again=weights, features=list(f.NAMES))
        return cls(model, scene, stock, model.pack(scene, stock, repeats=False))

    def listed(self, products: Ints) -> Listed:
        return Listed(products, self.stock.prices[products], self.stock.days[products])


class Trial(NamedTuple):
    """Some travellers of one fold."""

    asking: Asking
    #: Travellers × ``ANSWERS``: what they booked next, padded with -1, and shares that add up to 1.
    answers: Ints
    shares: Floats
    keys: Longs

    @classmethod
    def of(
        cls, sample: Sample, scene: Scene, fold: Fold, returning: bool, repeats: bool, most: int
    ) -> Trial:
        """Up to ``most`` travellers with a hidden booking, and a known one if ``returning``."""
        everyone, known = sample.histories, fold.known(sample)
        hidden = np.flatnonzero(~known)
        if repeats:
            again = repeated(offsets_of(~known)[everyone.offsets], everyone.products[hidden])
        else:
            again = everyone.repeats[hidden]
        answering = np.zeros(len(known), bool)
        answering[hidden[~again]] = True
        n_known, n_answers = (np.diff(offsets_of(x)[everyone.offsets]) for x in (known, answering))
        asked = np.flatnonzero((n_answers > 0) & ((n_known > 0) == returning))[:most]
        block = everyone.take(asked)
        rows = runs(everyone.offsets[asked], everyone.offsets[asked + 1])[1]
        past, future = block.where(known[rows]), block.where(answering[rows])
        asking = Asking(past, past.evidence(scene.prior, scene.listing), repeats)
        return cls(asking, *_answers(future, len(scene.listing)), sample.keys[asked])

    @property
    def size(self) -> int:
        return len(self.answers)

    def take(self, travellers: Longs) -> Trial:
        answers, shares = self.answers[travellers], self.shares[travellers]
        return Trial(self.asking.take(travellers), answers, shares, self.keys[travellers])

    def pieces(self, share: float) -> list[Trial]:
        """This share of the travellers, who are in random order."""
        count = int(np.ceil(self.size * min(share, 1)))
        return [self.take(np.arange(*span)) for span in spans(count, PIECE)]

    def profile(self, stage: Stage) -> Profile:
        return stage.model.profile(stage.scene, self.asking)

    def retrieve(self, stage: Stage, profile: Profile, k: int, filtered: bool = False) -> Ints:
        """If ``filtered``, each traveller asks for the destination that they then booked."""
        anywhere = np.full(self.size, -1, np.int32)
        places = stage.stock.places[self.answers[:, 0]] if filtered else anywhere
        unlimited = np.full(self.size, np.inf, np.float32)
        wishes = Wishes(unlimited, unlimited, places)
        return stage.model.retrieve(profile, stage.packed, stage.stock, wishes, k)

    def chosen(self, products: Ints) -> Floats:
        """The share of each traveller's next bookings that went to each of ``products``."""
        chosen = np.zeros(products.shape, np.float32)
        for answers, shares in zip(self.answers.T, self.shares.T, strict=True):
            chosen += (products == answers[:, None]) * shares[:, None]
        return chosen

    def outcomes(self, stage: Stage) -> tuple[Doubles, Floats, Floats]:
        """The scores of each traveller's best few, their kinds, and what they chose of those."""
        profile, k = self.profile(stage), CALIBRATED_ON
        listed = stage.listed(self.retrieve(stage, profile, k))
        products, scores, _ = listed.best(stage.model.judge(profile, stage.scene, listed).scores)
        return scores[:, :k], profile.kinds, self.chosen(products[:, :k])

    def shortlists(self, stage: Stage, filtered: bool, seed: int) -> Shortlists:
        """The lists that hold an answer."""
        share = FILTERED if filtered else 1
        asked = self.take(np.flatnonzero(draws(self.keys + self.answers[:, 0], seed + 1) < share))
        products = asked.retrieve(stage, asked.profile(stage), REFINED, filtered)
        chosen = asked.chosen(products)
        hit = np.flatnonzero(chosen.any(axis=1))
        asked, listed = asked.take(hit), stage.listed(products[hit])
        _, features = stage.model.judge_with_features(asked.profile(stage), stage.scene, listed)
        offsets = np.where(listed.products < 0, -np.inf, 0).astype(np.float32)
        return Shortlists(features, offsets, chosen[hit], draws(asked.keys, seed) < CHECKED)

    def choices(self, stage: Stage, kinds: list[int], used: Bools, seed: int) -> Choices:
        """Candidates whose odds, with their offsets, add up to an estimate of the catalogue's."""
        profile, signals = self.profile(stage), stage.model.signals
        likeliest = self.retrieve(stage, profile, LIKELIEST)
        likeliest = np.where(self.chosen(likeliest) > 0, -1, likeliest)
        exact = np.hstack([self.answers, likeliest])
        odds = np.exp(0.6 * signals.product_terms[0, :-1], dtype=np.float64)
        chances = odds / odds.sum()
        random = np.random.default_rng([seed, self.keys[0]])
        sampled = random.permutation(
            np.arange(len(odds)).repeat(random.multinomial(self.size * SAMPLED, chances))
        ).reshape(self.size, SAMPLED)
        counted = (sampled[:, :, None] == exact[:, None, :]).any(axis=2)
        products = np.hstack([exact, np.where(counted, -1, sampled)]).astype(np.int32)
        features, _ = f.describe(signals, stage.scene, profile, stage.listed(products))
        offsets = np.hstack([np.zeros(exact.shape), -np.log(SAMPLED * chances[sampled])])
        barred = (features[f.ROW["own"]] > 0) & (not self.asking.repeats)
        offsets[(products < 0) | barred] = -np.inf
        chosen = np.pad(self.shares, ((0, 0), (0, products.shape[1] - ANSWERS)))
        values = np.ascontiguousarray(features[np.flatnonzero(used)].transpose(1, 2, 0))
        return Choices(values, profile.kinds[:, kinds], offsets.astype(np.float32), chosen)


def _answers(future: Histories, size: int) -> tuple[Ints, Floats]:
    """The first few of each traveller's distinct products. Of a large basket, a few at random."""
    owners = future.owners
    occasions = np.cumsum(np.diff(future.times, prepend=0) | np.diff(owners, prepend=0) != 0)
    rows = np.argsort(occasions + draws(owners * size + future.products, 0) / 2)
    firsts = offsets_of(np.bincount(owners, minlength=future.size))[owners]
    places = np.arange(len(rows)) - firsts
    kept = places < ANSWERS
    cells = (owners[kept], places[kept])
    answers = np.full((future.size, ANSWERS), -1, np.int32)
    shares = np.zeros(answers.shape, np.float32)
    answers[cells] = future.products[rows[kept]]
    shares[cells] = LATER ** (occasions - occasions[firsts])[kept]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    return answers, shares
