"""Output is whole or absent, and text stays text."""

import csv
import io
import zipfile
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data.writers import atomic_path, write_csv_stream, write_table
from tripfit.errors import DataError, SettingsError

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3+cmd|' /C calc'!A0", "@SUM(1)", "\t=1", " =1", "{=1}"]
HARMLESS = ["-5", "--9eQ", "+4930123", "007", "1e3", "h-é/1", "a=b", "https://example.com"]
FRAME = pl.DataFrame({"item_id": ["007", "é"], "score": [-0.5, None], "rank": [1, 2]})
TYPES = {"schema_overrides": FRAME.schema}
READERS = {
    "out.csv": lambda path: pl.read_csv(path, **TYPES),
    "out.tsv.gz": lambda path: pl.read_csv(path, separator="\t", **TYPES),
    "out.jsonl": pl.read_ndjson,
    "out.json": pl.read_json,
    "out.parquet": pl.read_parquet,
    "out.XLSX": pl.read_excel,
}


@pytest.mark.parametrize("name", READERS)
def test_a_stream_of_frames_becomes_one_table(tmp_path, name):
    write_table(iter([FRAME.clear(), FRAME[:1], FRAME[1:]]), tmp_path / name)
    assert_frame_equal(READERS[name](tmp_path / name), FRAME)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formulas_stay_text_in_csv_and_harmless_ids_stay_exact():
    written = io.BytesIO()
    write_csv_stream(pl.DataFrame({"=name": [*FORMULAS[:-1], *HARMLESS]}), written)
    cells = [row[0] for row in csv.reader(io.StringIO(written.getvalue().decode()))]
    assert cells == ["'=name", *(f"'{text}" for text in FORMULAS[:-1]), *HARMLESS]


def test_excel_gets_every_text_exactly_and_no_formula_or_link(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS + HARMLESS, "start_date": date(2025, 5, 1)})
    write_table(frame, tmp_path / "out.xlsx")
    assert_frame_equal(pl.read_excel(tmp_path / "out.xlsx"), frame)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.parametrize("name", READERS)
def test_an_interrupted_write_leaves_the_previous_file(file, tmp_path, name):
    def frames():
        yield FRAME
        raise KeyboardInterrupt

    path = file("before", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert path.read_text() == "before"
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions(file):
    path = file("before")
    path.chmod(0o600)
    with atomic_path(path) as draft:
        draft.write_text("after")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("after", 0o600)


def test_what_cannot_be_written_is_explained(file, tmp_path):
    with pytest.raises(SettingsError, match=r"End its name in \.csv"):
        write_table(FRAME, tmp_path / "out.docx")
    with pytest.raises(SettingsError, match="Cannot write"):
        write_table(FRAME, file("") / "out.csv")
    with pytest.raises(DataError, match="Excel holds 1,048,575 rows"):
        write_table(pl.select(rank=pl.int_range(2**20)), tmp_path / "out.xlsx")
