"""The log as training reads it."""

import gzip
import logging
import shutil
from pathlib import Path

import polars as pl
import pytest
from msgspec.structs import replace
from polars.testing import assert_frame_equal

from tests.service.helpers import at, event, rank, recommend
from tripfit.data.log_reader import is_service_log, read_service_log
from tripfit.data.searches import read_searches
from tripfit.errors import DataError
from tripfit.market.policy import Policy
from tripfit.settings import ReadSettings


def marked(log, label):
    return set(
        read_service_log(log).searches.impressions.filter(label)["list_id", "item_id"].rows()
    )


def test_clicks_join_the_list_they_name_or_the_last_that_showed_the_item(engine, items, log):
    first, second, _ = (rank(engine, part).list_id for part in (items, items, items[5:]))
    engine.record(
        [event("click", items[0], list_id=first), event("click", items[1], session_id="s")]
    )
    assert marked(log, "clicked") == {(first, items[0].item_id), (second, items[1].item_id)}


def test_recent_lists_do_not_count_as_unclicked_or_unbooked(engine, items, log, clock):
    for name, wait in (("old", {"days": 8}), ("recent", {"hours": 1}), ("last", {})):
        rank(engine, items[:1], name)
        clock.advance(**wait)
    searches = read_service_log(log).searches
    assert searches.lists["labelled", "settled"].rows() == [
        (True, True),
        (True, False),
        (False, False),
    ]
    assert searches.impressions["clicked", "booked"].rows() == [
        (False, False),
        (False, None),
        (None, None),
    ]


def test_a_late_booking_joins_its_list_though_another_host_took_it(start, items, tmp_path, clock):
    hosts = [tmp_path / "a", tmp_path / "b"]
    list_id = rank(start(log=hosts[0]), items, user_id="u").list_id
    clock.advance(days=3)
    start(log=hosts[1]).record([event("book", items[2], list_id=list_id, booking_id="b")])
    assert marked(hosts, "booked") == {(list_id, items[2].item_id)}
    assert read_service_log(hosts).bookings["user_id", "booking_id"].rows() == [("u", "b")]


@pytest.mark.parametrize("named", [{"booking_id": "b"}, {}])
def test_a_cancellation_undoes_the_booking_but_not_the_click(engine, items, log, named):
    list_id = rank(engine, items, user_id="u").list_id
    engine.record([event("book", items[2], list_id=list_id, **named)])
    engine.record([event("cancel", **named or {"user_id": "u", "item_id": items[2].item_id})])
    assert marked(log, "booked") == set()
    assert marked(log, "clicked") == {(list_id, items[2].item_id)}
    assert read_service_log(log).bookings["cancelled"].to_list() == [True]
    assert engine.budget("u").n_bookings == 0


def test_retries_are_read_once_and_counted(engine, items, log, caplog):
    for _ in range(3):
        engine.record([event("click", items[0], session_id="s", event_id="e")])
    with caplog.at_level(logging.INFO, "tripfit"):
        assert read_service_log([log, log]).searches.actions.height == 1
    assert "2 repeats" in caplog.text


def test_recommendations_are_logged_and_can_be_clicked(engine, log):
    answer = recommend(engine, user_id="u", destination="Lisbon", k=4)
    engine.record([event("click", item_id=answer.items[1].item_id, list_id=answer.list_id)])
    searches = read_service_log(log).searches
    assert searches.lists["user_id", "destination", "length"].rows() == [("u", "Lisbon", 4)]
    assert searches.impressions.filter("clicked")["position"].to_list() == [2]


def test_attributes_become_typed_columns_and_cannot_pose_as_labels(engine, items, log):
    own = [{"Stars": 4.0, "zone": 7.0, "pool": True, "clicked": True}, {"zone": "north"}, None]
    described = [replace(item, attributes=it) for item, it in zip(items, own, strict=False)]
    rank(engine, described, context={"device": "phone", "destination": 12.0, "arm": "mine"})
    searches = read_service_log(log).searches
    assert searches.impressions["stars", "zone", "pool", "clicked"].rows() == [
        (4.0, "7", 1.0, None),
        (None, "north", None, None),
        (None, None, None, None),
    ]
    assert searches.lists["device", "destination", "arm"].rows() == [("phone", "12", None)]


def test_rotated_and_compressed_files_read_as_one_log(start, items, log):
    engine = start(log_megabytes=0.003)
    served = [rank(engine, items, str(number)).list_id for number in range(12)]
    whole = read_searches(log, ReadSettings())
    assert whole.lists["list_id"].to_list() == served
    files = sorted(log.glob("*.jsonl"))
    assert len(files) > 3
    assert all(map(is_service_log, [log, *files]))
    assert_frame_equal(
        read_service_log(files[::-1]).searches.lists, read_service_log(log).searches.lists
    )

    Path(f"{files[0]}.gz").write_bytes(gzip.compress(files[0].read_bytes()))
    files[0].unlink()
    assert_frame_equal(read_searches(log, ReadSettings()).impressions, whole.impressions)


def test_a_damaged_line_is_skipped_and_reported(engine, items, log, caplog):
    served = [rank(engine, items, timestamp=at(number)).list_id for number in range(3)]
    (file,) = log.glob("*.jsonl")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([*lines[:2], b"\xff" + lines[2][40:], lines[3]]))
    assert read_service_log(log).searches.lists["list_id"].to_list() == served[::2]
    assert "damaged record" in caplog.text


def test_a_newer_format_is_refused_with_the_remedy(engine, log):
    (file,) = log.glob("*.jsonl")
    file.write_bytes(file.read_bytes().replace(b'"format":1', b'"format":2'))
    with pytest.raises(DataError, match="Upgrade"):
        read_service_log(log)


def test_a_log_of_format_1_still_reads_and_restarts(start, log, clock, caplog):
    """The fixture is from the simulated market. It must never be made again."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1" / "service-log", log)
    logged = read_service_log(log)
    lists, impressions = logged.searches.lists, logged.searches.impressions
    assert (lists.height, impressions.height, logged.searches.actions.height) == (9, 183, 22)
    assert logged.searches.deals[-1].shares == {"plain": 0.5, "explore": 0.5}
    assert impressions["propensity"].min() < 1
    assert logged.bookings["cancelled"].sum() == 1
    assert not caplog.records

    clock.now = lists["timestamp"].max()
    engine = start()
    assert (
        lists["session_id"]
        .drop_nulls()
        .is_in([key[1:] for key in engine.state.sessions.folders])
        .all()
    )
    assert "sim-i00000" not in [item.item_id for item in recommend(engine, k=500).items]
    kept = logged.bookings.filter(~pl.col("cancelled"))["user_id"][0]
    assert engine.budget(kept).n_bookings > start(log=log.parent / "empty").budget(kept).n_bookings


def test_the_log_says_which_lists_a_policy_steered(start, items, log):
    backwards = [replace(item, margin=10.0**place) for place, item in enumerate(items)]
    alike = [replace(item, margin=0.0) for item in items]
    rank(start(), backwards, "plain")
    engine = start(policy=Policy(max_relevance_loss=0.5))
    rank(engine, backwards, "moved")
    rank(engine, alike, "unmoved")
    lists = read_service_log(log).searches.lists
    steered = dict(lists["session_id", "steered"].rows())
    assert steered == {"plain": None, "moved": True, "unmoved": False}
