"""The steps by which ``auto`` learns, each against a few lines of NumPy or Python."""

from collections import Counter
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl
import pytest

from tripfit.data.tables import BOOKINGS, Dataset, conform
from tripfit.kernels.threads import limit_threads
from tripfit.recommender import content
from tripfit.recommender.auto import gradients, training
from tripfit.recommender.auto.digest import UNRATED, Digest
from tripfit.recommender.auto.features import weighted_sums
from tripfit.recommender.auto.folds import Fold
from tripfit.recommender.auto.neighbours import SEQUEL_STRENGTH, sequels, together
from tripfit.recommender.auto.refiner import HIDDEN
from tripfit.recommender.auto.trends import HALF_LIVES, Tally
from tripfit.recommender.auto.trials import Trial
from tripfit.recommender.history import DAY, Entry, Histories
from tripfit.recommender.ledger import Ledger
from tripfit.recommender.recommender import Recommender
from tripfit.recommender.sample import Sample
from tripfit.settings import TrainSettings
from tripfit.simulation import Market

PRODUCTS = 9


@pytest.fixture(scope="module")
def trips():
    """Each traveller's (day, product) pairs, with repeats and several on one day."""
    random = np.random.default_rng(0)
    return [
        sorted(map(tuple, random.integers([30, PRODUCTS], size=(length, 2)).tolist()))
        for length in random.integers(1, 12, 60)
    ]


@pytest.fixture(scope="module")
def histories(trips):
    return Histories.of([[Entry(p, day * DAY, 1, 1, p, -1, 1) for day, p in own] for own in trips])


def test_a_traveller_counts_once_for_each_two_of_the_head(trips, histories):
    head = np.array([1, 4, 5, 8])
    booked = np.array([np.isin(head, [p for _, p in own]) for own in trips], float)
    found = together(histories.offsets, histories.products, head, PRODUCTS)
    np.testing.assert_array_equal(found, booked.T @ booked)


def test_sequels_are_later_bookings_of_the_same_traveller(trips, histories):
    steps = (step for own in trips for step in pairwise(own))
    seen = Counter((a, b) for (first, a), (then, b) in steps if then > first and a != b)
    links = sequels(histories, np.full(PRODUCTS, 10 - SEQUEL_STRENGTH))
    found = dict(zip(zip(links.sources, links.targets, strict=True), links.values, strict=True))
    assert found == pytest.approx({pair: count - 1 for pair, count in seen.items() if count > 1})


def test_the_tally_counts_each_travellers_latest_booking(trips, histories):
    tally = Tally.of(histories, Digest.of(histories, PRODUCTS), PRODUCTS, 40 * DAY, UNRATED)
    latest = [{product: 40 - day for day, product in own} for own in trips]
    ages, lengths = np.array([(own[3], len(own)) for own in latest if 3 in own]).T
    assert (tally.travellers[3], tally.ratings[3]) == (len(ages), 3 * len(ages))
    assert (tally.oldest[3], tally.newest[3]) == (ages.max(), ages.min())
    assert tally.faded[:, 3] == pytest.approx([(0.5 ** (ages / n)).sum() for n in HALF_LIVES])
    assert tally.regulars[3] == pytest.approx((0.5 ** (ages / HALF_LIVES[-1]))[lengths > 1].sum())
    assert tally.lengths[3] == pytest.approx(np.log(lengths).sum())


@pytest.mark.parametrize("repeats", [False, True])
def test_a_trial_hides_its_answers(auto, trips, histories, repeats):
    sample, fold = Sample(histories, np.arange(histories.size)), Fold(20 * DAY, cut=True)
    trial = Trial.of(sample, auto._scene, fold, returning=True, repeats=repeats, most=20)
    assert trial.size == 20
    assert trial.asking.histories.times.max() <= fold.end
    np.testing.assert_allclose(trial.shares.sum(axis=1), 1, rtol=1e-6)
    for traveller, answers in zip(trial.keys, trial.answers, strict=True):
        past, future = ({p for d, p in trips[traveller] if (d > 20) == x} for x in (False, True))
        assert sorted(answers[answers >= 0]) == sorted(future if repeats else future - past)


