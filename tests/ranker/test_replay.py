"""Features are a pure function of what came before a list, offline and live alike."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.ranker.logs import (
    START,
    as_request,
    changed,
    click,
    fit,
    history_of,
    read,
    request,
    shown,
)
from tripfit.data.messages import Event
from tripfit.data.searches import read_searches
from tripfit.data.tables import ACTIONS, conform
from tripfit.ranker import replay
from tripfit.ranker.counts import Counts
from tripfit.ranker.describer import FINAL
from tripfit.ranker.features.describe import FEATURES
from tripfit.ranker.planning import blank_plan, make_plan
from tripfit.ranker.replay import Replay
from tripfit.ranker.timeline import (
    HISTORY_SECONDS,
    MAX_EVENTS,
    MAX_LISTS,
    LiveList,
    pack_event,
    pack_list,
)
from tripfit.ranker.visitors import sample_visitors
from tripfit.settings import ReadSettings, TrainSettings


def features_of(ranker, searches):
    describer, winder = ranker.scorer.describer, Replay(searches)
    features = np.zeros((searches.impressions.height, len(FEATURES) + len(describer.names)), "f4")
    for reel in map(winder.reel, winder.spans):
        reel.queries["period"] = FINAL
        features[reel.rows] = np.hstack(describer.of_reel(searches, reel))
    return features


def named(ranker, asked, *events, history=b""):
    history += b"".join(pack_event(Event(**{"session_id": "live"} | event)) for event in events)
    rows = ranker.scorer.describer.of_lists([LiveList.of(asked, history)]).named
    return dict(zip(FEATURES, rows.T, strict=True))


def assert_live_equals_offline(ranker, searches, rows):
    features, scores = features_of(ranker, searches), ranker.score_searches(searches, None)
    lists = [
        LiveList.of(as_request(searches, row)[0], history_of(searches, row, seed=row))
        for row in rows
    ]
    spans = [np.arange(*searches.offsets[row : row + 2]) for row in rows]
    alone = [([live], span) for live, span in zip(lists, spans, strict=True)]
    for some, span in [*alone, (lists, np.concatenate(spans))]:
        live = ranker.scorer.describer.of_lists(some)
        np.testing.assert_array_equal(np.hstack(live), features[span])
        np.testing.assert_array_equal(ranker.bare_scores(some, None), scores["score"][span])
        for name, values in ranker.score_lists(some, None)._asdict().items():
            if name != "click_probability":
                np.testing.assert_array_equal(values, scores[name][span])


def test_live_lists_get_the_features_and_scores_of_the_replayed_log(ranker, dataset):
    assert_live_equals_offline(
        ranker, dataset.searches, range(3, dataset.searches.lists.height, 23)
    )


@pytest.mark.parametrize("challenge", [False, True])
def test_live_equals_replay_on_real_sessions(real_data, challenge):
    searches = read_searches(real_data / "trivago/test.csv.gz", ReadSettings(challenge=challenge))
    assert_live_equals_offline(
        fit(searches, trees=5), searches, range(0, searches.lists.height, 31)
    )


def test_sign_ins_shared_sessions_and_ties_replay_as_they_were_served(ranker):
    random = np.random.default_rng(0)

    def visitors(count):
        return {
            "session_id": random.choice(list("abcdef"), count),
            "user_id": random.choice(["u", "v", None, None, None, None], count).tolist(),
            "timestamp": [START + timedelta(days=int(n)) for n in random.integers(0, 12, count)],
            "step": random.integers(0, 3, count),
        }

    heads = pl.DataFrame(visitors(70)).with_columns(
        list_id=pl.format("list-{}", pl.int_range(70).cast(str).str.zfill(5))
    )
    lists = click(shown(70, 4, 9), pl.lit(0)).drop("session_id", "timestamp").join(heads, "list_id")
    actions = pl.DataFrame(visitors(300)).with_columns(
        action=pl.Series(random.choice(["view", "click", "book", "cancel", "filter"], 300)),
        item_id=pl.Series([f"hotel-{n}" for n in random.integers(0, 9, 300)]),
        session_id=pl.when(pl.int_range(300) % 9 > 0).then("session_id"),
    )
    searches = replace(read(lists), actions=conform(actions, ACTIONS))
    assert_live_equals_offline(ranker, searches, range(70))


def test_features_do_not_depend_on_how_the_log_is_cut_or_ordered(ranker, dataset, monkeypatch):
    whole = features_of(ranker, dataset.searches)
    monkeypatch.setattr(replay, "TAPE_RECORDS", 500)
    actions = dataset.searches.actions.sample(fraction=1.0, shuffle=True, seed=1)
    np.testing.assert_array_equal(
        features_of(ranker, replace(dataset.searches, actions=actions)), whole
    )


def rewrite_future(searches, moment):
    """Other clicks on every list from ``moment`` on, other prices after it, and other events."""
    times = searches.lists["timestamp"].gather(searches.list_rows)
    future = changed(
        searches,
        impressions=[
            pl.col("clicked") ^ (times >= moment),
            pl.col("booked") & (times < moment),
            pl.col("price") * (1 + (times > moment).cast(int)),
        ],
        actions=pl.when(pl.col("timestamp") > moment)
        .then(pl.col("item_id").reverse())
        .otherwise("item_id"),
    )
    return future, (times <= moment).to_numpy()


def test_nothing_after_a_list_changes_its_features(ranker, dataset):
    searches = dataset.searches
    future, past = rewrite_future(searches, searches.lists["timestamp"][900])
    before, after = features_of(ranker, searches), features_of(ranker, future)
    np.testing.assert_array_equal(after[past], before[past])
    assert not np.array_equal(after[~past], before[~past], equal_nan=True)


def test_nothing_after_a_list_changes_its_training_features(dataset):
    plan = blank_plan(dataset, TrainSettings())

    def training_features(searches, bookings):
        counts = Counts.of([plan.tally(searches, bookings)], plan.schedule)
        return plan.lessons(searches, bookings, counts).features

    moment = dataset.searches.lists["timestamp"][900]
    future, past = rewrite_future(dataset.searches, moment)
    before = training_features(dataset.searches, dataset.bookings)
    after = training_features(future, dataset.bookings.filter(pl.col("timestamp") < moment))
    np.testing.assert_array_equal(after[past], before[past])
    assert not np.array_equal(after[~past], before[~past], equal_nan=True)


def test_parts_of_a_log_add_up_to_the_same_counts_and_features(dataset):
    searches, plan = dataset.searches, make_plan(dataset, TrainSettings())
    first = sample_visitors(searches, 0.4, seed=0)
    rest = searches.select_sessions(~pl.col("list_id").is_in(first.lists["list_id"].implode()))
    whole = Counts.of([plan.tally(searches, dataset.bookings)], plan.schedule)
    parts = Counts.of([plan.tally(rest, dataset.bookings), plan.tally(first, None)], plan.schedule)
    np.testing.assert_array_equal(parts.totals, whole.totals)
    rows = searches.impressions["list_id"].is_in(first.lists["list_id"].implode()).to_numpy()
    np.testing.assert_array_equal(
        plan.lessons(first, dataset.bookings, parts).features,
        plan.lessons(searches, dataset.bookings, whole).features[rows],
    )


def test_a_list_precedes_an_event_at_the_same_moment(ranker):
    asked = request("a", "b", timestamp=START, step=5)
    clicked = {"action": "click", "item_id": "b", "timestamp": START}
    assert named(ranker, asked, clicked | {"step": 5})["clicks"][1] == 0
    assert named(ranker, asked, clicked | {"step": 4})["clicks"][1] > 0


def test_old_and_surplus_records_are_forgotten(ranker):
    asked = request("a", "b", timestamp=START)
    old = START - timedelta(seconds=HISTORY_SECONDS + 1)
    assert (
        named(ranker, asked, {"action": "click", "item_id": "a", "timestamp": old})["events"][0]
        == 0
    )
    views = [{"action": "view", "item_id": "b", "step": step} for step in range(1, 400)]
    lists = b"".join(pack_list(request("a", step=step)) for step in range(20))
    seen = named(
        ranker, asked, {"action": "click", "item_id": "a", "step": 0}, *views, history=lists
    )
    assert (seen["events"][0], seen["lists"][0], seen["clicks"][0]) == (MAX_EVENTS, MAX_LISTS, 0)


def test_a_cancellation_undoes_its_booking(ranker):
    booked = {"action": "book", "item_id": "a", "step": 1}
    assert named(ranker, request("a"), booked)["booked"][0] > 0
    assert (
        named(ranker, request("a"), booked, booked | {"action": "cancel", "step": 2})["booked"][0]
        == 0
    )


def test_a_live_booking_counts_once_when_it_is_also_on_file(ranker, dataset):
    booking = dataset.bookings.sort("timestamp").row(-1, named=True)
    asked = request(
        booking["item_id"],
        user_id=booking["user_id"],
        timestamp=booking["timestamp"] + timedelta(days=2),
    )
    event = {"action": "book", "item_id": booking["item_id"], "timestamp": booking["timestamp"]}
    assert named(ranker, asked, event)["booked"] == named(ranker, asked)["booked"] > 0


def test_a_torn_history_is_read_no_further_than_its_end(ranker):
    torn = pack_list(request("a", "b", "c", step=1))[:-48]
    assert named(ranker, request("a"), history=torn)["lists"][0] == 0


def test_orphan_events_change_no_score(ranker, dataset):
    orphans = dataset.searches.actions.head(50).with_columns(
        session_id=pl.when(pl.int_range(50) % 2 == 0).then(pl.lit("elsewhere")),
        user_id=pl.lit(None, str),
    )
    with_orphans = replace(dataset.searches, actions=pl.concat([dataset.searches.actions, orphans]))
    assert_frame_equal(
        ranker.score_searches(with_orphans, None), ranker.score_searches(dataset.searches, None)
    )


def test_a_robot_costs_each_of_its_lists_a_bounded_history():
    lists = click(shown(3000, 3), pl.lit(0)).with_columns(user_id=pl.lit("robot"))
    views = pl.DataFrame({"step": np.arange(100_000)}).with_columns(
        timestamp=START + pl.duration(minutes="step"),
        session_id=pl.format("session-{}", pl.col("step") // 60),
        user_id=pl.when(pl.col("step") % 2 == 0)
        .then(pl.lit("robot"))
        .otherwise(pl.col("step").cast(str)),
        action=pl.lit("view"),
        item_id=pl.format("hotel-{}", pl.col("step")),
    )
    winder = Replay(replace(read(lists), actions=conform(views, ACTIONS)))
    reels = [winder.reel(span) for span in winder.spans]
    queries = np.concatenate([reel.queries for reel in reels])
    assert len(queries) == 3000
    assert sum(len(reel.tape) for reel in reels) < 5 * 100_000
    assert (queries["events_stop"] - queries["events_start"]).max() == replay.SLACK * MAX_EVENTS
    assert (queries["lists_stop"] - queries["lists_start"]).max() == replay.SLACK * MAX_LISTS * 4
