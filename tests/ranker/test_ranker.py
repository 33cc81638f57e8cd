"""The ranker's promises: odd logs, repeatability, saving, explanations, and day one."""

import builtins
import logging
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from msgspec import structs
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file

from tests.ranker.logs import as_request, click, fit, history_of, read, request, shown
from tripfit.data.messages import Event
from tripfit.errors import DataError, TripfitError
from tripfit.model.file import read_model, write_model
from tripfit.ranker import training
from tripfit.ranker.boosting import import_lightgbm
from tripfit.ranker.ranker import Ranker
from tripfit.ranker.timeline import pack_event
from tripfit.recommender.recommender import Recommender
from tripfit.settings import TrainSettings

TOP = -pl.col("position").log()
LOGS = {
    "no timestamps": lambda: click(shown(150), TOP).drop("timestamp"),
    "no sessions": lambda: click(shown(150), TOP).drop("session_id"),
    "bare": lambda: click(shown(150), TOP).select("list_id", "item_id", "position", "clicked"),
    "one session": lambda: click(shown(150), TOP).with_columns(session_id=pl.lit("only")),
    "one list": lambda: click(shown(1), TOP),
    "lists of one": lambda: click(shown(30, 1), TOP),
    "a list of 10,001": lambda: click(shown(2, 10_001, 10_001), TOP),
    "one price": lambda: click(shown(150), TOP).with_columns(price=100.0),
    "all free": lambda: click(shown(20), TOP).with_columns(price=0.0),
    "all clicked": lambda: click(shown(20), TOP).with_columns(clicked=True),
    "interleaved": lambda: click(shown(150), TOP).sort("position"),
}


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("trees", [None, 3])
def test_odd_logs_train_and_give_finite_scores(name, trees):
    searches = read(LOGS[name]())
    ranker = fit(searches, trees=trees)
    found = ranker.score_searches(searches, None)
    assert ranker.learned
    assert found.height == searches.impressions.height
    assert np.isfinite(found.to_numpy()).all()
    assert found["click_probability"].is_between(0, 1).all()


def test_a_tiny_log_keeps_the_callers_order():
    ranker = fit(click(shown(3), pl.lit(0)))
    assert (np.diff(ranker.score_list(request(*"abcdef"), b"", None).score) < 0).all()


@pytest.mark.parametrize("length", [0, 1, 33, 10_001])
def test_lists_of_any_length_are_scored_and_explained(ranker, length):
    asked = request(*({"item_id": f"new-{n}", "price": 1.0 + n % 900} for n in range(length)))
    score = ranker.score_list(asked, b"", None).score
    assert score.shape == (length,)
    np.testing.assert_allclose(ranker.explain_list(asked, b"", None).terms.sum(axis=1), score)


def test_a_log_without_clicks_or_lists_says_what_it_lacks():
    searches = read(click(shown(5), TOP).with_columns(clicked=False))
    with pytest.raises(DataError, match="has a click"):
        fit(searches)
    with pytest.raises(DataError, match="no lists"):
        fit(searches.select(pl.lit(False).repeat_by(5).explode()))


def test_a_long_log_is_sampled_but_counted_in_full(monkeypatch):
    monkeypatch.setattr(training, "MAX_ROWS", 400)
    searches = read(click(shown(600, items=300), TOP))
    assert not fit(searches).score_searches(searches, None)["is_new"].any()


def test_a_robots_lists_do_not_drown_the_others(caplog):
    people = click(shown(1500), -2 * pl.col("price").log()).with_columns(user_id="session_id")
    robot = click(shown(4000, seed=1), 2 * pl.col("price").log()).with_columns(
        pl.col("list_id", "session_id") + "-robot", user_id=pl.lit("robot")
    )
    listed = [{"item_id": "dear", "price": 200}, {"item_id": "cheap", "price": 50}]
    ranker = fit(pl.concat([people, robot]), trees=5)
    assert "left out 3,500 lists" in caplog.text
    assert ranker.score_list(request(*listed), b"", None).score.argmax() == 1


def test_a_saved_ranker_scores_alike_and_is_not_changed_by_use(ranker, dataset, tmp_path):
    write_model(ranker, tmp_path / "before")
    ranker.score_list(request("stranger", user_id="nobody", context={"device": "watch"}), b"", None)
    write_model(ranker, tmp_path / "after")
    np.testing.assert_equal(load_file(tmp_path / "before"), load_file(tmp_path / "after"))
    loaded = read_model(tmp_path / "after", Ranker)
    assert_frame_equal(
        *(one.score_searches(dataset.searches, None) for one in (loaded, ranker)), check_exact=True
    )


def test_a_feature_list_that_does_not_match_is_refused(ranker):
    scorer, names = ranker.scorer, ranker.scorer.describer.names
    with pytest.raises(ValueError, match="from_the_future"):
        structs.replace(scorer.describer, names=[*names[1:], "from_the_future"])
    with pytest.raises(ValueError, match="each feature"):
        structs.replace(scorer, describer=structs.replace(scorer.describer, names=names[1:]))


