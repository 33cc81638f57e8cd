"""What ``simulate`` leaves on disk."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tripfit.data.dataset import read_dataset
from tripfit.errors import SettingsError
from tripfit.settings import ReadSettings
from tripfit.simulation import Market, files, simulate
from tripfit.simulation import market as market_module

SIZES = {"travellers": 200, "items": 60, "sessions": 300}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_files_read_back_as_the_market(tmp_path, monkeypatch):
    monkeypatch.setattr(market_module, "SESSIONS_A_PART", 120)
    made = simulate(tmp_path, **SIZES)
    read = read_dataset(made.bookings, made.catalog, made.searches, ReadSettings())
    planted = Market(200, 60).dataset(300)
    assert_frame_equal(read.catalog, planted.catalog)
    assert_frame_equal(read.bookings, planted.bookings, check_row_order=False)
    assert_frame_equal(read.searches.lists, planted.searches.lists)
    assert_frame_equal(read.searches.impressions, planted.searches.impressions)
    assert_frame_equal(read.searches.actions, planted.searches.actions, check_row_order=False)
    assert (made.n_bookings, made.n_lists) == (read.bookings.height, read.searches.lists.height)


def test_the_truth_stays_out_of_the_logs(tmp_path):
    made = simulate(tmp_path, **SIZES)
    hidden = {"budget", "segment", "quality", "prominence", "relevance", "conversion"}
    assert hidden <= {name for p in tmp_path.glob("truth/*") for name in pl.read_parquet_schema(p)}
    for path in (made.bookings, made.catalog, *made.searches.iterdir()):
        assert hidden.isdisjoint(pl.read_parquet_schema(path))


def test_a_second_run_replaces_the_first_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(market_module, "SESSIONS_A_PART", 120)
    simulate(tmp_path / "fresh", **SIZES)
    simulate(tmp_path / "used", **SIZES | {"sessions": 900}, seed=5)
    simulate(tmp_path / "used", **SIZES)
    assert contents(tmp_path / "used") == contents(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["bookings.parquet", "searches/monday.csv", "truth"])
def test_the_users_own_files_are_never_overwritten(tmp_path, name):
    own = tmp_path / name
    own.parent.mkdir(exist_ok=True)
    table = pl.DataFrame({"user_id": ["ann"], "item_id": ["rome"]})
    (table.write_parquet if own.suffix == ".parquet" else table.write_csv)(own)
    before = contents(tmp_path)
    with pytest.raises(SettingsError, match="not from the simulator"):
        simulate(tmp_path, **SIZES)
    assert contents(tmp_path) == before


def test_an_interrupted_run_leaves_the_previous_files(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    simulate(tmp_path, **SIZES)
    before = contents(tmp_path)
    monkeypatch.setattr(files, "_write_log", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, **SIZES, seed=1)
    assert contents(tmp_path) == before


def test_no_sessions_gives_bookings_alone(tmp_path):
    made = simulate(tmp_path, **SIZES | {"sessions": 0}, bookings=500)
    assert pl.read_parquet(made.bookings).height == 500
    assert not made.searches.exists()
