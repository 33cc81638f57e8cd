"""Plain impression and action tables, and Expedia's log."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data.rankings import layout_of, read_rankings
from tripfit.data.searches import join_logs, read_searches
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

PLAIN = ReadSettings()
SHOWN = """list_id,session_id,timestamp,item_id,position,price,clicked,booked,stars,device
L2,s,2024-01-01 10:05,b,0,90,0,0,4,phone
L1,s,2024-01-01 10:00,a,30,50,0,1,3,phone
L2,s,2024-01-01 10:05,a,1,55,0,0,3,phone
L1,s,2024-01-01 10:00,b,10,95,0,0,4,phone
"""
EXPEDIA = """srch_id,date_time,prop_id,position,price_usd,srch_length_of_stay,srch_booking_window,\
random_bool,prop_review_score,click_bool,gross_bookings_usd,booking_bool
1,2013-06-03 15:38:19,32,1,99.5,4,12,1,NULL,1,410.2,1
1,2013-06-03 15:38:19,31,7,144.9,4,12,1,3.5,0,NULL,0
"""


def at(minute):
    return datetime(2024, 1, 1, 10, minute, tzinfo=UTC)


def frame(text):
    return pl.read_csv(text.encode())


def test_interleaved_rows_become_lists_in_time_order_with_dense_positions(file):
    log = read_searches(file(SHOWN), PLAIN)
    assert log.lists.select("list_id", "length", "device").rows() == [
        ("L1", 2, "phone"),
        ("L2", 2, "phone"),
    ]
    columns = ["item_id", "position", "input_position", "clicked", "stars"]
    assert log.impressions.select(columns).rows() == [
        ("b", 1, 1, False, 4),
        ("a", 2, 2, True, 3),
        ("b", 1, 1, False, 4),
        ("a", 2, 2, False, 3),
    ]
    assert log.actions.select("action", "item_id", "list_id", "timestamp", "price").rows() == [
        ("book", "a", "L1", at(0), 50),
        ("click", "a", "L1", at(0), 50),
    ]


def test_both_positions_are_kept_and_rows_follow_the_callers():
    shown = frame("list_id,item_id,position,input_position\nL,a,1,9\nL,b,3,2\nL,c,2,5")
    log = read_searches(shown, PLAIN)
    rows = log.impressions.select("item_id", "position", "input_position").rows()
    assert rows == [("b", 3, 1), ("c", 2, 2), ("a", 1, 3)]
    assert not log.lists["labelled"].item()


@pytest.mark.parametrize("names_its_list", [True, False])
def test_a_click_in_both_tables_is_one_action_at_its_own_time(names_its_list):
    actions = frame("session_id,timestamp,action,item_id,list_id\ns,2024-01-01 10:06,Click,a,L1")
    log = read_searches([frame(SHOWN), actions if names_its_list else actions[:, :-1]], PLAIN)
    clicks = log.actions.filter(action="click")
    assert clicks.select("list_id", "timestamp").rows() == [("L1", at(6))]


def test_a_booking_is_not_history_before_the_click_that_led_to_it():
    actions = frame("session_id,timestamp,action,item_id\ns,2024-01-01 10:06,click,a")
    log = read_searches([frame(SHOWN), actions], PLAIN)
    assert log.actions["timestamp"].to_list() == [at(6), at(6)]


def test_actions_label_impressions_that_have_no_labels(caplog):
    actions = frame(
        "session_id,timestamp,action,item_id,event_id\n"
        "s,2024-01-01 10:06,click,b,e1\ns,2024-01-01 10:07,click,b,e1\n"
        "other,2024-01-01 10:06,click,b,e2\ns,2024-01-01 10:08,scroll,,e3"
    )
    log = read_searches([actions, frame(SHOWN).drop("clicked", "booked")], PLAIN)
    assert log.impressions["clicked"].to_list() == [False, False, True, False]
    assert log.lists["labelled"].all()
    assert log.actions.height == 2
    for notice in ("1 action repeating an event_id", "led to 1 action", "1 row whose action ('scr"):
        assert notice in caplog.text


@pytest.mark.parametrize("logged", ["2024-01-01 09:59", "2024-01-01 10:00"])
@pytest.mark.parametrize("list_id", ["L1", None])
def test_a_list_precedes_its_click_whatever_the_clocks_say(logged, list_id):
    click = {"session_id": "s", "action": "click", "item_id": "a", "list_id": list_id}
    actions = pl.DataFrame([click | {"timestamp": logged}])
    log = read_searches([frame(SHOWN).with_columns(step=5), actions], PLAIN)
    assert log.actions.select("list_id", "timestamp", "step").rows() == [("L1", at(0), 5)] * 2


def test_without_timestamps_a_click_ties_with_its_list_and_so_follows_it():
    log = read_searches(frame(SHOWN).drop("timestamp", "session_id"), PLAIN)
    assert log.lists["session_id"].n_unique() == 2
    assert set(log.actions.select("timestamp", "step").rows()) == {(None, None)}


def test_blank_means_unclicked_where_only_clicks_are_marked():
    log = read_searches(frame("list_id,item_id,clicked\n1,a,x\n1,b,\n2,a,"), PLAIN)
    assert log.lists["labelled"].to_list() == [True, True]
    log = read_searches(frame("list_id,item_id,clicked\n1,a,1\n1,b,0\n2,a,"), PLAIN)
    assert log.lists["labelled"].to_list() == [True, False]


@pytest.mark.parametrize("filler", [None, 0])
def test_a_column_filled_only_on_clicked_rows_is_no_attribute(filler, caplog):
    row = pl.int_range(100)
    shown = pl.select(list_id=row // 5, item_id=row % 5, clicked=row % 7 == 0, stars=row % 3)
    shown = shown.with_columns(paid=pl.when("clicked").then(row + 1).otherwise(filler))
    log = read_searches(shown, PLAIN)
    assert "stars" in log.impressions.columns
    assert "paid" not in log.impressions.columns + log.lists.columns
    assert "'paid' is filled in only on clicked rows" in caplog.text


def test_a_margin_known_only_once_booked_is_an_outcome_too():
    log = read_searches(frame(SHOWN).with_columns(margin=pl.when(booked=1).then(9)), PLAIN)
    assert log.impressions["margin"].count() == 0


def test_impressions_may_have_an_attribute_named_action():
    assert read_searches(frame(SHOWN).with_columns(action=pl.lit("sale")), PLAIN).lists.height == 2


def test_an_item_shown_twice_in_a_list_keeps_its_best_position_and_its_click(caplog):
    log = read_searches(frame("list_id,item_id,position,clicked\nL,a,3,1\nL,b,2,0\nL,a,1,0"), PLAIN)
    assert log.impressions.select("item_id", "clicked").rows() == [("a", True), ("b", False)]
    assert "Skipped 1 impression" in caplog.text


def test_a_list_id_that_two_sessions_share_is_refused():
    with pytest.raises(DataError, match="'1' has rows of session_id 's' and of 't'"):
        read_searches(frame("list_id,session_id,item_id\n1,s,a\n1,t,b"), PLAIN)


def test_clicks_without_lists_name_what_is_missing():
    with pytest.raises(DataError, match="no file holds the lists"):
        read_searches(frame("session_id,timestamp,action,item_id\ns,2024-01-01,click,a"), PLAIN)


def test_a_null_user_joins_no_visitors():
    log = read_searches(frame("list_id,item_id,user_id\n1,a,NULL\n2,a,NA"), PLAIN)
    assert log.lists["user_id"].to_list() == [None, "NA"]


def test_single_impressions_keep_their_slots():
    shown = frame("item_id,position,click,pscore\na,3,0,0.5\na,3,0,0.5\nb,1,1,0.25")
    with pytest.raises(DataError, match='--column propensity="pscore"'):
        read_searches(shown, PLAIN)
    log = read_searches(shown, ReadSettings(columns={"clicked": "click", "propensity": "pscore"}))
    rows = log.impressions.select("position", "propensity", "clicked").rows()
    assert sorted(rows) == [(1, 0.25, True), (3, 0.5, False), (3, 0.5, False)]
    assert log.lists.height == 3


def test_expedias_position_is_neither_an_input_nor_the_row_order(file):
    log = read_searches(file(EXPEDIA), PLAIN)
    columns = ["item_id", "position", "input_position", "days", "booked", "prop_review_score"]
    assert log.impressions.select(columns).rows() == [
        ("31", 2, None, 4, False, 3.5),
        ("32", 1, None, 4, True, None),
    ]
    assert log.lists.select("randomised", "nightly", "check_in").row(0) == (1, 1, date(2013, 6, 15))
    assert "gross_bookings_usd" not in log.impressions.columns


def test_expedia_needs_no_outcomes_to_be_ranked():
    log = read_searches(
        frame(EXPEDIA).drop("position", "^.*(click|bookings|booking)_.*[ld]$"), PLAIN
    )
    assert log.impressions["item_id"].to_list() == ["31", "32"]
    assert not log.lists["labelled"].item()


def test_partitions_read_alone_join_to_the_whole():
    shown = frame(SHOWN).with_columns(stars=pl.Series([4, 3, 4, 5]))
    parts = [read_searches(part, PLAIN) for part in shown.partition_by("list_id")]
    joined, whole = join_logs(parts), read_searches(shown, PLAIN)
    for table in ("lists", "impressions", "actions"):
        assert_frame_equal(getattr(joined, table), getattr(whole, table))


def test_the_log_before_a_moment_does_not_know_later_bookings():
    actions = frame(
        "session_id,timestamp,action,item_id\ns,2024-01-01 10:01,click,a\ns,2024-01-01 10:09,book,a"
    )
    log = read_searches([frame(SHOWN), actions], PLAIN)
    earlier = log.before(at(3))
    assert earlier.impressions.select("clicked", "booked").rows() == [(0, 0), (1, 0)]
    assert earlier.actions["action"].to_list() == ["click"]
    second = pl.col("list_id") == "L2"
    assert (log.select(second).actions.height, log.select_sessions(second).actions.height) == (2, 0)


def test_a_table_is_recognised_by_its_header(file):
    assert layout_of(file(SHOWN), PLAIN) == "searches"
    assert layout_of(file("user_id,item_id\nu,a"), PLAIN) == "bookings"
    assert read_rankings(file("User ID,item_id,score\nu,a,-1"), PLAIN).rows() == [("u", "a", -1)]
    with pytest.raises(DataError, match="no column rank or score"):
        read_rankings(file("user_id,item_id\nu,a"), PLAIN)
