"""What the default model learns."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tripfit.data.messages import Event, Offer
from tripfit.data.tables import Dataset
from tripfit.recommender.auto import features
from tripfit.recommender.auto.logit import Choices, fit_logit
from tripfit.recommender.auto.neighbours import EASE_PENALTY, ease, together
from tripfit.recommender.auto.refiner import squash
from tripfit.recommender.auto.refining import Shortlists, fit_refiner, lessons_of
from tripfit.recommender.candidates import Filters
from tripfit.recommender.links import LANES, Links
from tripfit.recommender.recommender import Recommender
from tripfit.settings import TrainSettings
from tripfit.simulation import Market

START = datetime(2024, 1, 1, tzinfo=UTC)


def lists(model, **options):
    return pl.concat(model.recommend(**options))


def overlap(first, second):
    return first.join(second, on=["user_id", "item_id"]).height / first.height


def hit_rate(model, future):
    return (
        lists(model, queries=future.select("user_id"), k=30)
        .join(future, on=["user_id", "item_id"])
        .height
        / future.height
    )


@pytest.fixture(scope="module")
def forward():
    """A larger market cut in time: the past, and each returning traveller's next new item."""
    market = Market(travellers=4000, items=240, seed=2)
    bookings, catalog = market.bookings().sort("timestamp"), market.catalog()
    past, later = bookings.head(12_000), bookings.slice(12_000)
    later = later.join(past, on="user_id", how="semi").join(
        past, on=["user_id", "item_id"], how="anti"
    )
    dataset = Dataset(past, catalog.with_columns(available=True), catalog_given=True)
    future = later.sort("timestamp").unique("user_id", keep="first", maintain_order=True)
    return market, dataset, Recommender.fit(dataset, TrainSettings()), future


def test_it_beats_popularity_and_the_budget_is_part_of_why(forward):
    _, dataset, model, future = forward
    popular, blind = (
        Recommender.fit(dataset, settings)
        for settings in (TrainSettings(model="popular"), TrainSettings(use_budget=False))
    )
    assert hit_rate(model, future) > 1.2 * hit_rate(popular, future)
    assert hit_rate(model, future) > hit_rate(blind, future)
    assert (blind.explain(future["user_id"][0], future["item_id"][:20])["budget"] == 0).all()


def test_relevance_is_a_calibrated_probability(forward):
    _, _, model, future = forward
    found = lists(model, queries=future.select("user_id")).join(
        future.select("user_id", "item_id", hit=1.0), on=["user_id", "item_id"], how="left"
    )
    thirds = found.group_by(pl.col("relevance").rank() * 3 // (pl.len() + 1)).agg(
        ratio=pl.col("hit").sum() / pl.col("relevance").sum()
    )
    assert thirds["ratio"].is_between(0.75, 1.3).all()


def test_learned_budgets_track_the_planted_ones(forward):
    market, _, model, future = forward
    budgets = model.budgets().join(market.truth.travellers, on="user_id", suffix="_planted")
    several = budgets.filter(pl.col("n_bookings") >= 3)
    assert several.select(pl.corr(pl.col("price").log(), pl.col("budget").log())).item() > 0.75
    assert several.select(pl.corr(pl.col("days").log(), pl.col("days_planted").log())).item() > 0.5
    paid = future.join(budgets, on="user_id", suffix="_usual")
    assert (
        0.75
        < paid.select(pl.col("price").is_between("price_low", "price_high").mean()).item()
        < 0.85
    )


def test_shoestring_and_luxury_travellers_get_different_lists(forward):
    market, _, model, _ = forward
    prices = (
        lists(model)
        .join(market.truth.travellers, on="user_id")
        .group_by("segment")
        .agg(pl.col("price").median())
    )
    by_segment = dict(prices.rows())
    assert by_segment["luxury"] > 2.5 * by_segment["shoestring"]


