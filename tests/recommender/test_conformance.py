"""What every model must do, whatever its mathematics."""

from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from tripfit.data.messages import Event, Offer
from tripfit.data.tables import Dataset
from tripfit.errors import DataError, SettingsError
from tripfit.kernels.threads import limit_threads
from tripfit.model.file import read_model, write_model
from tripfit.recommender.candidates import Filters
from tripfit.recommender.recommender import Inquiry, Recommender
from tripfit.settings import TrainSettings

LATER = datetime(2026, 3, 1, tzinfo=UTC)
ITEMS = [f"sim-i{number:05d}" for number in range(120)]


def lists(model, users=None, **options):
    queries = None if users is None else pl.DataFrame({"user_id": users})
    return pl.concat(model.recommend(queries, **options))


def test_everyone_gets_k_distinct_unbooked_items_best_first(model, dataset):
    found = lists(model)
    each = found.group_by("user_id").agg(
        distinct=pl.col("item_id").n_unique(),
        ranked=(pl.col("rank") == pl.int_range(1, 11)).all(),
        falling=((pl.col("score").diff() <= 0) & (pl.col("relevance").diff() <= 0)).all(),
    )
    assert each.height == dataset.bookings["user_id"].n_unique()
    assert (each["distinct"] == 10).all()
    assert (each["ranked"] & each["falling"]).all()
    assert found["score"].is_finite().all()
    assert found["reason"].null_count() == 0
    assert found.join(dataset.bookings, on=["user_id", "item_id"]).is_empty()


def test_a_batch_equals_single_requests(model):
    found = lists(model)
    for user in model.user_ids[::97]:
        own, alone = found.filter(user_id=user), model.shortlist(user, explain=True)
        assert alone.item_ids == own["item_id"].to_list()
        assert alone.score.tolist() == own["score"].to_list()
        assert alone.reason == own["reason"].to_list()
        assert alone.price == own["price"].to_list()


def test_visitors_who_ask_together_get_what_each_would_alone(model, dataset):
    first, second, third = model.user_ids[:3]
    clicks = [Event(action="click", item_id=item) for item in ITEMS[:3]]
    inquiries = [
        Inquiry(first, [], Filters(max_days=7)),
        Inquiry(second, clicks, Filters(destination=dataset.catalog["destination"][0])),
        Inquiry(third, [], Filters(max_price=0)),
        Inquiry(None, clicks[1:], Filters()),
        Inquiry("stranger", [], Filters(max_price=900)),
    ]
    together = model.shortlists(inquiries, 5, explain=True)
    assert [bool(found.item_ids) for found in together] == [True, True, False, True, True]
    for (user, events, filters), found in zip(inquiries, together, strict=True):
        np.testing.assert_equal(found, model.shortlist(user, events, 5, filters, explain=True))


def test_the_list_is_the_top_of_all_scores(model, dataset):
    on_sale = dataset.catalog.filter("available")["item_id"].to_list()
    for user in [*model.user_ids[::150], "stranger"]:
        best = np.sort(model.score(user, [], on_sale))[::-1][:10]
        found = model.shortlist(user, filters=Filters(include_booked=True))
        np.testing.assert_allclose(found.score, best, atol=1e-5)


