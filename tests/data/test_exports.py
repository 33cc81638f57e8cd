"""What exports do to data without saying so is told to the user."""

import polars as pl
import pytest
from xlsxwriter import Workbook

from tripfit.data.bookings import read_bookings
from tripfit.data.dataset import read_dataset
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

DEFAULTS = ReadSettings()


@pytest.fixture
def workbook(tmp_path):
    with Workbook(tmp_path / "sales.xlsx") as book:
        notes, sales = book.add_worksheet("Notes"), book.add_worksheet("Sales & more")
        notes.write("A1", "Exported on Monday")
        notes.write_formula("A2", "=NA()", None, "#N/A")
        for row, cells in enumerate([("user_id", "item_id", "price"), "ax", "bx", ("c", "x", 5)]):
            sales.write_row(row, 0, cells)
        sales.write_formula("C2", "=1/0", None, "#DIV/0!")
        sales.write_formula("C3", "=NA()", None, "#N/A")
    return tmp_path / "sales.xlsx"


def test_excel_error_cells_are_counted(workbook, caplog):
    assert read_bookings(workbook, DEFAULTS)["price"].to_list() == [None, None, 5]
    assert "Took 2 error cells" in caplog.text
    assert "sheet 'Sales & more', cell C2" in caplog.text


def test_a_sheet_that_is_not_there_is_named(workbook, caplog):
    read_bookings(workbook, ReadSettings(sheet="Sails"))
    assert "has no sheet 'Sails'" in caplog.text


@pytest.mark.parametrize("id_", ["NULL", "#N/A", "\\N", "1.23457E+15"])
def test_ids_that_an_export_made_equal_are_kept_and_named(file, id_, caplog):
    bookings = read_bookings(file(f"user_id,item_id\nNA,x\nNA,y\n{id_},x\n{id_},y\n"), DEFAULTS)
    assert bookings["user_id"].to_list() == ["NA", "NA", id_, id_]
    assert f"2 rows have ids such as {id_!r}" in caplog.text
    assert "line 4" in caplog.text


def test_cancelled_may_have_its_american_spelling(file):
    bookings = read_bookings(file("user_id,item_id,Canceled\na,x,yes\nb,x,no\n"), DEFAULTS)
    assert bookings["user_id"].to_list() == ["b"]


def test_cancellations_may_have_a_file_of_their_own(file):
    sales = file("user_id,item_id,booking_id\na,x,1\nb,x,2\n", "sales.csv")
    undone = file("booking_id,cancelled,why\n1,yes,ill\n2,no,\n", "cancellations.csv")
    assert read_bookings([sales, undone], DEFAULTS)["user_id"].to_list() == ["b"]


def test_bookings_with_other_headers_are_not_taken_for_cancellations(file):
    with pytest.raises(DataError, match='--column user_id="Customer No"'):
        read_bookings(file("Customer No,Tour,booking_id,cancelled\na,x,1,no\n"), DEFAULTS)


def test_paid_prices_on_another_scale_are_named(caplog):
    catalog = pl.DataFrame({"item_id": ["x"], "price": [100.0]})
    read_dataset(catalog.with_columns(user_id=1, price=120), catalog, None, DEFAULTS)
    assert not caplog.text
    read_dataset(catalog.with_columns(user_id=1, price=9_850), catalog, None, DEFAULTS)
    assert "typically 98.5 times the catalogue's" in caplog.text


def test_likely_headers_of_a_catalogue_and_of_impressions_are_named(file, caplog):
    catalog = file("item_id,Price (EUR),stars\nx,100,4\n", "catalog.csv")
    searches = file("list_id,item_id,Rank,is_click,stars\n1,x,1,1,4\n", "searches.csv")
    read_dataset(None, catalog, searches, DEFAULTS)
    assert 'add --column price="Price (EUR)"\n' in caplog.text
    assert 'add --column position="Rank" --column clicked="is_click"\n' in caplog.text
