"""What the ranker learns from planted preferences, and what it must not."""

import logging
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.ranker.logs import START, changed, click, fit, read, request, shown
from tripfit import metrics
from tripfit.data.messages import Event
from tripfit.data.tables import BOOKINGS, CATALOG, conform
from tripfit.ranker.timeline import pack_event

CHEAP = -2 * pl.col("price").log()


def scores(ranker, *items, history=b"", **fields):
    return ranker.score_list(request(*items, **fields), history, None).score


def unordered(*tables):
    """The same log from a site that has no order of its own."""
    searches = read(*tables)
    return changed(searches, impressions=pl.lit(None, pl.Int32).alias("input_position"))


@pytest.fixture(scope="module")
def thrifty():
    return click(shown(), CHEAP)


@pytest.fixture(scope="module")
def by_price(thrifty):
    return fit(thrifty)


def test_a_price_preference_is_recovered_for_hotels_never_seen(by_price):
    listed = [{"item_id": f"new-{price}", "price": price} for price in (300, 150, 100, 50)]
    found = by_price.score_list(request(*listed), b"", None)
    assert found.score.argmax() == 3
    assert found.is_new.all()


def test_a_missing_price_is_not_a_low_one(by_price):
    listed = [
        {"item_id": "dear", "price": 200},
        {"item_id": "?"},
        {"item_id": "cheap", "price": 40},
    ]
    dear, unknown, cheap = scores(by_price, *listed)
    assert dear < unknown < cheap - 0.5


def test_the_currency_changes_no_score(dataset, ranker):
    cents = pl.col("price") * 100
    searches = changed(dataset.searches, impressions=cents, actions=cents)
    other = fit(
        searches,
        dataset.bookings.with_columns(cents),
        dataset.catalog.with_columns(cents),
        trees=30,
    )
    np.testing.assert_array_equal(
        other.score_searches(searches, None)["score"],
        ranker.score_searches(dataset.searches, None)["score"],
    )


def test_one_huge_price_barely_moves_other_lists(thrifty, by_price):
    typo = thrifty.with_columns(thrifty["price"].clone().scatter(7, 1e12))
    test = read(click(shown(100, seed=5), CHEAP))
    a, b = (ranker.score_searches(test, None)["score"] for ranker in (by_price, fit(typo)))
    assert np.corrcoef(a, b)[0, 1] > 0.98


def test_numbers_and_categories_are_features_wherever_they_are_given():
    table, random = shown(1500), np.random.default_rng(1)
    table = table.with_columns(
        pl.Series("metres_to_beach", np.exp(random.normal(6, 1, table.height))),
        pl.Series("view", random.choice(["sea", "yard", "street"], table.height)),
    )
    catalog = pl.DataFrame(
        {"item_id": [f"hotel-{n}" for n in range(60)], "stars": np.arange(60) % 5 + 1.0}
    )
    catalog = conform(
        pl.concat([catalog, pl.DataFrame({"item_id": ["one", "five"], "stars": [1.0, 5.0]})]),
        CATALOG,
    )
    utility = (
        -pl.col("metres_to_beach").log() + 2 * (pl.col("view") == "sea") + pl.col("item") % 5 / 2
    )
    ranker = fit(unordered(click(table, utility)), catalog=catalog)

    def gap(name, worse, better):
        items = [
            {"item_id": f"new-{n}", "attributes": {name: v}} for n, v in enumerate((worse, better))
        ]
        return np.diff(scores(ranker, *items))[0]

    assert gap("metres_to_beach", 2000, 100) > 1
    assert gap("Metres to beach", "2000", "100") == gap("metres_to_beach", 2000, 100)
    assert gap("metres_to_beach", None, 100) > 0.5
    assert gap("view", "yard", "sea") > 1
    assert gap("view", "never seen", "sea") > 1
    assert gap("stars", 1, 5) > 0.5
    assert np.diff(scores(ranker, "one", "five"))[0] == pytest.approx(gap("stars", 1, 5))


