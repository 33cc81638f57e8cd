"""The Python interface, used as a notebook would use it."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit

ODD_IDS = ["007", "7", "1e3", "NA", "12345678901234567890", "0", "900000000000", "h-é/1"]


@pytest.fixture(scope="module")
def hotels(agency):
    catalog = pl.read_parquet(agency.catalog)
    return catalog.filter(destination=catalog["destination"][0]).select("item_id", "price", "days")


def test_every_public_name_resolves():
    assert all(getattr(tripfit, name) for name in tripfit.__all__)
    with pytest.raises(AttributeError):
        _ = tripfit.trian


def test_the_repr_says_what_was_learned(agency):
    assert "auto" in repr(agency.model)
    assert "90 items; session ranker" in repr(agency.model)


def test_pandas_arrow_and_files_train_the_same_model(agency):
    bookings, catalog = pl.read_parquet(agency.bookings), pl.read_parquet(agency.catalog)
    expected = agency.model.recommend(k=3)
    for convert in (pl.DataFrame.to_pandas, pl.DataFrame.to_arrow):
        model = tripfit.train(bookings=convert(bookings), catalog=convert(catalog))
        assert_frame_equal(model.recommend(k=3), expected)


def test_users_may_be_named_in_any_usual_way(agency):
    users = agency.model.budgets()["user_id"].head(2)
    expected = agency.model.recommend(users.to_list())
    frames = (users.to_frame(), users.to_frame().to_pandas())
    for form in (users, tuple(users), users.to_pandas(), users.to_numpy(), *frames):
        assert_frame_equal(agency.model.recommend(form), expected)
    assert_frame_equal(agency.model.recommend(users[0]), expected.head(10))
    assert agency.model.recommend([]).columns == expected.columns
    assert expected.columns[:4] == ["user_id", "rank", "item_id", "score"]


def test_whole_numbers_name_the_ids_that_a_file_would():
    bookings = pd.DataFrame({"user_id": [1, 1, 2, 2, 3], "item_id": [10, 11, 10, 12, 11]})
    answer = tripfit.train(bookings).recommend([1, np.int64(2), 3.0], k=1, exclude=[99])
    assert answer["user_id"].to_list() == ["1", "2", "3"]
    assert answer["fallback"].is_null().all()


def test_odd_ids_stay_exact_through_the_model_file(tmp_path):
    rows = "".join(f"{user},{item}\n" for user in ODD_IDS for item in ODD_IDS if user != item)
    (tmp_path / "bookings.csv").write_text(f"user_id,item_id\n{rows}", encoding="utf-8")
    tripfit.train(tmp_path / "bookings.csv").save(tmp_path / "model")
    answer = tripfit.load(tmp_path / "model").recommend(ODD_IDS)
    assert answer["user_id"].to_list() == answer["item_id"].to_list() == ODD_IDS


def test_a_misspelt_option_suggests_the_right_one(agency):
    with pytest.raises(tripfit.SettingsError, match="Did you mean 'factors'"):
        tripfit.train(agency.bookings, factor=8)
    with pytest.raises(tripfit.SettingsError, match="Did you mean 'max_price'"):
        agency.model.recommend(maxprice=100)
    with pytest.raises(tripfit.SettingsError, match="Did you mean 'max_relevance_loss'"):
        agency.model.recommend(policy={"max_relevance_lost": 0.1})


def test_new_bookings_count_at_once_and_leave_the_model_alone(agency, hotels):
    dearest = hotels.sort("price").tail(3).with_columns(user_id=pl.lit("newcomer"))
    before = agency.model.recommend("newcomer")
    after = agency.model.recommend("newcomer", bookings=dearest)
    assert before["fallback"].is_not_null().all()
    assert after["fallback"].is_null().all()
    assert after["price"].median() > before["price"].median()
    assert agency.model.updated(dearest).budgets("newcomer")["n_bookings"].item() == 3
    assert_frame_equal(agency.model.recommend("newcomer"), before)


def test_clicks_move_a_list_towards_their_price(agency, hotels):
    def top_price(clicked):
        clicks = clicked.with_columns(action=pl.lit("click"))
        return agency.model.rank(hotels, events=clicks)["price"].head(5).median()

    by_price = hotels.sort("price")
    assert top_price(by_price.head(2)) < top_price(by_price.tail(2))


def test_a_list_may_be_ids_dicts_or_a_frame(agency, hotels):
    expected = agency.model.rank(hotels.to_dicts())
    assert expected["rank"].to_list() == list(range(1, hotels.height + 1))
    assert_frame_equal(agency.model.rank(hotels), expected)
    assert_frame_equal(agency.model.rank(hotels.to_pandas()), expected)
    assert set(agency.model.rank(["unseen", 7])["item_id"]) == {"unseen", "7"}
    assert agency.model.rank([]).is_empty()


def test_an_event_after_the_list_is_not_seen(agency, hotels):
    shown, later = (datetime(2026, 1, day, tzinfo=UTC) for day in (2, 3))
    click = {"action": "click", "item_id": hotels["item_id"][5], "timestamp": later}
    assert_frame_equal(
        agency.model.rank(hotels, [click], timestamp=shown),
        agency.model.rank(hotels, timestamp=shown),
    )


def test_the_terms_of_both_models_add_up(agency, hotels):
    ranked = agency.model.rank(hotels, explain=True)
    terms = ranked.select(pl.selectors.starts_with("term_")).sum_horizontal()
    np.testing.assert_allclose(terms, ranked["score"], atol=1e-6)

    best = agency.model.recommend(agency.model.budgets()["user_id"][0])
    explained = agency.model.explain(best["user_id"][0], best["item_id"])
    terms = explained.drop("item_id", "score").sum_horizontal()
    np.testing.assert_allclose(terms, best["score"], atol=1e-6)


def test_a_bad_item_names_its_field(agency):
    with pytest.raises(tripfit.DataError, match=r"items\[1\]\.price"):
        agency.model.rank([{"item_id": "a"}, {"item_id": "b", "price": -1}])


def test_a_policy_holds_for_a_traveller_who_asks_twice(agency):
    user = agency.model.budgets()["user_id"][0]
    wishes = pl.DataFrame({"user_id": user, "max_days": [998, 999]})
    answer = agency.model.recommend(wishes, k=4, policy={"max_per_supplier": 1})
    suppliers = answer.join(pl.read_parquet(agency.catalog), on="item_id")["supplier_id"]
    assert answer["rank"].to_list() == [1, 2, 3, 4] * 2
    assert suppliers.n_unique() == 4


def test_without_searches_rank_blends_and_says_so(agency, hotels, caplog):
    model = tripfit.train(agency.bookings, agency.catalog)
    assert "caller's order" in model.rank(hotels)["fallback"][0]
    assert model.rank_searches(agency.searches).height > 0
    assert "trained without searches" in caplog.text


def test_without_bookings_recommend_names_what_is_missing(agency):
    with pytest.raises(tripfit.DataError, match="--bookings"):
        tripfit.train(searches=agency.searches).recommend("anyone")