def test_the_currency_does_not_matter(auto, dataset):
    cents = pl.col("price") * 100
    scaled = replace(
        dataset,
        bookings=dataset.bookings.with_columns(cents),
        catalog=dataset.catalog.with_columns(cents),
    )
    assert lists(Recommender.fit(scaled, TrainSettings()))["item_id"].equals(lists(auto)["item_id"])


def test_one_absurd_price_barely_moves_other_lists(auto, dataset):
    absurd = pl.when(pl.int_range(pl.len()) == 0).then(1e12).otherwise("price").alias("price")
    spoiled = replace(
        dataset,
        bookings=dataset.bookings.with_columns(absurd),
        catalog=dataset.catalog.with_columns(absurd),
    )
    others = Filters(exclude=[dataset.catalog["item_id"][0]])
    found = lists(Recommender.fit(spoiled, TrainSettings()), filters=others)
    assert overlap(found, lists(auto, filters=others)) > 0.93


def test_renaming_ids_leaves_the_lists_much_the_same(auto, dataset):
    users, items = pl.col("user_id").str.reverse(), pl.col("item_id").str.reverse()
    renamed = replace(
        dataset,
        bookings=dataset.bookings.with_columns(users, items),
        catalog=dataset.catalog.with_columns(items),
    )
    found = lists(Recommender.fit(renamed, TrainSettings())).with_columns(users, items)
    assert overlap(found, lists(auto)) > 0.9


def test_a_new_price_changes_the_score_without_retraining(auto):
    user, price = auto.budgets().sort("n_bookings", "user_id").select("user_id", "price").row(-1)
    item = auto.shortlist(user).item_ids[0]
    usual, dear = auto.score(user, [], [item, item], [price, 20 * price])
    assert usual > dear + 1
    assert (
        item
        not in auto.with_offers([Offer(item_id=item, price=20 * price)]).shortlist(user).item_ids
    )


def test_clicks_alone_personalise(auto, dataset):
    in_paris = dataset.catalog.filter(destination="Paris").sort("price")["item_id"]
    cheap, dear = (
        auto.shortlist(None, [Event(action="click", item_id=item) for item in items])
        for items in (in_paris[:3], in_paris[-3:])
    )
    assert cheap.fallback is None
    assert cheap.destination.count("Paris") >= 7
    assert np.median(dear.price) > 2 * np.median(cheap.price)


def test_repeats_are_weighted_for_their_own_task(fit):
    random = np.random.default_rng(0)
    users = random.integers(200, size=2000)
    items = np.where(random.random(2000) < 0.6, users % 60, random.integers(60, size=2000))
    times = [START + timedelta(hours=hour) for hour in range(2000)]
    model = fit({"user_id": users, "item_id": items, "timestamp": times})
    firsts = lists(model, k=1, filters=Filters(include_booked=True))
    assert (firsts["item_id"].cast(int) == firsts["user_id"].cast(int) % 60).mean() > 0.85


def test_what_is_booked_next_is_learned(fit):
    random = np.random.default_rng(0)
    trips = [
        (user, (first + step) % 30, START + timedelta(days=day + 40 * step))
        for user, (first, day) in enumerate(random.integers([30, 500], size=(900, 2)).tolist())
        for step in range(2)
    ]
    model = fit(pl.DataFrame(trips, ["user_id", "item_id", "timestamp"], orient="row"))
    booked = [Event(action="book", item_id="10")]
    forwards, backwards = model.score(None, booked, ["11", "9"])
    assert forwards > backwards + 1


def test_a_tiny_log_gives_sensible_lists(fit):
    catalog = {
        "item_id": ["hostel", "camp", "inn", "palace", "villa", "yacht"],
        "price": [40.0, 50.0, 60.0, 2000.0, 2500.0, 3000.0],
    }
    bookings = {
        "user_id": list("aabbcd"),
        "item_id": ["hostel", "camp", "palace", "villa", "inn", "yacht"],
    }
    model = fit(bookings, catalog)
    assert [model.shortlist(user, k=1).item_ids for user in "ab"] == [["inn"], ["yacht"]]


