"""The time protocol on searches, and scoring rankings that were made elsewhere."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

import tripfit
from tripfit.data.dataset import read_dataset
from tripfit.errors import DataError
from tripfit.evaluation import evaluate
from tripfit.evaluation.holdout import hold_out_searches
from tripfit.evaluation.plan import Plan
from tripfit.ranker.ranker import Ranker
from tripfit.settings import ReadSettings, TrainSettings

CUTOFF = datetime(2025, 12, 15, tzinfo=UTC)
LATER = pl.col("timestamp") >= CUTOFF
CLICKOUTS = pl.DataFrame(
    {
        "user_id": ["u", "u", "v"],
        "session_id": ["s", "s", "t"],
        "timestamp": [1541000000, 1541000100, 1541000200],
        "step": [1, 2, 1],
        "reference": ["1", "2", "3"],
        "impressions": "1|2|3",
        "prices": "10|20|30",
    }
)
MASKED = CLICKOUTS.with_columns(
    action_type=pl.lit("clickout item"), reference=pl.Series(["1", None, None])
)
TRUTH = CLICKOUTS[1:]


def submission(*orders):
    keys = TRUTH.select("user_id", "session_id", "timestamp", "step").head(len(orders))
    return keys.with_columns(item_recommendations=pl.Series(orders))


@pytest.fixture(scope="module")
def tables(files):
    return [pl.read_parquet(files.searches / f"{name}-*") for name in ("impressions", "actions")]


def test_the_order_shown_and_popularity_are_always_there(evaluation):
    comparison = evaluation.searches
    assert list(comparison.models) == ["auto", "shown", "popular"]
    assert {"auto", "popular", "auto (searches)", "shown"} < set(evaluation.models)
    assert set(comparison.models["auto"].differences) == {"shown", "popular"}
    assert {"Session so far", "Visitor", "Order shown"} <= {group.by for group in comparison.slices}
    assert sum(comparison.importances.values()) == pytest.approx(1, abs=1e-3)


def test_lists_without_a_click_are_counted_and_gain_is_stated(evaluation):
    comparison = evaluation.searches
    clicked = 1 - comparison.without_positive / comparison.evaluated
    assert evaluation.models["shown"]["ndcg"] < clicked < 1
    assert "2^grade − 1" in " ".join(evaluation.method)
    assert f"{comparison.without_positive} of the" in " ".join(evaluation.method)


def test_click_probabilities_are_calibrated(evaluation):
    comparison = evaluation.searches
    assert not comparison.calibration.given_click
    assert comparison.calibration.error < 0.015
    assert (
        comparison.models["auto"].traits["log_loss"] < comparison.models["shown"].traits["log_loss"]
    )


def test_a_log_of_clicked_lists_alone_is_labelled_given_a_click(tables):
    clicked = tables[0].filter(pl.col("clicked").any().over("list_id"))
    assert "Log loss, given a click" in repr(evaluate(searches=clicked))


def test_nothing_after_the_cutoff_changes_the_ranker(files, tables):
    def ranker_of(bookings, impressions, actions):
        dataset = read_dataset(bookings, None, [impressions, actions], ReadSettings())
        holdout = hold_out_searches(dataset, dataset.searches, None, Plan(cutoff=CUTOFF), seed=0)
        return Ranker.fit(holdout.training, None, TrainSettings()), dataset.searches

    def altered(table):
        changes = [pl.col("price") * 3, pl.col("item_id") + "x"]
        return pl.concat([table.filter(~LATER), table.filter(LATER).with_columns(changes)])

    everything = [pl.read_parquet(files.bookings), *tables]
    (ranker, log), (other, _) = ranker_of(*everything), ranker_of(*map(altered, everything))
    assert ranker.score_searches(log, None).equals(other.score_searches(log, None))


def test_nothing_after_a_list_was_shown_changes_its_scores(files):
    dataset = read_dataset(None, None, files.searches, ReadSettings())
    log = dataset.searches
    ranker = Ranker.fit(replace(dataset, searches=log.before(CUTOFF)), None, TrainSettings())
    whole = log.impressions.select("list_id").hstack(ranker.score_searches(log, None))
    in_mid_session = pl.col("timestamp").rank().over("session_id") == 2
    shown = log.lists.filter(LATER & in_mid_session & pl.col("user_id").is_not_null())
    for list_id, moment in shown["list_id", "timestamp"][::10].rows():
        past = log.select(pl.col("timestamp") <= moment)
        past = replace(
            past,
            impressions=past.impressions.with_columns(
                pl.col("clicked", "booked") & (pl.col("list_id") != list_id)
            ),
            actions=log.actions.filter(pl.col("timestamp") <= moment),
        )
        then = past.impressions.select("list_id").hstack(ranker.score_searches(past, None))
        assert then.filter(list_id=list_id).equals(whole.filter(list_id=list_id))
    assert shown.height > 10


def test_a_constant_scorer_gains_nothing_from_positives_placed_first(tables):
    flat = tables[0].with_columns(score=1.0)
    rivals = {
        name: flat.sort("clicked", descending=name == "first").select("list_id", "item_id", "score")
        for name in ("first", "last")
    }
    found = evaluate(test=tables[0], against=rivals)
    assert found.models["first"] == found.models["last"]
    assert found.models["first"]["mrr"] < found.models["shown"]["mrr"]


def test_the_users_own_scores_are_a_baseline(tables):
    oracle = tables[0].select(
        "list_id", "item_id", score=pl.col("clicked") + 2.0 * pl.col("booked")
    )
    found = evaluate(searches=tables, against={"oracle": oracle})
    comparison = found.searches
    clicked = 1 - comparison.without_positive / comparison.evaluated
    assert found.models["oracle"]["ndcg"] == pytest.approx(clicked)
    assert found.verdict[0].headline.startswith("tripfit's ranker loses to oracle")


def test_evaluation_measures_the_lists_that_rank_gives(tables):
    earlier, later = tables[0].filter(~LATER), tables[0].filter(LATER, pl.col("sort").is_null())
    ranked = tripfit.train(searches=earlier).rank_searches(later)
    found = evaluate(searches=earlier, test=later, against={"rank": ranked})
    assert found.models["auto"]["ndcg"] == pytest.approx(found.models["rank"]["ndcg"])
    assert "overlap" not in repr(found)


def test_test_lists_that_were_trained_on_are_called_out(tables):
    found = evaluate(searches=tables[0], test=tables[0].filter(LATER))
    assert "are in the training data too" in found.verdict[0].headline


def test_without_timestamps_whole_visitors_are_held_out(tables):
    dataset = read_dataset(None, None, tables[0].drop("timestamp"), ReadSettings())
    holdout = hold_out_searches(dataset, dataset.searches, None, Plan(), seed=0)
    tested = holdout.log.lists.filter(holdout.tested)
    assert holdout.split.kind == "random"
    for key in ("user_id", "session_id"):
        assert tested.join(holdout.earlier.lists, on=key).is_empty()
        assert tested.join(holdout.earlier.actions, on=key).is_empty()


@pytest.mark.parametrize("test", [None, MASKED])
def test_a_submission_is_scored_against_its_ground_truth(test):
    found = evaluate(test=test, truth=TRUTH, submission=submission("2 1 3", "1 3 2"))
    assert found.models["submission"]["mrr"] == (1 + 1 / 2) / 2
    assert found.models["shown"]["mrr"] == pytest.approx((1 / 2 + 1 / 3) / 2)


def test_a_clickout_that_a_submission_leaves_out_counts_as_zero():
    found = evaluate(truth=TRUTH, submission=submission("2 1 3"))
    assert found.models["submission"]["mrr"] == 0.5
    assert found.searches.models["submission"].unanswered == 1


def test_masked_lists_need_their_answers():
    with pytest.raises(DataError, match="--truth"):
        evaluate(searches=MASKED, test=MASKED[1:])
    with pytest.raises(DataError, match="1 of the 2 clickouts"):
        evaluate(searches=MASKED, test=MASKED[:2], truth=TRUTH)


def test_trivagos_order_shown_equals_the_reference_figure(real_data):
    train, test, truth = (
        real_data / "trivago" / f"{name}.csv.gz" for name in ("train", "test", "ground_truth")
    )
    found = evaluate(searches=train, test=test, truth=truth, trees=5)
    assert found.searches.evaluated == 1328
    assert found.models["shown"]["mrr"] == pytest.approx(0.4926, abs=5e-5)
    assert "at page draw" in " ".join(found.method)


def test_expedias_order_shown_equals_the_reference_figures(real_data):
    train, test = (real_data / "expedia" / f"{name}.csv.gz" for name in ("train", "test"))
    found = evaluate(searches=train, test=test, trees=5)
    (random,) = (group for group in found.searches.slices if "random" in group.name)
    assert found.models["shown"]["ndcg"] == pytest.approx(0.4821, abs=5e-5)
    assert random.models["shown"].metrics["ndcg"].value == pytest.approx(0.4279, abs=5e-5)
