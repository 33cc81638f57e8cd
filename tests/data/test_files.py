"""However an export is saved, it reads as the clean file does, or the message says why not."""

import gzip
import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from xlsxwriter import Workbook

from tripfit.data.bookings import read_bookings
from tripfit.data.catalog import read_catalog
from tripfit.data.dataset import read_dataset
from tripfit.data.queries import read_queries
from tripfit.errors import DataError, SettingsError
from tripfit.settings import ReadSettings

PLAIN = ReadSettings()
CLEAN = (
    "user_id,item_id,timestamp,price,destination\n"
    "u1,007,2024-01-15 09:30:00,1299.5,Zürich\n"
    "u2,7,2024-02-03 18:05:00,,Málaga\n"
)
ROWS = [line.split(",") for line in CLEAN.splitlines()]
IDS = ["007", "7", "1e3", "NA", "12345678901234567890", "0", "900000000000", "h-é/1", "NULL"]

FORMS = {
    "semicolons": CLEAN.replace(",", ";").replace("1299.5", "1.299,50"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": 'Bookings by user_id, "2024\nuser_id,all\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("ch\n", "ch,\n"),
    "header spelling": CLEAN.replace("user_id,item_id,timestamp", " User ID,itemId,TIMESTAMP "),
    "spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": "\n".join(" , ".join(f'"{cell}"' for cell in row) for row in ROWS),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "footer": CLEAN + "Total,,,1299.5,\nExported on Monday\n",
    "joined exports": CLEAN.replace("u2", CLEAN.splitlines()[0] + "\nu2"),
    "pandas index": "\n".join(",".join([str(n or ""), *row]) for n, row in enumerate(ROWS)),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
}


def assert_clean(bookings):
    assert bookings.select(ROWS[0]).sort("user_id").rows() == [
        ("u1", "007", datetime(2024, 1, 15, 9, 30, tzinfo=UTC), 1299.5, "Zürich"),
        ("u2", "7", datetime(2024, 2, 3, 18, 5, tzinfo=UTC), None, "Málaga"),
    ]


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_exports_read_as_the_clean_file(file, form):
    assert_clean(read_bookings(file(FORMS[form]), PLAIN))


def test_every_format_and_kind_of_frame_reads_alike(file, tmp_path):
    frame = pl.read_csv(CLEAN.encode(), schema_overrides={"item_id": str}, try_parse_dates=True)
    frame.write_parquet(tmp_path / "b.parquet")
    frame.write_ndjson(tmp_path / "b.jsonl")
    frame.write_json(tmp_path / "b.json")
    frame.write_excel(tmp_path / "b.XLSX", position="B3")
    indexed = frame.to_pandas().set_index("user_id")
    for source in (*tmp_path.iterdir(), frame, frame.lazy(), frame.to_arrow(), indexed):
        assert_clean(read_bookings(source, PLAIN))


def test_a_folder_or_pattern_reads_each_table_once(file, tmp_path):
    header, first, second = CLEAN.splitlines()
    one = file(f"{header}\n{first}\n", "in [2024]/a.csv")
    file(gzip.compress(f"{header}\n{second}".replace(",", ";").encode()), "in [2024]/b.csv.gz")
    file("half written", "in [2024]/.c.csv")
    file("notes", "in [2024]/README.md")
    for source in (one.parent, [one.parent, one], str(tmp_path / "*" / "*.csv*")):
        assert_clean(read_bookings(source, PLAIN))


def test_ids_stay_exact_in_every_format(file, tmp_path):
    frame = pl.DataFrame({"user_id": IDS, "item_id": IDS})
    frame.write_excel(tmp_path / "ids.xlsx")
    frame.write_ndjson(tmp_path / "ids.jsonl")
    file(frame.write_csv(), "ids.csv")
    for source in (*tmp_path.iterdir(), frame.to_pandas()):
        assert_frame_equal(read_bookings(source, PLAIN).select(frame.columns), frame)


def test_numeric_ids_grow_no_decimal_point(file, tmp_path):
    with Workbook(tmp_path / "ids.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["user_id", 7, 900000000000])
    floats = pd.DataFrame({"user_id": [7, None, 900000000000]})
    mixed = pd.DataFrame({"user_id": [7.0, "900000000000"]})
    for source in (tmp_path / "ids.xlsx", floats, mixed, file(floats.to_csv())):
        assert read_queries(source, PLAIN)["user_id"].to_list() == ["7", "900000000000"]
    long = file("\n".join(json.dumps({"user_id": n}) for n in (7, 10**19 + 1)), "ids.jsonl")
    assert read_queries(long, PLAIN)["user_id"].to_list() == ["7", "10000000000000000001"]


def test_pandas_own_types_are_read():
    frame = pd.DataFrame(
        {
            "user_id": pd.array([7, 2**53 + 1], dtype="Int64"),
            "item_id": pd.Categorical(["007", "7"]),
            "timestamp": pd.to_datetime(["2024-01-01 01:00", None]).tz_localize("Europe/Rome"),
            "days": pd.to_timedelta([7, None], unit="D"),
            "price": pd.array([None, 1.299], dtype="Float64"),
            "tags": [["sea", "sun"], None],
            "season": pd.period_range("2024-01", periods=2, freq="M"),
        }
    )
    assert read_bookings(frame, PLAIN).select(frame.columns[:-1].tolist()).rows() == [
        ("7", "007", datetime(2024, 1, 1, tzinfo=UTC), 7, None, "sea|sun"),
        (str(2**53 + 1), "7", None, None, 1.299, None),
    ]


def test_commas_in_a_header_do_not_pass_for_its_separator(file):
    path = file("item_id;Price, incl. tax, EUR\na;1,5\n")
    assert (
        read_catalog(path, ReadSettings(columns={"price": "price incl tax eur"}))["price"][0] == 1.5
    )


def test_one_workbook_can_hold_both_tables(tmp_path):
    path = tmp_path / "agency.xlsx"
    with Workbook(path) as book:
        book.add_worksheet("Read me").write("A1", "Prices are in euros")
        pl.DataFrame({"user_id": ["u"], "item_id": ["a"]}).write_excel(book, "Sales")
        pl.DataFrame({"item_id": ["a", "b"]}).write_excel(book, "Tours")
    with pytest.raises(DataError, match=r"'Sales', 'Tours'.*--sheet"):
        read_catalog(path, PLAIN)
    dataset = read_dataset(path, path, None, ReadSettings(sheet="Tours"))
    assert (dataset.bookings.height, dataset.catalog.height) == (1, 2)


@pytest.mark.parametrize("name", ["deep.csv", "deep.csv.gz"])
def test_a_bad_value_at_row_50_000_is_reported_with_its_line(file, name):
    rows = [f"u{n},a,{n}.5,x" for n in range(60_000)]
    rows[3], rows[9], rows[49_999] = 'u,a,1,"two\nlines"', "", "u,a,#DIV/0!,x"
    text = "\n".join(["Title", "user_id,item_id,Paid,name", *rows]).encode()
    path = file(gzip.compress(text) if name.endswith("gz") else text, name)
    with pytest.raises(DataError, match=rf"{name}, line 50,003, column 'Paid': '#DIV/0!'.*Correct"):
        read_bookings(path, ReadSettings(columns={"price": "paid"}))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"u,a,1,299.5,x", "line 3 has 5 fields, but the header has 4"),
        (b"u,a,12", "line 3 has 3 fields, but the header has 4"),
        (b'u,a,1,"Rome', "line 3 has a quote that is not closed"),
        (b"u,a,-5,x", "line 3, column 'price': '-5' is below zero"),
        (b"u,a,inf,x", "line 3, column 'price': 'inf' is not a number"),
    ],
)
def test_a_malformed_line_is_named(file, line, complaint):
    with pytest.raises(DataError, match=complaint):
        read_bookings(file(b"user_id,item_id,price,note\nu,a,1,x\n" + line + b"\nu,b,2,y\n"), PLAIN)