def test_ease_equals_its_closed_form():
    booked = np.random.default_rng(0).random((300, 33)) < 0.3
    offsets, items = np.append(0, booked.sum(axis=1).cumsum()), booked.nonzero()[1].astype(np.int32)
    gram, head = booked.T.astype(float) @ booked, np.arange(33)
    counts = together(offsets, items, head, 33)
    np.testing.assert_array_equal(counts, gram)
    inverse = np.linalg.inv(gram + np.diag(EASE_PENALTY + 1e-3 * gram.diagonal()))
    expected = np.eye(33) - inverse / inverse.diagonal()
    links = ease(counts, head, 33, most=33)
    found = np.zeros((33, 33))
    found[links.sources, links.targets] = links.values
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize("width", [0, 1, 33])
def test_link_sums_equal_a_matrix_product(width):
    random = np.random.default_rng(width)
    matrix = np.zeros((21, 21), np.float32)  # the last row and column stand for -1
    matrix[:20, :20] = random.normal(size=(20, 20)) * (random.random((20, 20)) < 0.3)
    links = Links.of(20, *matrix.nonzero(), matrix[matrix != 0])
    sources = random.integers(-1, 20, 9, np.int32)
    listed = random.integers(-1, 20, (2, width), np.int32)
    weights = random.random((9, LANES), np.float32)
    sums, peaks = np.empty((LANES, 2, width), np.float32), np.empty((2, width), np.float32)
    links.follow(np.array([0, 0, 9]), sources, weights, listed, sums, peaks)
    assert not sums[:, 0].any()
    np.testing.assert_allclose(sums[:, 1], weights.T @ matrix[sources][:, listed[1]], atol=1e-5)
    np.testing.assert_array_equal(peaks[1], matrix[sources][:, listed[1]].max(axis=0, initial=0))


def test_the_logit_recovers_planted_weights():
    random, planted = np.random.default_rng(0), np.array([[1.0, -2.0, 0.0]])
    values = random.standard_normal((3, 3000, 12), np.float32)
    picks = (np.tensordot(planted[0], values, 1) + random.gumbel(size=(3000, 12))).argmax(axis=1)
    choices = Choices(
        values.transpose(1, 2, 0),
        np.ones((3000, 1), "f"),
        np.zeros((3000, 12), "f"),
        np.eye(12, dtype="f")[picks],
    )
    parts = [Choices(*(column[half::2] for column in choices)) for half in (0, 1)]
    np.testing.assert_allclose(fit_logit(parts, 0 * planted, np.ones(3)), planted, atol=0.1)


@pytest.mark.parametrize("interplay", [0.0, 2.0])
def test_the_refiner_is_kept_only_where_it_helps(interplay):
    random = np.random.default_rng(0)
    rows = np.zeros((features.ROWS, 1200, 13), np.float32)
    rows[[0, 1, features.SUM]] = random.standard_normal((3, 1200, 13))
    hidden = interplay * rows[0] * rows[1]
    picks = (rows[features.SUM] + hidden + random.gumbel(size=(1200, 13))).argmax(axis=1)
    shortlists = Shortlists(rows, 0 * rows[0], np.eye(13, dtype="f")[picks], np.arange(1200) < 600)
    refiner = fit_refiner(
        lessons_of([shortlists], np.ones(features.ROWS, bool)), least_gain=0.01, seed=0
    )
    assert (refiner is not None) == bool(interplay)
    if refiner is not None:
        found = refiner.adjustment(rows)
        inputs = squash(
            (rows[refiner.inputs].transpose(1, 2, 0) - refiner.centres) * refiner.scales
        )
        network = np.maximum(inputs @ refiner.inner + refiner.biases, 0) @ refiner.outer
        np.testing.assert_allclose(found, network + refiner.stretch * rows[features.SUM], atol=1e-4)
        assert np.corrcoef(found.ravel(), hidden.ravel())[0, 1] > 0.7
