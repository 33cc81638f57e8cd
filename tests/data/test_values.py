"""Numbers, dates and flags as people write them."""

import time
from datetime import UTC, date, datetime

import polars as pl
import pytest

from tripfit.data.bookings import read_bookings
from tripfit.data.catalog import read_catalog
from tripfit.data.dataset import read_dataset
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

MOMENT = datetime(2024, 1, 31, 18, 30, tzinfo=UTC)
MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC)


@pytest.fixture
def column(file):
    def read(name, *cells, separator=";", **settings):
        frame = pl.DataFrame({"user_id": "u", "item_id": "a", name: list(cells)})
        path = file(frame.write_csv(separator=separator))
        return read_bookings(path, ReadSettings(**settings), keep_cancelled=True)[name].to_list()

    return read


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1.234,50", 1234.5),
        ("1,234.50", 1234.5),
        ("€ 1 299", 1299),
        ("$1,299", 1299),
        ("1\u202f299,5\xa0€", 1299.5),
        ("CHF 1'299.–", 1299),
        ("1.234.567", 1234567),
        ("₹1,23,456", 123456),
        ("0,125", 0.125),
        ("1.5e3", 1500),
        ("0", 0),
    ],
)
def test_prices_as_written(column, cell, number):
    assert column("price", cell) == [number]


def test_a_missing_price_is_never_free(column):
    assert column("price", "", "NULL", "NA", "n/a", "NaN", "-", "5") == [None] * 6 + [5]


def test_units_beside_numbers(column):
    assert column("days", "7 days", "1 day", "3 Nights", "2") == [7, 1, 3, 2]
    with pytest.raises(DataError, match="'2 weeks' is not a number"):
        column("days", "2 weeks")


def test_three_digits_after_a_mark_need_evidence_or_an_option(column):
    with pytest.raises(DataError, match=r"line 3, column 'price': '1\.299'.*--decimal"):
        column("price", "950", "1.299", "2.450")
    with pytest.raises(DataError, match="--decimal"):
        column("price", "€ 1.299", separator=",")
    assert column("price", "1.299", decimal="comma") == [1299]
    assert column("price", "1.299", decimal="point") == [1.299]
    assert column("price", "1.299", "12,5") == [1299, 12.5]
    assert column("price", "1.299", "12.5") == [1.299, 12.5]
    assert column("price", "1.299", separator=",") == [1.299]


def test_a_column_cannot_mix_decimal_marks(column):
    with pytest.raises(DataError, match="line 4, column 'price': '3,5'"):
        column("price", "1.5", "2.5", "3,5")


def test_mixed_currencies_stop_unless_one_is_kept(column, file, caplog):
    with pytest.raises(DataError, match=r"EUR \(.*line 2.*GBP \(.*line 4.*--currency EUR"):
        column("price", "€5", "6 EUR", "£7")
    assert column("price", "€5", "6 EUR", "£7", currency="eur") == [5, 6, None]
    assert "1 amount in GBP" in caplog.text
    bookings = file("user_id,item_id,price,currency\nu,a,5,USD\n", "b.csv")
    read_dataset(bookings, file("item_id,price\na,$5\n"), None, ReadSettings())
    with pytest.raises(DataError, match="mix currencies"):
        read_dataset(bookings, file("item_id,price\na,€5\n"), None, ReadSettings())


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T18:30:00Z",
        "2024-01-31 18:30",
        "2024-02-01T00:00:00.000+05:30",
        "2024-01-31 13:30:00 -0500",
        "2024-01-31 19:30:00+01",
        "2024-01-31 18:30:00 UTC",
        "2024/01/31 18:30:00",
        "31.01.2024 18:30",
        "31/01/24 18:30",
        "1/31/2024 6:30 PM",
        "Jan 31, 2024 6:30pm",
        "Wed, 31 Jan 2024 18:30:00 GMT",
        "1706725800",
        "1706725800000",
        "1706725800000000000",
        "45322.7708333333",
        "45322,7708333333",
        "20240131183000",
    ],
)
def test_times_as_written(column, cell):
    assert column("timestamp", cell, "") == [MOMENT, None]