def test_a_short_row_and_a_long_one_do_not_hide_each_other(file):
    with pytest.raises(DataError, match="line 2 has 3 fields"):
        read_bookings(file("user_id,item_id,price,note\nu,a,1\nu,b,1,299,x\n"), PLAIN)


def test_inch_marks_are_text(file):
    catalog = read_catalog(file('item_id,name\na,32" TV\nb,plain\nc,40" TV\n'), PLAIN)
    assert catalog["name"].to_list() == ['32" TV', "plain", '40" TV']


def test_a_guessed_encoding_is_announced_and_can_be_named(file, caplog):
    path = file("item_id,name\n" + "a,x\n" * 400_000 + "b,Plzeň\n", encoding="cp1250")
    read_catalog(path, PLAIN)
    assert "Windows-1252, which gives 'Plzeò'" in caplog.text
    assert read_catalog(path, ReadSettings(encoding="cp1250"))["name"][1] == "Plzeň"
    with pytest.raises(DataError, match=r"line 400,002 is not utf-8.*--encoding"):
        read_catalog(path, ReadSettings(encoding="utf8"))
    with pytest.raises(SettingsError, match="not an encoding"):
        read_catalog(path, ReadSettings(encoding="klingon"))


def test_short_utf8_is_not_mistaken_for_windows_1252(file):
    assert read_catalog(file("item_id,margin\na,−5.25\n"), PLAIN)["margin"][0] == -5.25


