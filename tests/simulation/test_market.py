"""The past logs show what was planted, and are well formed."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data import tables
from tripfit.data.simulated import is_simulated
from tripfit.errors import SettingsError
from tripfit.simulation import Market, shapes
from tripfit.simulation import market as market_module


@pytest.fixture(scope="module")
def market():
    return Market(seed=1)


@pytest.fixture(scope="module")
def log(market):
    return market.log(12_000)


def test_the_seed_alone_decides_the_past(market):
    again = Market(seed=1)
    list(again.visits(5))
    again.add_items(3)
    assert_frame_equal(again.bookings(), market.bookings())
    assert_frame_equal(again.searches(200).impressions, market.searches(200).impressions)
    assert not Market(seed=2).bookings().equals(market.bookings())


def test_the_committed_settings_are_unchanged():
    """Comparisons of models on this market hold only while it stays as it is."""
    dataset = Market(300, 120).dataset(400)
    found = (
        dataset.bookings.height,
        dataset.bookings["price"].sum(),
        dataset.searches.impressions.height,
        dataset.searches.impressions["clicked"].sum(),
    )
    # Floating-point functions differ in the last bit between processors.
    assert found == pytest.approx((1234, 964943, 17527, 463), rel=0.002)


def test_tables_are_canonical(market, log):
    searches = log.searches
    for table, schema in (
        (market.catalog(), tables.CATALOG),
        (market.bookings(), tables.BOOKINGS),
        (searches.lists, tables.LISTS),
        (searches.impressions, tables.IMPRESSIONS),
        (searches.actions, tables.ACTIONS),
    ):
        assert_frame_equal(table, tables.conform(table, schema))
    assert searches.lists["timestamp"].is_sorted()
    per_list = searches.impressions.group_by("list_id", maintain_order=True).agg(
        length=pl.len().cast(pl.Int32),
        distinct=pl.col("item_id").is_unique().all(),
        dense=(pl.col("position").sort() == pl.col("input_position")).all(),
    )
    assert_frame_equal(per_list["list_id", "length"], searches.lists["list_id", "length"])
    assert per_list["distinct"].all()
    assert per_list["dense"].all()


def test_the_catalogue_spans_the_stated_range_and_never_expires():
    catalog = Market(10, 5_000).catalog()
    assert (catalog["price"].min(), catalog["price"].max()) == (50, 10_000)
    assert (catalog["days"].min(), catalog["days"].max()) == (1, 20)
    assert catalog["start_date"].is_null().all()
    assert catalog.select(pl.col("name").str.contains(pl.col("destination")).all()).item()
    assert catalog["name"].is_unique().all()
    assert 0.02 < 1 - catalog["available"].mean() < 0.06


def test_it_says_that_it_is_simulated(market):
    assert is_simulated(market.bookings()["item_id"])
    assert not is_simulated(pl.Series(["sim-card", "hotel-7"]))
    assert not is_simulated(pl.Series([], dtype=pl.String))


def test_bookings_follow_planted_budgets_and_tastes(market):
    bookings = market.bookings().join(market.truth.travellers, on="user_id", suffix="_planted")
    assert bookings.select(pl.corr(pl.col("price").log(), pl.col("budget").log())).item() > 0.7
    assert bookings.select(pl.corr("days", "days_planted")).item() > 0.5
    tagged = bookings.join(market.catalog()["item_id", "tags"], on="item_id")
    share = tagged.group_by(keen=pl.col("taste_beach") > 0.4).agg(
        pl.col("tags").list.contains("beach").mean()
    )
    others, keen = share.sort("keen")["tags"]
    assert keen > 2 * others


def test_there_are_repeats_price_changes_and_seasons(market):
    bookings = market.bookings().join(market.catalog()["item_id", "destination"], on="item_id")
    assert 0.05 < 1 - bookings.n_unique(["user_id", "item_id"]) / bookings.height < 0.3
    assert bookings.n_unique(["item_id", "price"]) > 5 * bookings["item_id"].n_unique()
    month = bookings.filter(destination="Crete")["start_date"].dt.month()
    assert month.is_between(6, 8).sum() > 1.5 * month.is_in([12, 1, 2]).sum()


def test_shuffled_lists_reveal_the_planted_examination(market, log):
    shuffled = log.searches.impressions.with_columns(log.truth["relevance"]).join(
        log.searches.lists.filter("randomised"), on="list_id", how="semi"
    )
    curve = shuffled.group_by("position").agg(pl.sum("clicked") / pl.sum("relevance"))
    found = curve.sort("position")["clicked"].to_numpy()
    np.testing.assert_allclose(found[:12], market.truth.examination[:12], atol=0.15)


def test_the_callers_order_is_only_partly_informative(log):
    shown = log.searches.impressions.with_columns(log.truth["relevance"])
    assert -0.3 < shown.select(pl.corr("input_position", "relevance")).item() < -0.03


def test_inverse_propensities_count_every_position_once(log):
    unsorted = log.searches.lists.filter(pl.col("sort").is_null())
    shown = log.searches.impressions.join(unsorted["list_id", "length"], on="list_id")
    covered = (1 / shown["propensity"]).sum() / shown["length"].sum()
    assert covered == pytest.approx(1, abs=0.06)


def test_what_is_booked_in_a_session_is_among_the_bookings(market):
    dataset = market.dataset(2_000)
    searches = dataset.searches
    booked = searches.impressions.filter("booked")
    actions = searches.actions.filter(action="book")
    assert booked["clicked"].all()
    assert booked.join(actions, on=["list_id", "item_id", "price"]).height == booked.height > 100
    key = ["user_id", "item_id", "timestamp", "price"]
    assert actions.join(dataset.bookings, on=key).height == booked.height
    assert dataset.bookings["booking_id"].is_unique().all()


def test_parts_hold_whole_visitors(market, monkeypatch):
    monkeypatch.setattr(market_module, "SESSIONS_A_PART", 300)
    parts = [part.searches for part in market.log_parts(1_000)]
    assert len(parts) == 4
    for column in ("user_id", "session_id"):
        owners = pl.concat(part.actions[column].drop_nulls().unique() for part in parts)
        assert owners.is_unique().all()
    whole = market.log(1_000)
    assert whole.searches.lists["session_id"].n_unique() == 1_000
    assert (
        whole.searches.impressions["list_id"]
        .unique(maintain_order=True)
        .equals(whole.searches.lists["list_id"])
    )
    assert_frame_equal(
        whole.truth["list_id", "item_id"], whole.searches.impressions["list_id", "item_id"]
    )


def test_the_smallest_market_works():
    assert Market(1, 10).dataset(1).searches.lists.height >= 1


@pytest.mark.parametrize("sizes", [{"travellers": 0}, {"items": 3}, {"seed": -1}, {"items": 10**9}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(SettingsError, match=f"Choose {next(iter(sizes))} from"):
        Market(**sizes)


def test_the_tour_papers_shape():
    counts = shapes.paper_bookings(3).bookings.group_by("user_id", "item_id").len()
    assert counts.height == 34_007
    for column, size in (("user_id", 5_724), ("item_id", 1_384)):
        degrees = counts[column].value_counts()["count"]
        assert (len(degrees), degrees.min()) == (size, 4)
    assert 0.5 < (counts["len"] == 1).mean() < 1


def test_the_large_shape_scales():
    bookings = shapes.large_bookings(0.01).bookings
    assert bookings.n_unique(["user_id", "item_id"]) == 50_000
    assert (bookings["user_id"].n_unique(), bookings["item_id"].n_unique()) == (5_000, 500)