TRAIN = """
import sys
from tests.ranker.logs import TrainSettings, Ranker, replace
from tripfit.kernels.threads import limit_threads
from tripfit.model.file import write_model
from tripfit.simulation import Market

threads, dataset = int(sys.argv[1]), Market(300, 120).dataset(500)
shuffle = dict(fraction=1.0, shuffle=True, seed=threads)
searches = replace(dataset.searches, actions=dataset.searches.actions.sample(**shuffle))
dataset = replace(dataset, searches=searches, bookings=dataset.bookings.sample(**shuffle))
with limit_threads(threads):
    write_model(Ranker.fit(dataset, None, TrainSettings(trees=20)), sys.argv[2])
"""


def test_threads_hash_seeds_and_row_order_change_no_bit_of_the_model(tmp_path, pytestconfig):
    for threads in "14":
        varied = dict.fromkeys(["PYTHONHASHSEED", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"], threads)
        command = [sys.executable, "-c", TRAIN, threads, tmp_path / threads]
        subprocess.run(command, check=True, env=os.environ | varied, cwd=pytestconfig.rootpath)
    np.testing.assert_equal(load_file(tmp_path / "1"), load_file(tmp_path / "4"))


def test_a_missing_openmp_runtime_gives_one_remedy(monkeypatch):
    def broken(name, *arguments, real=builtins.__import__, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", broken)
    with pytest.raises(TripfitError, match="apt-get install libgomp1"):
        import_lightgbm()


def test_terms_add_up_and_reasons_are_true(ranker, dataset):
    searches = dataset.searches
    asked, history = as_request(searches, 1000)[0], history_of(searches, 1000)
    moment = {
        "session_id": asked.session_id,
        "timestamp": asked.timestamp.replace(microsecond=0, second=0),
        "step": 0,
    }
    before = ranker.explain_list(asked, b"", None)
    history = pack_event(Event(action="click", item_id=asked.items[4].item_id, **moment))
    names, terms, reasons = ranker.explain_list(asked, history, None)
    np.testing.assert_allclose(
        terms.sum(axis=1), ranker.score_list(asked, history, None).score, atol=1e-9
    )
    assert names[-1] == "baseline"
    assert np.ptp(terms[:, -1]) < 1e-5
    assert [row for row, reason in enumerate(reasons) if "clicked it" in reason] == [4]
    assert not any("clicked it" in reason for reason in before.reasons)
    assert sum(ranker.importances().values()) == pytest.approx(1)


def test_todays_catalogue_changes_what_it_names_and_nothing_else(ranker, dataset):
    asked = request(*dataset.catalog["item_id"][:6])
    same = ranker.with_catalog(dataset.catalog).score_list(asked, b"", None).score
    np.testing.assert_array_equal(same, ranker.score_list(asked, b"", None).score)
    dearer = ranker.with_catalog(dataset.catalog[:1].with_columns(pl.col("price") * 20))
    assert dearer.score_list(asked, b"", None).score[0] < same[0] - 0.1


@pytest.fixture(scope="module")
def day_one(dataset):
    bookings_only = replace(dataset, searches=None)
    recommender = Recommender.fit(bookings_only, TrainSettings())
    return Ranker.fit(bookings_only, recommender, TrainSettings()), recommender


def test_day_one_blends_the_recommender_with_the_callers_order(day_one, dataset, market, tmp_path):
    write_model(day_one[0], tmp_path / "ranker")
    ranker, recommender = read_model(tmp_path / "ranker", Ranker), day_one[1]
    assert not ranker.learned
    assert (np.diff(ranker.score_list(request(*"abcd"), b"", recommender).score) < 0).all()

    by_price = dataset.catalog.sort("price")["item_id"]
    asked = request(by_price[5], by_price[-5])
    gaps = []
    for clicked in (by_price[:3], by_price[-3:]):
        history = b"".join(pack_event(Event(action="click", item_id=item)) for item in clicked)
        score = ranker.score_list(asked, history, recommender).score
        gaps.append(
            (score[1] - score[0], ranker.session_budget(None, history, recommender)["price"])
        )
        np.testing.assert_allclose(
            ranker.explain_list(asked, history, recommender).terms.sum(axis=1), score
        )
    assert gaps[0][0] < gaps[1][0]
    assert gaps[0][1] < gaps[1][1]


def test_day_one_scores_files_as_it_does_live_lists(day_one, dataset):
    (ranker, recommender), searches = (
        day_one,
        dataset.searches.select(pl.int_range(pl.len()) > 1800),
    )
    found = ranker.score_searches(searches, recommender)["score"]
    for row in range(0, searches.lists.height, 9):
        live = ranker.score_list(
            as_request(searches, row)[0], history_of(searches, row), recommender
        )
        np.testing.assert_allclose(live.score, found[slice(*searches.offsets[row : row + 2])])


def test_a_log_without_clicks_falls_back_to_day_one_and_says_so(day_one, dataset, caplog):
    unclicked = read(click(shown(5), TOP).with_columns(clicked=False))
    with caplog.at_level(logging.WARNING, "tripfit"):
        assert not Ranker.fit(
            replace(dataset, searches=unclicked), day_one[1], TrainSettings()
        ).learned
    assert "from bookings alone" in caplog.text
