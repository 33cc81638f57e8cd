"""Every reason is a true statement about the log."""

import polars as pl
import pytest

from tripfit.data.messages import Event


@pytest.fixture(scope="module")
def given(auto):
    return pl.concat(auto.recommend()).with_columns(why=pl.col("reason").str.split(";").list[0])


@pytest.fixture(scope="module")
def booked(dataset):
    return dataset.bookings.join(dataset.catalog, on="item_id").select(
        "user_id", "item_id", "name", "destination"
    )


def saying(given, pattern):
    found = given.with_columns(named=pl.col("why").str.extract(pattern)).drop_nulls("named")
    assert found.height, pattern
    return found.with_row_index()


def test_a_destination_booked_before_was(given, booked):
    found = saying(given, "^In (.*), where you have booked before$")
    assert found["named"].equals(found["destination"])
    assert found.join(booked, on=["user_id", "destination"], how="anti").is_empty()


def test_a_named_trip_is_the_travellers_own_and_somebody_booked_both(given, booked):
    found = saying(given, "^Also booked by travellers who chose (.*)$")
    assert found.join(
        booked, left_on=["user_id", "named"], right_on=["user_id", "name"], how="anti"
    ).is_empty()
    pairs = booked.join(booked.select("user_id", named="name"), on="user_id")
    assert found.join(pairs, on=["item_id", "named"], how="anti").is_empty()


def test_a_price_is_called_within_budget_exactly_when_it_is(given, auto):
    found = given.join(auto.budgets(), on="user_id", suffix="_usual")
    within = found.select(pl.col("price").is_between("price_low", "price_high")).to_series()
    assert found["reason"].str.ends_with("within your usual budget").equals(within)
    assert not any("your" in reason for reason in auto.shortlist(None, explain=True).reason)


def test_the_most_booked_are_in_the_top_tenth(trained, booked):
    counts = booked.group_by("item_id").agg(pl.col("user_id").n_unique()).sort("user_id")
    found = trained("popular").shortlist(None, k=120, explain=True)
    called = {
        item
        for item, why in zip(found.item_ids, found.reason, strict=True)
        if why == "Among the most booked"
    }
    assert called
    assert called <= set(counts["item_id"].tail(12))


def test_a_click_is_not_called_a_booking(auto):
    reasons = auto.shortlist(
        None, [Event(action="click", item_id="sim-i00001")], explain=True
    ).reason
    assert any("looking" in reason for reason in reasons)
    assert not any("have booked" in reason for reason in reasons)