def test_the_context_can_turn_a_preference_round():
    table = shown(2000).with_columns(
        trip=pl.Series(["work", "holiday"]).gather(np.arange(16_000) // 8 % 2)
    )
    ranker = fit(
        unordered(click(table, pl.when(pl.col("trip") == "work").then(-CHEAP).otherwise(CHEAP)))
    )
    listed = [{"item_id": "cheap", "price": 50}, {"item_id": "dear", "price": 200}]
    assert scores(ranker, *listed, context={"trip": "work"}).argmax() == 1
    assert scores(ranker, *listed, context={"trip": "holiday"}).argmax() == 0


@pytest.mark.parametrize("blank", [None, 0.0])
def test_a_column_filled_only_on_clicks_is_not_read(thrifty, blank, caplog):
    table = thrifty.with_columns(revenue=pl.when("clicked").then("price").otherwise(blank))
    with caplog.at_level(logging.WARNING, "tripfit"):
        assert "revenue" not in fit(table).importances()
    assert "'revenue'" in caplog.text


def test_bookings_count_for_more_than_clicks():
    table = shown(600, 2, 2).with_columns(pl.lit(100.0).alias("price"))
    table = click(table, pl.lit(0)).with_columns(
        booked=pl.col("clicked") & (pl.col("item_id") == "hotel-1")
    )
    found = fit(unordered(table)).score_list(request("hotel-0", "hotel-1"), b"", None)
    assert found.score[1] > found.score[0] + 0.5
    assert found.booking_probability[1] > 3 * found.booking_probability[0]


def test_lists_too_recent_for_bookings_are_not_counted_as_unbooked():
    early = pl.col("timestamp") < START + timedelta(hours=600)
    table = click(shown(1800, 4), pl.lit(0)).with_columns(
        booked=pl.col("clicked") & early & (pl.col("position") % 2 == 0)
    )
    found = fit(changed(read(table), lists=early.alias("settled"))).score_searches(
        read(table), None
    )
    assert found["booking_probability"].sum() / found["relevance"].sum() == pytest.approx(
        0.5, abs=0.13
    )


def test_item_rates_grow_surer_with_showings_and_forget_the_distant_past():
    table = shown(900, 4, 4).with_columns(timestamp=START + (pl.col("timestamp") - START) * 24)
    favourite = pl.when(pl.col("timestamp") < START + timedelta(days=600)).then(0).otherwise(1)
    ranker = fit(unordered(click(table, 2 * (pl.col("item") == favourite))))
    found = ranker.score_list(request("hotel-0", "hotel-1", "new"), b"", None)
    assert found.score[1] > found.score[0]
    assert found.is_new.tolist() == [False, False, True]
    assert found.uncertainty[:2].max() < found.uncertainty[2] / 2


def travellers(lists=900):
    """A list for each traveller, whose number's parity is their kind."""
    table = shown(lists).with_columns(user_id=pl.col("session_id").str.replace("session", "user"))
    return table, pl.col("user_id").str.slice(5).cast(int) % 2


def earlier_bookings(items_of_kind, price_of_kind, users=900):
    random = np.random.default_rng(2)
    rows = [
        {
            "user_id": f"user-{user}",
            "item_id": f"hotel-{item}",
            "price": price_of_kind[user % 2] * random.uniform(0.8, 1.25),
        }
        for user in range(users)
        for item in random.choice(items_of_kind[user % 2], 4, replace=False)
    ]
    return conform(pl.DataFrame(rows).with_columns(timestamp=START - timedelta(days=90)), BOOKINGS)


def test_a_budget_from_bookings_or_from_clicks_reaches_the_ranker():
    table, kind = travellers()
    bookings = earlier_bookings([range(100, 200)] * 2, [55, 180])
    ranker = fit(unordered(click(table, CHEAP * (1 - 2 * kind))), bookings)
    listed = [{"item_id": "cheap", "price": 55}, {"item_id": "dear", "price": 180}]
    assert [scores(ranker, *listed, user_id=f"user-{n}").argmax() for n in (0, 1)] == [0, 1]

    for best, price in enumerate((50.0, 200.0)):
        history = pack_event(Event(action="click", session_id="live", item_id="other", price=price))
        assert scores(ranker, *listed, history=history).argmax() == best
        assert (ranker.session_budget(None, history, None)["price"] > 100) == best
        new = conform(pl.DataFrame({"user_id": "new", "item_id": "x", "price": price}), BOOKINGS)
        assert scores(ranker.with_bookings(new), *listed, user_id="new").argmax() == best


@pytest.mark.parametrize("stamp", [START - timedelta(days=90), START, None])
def test_a_cancelled_booking_leaves_the_ranker(stamp):
    bookings = earlier_bookings([range(100, 200)] * 2, [55, 180], users=20)
    ranker = fit(click(shown(60), CHEAP), bookings)
    own = bookings.filter(user_id="user-0")
    notices = own.with_columns(
        timestamp=pl.lit(stamp, BOOKINGS["timestamp"]), price=None, cancelled=True
    ).cast(BOOKINGS)
    before, stranger = (ranker.session_budget(user, b"", None) for user in ("user-0", "stranger"))
    assert before != stranger

    def budget_after(news, user="user-0"):
        return ranker.with_bookings(news).session_budget(user, b"", None)

    assert budget_after(notices) == stranger
    assert budget_after(notices[:1]) not in (before, stranger)
    assert budget_after(notices.with_columns(user_id=pl.lit("user-1"))) == before
    assert budget_after(own.with_columns(user_id=pl.lit("new"), cancelled=True), "new") == stranger


def test_a_taste_from_bookings_reaches_the_ranker():
    table, kind = travellers()
    bookings = earlier_bookings([range(0, 60, 2), range(1, 60, 2)], [100, 100])
    ranker = fit(unordered(click(table, 3 * (pl.col("item") % 2 == kind))), bookings)
    for user in (0, 1):
        found = scores(ranker, *(f"hotel-{n}" for n in range(60)), user_id=f"user-{user}")
        assert found[user::2].mean() > found[1 - user :: 2].mean() + 1


@pytest.mark.parametrize(
    "stamp", [pl.col("timestamp"), pl.col("timestamp").dt.truncate("1d"), None]
)
def test_the_booking_that_a_list_led_to_does_not_leak_into_it(stamp):
    table = click(
        travellers()[0].with_columns(item_id=pl.format("hotel-{}", pl.int_range(7200) % 1801)),
        pl.lit(0),
    )
    bookings = conform(table.filter("clicked").with_columns(timestamp=stamp), BOOKINGS)
    ranker = fit(unordered(table.with_columns(booked="clicked")), bookings)
    # Clicks are random, so an honest ranker gives an item no credit for having been booked.
    last = bookings.row(-1, named=True)
    listed = [{"item_id": item, "price": last["price"]} for item in ("other", last["item_id"])]
    assert abs(np.diff(scores(ranker, *listed, user_id=last["user_id"]))[0]) < 0.5


def test_click_probabilities_are_calibrated_on_new_visitors(market, ranker):
    test = market.searches(sessions=1200)
    found, clicked = ranker.score_searches(test, None), test.impressions["clicked"].to_numpy()
    chance = found["click_probability"].to_numpy()
    assert not ranker.given_click
    assert chance.mean() == pytest.approx(clicked.mean(), rel=0.15)
    assert metrics.calibration_error(clicked, chance) < 0.01
    assert metrics.log_loss(clicked, chance) < 0.9 * metrics.log_loss(
        clicked, chance * 0 + clicked.mean()
    )
    ordered = found.with_columns(list=test.list_rows).sort("list", "score")
    assert ordered.select(pl.col("relevance").diff().over("list").min()).item() >= 0


def test_a_log_of_clicked_lists_gives_probabilities_given_a_click(by_price):
    test = read(click(shown(200, seed=9), CHEAP))
    assert by_price.given_click
    assert by_price.score_searches(test, None)["click_probability"].sum() == pytest.approx(
        200, rel=0.1
    )


@pytest.mark.parametrize(("seconds", "teaches"), [(30, True), (-30, False)])
def test_a_view_teaches_the_list_before_it_and_not_the_one_after(seconds, teaches):
    table = shown(600, items=3000)
    table = click(table.with_columns(stars=np.random.default_rng(0).random(table.height)), 0.0)
    views = table.filter(pl.col("stars") > 0.8).select(
        "session_id",
        "item_id",
        timestamp=pl.col("timestamp") + timedelta(seconds=seconds),
        action=pl.lit("view"),
    )
    listed = [{"item_id": str(n), "price": 100, "attributes": {"stars": n}} for n in (0.5, 0.9)]
    plain, starred = fit(unordered(table, views)).score_list(request(*listed), b"", None).score
    assert (starred > plain + 0.4) == teaches
