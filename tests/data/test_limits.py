"""Input past a limit is refused, and real use is far from the limits."""

import gzip

import polars as pl
import pytest
from xlsxwriter import Workbook

from tripfit.data import limits
from tripfit.data.catalog import read_catalog
from tripfit.data.searches import read_searches
from tripfit.errors import DataError
from tripfit.settings import ReadSettings

PLAIN = ReadSettings()


def one_list(length):
    return pl.select(
        list_id=pl.lit("L"), item_id=pl.int_range(length), position=pl.int_range(length)
    )


@pytest.mark.parametrize("length", [1, 10_001])
def test_lists_of_one_and_of_ten_thousand_are_read(length):
    assert read_searches(one_list(length), PLAIN).lists["length"].item() == length


def test_a_longer_list_is_refused():
    with pytest.raises(DataError, match="'L' has 20,001 items, and the limit is 20,000"):
        read_searches(one_list(limits.MAX_LIST_LENGTH + 1), PLAIN)


def test_a_long_description_is_read_and_an_endless_one_refused(file):
    def catalog(size):
        return read_catalog(file(f'item_id,description\n\na,"{"x" * size}"\n'), PLAIN)

    assert len(catalog(limits.MAX_FIELD_BYTES)["description"].item()) == limits.MIB
    with pytest.raises(DataError, match="line 3, column 'description' holds over 1 MiB"):
        catalog(limits.MAX_FIELD_BYTES + 1)
    with pytest.raises(DataError, match="line of over 8 MiB"):
        catalog(10 * limits.MIB)


def test_a_file_that_unpacks_without_end_is_refused_early(file, monkeypatch):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 4 * limits.MIB)
    sixteen_gibibytes = gzip.compress(b"a\n" * 4 * limits.MIB) * 2048
    with pytest.raises(DataError, match="unpacks to over"):
        read_catalog(file(sixteen_gibibytes, "c.csv.gz"), PLAIN)


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    with Workbook(tmp_path / "c.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["item_id", "a"])
        sheet.write("XFD1048576", "oops")
    with pytest.raises(DataError, match="reaches to XFD1048576"):
        read_catalog(tmp_path / "c.xlsx", PLAIN)


def test_too_many_columns_are_refused(file):
    with pytest.raises(DataError, match="3,001 columns"):
        read_catalog(file("item_id" + ",x" * 3000), PLAIN)