def test_skipped_rows_are_counted(file, caplog):
    path = file("user_id,item_id\nu,a\n,b\n,\nv, \n")
    assert read_bookings(path, PLAIN).height == 1
    assert f"Skipped 2 rows without user_id or item_id (the first: {path}, line 3)" in caplog.text
    assert "Skipped 1 row with nothing in any column" in caplog.text


@pytest.mark.parametrize(
    ("content", "name", "complaint"),
    [
        (b"", "b.csv", "is empty"),
        (gzip.compress(CLEAN.encode())[:-12], "b.csv.gz", "Check that the file is whole"),
        (CLEAN, "b.xlsx", "Cannot read"),
        (CLEAN, "b.parquet", "Cannot read"),
        (bytes(range(256)) * 9, "b.csv", "--encoding"),
        ('{"user_id": 1, "item_id": 2}\n{"user_id": \n', "b.jsonl", "line 2"),
        ("user_id,item_id,price,Price\nu,a,1,2", "b.csv", "two columns named"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_damaged_file_is_explained(file, content, name, complaint):
    with pytest.raises(DataError, match=complaint):
        read_bookings(file(content, name), PLAIN)


def test_a_misspelt_path_gets_a_suggestion(file):
    with pytest.raises(DataError, match=r"no file.*Did you mean.*bookings\.csv"):
        read_bookings(file(CLEAN, "bookings.csv").with_name("booking.csv"), PLAIN)


def test_a_missing_column_gets_the_option_that_probably_fits(file):
    path = file("Customer Name;Customer No;Tour Code;Total\nAnn;1;a;5\n")
    with pytest.raises(DataError, match='user_id="Customer No" --column item_id="Tour Code"'):
        read_bookings(path, PLAIN)


def test_mappings_can_differ_by_table_and_win_over_a_column_of_that_name(file):
    bookings = file("Customer No,Code,Tour,price,Paid\n1,B1,a,9,5\n", "b.csv")
    columns = {"user_id": "customer no", "item_id": "Tour", "catalog.item_id": "Code"}
    settings = ReadSettings(columns=columns | {"price": "Paid"})
    dataset = read_dataset(bookings, file("Code,Tour\na,Alps\n"), None, settings)
    assert dataset.bookings.select("user_id", "item_id", "price").rows() == [("1", "a", 5.0)]
    assert dataset.catalog["item_id"].to_list() == ["a"]


@pytest.mark.parametrize(
    ("columns", "hint"), [({"prize": "price"}, "'price'"), ({"days": "Nigths"}, "'Nights'")]
)
def test_a_mapping_that_does_nothing_is_refused(file, columns, hint):
    path = file("user_id,item_id,price,Nights\nu,a,1,2\n")
    with pytest.raises(SettingsError, match=f"Did you mean {hint}"):
        read_dataset(path, None, None, ReadSettings(columns=columns))
