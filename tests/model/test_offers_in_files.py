"""Ranking a file chooses among suppliers' offers as ranking one list does."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit
from tripfit.data.searches import read_searches
from tripfit.market.choice import RowChoice
from tripfit.market.policy import Policy

POLICIES = [
    {},
    {"max_offer_markup": 0.05},
    {"max_offer_markup": 0.25, "commission": 0.1, "bookings_per_click": 0.5},
    {"max_offer_markup": 0.1, "max_relevance_loss": 0.1, "max_per_supplier": 2},
]
TERMS = ("item_id", "price", "margin", "bid", "supplier_id", "available")


@pytest.fixture(scope="module", params=["ranker", "blend"])
def model(request, agency):
    if request.param == "ranker":
        return agency.model
    return tripfit.train(agency.bookings, agency.catalog, model="popular")


@pytest.fixture(scope="module")
def offers():
    """Lists of a few hotels, with ties, gaps and sold-out rows."""
    rng, rows = np.random.default_rng(0), 40 * 12

    def some(*values):
        return [values[index] for index in rng.integers(len(values), size=rows)]

    return pl.DataFrame(
        {
            "list_id": [f"list {row // 12:02}" for row in range(rows)],
            "position": np.arange(rows) % 12 + 1,
            "item_id": some(*(f"sim-i0000{number}" for number in range(1, 7))),
            "price": some(500.0, 500.0, 510.0, 525.0, 600.0, 900.0, None),
            "margin": some(10.0, 55.0, 90.0, None),
            "bid": some(0.5, 3.0, None),
            "supplier_id": some(*"abcd"),
            "available": some(True, None, None, False),
        }
    )


@pytest.mark.parametrize("policy", POLICIES)
def test_a_file_gets_the_items_offers_and_scores_of_single_lists(model, offers, policy):
    ranked = model.rank_searches(offers.sample(fraction=1, shuffle=True, seed=0), policy=policy)
    columns = ["rank", "item_id", "score", "price", "supplier_id"]
    for (list_id,), rows in offers.group_by("list_id"):
        alone = model.rank(rows.select(TERMS), policy=policy)
        assert_frame_equal(ranked.filter(list_id=list_id).select(columns), alone.select(columns))


def test_a_sold_out_row_sways_no_other_score(model, offers):
    rows = offers.unique(["list_id", "item_id"], keep="first", maintain_order=True)
    rows = rows.with_columns(
        available=pl.when(list_id="list 00").then(False).otherwise("available")
    )
    ranked = model.rank_searches(rows)
    assert ranked.columns == ["list_id", "rank", "item_id", "score"]
    assert_frame_equal(
        ranked, model.rank_searches(rows.filter(pl.col("available").fill_null(True)))
    )
    assert model.rank_searches(rows.with_columns(available=False)).is_empty()


@pytest.mark.parametrize("choice", [None, RowChoice(Policy())])
@pytest.mark.parametrize("available", [True, False])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_booking_on_any_offer_stays_with_the_item(agency, choice, available, row):
    rows = pl.DataFrame({"item_id": list("aaab"), "price": [900, 300, 500, 400]}).with_columns(
        list_id=pl.lit("l"),
        position=pl.int_range(4),
        clicked=False,
        booked=pl.int_range(4) == row,
        available=(pl.int_range(4) != row) | available,
    )
    log = read_searches(rows, agency.model.reading, choice)
    labels = log.impressions.select("item_id", "position", "clicked", "booked")
    assert labels.rows() == [("a", 1, True, True), ("b", 2, False, False)]
    assert sorted(log.actions["action"]) == ["book", "click"]


def test_a_click_on_a_sold_out_row_still_counts_for_the_next_list(agency):
    items = [f"sim-i0000{number}" for number in range(1, 5)]
    page = pl.DataFrame({"item_id": items, "position": range(4), "session_id": "s"})
    first = page.with_columns(list_id=pl.lit("1"), step=1, available=pl.col("position") != 2)
    second = page.with_columns(list_id=pl.lit("2"), step=2)

    def scores(clicked):
        log = pl.concat([first.with_columns(clicked=clicked), second], how="diagonal")
        return agency.model.rank_searches(log).filter(list_id="2")

    assert not scores(pl.col("position") == 2).equals(scores(False))
