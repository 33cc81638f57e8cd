"""Fitting a recommender's parts to a ledger."""

from typing import NamedTuple

import numpy as np

from tripfit.budget import belief
from tripfit.budget.fitting import fit_prior
from tripfit.budget.prior import Prior
from tripfit.recommender.auto.folds import end_of
from tripfit.recommender.auto.model import Auto
from tripfit.recommender.auto.signals import FitAls
from tripfit.recommender.auto.training import Material, fit_auto
from tripfit.recommender.candidates import Stock, whole_stock
from tripfit.recommender.ledger import Ledger
from tripfit.recommender.paper import Paper
from tripfit.recommender.popular import Popular
from tripfit.recommender.reasons import Demand
from tripfit.recommender.sample import Sample
from tripfit.recommender.scorer import Scene
from tripfit.recommender.shelf import Shelf
from tripfit.settings import TrainSettings

#: A listed price so many standard deviations above the usual is taken to be mistyped.
INCREDIBLE = 8.0


class Learned(NamedTuple):
    """With the shelf and the ledger, the fields of a ``Recommender``."""

    prior: Prior
    demand: Demand
    scorer: Auto | Popular | Paper


def learn(shelf: Shelf, ledger: Ledger, settings: TrainSettings, fit_als: FitAls) -> Learned:
    listing, log = shelf.listing, Sample.whole(ledger.everyone())
    sample = log.shuffled(settings.seed)
    some = sample.histories
    norms = listing.product_norms[some.products]
    prior = fit_prior(
        some.offsets, some.prices, some.days, norms, settings.seed, some.times, some.repeats
    )
    demand = Demand.of(log.histories, len(listing), end_of(some))
    popular, stock = Popular(counts=demand.total), whole_stock(shelf)
    if settings.model == "popular":
        return Learned(prior, demand, popular)
    if settings.model == "auto":
        material = Material(
            log, sample, Scene(listing, shelf.content, prior), _credible(stock, prior)
        )
        return Learned(prior, demand, fit_auto(material, settings, fit_als))
    return Learned(prior, demand, Paper.fit(log.histories, stock, popular, settings))


def _credible(stock: Stock, prior: Prior) -> Stock:
    """Without mistyped prices, whose bookings would teach that people like what is dear."""
    mean, variance = belief.price_anywhere(np.zeros(belief.EVIDENCE), prior.terms)
    mistyped = stock.prices > np.exp(mean + INCREDIBLE * max(variance**0.5, 0.5))
    return stock._replace(prices=np.where(mistyped, np.float32("nan"), stock.prices))
