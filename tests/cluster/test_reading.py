"""Logs that are regrouped on the workers are the logs that one machine reads."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.cluster import job as job_module
from tripfit.cluster.bookings import table_of
from tripfit.cluster.job import connect
from tripfit.cluster.reading import read_logs
from tripfit.data.dataset import read_dataset
from tripfit.data.searches import join_logs
from tripfit.data.tables import stack
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

NOON = datetime(2025, 6, 1, 12)


@pytest.fixture
def both(address, tmp_path):
    """Read on the cluster and here, require the same tables, and return the cluster's parts."""

    def read(bookings=None, catalog=None, searches=None, **options):
        sources, settings = (bookings, catalog, searches), ReadSettings(**options)
        with connect(address, tmp_path) as job:
            logs = read_logs(job, *sources, settings)
            booked = logs.bookings and [table_of(hand) for hand in logs.bookings.parts]
            shown = logs.searches and [part.load() for part in logs.searches.parts]
        alone = read_dataset(*sources, settings)
        assert logs.reading == alone.reading(settings)
        if bookings:
            assert_frame_equal(stack(booked), alone.bookings, check_row_order=False)
            assert_frame_equal(logs.catalog, alone.catalog)
        for name in ("lists", "impressions", "actions") if searches else ():
            assert_frame_equal(getattr(join_logs(shown), name), getattr(alone.searches, name))
        return booked, shown

    return read


@pytest.fixture
def parquet(tmp_path, monkeypatch, address):
    """Write small tables, which the cluster is to read three rows at a time."""
    monkeypatch.setattr(job_module, "MOST_ROWS", 3)

    def write(name, **columns):
        pl.DataFrame(columns).write_parquet(path := tmp_path / f"{name}.parquet")
        return path

    return write


def test_parts_hold_whole_visitors_with_their_bookings(both, files):
    booked, shown = both(*files)
    assert len(shown) > 2
    assert max(part.impressions.height for part in shown) < 20_000
    users = [
        pl.concat([bookings["user_id"], log.lists["user_id"], log.actions["user_id"]]).unique()
        for bookings, log in zip(booked, shown, strict=True)
    ]
    assert pl.concat(users).drop_nulls().is_unique().all()
    assert pl.concat(log.actions["session_id"].unique() for log in shown).is_unique().all()


def test_shared_sessions_and_late_bookings_keep_their_visitors_together(both, parquet):
    sessions = ["home", "home", "office", "office", "guest", "phone", *"abcdef"]
    users = ["ann", "bob", "bob", "cy", None, "dee", *"ABCDEF"]
    lists = parquet(
        "lists",
        list_id=[f"list{n}" for n in range(12)],
        session_id=sessions,
        user_id=users,
        timestamp=[NOON + timedelta(minutes=n) for n in range(12)],
        item_id=["rome"] * 12,
        position=[1] * 12,
        clicked=[True] * 12,
    )
    actions = parquet(
        "actions",
        event_id=["1", "2", "3", "1"],
        session_id=["phone", None, None, "phone"],
        user_id=[None, None, "cy", None],
        list_id=["list4", "list0", None, "list4"],
        timestamp=[NOON + timedelta(days=2)] * 4,
        action=["book"] * 4,
        item_id=["rome"] * 4,
    )
    _, shown = both(searches=[lists, actions])
    groups = [set(log.lists["session_id"]) for log in shown]
    assert any({"home", "office"} <= group for group in groups)
    assert any({"guest", "phone"} <= group for group in groups)
    assert sum(map(bool, groups)) > 2


def test_a_booking_counts_once_across_files_and_its_loss_is_told(both, parquet, caplog):
    first = parquet(
        "may",
        booking_id=["1", "2", "3", "4"],
        Customer=["ann", "bob", "cy", "dee"],
        item_id=["rome", "rome", "oslo", "oslo"],
        price=[900.0, 400.0, 700.0, 1500.0],
        party_size=[2, 1, 1, 2],
    )
    second = parquet(
        "june",
        booking_id=["1", "3"],
        Customer=["ann", None],
        item_id=["rome", None],
        price=[900.0, None],
        party_size=[2, None],
        cancelled=[False, True],
    )
    booked, _ = both([first, second], columns={"user_id": "Customer"}, price_basis="total")
    assert sorted(stack(booked)["price"]) == [400, 450, 750]
    assert sum("1 cancelled booking" in message for message in caplog.messages) == 2  # each reading


@pytest.mark.parametrize("name", ["trivago", "expedia"])
def test_the_two_hotel_layouts(both, real_data, tmp_path, name):
    (source,) = (real_data / name).glob("train.*")
    rows = pl.read_csv(source, infer_schema=False, n_rows=15_000)
    rows.sample(fraction=1, shuffle=True, seed=0).write_parquet(path := tmp_path / "log.parquet")
    assert len(both(searches=path)[1]) > 1


def test_a_bad_value_is_placed_in_its_own_file(both, parquet):
    prices = ["10"] * 7 + ["ten"]
    path = parquet("bad", user_id=list("abcdefgh"), item_id=["rome"] * 8, price=prices)
    with pytest.raises(DataError, match=r"bad.parquet, row 8, column 'price'"):
        both(path)


def test_currencies_must_agree_between_tasks(both, parquet):
    currencies = ["EUR"] * 3 + ["USD"] * 3
    path = parquet(
        "mix", user_id=list("abcdef"), item_id=["x"] * 6, price=[9] * 6, currency=currencies
    )
    with pytest.raises(DataError, match="mix currencies"):
        both(path)


def test_only_parquet_is_taken(both, tmp_path):
    (path := tmp_path / "bookings.csv").write_text("user_id,item_id\nann,rome\n")
    with pytest.raises(DataError, match=r"from Parquet files, and .*bookings.csv is not one"):
        both(path)