@pytest.mark.parametrize(
    "cell", ["2024-01-31", "31 January 2024", "31-Jan-24", "31. Januar 2024", "45322", "20240131"]
)
def test_dates_as_written(column, cell):
    assert column("timestamp", cell) == [MIDNIGHT]


def test_one_column_may_mix_forms_and_offsets(column):
    cells = ["2024-01-31 18:30:00", "2024-01-31T19:30:00+01:00", "31.1.2024 18:30", "1706725800"]
    assert column("timestamp", *cells) == [MOMENT] * 4


def test_slashed_dates_need_evidence_or_an_option(column):
    with pytest.raises(DataError, match=r"line 2.*'01/02/2024'.*--date-order"):
        column("start_date", "01/02/2024", "03/04/2024")
    assert column("start_date", "01/02/2024", date_order="mdy") == [date(2024, 1, 2)]
    assert column("start_date", "01/02/2024", "13/02/2024")[0] == date(2024, 2, 1)
    assert column("start_date", "01/02/2024", "02/13/2024")[0] == date(2024, 1, 2)
    assert column("start_date", "01.02.2024") == [date(2024, 2, 1)]


def test_files_of_one_folder_settle_their_dates_together(file):
    file("user_id,item_id,start_date\nu,a,01/02/2024\n", "days/1.csv")
    path = file("user_id,item_id,start_date\nu,a,13/02/2024\n", "days/13.csv")
    assert read_bookings(path.parent, ReadSettings())["start_date"].min() == date(2024, 2, 1)


@pytest.mark.parametrize("cell", ["2024-02-30", "2024-01-31 25:00", "soon", "5", "0024-01-31"])
def test_an_impossible_date_is_named(column, cell):
    with pytest.raises(DataError, match=f"line 3, column 'timestamp': '{cell}' is not a date"):
        column("timestamp", "2024-01-31", cell)


def test_a_departure_keeps_its_local_date(column):
    assert column("start_date", "2024-06-01T00:30:00+02:00") == [date(2024, 6, 1)]


def test_the_hosts_time_zone_is_ignored(column, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        read = column("timestamp", "2024-01-31 18:30:00"), column("timestamp", "31.1.2024 18:30")
    time.tzset()
    assert read == ([MOMENT], [MOMENT])


def test_flags_as_written(column):
    cells = ["yes", "TRUE", "1", "Cancelled", "no", "False", "0", "confirmed", ""]
    assert column("cancelled", *cells) == [True] * 4 + [False] * 5
    with pytest.raises(DataError, match="'maybe' is not yes or no"):
        column("cancelled", "maybe")


@pytest.mark.parametrize("cell", ["spa|beach", "spa, beach", "beach;spa;", "['spa', 'beach']"])
def test_tags_as_written(cell):
    catalog = read_catalog(pl.DataFrame({"item_id": ["a"], "tags": [cell]}), ReadSettings())
    assert catalog["tags"].to_list() == [["beach", "spa"]]


def test_own_attributes_are_numbers_or_text(file):
    text = "item_id;Star Rating;Pool;chain_id;gate;board\na;4,5;yes;01;LHR2;NA\nb;NULL;no;1;CDG1;HB"
    catalog = read_catalog(file(text), ReadSettings())
    assert catalog.select("star_rating", "pool", "chain_id", "gate", "board").rows() == [
        (4.5, 1.0, "01", "LHR2", "NA"),
        (None, 0.0, "1", "CDG1", "HB"),
    ]


def test_one_bad_cell_does_not_turn_a_numeric_attribute_into_a_category(file, caplog):
    rows = [f"h{n:02},{'#REF!' if n == 40 else n}" for n in range(50)]
    catalog = read_catalog(file("\n".join(["item_id,rooms", *rows])), ReadSettings())
    assert catalog["rooms"][39:42].to_list() == [39, None, 41]
    assert "line 42, column 'rooms'" in caplog.text
