"""Catalogues and cancellations that leave things out."""

from datetime import UTC, datetime

import polars as pl
import pytest

from tripfit.data.tables import BOOKINGS, conform
from tripfit.recommender.candidates import Filters

BOOKED = {"user_id": ["a", "b"], "item_id": ["x", "y"]}
STRANGER = pl.DataFrame({"user_id": ["new"]})


def listed(model, **filters):
    return pl.concat(model.recommend(STRANGER, 5, Filters(**filters)))["item_id"].to_list()


def test_bookings_supply_a_column_that_the_catalogue_lacks(fit):
    bookings, items = BOOKED | {"destination": ["Rome", "Oslo"]}, {"item_id": ["x", "y", "z"]}
    assert listed(fit(bookings, items), destination="Rome") == ["x"]
    own = items | {"destination": [None, "Rome", None]}
    assert listed(fit(bookings, own), destination="Rome") == ["y"]


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"max_price": 900}, "the catalogue has no price to filter by"),
        ({"destination": "Rome"}, "the catalogue has no destination to filter by"),
        ({"tags": ["Bech"]}, "no item has the tag 'Bech'. Did you mean 'beach'?"),
    ],
)
def test_an_empty_list_names_the_filter_that_cannot_be_met(fit, filters, cause, caplog):
    model = fit(BOOKED, {"item_id": ["x", "y"], "tags": [["Beach"], None]})
    assert listed(model, **filters) == []
    assert cause in caplog.text


def test_limits_the_wrong_way_round_are_named(fit, caplog):
    model = fit(BOOKED | {"price": [7.0, 8.0]}, {"item_id": ["x", "y"], "price": [7.0, 8.0]})
    assert listed(model, min_price=9, max_price=5) == []
    assert "min_price (9) is beyond max_price (5)" in caplog.text


def test_a_cancellation_with_no_time_undoes_a_dated_booking(fit):
    model = fit(BOOKED | {"timestamp": [datetime(2030, 1, 1, tzinfo=UTC)] * 2})
    notice = pl.DataFrame({"user_id": ["a"], "item_id": ["x"], "cancelled": [True]})
    assert model.with_bookings(conform(notice, BOOKINGS)).budgets()["n_bookings"].to_list() == [
        0,
        1,
    ]
