"""What a notebook passes is understood, or refused with a remedy."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit

TINY = pl.DataFrame({"user_id": ["a", "a", "b"], "item_id": ["x", "y", "x"]})


@pytest.fixture(scope="module")
def traveller(agency):
    return agency.model.budgets()["user_id"][0]


def test_a_traveller_named_twice_gets_one_list(agency, traveller, caplog):
    answer = agency.model.recommend([traveller, f" {traveller} "])
    assert_frame_equal(answer, agency.model.recommend(traveller))
    assert "Skipped 1 repeat" in caplog.text


def test_a_table_of_users_may_be_named_by_text(agency, traveller, tmp_path, caplog):
    (tmp_path / "users.csv").write_text(f"user_id,Budget\n{traveller},500\n")
    answer = agency.model.recommend(str(tmp_path / "users.csv"))
    assert_frame_equal(answer, agency.model.recommend(traveller))
    assert '--column max_price="Budget"' in caplog.text


@pytest.mark.parametrize(
    "users", [[None], [np.nan], [pd.NA], [""], {"user_id": ["a"]}, [{"user_id": "a"}]]
)
def test_what_is_no_id_is_not_taken_for_a_stranger(agency, users):
    with pytest.raises(tripfit.DataError, match=r"\bid\b"):
        agency.model.recommend(users)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2.5}, "Give a whole number"),
        ({"depart_from": "01.03.2030"}, "Write a day as"),
        ({"max_price": -1}, r"^max_price is -1.0. Give a number that is 0 or more.$"),
    ],
)
def test_a_wrong_option_is_refused_with_its_remedy(agency, options, message):
    with pytest.raises(tripfit.SettingsError, match=message):
        agency.model.recommend("a", **options)


def test_a_day_may_be_any_kind_of_time():
    catalog = pl.DataFrame({"item_id": ["x", "y"], "start_date": ["2090-01-01", "2090-06-01"]})
    model = tripfit.train(TINY, catalog)
    for day in (date(2090, 3, 1), pd.Timestamp("2090-03-01"), np.datetime64("2090-03-01")):
        assert model.recommend("new", depart_from=day)["item_id"].to_list() == ["y"]


def test_limits_on_departure_say_when_they_cannot_apply(caplog):
    tripfit.train(TINY).recommend("new", depart_from="2090-01-01")
    assert "No item has a start_date" in caplog.text


def test_similar_leaves_out_columns_that_the_catalogue_lacks():
    assert tripfit.train(TINY).similar("x").columns == ["rank", "item_id", "score"]


def test_settings_may_be_numpy_numbers():
    assert tripfit.train(TINY, seed=np.int64(3)).settings.seed == 3


def test_a_misspelt_choice_suggests_the_nearest():
    with pytest.raises(tripfit.SettingsError, match=r"one of auto, popular.* mean 'gcpmf'"):
        tripfit.train(TINY, model="GcPMF")
    with pytest.raises(tripfit.SettingsError, match="mean 'gcpmf'"):
        tripfit.evaluate(TINY, models=["gcmpf"])


def test_rank_takes_numpy_values_and_times_without_an_offset(agency):
    def ranked(ids, number, time):
        items = [*ids, {"item_id": "c", "attributes": {"stars": number, "pool": np.nan}}]
        events = [{"action": "click", "item_id": ids[1], "timestamp": time}]
        return agency.model.rank(items, events, context={"adults": number})

    expected = ranked(["1", "2"], 4, datetime(2030, 1, 1, tzinfo=UTC))
    for time in (pd.Timestamp("2030-01-01"), "2030-01-01T00:00:00"):
        assert_frame_equal(ranked(np.array([1, 2]), np.int64(4), time), expected)
    assert agency.model.rank(["1"], events=None).height == 1


def test_a_misspelt_field_suggests_the_nearest(agency):
    with pytest.raises(tripfit.DataError, match=r"no field 'prize'\. Did you mean 'price'"):
        agency.model.rank([{"item_id": "a", "prize": 3}])


def test_lists_that_keep_their_order_are_counted(agency, caplog):
    lists = pl.DataFrame({"list_id": [1, 2], "item_id": "x", "sort": ["default", None]})
    agency.model.rank_searches(lists)
    assert "Kept the order of 1 list with a value in `sort`" in caplog.text
