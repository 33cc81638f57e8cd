"""Bookings and cancellations that arrive after training."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit

BOOKINGS = pl.DataFrame(
    {
        "user_id": ["a", "a", "b", "b"],
        "item_id": ["x", "y", "x", "z"],
        "price": [100.0, 400.0, 100.0, 150.0],
        "booking_id": ["1", "2", "3", "4"],
        "currency": "EUR",
    }
)
NEW = pl.DataFrame({"user_id": ["new"], "item_id": ["x"]})


@pytest.fixture(scope="module")
def model():
    return tripfit.train(BOOKINGS)


@pytest.mark.parametrize("blanks", [{}, {"user_id": None, "item_id": None}])
def test_a_cancellation_needs_only_the_booking_id(model, blanks, caplog):
    cancellations = pl.DataFrame({"booking_id": ["2", "9"], "cancelled": True, **blanks})
    updated = model.updated(cancellations)
    assert updated.budgets(["a", "b"])["n_bookings"].to_list() == [1, 2]
    assert "y" in updated.recommend("a")["item_id"]
    assert "Skipped 1 cancellation of a booking_id that the model does not have" in caplog.text


def test_prices_in_another_currency_do_not_move_a_budget(model, caplog):
    in_yen = model.updated(NEW.with_columns(price=16_000, currency=pl.lit("JPY")))
    assert_frame_equal(in_yen.budgets("new"), model.updated(NEW).budgets("new"))
    assert "1 amount in JPY as unknown" in caplog.text


def test_totals_for_a_party_are_noticed_and_can_be_divided(model, caplog):
    alone = model.recommend("new", bookings=NEW.with_columns(price=100, party_size=4))
    assert not caplog.text
    family = NEW.with_columns(price=400, party_size=4)
    assert_frame_equal(model.recommend("new", bookings=family, price_basis="total"), alone)
    model.updated(family)
    assert "--price-basis total" in caplog.text


def test_the_ranker_does_not_take_a_cancellation_for_a_booking(agency):
    items = pl.read_parquet(agency.catalog)["item_id"].head(10)
    booked = NEW.with_columns(item_id=pl.lit(items[0]), price=9_000)

    def scores(model):
        return model.rank(items, user_id="new")["score"].to_list()

    assert scores(agency.model.updated(booked)) != scores(agency.model)
    assert scores(agency.model.updated(booked.with_columns(cancelled=True))) == scores(agency.model)
