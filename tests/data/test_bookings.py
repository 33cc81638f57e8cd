"""Each booking counts once, at a price that can be compared with the catalogue's."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tripfit.data.bookings import read_bookings
from tripfit.data.catalog import read_catalog
from tripfit.data.dataset import read_dataset, with_bookings
from tripfit.data.live_bookings import merge_live
from tripfit.data.tables import BOOKINGS, conform
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

PLAIN = ReadSettings()
HEADER = "booking_id,user_id,item_id,timestamp,price,cancelled\n"
CATALOG = pl.DataFrame({"item_id": ["a", "b"], "price": [500.0, 80.0]})


def stays(basis):
    """Sixty bookings of parties of 1 to 4 for 2 to 6 days, priced as the catalogue × ``basis``."""
    number = pl.int_range(60)
    rows = pl.select(
        user_id=number,
        item_id=pl.when(number < 30).then(pl.lit("a")).otherwise(pl.lit("b")),
        party_size=number % 4 + 1,
        days=number % 5 + 2,
    )
    return rows.join(CATALOG, on="item_id").with_columns(pl.col("price") * basis)


def test_importing_a_booking_twice_changes_nothing_and_is_counted(file, caplog):
    text = HEADER + "B1,u,a,2024-01-01,100,no\nB2,u,a,2024-05-01,140,no\n"
    bookings = read_bookings([file(text, "may.csv"), file(text, "june.csv")], PLAIN)
    assert sorted(bookings["price"]) == [100, 140]
    assert "skipped 2 rows repeating a booking exactly" in caplog.text


def test_two_stays_without_ids_both_count(file):
    assert read_bookings(file("user_id,item_id,price\nu,a,5\nu,a,5\n"), PLAIN).height == 2


@pytest.mark.parametrize("undo", ["B1,u,a,2024-02-01,-100,yes", "B1,,,,,yes"])
def test_any_cancelled_row_cancels_its_booking(file, caplog, undo):
    path = file(f"{HEADER}{undo}\nB1,u,a,2024-01-01,100,no\nB2,u,a,2024-01-01,90,\nB3,,a,,,no\n")
    assert read_bookings(path, PLAIN)["booking_id"].to_list() == ["B2"]
    assert "Left out 1 cancelled booking" in caplog.text
    assert "Skipped 1 row without user_id" in caplog.text
    kept = read_bookings(path, PLAIN, keep_cancelled=True).filter("cancelled")
    assert kept.select("booking_id", "user_id").rows() == [("B1", "u")]


@pytest.mark.parametrize(
    ("rows_are", "expected"),
    [
        ("passengers", ("a", 200, 2)),
        ("components", ("b", 400, None)),
        ("amendments", ("b", 300, None)),
    ],
)
def test_rows_of_one_booking_that_disagree_need_a_meaning(file, rows_are, expected):
    path = file(HEADER + "B1,u,b,2024-01-09,300,no\nB1,u,a,2024-01-01,100,no\n")
    with pytest.raises(DataError, match=r"'B1' disagree on item_id, timestamp, price.*--booking-r"):
        read_bookings(path, PLAIN)
    bookings = read_bookings(path, ReadSettings(booking_rows=rows_are))
    assert bookings.select("item_id", "price", "party_size").rows() == [expected]


def test_components_at_one_price_are_told_apart_by_any_column(file):
    path = file("booking_id,user_id,item_id,price,leg\nB1,u,a,100,out\nB1,u,a,100,back\n")
    assert read_bookings(path, ReadSettings(booking_rows="components"))["price"].item() == 200


def test_amendments_without_an_order_are_refused(file):
    path = file(HEADER + "B1,u,a,,100,no\nB1,u,a,,120,no\n")
    with pytest.raises(DataError, match="need a timestamp"):
        read_bookings(path, ReadSettings(booking_rows="amendments"))


@pytest.mark.parametrize(
    ("paid_is_times", "stated"),
    [
        (pl.col("party_size"), "total"),
        (pl.col("days"), "total"),
        (pl.col("party_size") * pl.col("days"), "total"),
        (1 / pl.col("days"), "nightly"),
    ],
    ids=["per person", "per night", "per person and night", "per stay"],
)
def test_paid_prices_are_put_on_the_catalogues_basis(paid_is_times, stated):
    with pytest.raises(DataError, match="--price-basis"):
        read_dataset(stays(paid_is_times), CATALOG, None, PLAIN)
    settings = ReadSettings(price_basis=stated)
    dataset = read_dataset(stays(paid_is_times), CATALOG, None, settings)
    assert set(dataset.bookings["price"].round(6)) == {500, 80}
    one_more = stays(paid_is_times).filter(pl.col("user_id") == 7)
    assert read_bookings(one_more, dataset.reading(settings))["price"].item() == pytest.approx(500)


def test_a_family_of_four_is_not_rich_even_without_a_catalogue():
    bookings = stays(pl.col("party_size"))
    with pytest.raises(DataError, match="--price-basis"):
        read_dataset(bookings, None, None, PLAIN)
    catalog = read_dataset(bookings, None, None, ReadSettings(price_basis="total")).catalog
    assert catalog["price"].to_list() == [500, 80]


def test_totals_that_cannot_be_divided_are_refused():
    bookings = stays(pl.col("party_size")).drop("party_size", "days")
    with pytest.raises(DataError, match="whole multiples"):
        read_dataset(bookings, CATALOG, None, PLAIN)
    with pytest.raises(DataError, match="no party_size"):
        read_dataset(bookings, CATALOG, None, ReadSettings(price_basis="total"))


def test_a_total_without_its_party_is_unknown(caplog):
    bookings = stays(pl.col("party_size")).with_columns(pl.col("party_size").replace(4, None))
    read = read_dataset(bookings, CATALOG, None, ReadSettings(price_basis="total")).bookings
    assert set(read["price"]) == {500, 80, None}
    assert "15 bookings counts as unknown" in caplog.text


def test_ordinary_price_changes_raise_no_question():
    season = np.random.default_rng(0).lognormal(0, 0.3, 60)
    bookings = stays(pl.Series(season))
    assert read_dataset(bookings, CATALOG, None, PLAIN).bookings["price"].equals(bookings["price"])


def test_an_item_has_a_row_and_a_price_per_departure(file):
    path = file("item_id,start_date,price\na,2025-07-01,900\na,2025-05-01,700\na,2025-05-01,700\n")
    rows = read_catalog(path, PLAIN).select("start_date", "price").rows()
    assert rows == [(date(2025, 5, 1), 700), (date(2025, 7, 1), 900)]


@pytest.mark.parametrize(("choice", "price"), [("lowest", 700), ("highest", 900)])
def test_one_departure_at_two_prices_needs_a_choice(file, choice, price):
    path = file("item_id,price,tags\na,900,x|y\na,,y\na,700,x\n")
    with pytest.raises(DataError, match=r"'a' at both 700 and 900.*--duplicate-prices"):
        read_catalog(path, PLAIN)
    assert read_catalog(path, ReadSettings(duplicate_prices=choice))["price"].item() == price


def test_retired_items_stay_in_the_bookings_and_out_of_the_catalogue():
    dataset = read_dataset(stays(1), CATALOG.head(1), None, PLAIN)
    assert dataset.catalog_given
    assert (dataset.catalog["item_id"].to_list(), dataset.bookings.height) == (["a"], 60)


def test_without_a_catalogue_recent_bookings_describe_the_items():
    days = pl.date_range(date(2024, 1, 1), date(2024, 4, 9), eager=True)
    bookings = pl.DataFrame(
        {
            "user_id": "u",
            "item_id": "a",
            "timestamp": days,
            "price": [100] * 70 + [150] * 30,
            "name": ["Old"] * 10 + ["New"] * 10 + [None] * 80,
            "tags": "sea, sun",
        }
    )
    dataset = read_dataset(bookings, None, None, PLAIN)
    described = ["name", "price", "tags"]
    assert dataset.catalog.select(described).rows() == [("New", 150, ["sea", "sun"])]
    earlier = with_bookings(dataset, dataset.bookings.head(10))
    assert earlier.catalog.select(described).rows() == [("Old", 100, ["sea", "sun"])]


def test_a_booking_in_both_the_table_and_the_service_log_counts_once():
    day = datetime(2024, 1, 1, tzinfo=UTC)

    def table(*rows):
        names = ["booking_id", "item_id", "timestamp", "price", "cancelled"]
        frame = pl.DataFrame(list(rows), schema=names, orient="row")
        return conform(frame.with_columns(user_id=pl.lit("u")), BOOKINGS)

    exported = table(
        ("B1", "a", day, 1, False),
        ("B2", "b", day, 2, False),
        (None, "c", day, 3, False),
        ("B4", "d", day, 4, False),
    )
    live = table(
        ("B1", "a", day, 10, False),
        ("B2", "b", day, 20, True),
        ("B3", "c", day + timedelta(hours=9), 30, False),
        ("B5", "c", day + timedelta(days=90), 50, False),
        ("B6", "a", day, 60, False),
    )
    merged = merge_live(exported, live, pl.Series(["B2", "B4"]))
    assert sorted(merged.filter(~pl.col("cancelled"))["price"]) == [1, 3, 50, 60]


def test_empty_input_names_what_is_missing(file):
    with pytest.raises(DataError, match="no bookings"):
        read_dataset(file(HEADER), None, None, PLAIN)
    with pytest.raises(DataError, match="--bookings, --searches"):
        read_dataset(None, None, [], PLAIN)


def test_an_export_of_the_services_bookings_adds_nothing_but_its_cancellations():
    log = Path(__file__).parents[1] / "fixtures" / "format-1" / "service-log"
    live = read_dataset(None, None, log, PLAIN).bookings
    assert live.height > 1
    exported = live.with_columns(cancelled=pl.int_range(pl.len()) == 0)
    assert read_dataset(exported, None, log, PLAIN).bookings.height == live.height - 1
