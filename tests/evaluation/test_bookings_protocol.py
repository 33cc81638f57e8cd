"""The time protocol on bookings: what is measured, and what no model may see."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tripfit.errors import DataError, SettingsError
from tripfit.evaluation import evaluate, recommendations

CUTOFF = datetime(2025, 8, 1, tzinfo=UTC)
LATER = pl.col("timestamp") >= CUTOFF


def pairs(*rows):
    return pl.DataFrame([row.split() for row in rows], ["user_id", "item_id"], orient="row")


HISTORY = pairs("a x", "b x", "c x", "a y", "b y", "d z")


def headlines(evaluation):
    return " ".join(finding.headline for finding in evaluation.verdict)


def figures(evaluation):
    document = json.loads(evaluation.to_json())
    del document["bookings"]["training_seconds"]
    return document


def test_popularity_on_a_worked_case():
    # c is offered y, z; d is offered x, y; the newcomer x, y, z. No one has ever booked w.
    test = pairs("c y", "d y", "newcomer z", "newcomer w", "a x")
    found = evaluate(HISTORY, test=test, models="popular")
    second = 1 / np.log2(3)
    assert found.models["popular"]["ndcg@10"] == pytest.approx(
        (1 + second + 0.5 / (1 + second)) / 3
    )
    assert found.models["popular"]["mrr"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 3)
    assert found.models["popular"]["recall@10"] == pytest.approx(2.5 / 3)
    assert found.bookings.evaluated == 3
    assert found.bookings.excluded == {"repeat an earlier booking": 1}
    assert "1 of the 4 bookings to find" in " ".join(found.method)


def test_repeats_count_when_asked():
    found = evaluate(HISTORY, test=pairs("a x"), models="popular", include_booked=True)
    assert found.models["popular"]["mrr"] == 1


def test_another_season_of_the_booked_tour_is_a_hit():
    catalog = pl.DataFrame(
        {"item_id": ["x", "x2", "y", "z"], "product_id": ["tour", "tour", None, None]}
    )
    found = evaluate(HISTORY, catalog, test=pairs("d x2"), models="popular")
    assert found.models["popular"]["mrr"] == 1


def test_what_is_sold_out_today_could_be_recommended_then():
    catalog = pl.DataFrame({"item_id": ["x", "y", "z"], "available": [False, True, True]})
    assert (
        evaluate(HISTORY, catalog, test=pairs("d x"), models="popular").models["popular"]["mrr"]
        == 1
    )


def test_a_rival_that_answers_half_the_travellers_perfectly_has_recall_one_half():
    ours = pairs("c z").with_columns(rank=1)
    found = evaluate(HISTORY, test=pairs("c z", "d x"), against={"ours": ours}, models="popular")
    assert found.models["ours"]["recall@10"] == 0.5
    assert found.bookings.models["ours"].unanswered == 1


def test_a_rival_is_not_charged_for_listing_what_was_already_booked():
    ours = pairs("c x", "c z").with_columns(score=pl.Series([0.9, 0.1]))
    found = evaluate(HISTORY, test=pairs("c z"), against=ours, models="popular")
    assert found.models["yours"]["mrr"] == 1


def test_tied_recommendations_gain_nothing_from_their_rows_order():
    tied = pairs("c z", "c y").with_columns(score=1.0)
    rivals = {"first": tied, "last": tied.reverse()}
    found = evaluate(HISTORY, test=pairs("c z"), against=rivals, models="popular")
    assert found.models["first"] == found.models["last"]


def test_the_default_beats_popularity_and_says_for_whom(evaluation):
    comparison = evaluation.bookings
    assert comparison.split.kind == "time"
    assert comparison.models["auto"].differences["popular"]["ndcg@10"].sign == 1
    assert "recommender beats popularity" in headlines(evaluation)
    assert 0 < evaluation.models["popular"]["coverage"] < evaluation.models["auto"]["coverage"]
    assert evaluation.models["auto"]["over_budget"] < evaluation.models["popular"]["over_budget"]
    history = [group for group in comparison.slices if group.by == "History"]
    assert history[0].name == "no earlier bookings"
    assert sum(group.count for group in history) == comparison.evaluated
    overall = sum(g.count * g.models["auto"].metrics["ndcg@10"].value for g in history)
    assert overall / comparison.evaluated == pytest.approx(evaluation.models["auto"]["ndcg@10"])


def test_budgets_are_checked_and_segmented(evaluation):
    check, segments = evaluation.bookings.budget, evaluation.bookings.segments
    assert 0.7 < check.coverage.value < 0.9
    assert check.interval_score < check.shared_interval_score
    assert [segment.price for segment in segments] == sorted(s.price for s in segments)
    assert sum(segment.share_of_spending for segment in segments) == pytest.approx(1, abs=1e-4)


def test_a_loss_is_said_in_words(bookings, catalog):
    oracle = bookings.filter(LATER).select("user_id", "item_id", score=1.0)
    found = evaluate(bookings, catalog, cutoff=CUTOFF, against={"oracle": oracle})
    assert found.verdict[0].headline.startswith("tripfit's recommender loses to oracle")
    assert found.verdict[0].tone == "bad"


def test_a_handful_of_travellers_gives_no_verdict():
    found = evaluate(HISTORY, test=pairs("c y", "d x"))
    assert headlines(found) == "Too few travellers were tested for a verdict."


def test_a_catalogue_that_no_test_booking_is_in_gives_no_verdict(bookings, catalog):
    found = evaluate(bookings, catalog.with_columns(pl.col("item_id") + "x"))
    assert headlines(found) == "Every model scored zero, so there is no verdict."


def test_nothing_after_the_cutoff_changes_the_model(bookings, monkeypatch):
    trained = []

    def spy(*arguments, train=recommendations.train_all):
        models, seconds = train(*arguments)
        trained.append((pl.concat(models["auto"].recommend()), models["auto"].budgets()))
        return models, seconds

    monkeypatch.setattr(recommendations, "train_all", spy)
    future = bookings.filter(LATER).with_columns(
        pl.col("price") * 7, pl.col("user_id").reverse(), pl.col("timestamp") + timedelta(days=9)
    )
    novelties = future.with_columns(item_id=pl.lit("new"), booking_id=None)
    evaluate(bookings, cutoff=CUTOFF)
    evaluate([bookings.filter(~LATER), future[::2], novelties], cutoff=CUTOFF)
    for before, after in zip(*trained, strict=True):
        assert before.equals(after)


def test_without_timestamps_a_seeded_holdout_is_used_and_named(bookings, catalog):
    undated = bookings.drop("timestamp")
    found = evaluate(undated, catalog, threads=1)
    assert found.bookings.split.kind == "random"
    assert "drawn at random" in headlines(found)
    assert figures(found) == figures(evaluate(undated.reverse(), catalog, threads=2))
    assert found.models != evaluate(undated, catalog, seed=1).models


def test_overlap_in_time_with_a_test_file_is_reported(bookings, catalog):
    forward = evaluate(
        bookings.filter(~LATER), catalog, test=bookings.filter(LATER), models="popular"
    )
    mixed = evaluate(bookings[::2], catalog, test=bookings[1::2], models="popular")
    assert "overlap" not in headlines(forward)
    assert "overlap in time" in headlines(mixed)


def test_settings_come_from_a_file_under_the_callers(bookings, catalog, tmp_path):
    config = tmp_path / "tripfit.toml"
    config.write_text('[evaluate]\nmodel = ["pmf"]\nk = 3\ncutoff = 2025-08-01\nepochs = 2\n')
    found = evaluate(bookings, catalog, config=config, k=5)
    assert list(found.models) == ["pmf", "popular"]
    assert (found.bookings.lead, found.bookings.split.cutoff) == ("ndcg@5", CUTOFF)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"cutoff": "2099-01-01"}, DataError, "test set is empty"),
        ({"cutoff": "1999-01-01"}, DataError, "training set is empty"),
        ({"cutoff": "soon"}, SettingsError, "is no date"),
        ({"cutof": "2025-01-01"}, SettingsError, "Did you mean 'cutoff'"),
        ({"models": ["als"]}, SettingsError, "models"),
        ({"k": 0}, SettingsError, "'k'"),
        ({"cutoff": CUTOFF, "test": HISTORY}, SettingsError, "Give one of them"),
        ({"against": {"popular": HISTORY}}, SettingsError, "is taken"),
        ({"against": HISTORY}, DataError, "no column rank or score"),
        ({"against": HISTORY.with_columns(rank=1)}, DataError, "has no user_id that is tested"),
    ],
)
def test_a_bad_request_is_explained(bookings, arguments, error, message):
    with pytest.raises(error, match=message):
        evaluate(bookings, **arguments)


def test_a_setting_of_the_other_protocol_is_not_ignored_in_silence(caplog):
    evaluate(HISTORY, test=pairs("c y"), models="popular", core=3)
    assert "The time protocol does not use core." in caplog.text


def test_a_test_set_of_repeats_alone_is_explained():
    with pytest.raises(DataError, match="--include-booked"):
        evaluate(HISTORY, test=HISTORY)


@pytest.mark.parametrize(
    ("name", "expected"), [("hotels", 0.0210), ("steam", 0.1434), ("retail", 0.0119)]
)
def test_popularity_equals_the_reference_figures(real_data, name, expected):
    bookings, catalog, test = (
        real_data / name / f"{table}.csv.gz" for table in ("bookings", "catalog", "test")
    )
    found = evaluate(bookings, catalog, test=test, models="popular")
    # Equally popular items may come in any order, which moves the fourth decimal.
    assert found.models["popular"]["ndcg@10"] == pytest.approx(expected, abs=3e-4)
    if name == "hotels":
        in_city = found.bookings.slices[-1].models["popular"].metrics["ndcg@10"]
        assert in_city.value == pytest.approx(0.2589, abs=3e-4)