@pytest.mark.parametrize(("travellers", "places"), [(0, 3), (2, 0), (1, 7), (70, 33)])
def test_weighted_sums_equal_a_matrix_product(travellers, places):
    random, groups = np.random.default_rng(0), np.array([2, 0, 2, 0])
    weights = random.random((travellers, 4), np.float32)
    values = random.random((5, travellers, places), np.float32)
    expected = np.einsum("tf,fg,ftp->gtp", weights, np.eye(3)[groups], values[:4])
    np.testing.assert_allclose(weighted_sums(weights, groups, 3, values), expected, atol=1e-5)


def test_the_refiners_gradient_is_that_of_its_loss():
    random = np.random.default_rng(0)
    offsets, chosen = np.zeros((2, 5, 12), np.float32)
    offsets[:, -1], chosen[:, [0, 4]] = -np.inf, (0.5, 0.25)
    steps, sums = random.integers(-125, 126, (5, 8, 12), np.int8), random.random((5, 12), "f")
    network, lists = random.normal(0, 0.2, (gradients.INNER + 8, HIDDEN)), np.array([3, 0, 3])

    def losses(network):
        units = steps.transpose(0, 2, 1) / gradients.STEPS @ network[gradients.INNER :]
        scores = np.maximum(units + network[gradients.BIASES], 0) @ network[gradients.OUTER]
        scores += (1 + network[gradients.STRETCH, 0]) * sums
        totals = np.log(np.exp(scores + offsets).sum(axis=1, keepdims=True))
        return (chosen * (totals - scores)).sum(axis=1)[lists]

    examples = gradients.Examples(steps, sums, offsets, chosen)
    found, gradient = gradients.loss_and_gradient(network.astype("f"), examples, lists)
    nudges = 1e-7 * np.eye(network.size).reshape(-1, *network.shape)
    slopes = [(losses(network + nudge) - losses(network)).sum() / 1e-7 for nudge in nudges]
    np.testing.assert_allclose(found, losses(network), rtol=1e-5)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-4)


def test_links_by_words_do_not_depend_on_the_pieces(auto, monkeypatch):
    monkeypatch.setattr(content, "_PAIRS_A_PIECE", 50)
    found, whole = content.Content.of(auto.shelf.listing).links, auto.shelf.content.links
    assert len(whole.targets) > 500
    for left, right in zip(found.sparse, whole.sparse, strict=True):
        np.testing.assert_array_equal(left, right)


def test_bookings_at_one_moment_are_filed_alike_in_any_order(auto, dataset):
    items = dataset.catalog["item_id"][[1, 0, 0, 2, 2]]
    rows = {"user_id": list("aaabb"), "item_id": items, "price": [1.0, 3, 2, 5, 4]}
    bookings = conform(pl.DataFrame(rows), BOOKINGS)
    forwards, backwards = (Ledger.of(b, auto.shelf).prices for b in (bookings, bookings.reverse()))
    assert forwards.tolist() == backwards.tolist()
    assert sorted(forwards[:3]) == [1, 2, 3]


def test_pieces_and_the_refiner_give_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr(training, "LEAST_GAIN", (-9, -9))
    monkeypatch.setattr("tripfit.recommender.auto.refining.LEAST_ERRORS", -1e9)
    market = Market(travellers=2500, items=150, seed=3)
    models = []
    for threads, bookings in ((1, market.bookings()), (3, market.bookings().reverse())):
        with limit_threads(threads):
            scorer = Recommender.fit(Dataset(bookings, market.catalog()), TrainSettings()).scorer
        assert scorer.fresh.refiner is not None
        models.append(msgspec.msgpack.encode(scorer, enc_hook=lambda array: array.tobytes()))
    assert models[0] == models[1]