def test_explanations_add_up_to_the_score(model):
    user = model.user_ids[3]
    found = model.shortlist(user, explain=True)
    explained = model.explain(user, [*found.item_ids, "never-seen"])
    totals = explained.drop("item_id", "score").sum_horizontal()
    np.testing.assert_allclose(totals, explained["score"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(totals[:-1], found.score, rtol=0, atol=1e-6)
    np.testing.assert_allclose(
        [sum(terms.values()) for terms in found.terms], found.score, atol=1e-9
    )


def test_strangers_get_a_marked_list_and_change_nothing(model):
    known = model.user_ids[0]
    before = lists(model, [known])
    found = lists(model, ["stranger", known])
    assert found["fallback"].to_list() == ["popular"] * 10 + [None] * 10
    assert np.isfinite(model.score("stranger", [], ["never-seen"], [500.0], [7.0])).all()
    assert "stranger" not in model.user_ids
    assert_frame_equal(lists(model, [known]), before)


@pytest.fixture(scope="session")
def dated(model, departures):
    return model.with_catalog(departures)


@settings(max_examples=20)
@given(
    filters=st.builds(
        Filters,
        destination=st.sampled_from([None, None, "Bali", "Paris", "Atlantis"]),
        tags=st.sampled_from([(), (), ("beach",)]),
        min_price=st.none() | st.floats(0, 900, width=32),
        max_price=st.none() | st.floats(200, 4000, width=32),
        max_days=st.none() | st.integers(1, 15),
        depart_from=st.none() | st.dates(date(2029, 12, 1), date(2030, 3, 5)),
        depart_to=st.none() | st.dates(date(2030, 1, 20), date(2030, 4, 1)),
        only=st.none() | st.just(ITEMS[::2]) | st.lists(st.sampled_from(ITEMS)),
        exclude=st.lists(st.sampled_from(ITEMS)),
        include_booked=st.booleans(),
        today=st.sampled_from([date(2029, 1, 1), date(2030, 1, 2)]),
    ),
    user=st.sampled_from(["sim-t00004", "stranger"]),
    k=st.sampled_from([1, 10, 500]),
)
def test_no_filter_leaks_and_lists_are_as_long_as_they_can_be(
    dated, departures, dataset, filters, user, k
):
    booked = dataset.bookings.filter(user_id=user)["item_id"].to_list()
    column = pl.col
    conditions = [
        (True, lambda _: column("available")),
        (filters.today, lambda day: column("start_date") >= day),
        (filters.destination, lambda place: column("destination") == place),
        (filters.tags or None, lambda tags: column("tags").list.contains(tags[0])),
        (filters.min_price, lambda price: column("price") >= price),
        (filters.max_price, lambda price: column("price") <= price),
        (filters.max_days, lambda days: column("days") <= days),
        (filters.depart_from, lambda day: column("start_date") >= day),
        (filters.depart_to, lambda day: column("start_date") <= day),
        (filters.only, lambda ids: column("item_id").is_in(ids)),
        (filters.exclude, lambda ids: ~column("item_id").is_in(ids)),
        (None if filters.include_booked else booked, lambda ids: ~column("item_id").is_in(ids)),
    ]
    passing = departures.filter(test(value) for value, test in conditions if value is not None)
    cheapest = passing.sort("price", "start_date", nulls_last=True).unique("item_id", keep="first")
    found = lists(dated, [user], k=k, filters=filters)
    assert found.height == found["item_id"].n_unique() == min(k, cheapest.height)
    keys = ["item_id", "price", "days", "start_date"]
    assert found.join(cheapest, on=keys, how="anti", nulls_equal=True).is_empty()


def test_each_query_has_its_own_limits_and_an_empty_list_stops_nothing(dated, caplog):
    users = dated.user_ids[:4]
    queries = pl.DataFrame(
        {
            "user_id": users,
            "destination": ["bali", None, "Atlantis", None],
            "max_price": [None, 600.0, None, None],
            "max_days": [9.0, None, None, 4.0],
        }
    )
    found = pl.concat(dated.recommend(queries, filters=Filters(today=date(2029, 1, 1))))
    assert (
        found["user_id"].unique(maintain_order=True).to_list() == users.gather([0, 1, 3]).to_list()
    )
    assert "1 of 4 travellers got no list" in caplog.text
    for user, *limits in queries.rows():
        own = Filters(today=date(2029, 1, 1), **dict(zip(queries.columns[1:], limits, strict=True)))
        assert (
            dated.shortlist(user, filters=own).item_ids
            == found.filter(user_id=user)["item_id"].to_list()
        )


def test_past_departures_are_gone_and_the_notice_says_so(dated, caplog):
    assert lists(dated, ["stranger"], filters=Filters(today=date(2031, 1, 1))).is_empty()
    assert "every departure is in the past" in caplog.text


def test_scores_survive_saving(model, tmp_path):
    write_model(model, tmp_path / "model")
    assert_frame_equal(
        lists(read_model(tmp_path / "model", Recommender)), lists(model), check_exact=True
    )


def test_threads_and_row_order_change_nothing(model, name, dataset):
    shuffled = replace(
        dataset,
        bookings=dataset.bookings.sample(fraction=1, shuffle=True, seed=3),
        catalog=dataset.catalog.reverse(),
    )
    with limit_threads(4):
        again = lists(Recommender.fit(shuffled, TrainSettings(model=name)))
    with limit_threads(1):
        assert_frame_equal(again, lists(model), check_exact=True)


def test_a_new_booking_counts_at_once_and_equals_folding_in_the_whole_history(model, dataset):
    user = model.user_ids[5]
    own, favourite = dataset.bookings.filter(user_id=user), model.shortlist(user).item_ids[0]
    extra = own.head(1).with_columns(
        item_id=pl.lit(favourite), timestamp=LATER, booking_id=pl.lit("b")
    )
    twin = pl.concat([own, extra]).with_columns(user_id=pl.lit("twin"))
    view = model.with_bookings(pl.concat([extra, twin]))
    price, days = extra.select("price", "days").row(0)
    event = Event(
        action="book", item_id=favourite, timestamp=LATER, booking_id="b", price=price, days=days
    )
    added = view.shortlist(user)
    assert favourite not in added.item_ids
    for other in (
        view.shortlist("twin"),
        model.shortlist(user, [event]),
        view.shortlist(user, [event]),
    ):
        assert (other.item_ids, other.fallback) == (added.item_ids, None)
        np.testing.assert_allclose(other.score, added.score, atol=1e-6)
    assert view.scorer is model.scorer
    assert model.shortlist(user).item_ids[0] == favourite


def test_offers_reprice_sell_out_and_add(model, dataset):
    user = model.user_ids[7]
    first, second, *_ = before = model.shortlist(user).item_ids
    view = model.with_offers([Offer(item_id=first, available=False)]).with_offers(
        [Offer(item_id=second, price=3.0, supplier_id="s"), Offer(item_id="new", price=4.0)]
    )
    assert first not in view.shortlist(user, k=500).item_ids
    cheap = view.shortlist(user, filters=Filters(max_price=5))
    assert sorted(zip(cheap.price, cheap.item_ids, cheap.supplier_id, cheap.is_new, strict=True))[
        0
    ][:3] == (3.0, second, "s")
    assert cheap.is_new[cheap.item_ids.index("new")]
    undone = view.with_offers(
        [Offer(item_id=first), Offer(item_id=second), Offer(item_id="new", available=False)]
    )
    assert undone.shortlist(user).item_ids == model.shortlist(user).item_ids == before


def test_patched_prices_equal_a_new_catalogue(model, dataset):
    model.shortlist(None)
    halved = dataset.catalog.with_columns(price=pl.col("price") / (1 + pl.int_range(pl.len()) % 2))
    offers = [
        Offer(item_id=item, price=price) for item, price in halved.select("item_id", "price").rows()
    ]
    assert_frame_equal(lists(model.with_offers(offers)), lists(model.with_catalog(halved)))


def test_items_that_the_catalogue_lacks_are_never_listed(model, dataset):
    today = dataset.catalog.filter("available").head(7).select("item_id", "price")
    found = lists(model.with_catalog(today), ["stranger"])
    assert sorted(found["item_id"]) == sorted(today["item_id"])
    assert found["name"].null_count() == 0


def test_similar_items_obey_filters_and_can_be_cheaper(model, dataset):
    item, price, place = (
        dataset.catalog.sort("price").select("item_id", "price", "destination").row(70)
    )
    alike = model.similar(item, 5)
    assert item not in alike["item_id"]
    assert (alike["destination"] == place).mean() > 0.5
    cheaper = model.similar(item, 5, Filters(destination="Paris"), cheaper=True)
    assert cheaper.height == 5
    assert ((cheaper["price"] < price) & (cheaper["destination"] == "Paris")).all()
    with pytest.raises(DataError, match="no item 'nothing'"):
        model.similar("nothing")


@pytest.mark.parametrize(
    "bookings",
    [
        {"user_id": ["0"], "item_id": ["h-é/1"]},
        {"user_id": ["0"] * 3, "item_id": ["007", "7", "h-é/1"], "price": [5.0] * 3},
        {"user_id": ["0", "900000000000"] * 5, "item_id": ["007", "7", "7", "1e3", "NA"] * 2},
        {
            "user_id": ["0", "1"],
            "item_id": ["7", "7"],
            "timestamp": [LATER, None],
            "price": [0.0, None],
        },
    ],
)
def test_tiny_logs_give_finite_lists_with_exact_ids(fit, name, bookings):
    model = fit(bookings, model=name)
    found = lists(model, filters=Filters(include_booked=True))
    assert set(found["user_id"]) == set(bookings["user_id"])
    assert set(found["item_id"]) == set(bookings["item_id"])
    assert found.select(pl.col("score", "relevance").is_finite().all()).row(0) == (True, True)
    assert not np.isnan(model.budgets().drop("user_id").fill_null(0).to_numpy()).any()


def test_bad_requests_are_refused(auto):
    with pytest.raises(SettingsError, match="at least 1"):
        auto.shortlist(None, k=0)
    with pytest.raises(SettingsError, match="max_price"):
        Filters(max_price=float("nan"))
    with pytest.raises(SettingsError, match="takes a list"):
        Filters(exclude="h1")
    with pytest.raises(DataError, match="no bookings"):
        Recommender.fit(Dataset(), TrainSettings())
