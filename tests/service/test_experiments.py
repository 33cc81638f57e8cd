"""Experiments from end to end: the service deals and logs, and the estimates read its log."""

import polars as pl
import pytest

import tripfit
from tests.service.helpers import at, event, rank, recommend
from tripfit.data.log_reader import read_service_log
from tripfit.errors import DataError, SettingsError
from tripfit.service.settings import Arm

ARMS = {"control": Arm(), "new": Arm()}


def visitors(found):
    return sum(arm.visitors for arm in found.arms.values())


def finish(engine, clock):
    """Let the log show that its lists have had their time."""
    clock.advance(days=8)
    engine.record([event("search", session_id="last")])


def test_a_session_keeps_its_arm_on_signing_in_even_across_a_restart(start, items, log, clock):
    names = list(map(str, range(60)))
    engine = start(arms=ARMS)
    first = [rank(engine, items, name).arm for name in names]
    engine.record([event("search", session_id=name, user_id=f"user {name}") for name in names])
    for _ in range(20):  # more lists than a session remembers
        assert recommend(engine, session_id="0").arm == first[0]
    engine = start(arms=ARMS)
    assert [rank(engine, items, name, user_id=f"user {name}").arm for name in names] == first
    assert engine.state.user_of("0", clock().timestamp()) == "user 0"
    finish(engine, clock)
    for files in (log, max(log.glob("*.jsonl"), key=lambda file: file.stat().st_mtime_ns)):
        found = tripfit.estimate_ab(files)
        assert (visitors(found), found.visitors_in_several_arms) == (60, 0)


def test_a_signed_in_user_has_one_arm_in_every_session(start, items, log, clock):
    engine = start(arms=ARMS)
    for user in map(str, range(30)):
        assert len({rank(engine, items, f"{user} {n}", user_id=user).arm for n in range(4)}) == 1
    finish(engine, clock)
    assert visitors(tripfit.estimate_ab(log)) == 30


def test_reused_and_shared_sessions_put_nobody_in_two_arms(start, items, log, clock):
    engine, names = start(arms=ARMS, session_ttl=60), list(map(str, range(30)))
    for name in names:
        rank(engine, items, name)
    clock.advance(days=1)
    for name in names:
        users = (f"a{name}", f"b{name}", None, f"a{name}")
        arms = [rank(engine, items, name, user_id=user).arm for user in users]
        assert arms[0] == arms[-1]
    finish(engine, clock)
    assert tripfit.estimate_ab(log).visitors_in_several_arms == 0


def test_each_experiment_in_a_folder_is_read_apart(start, items, log, clock):
    rolled_out = {"control": Arm(weight=0), "new": Arm()}
    for name, arms, count in (
        ("spring", ARMS, 20),
        ("autumn", ARMS, 30),
        ("autumn", rolled_out, 9),
    ):
        clock.advance(days=1)
        engine = start(arms=arms, experiment=name)
        for number in range(count):
            # A caller's clock does not decide which experiment is the latest.
            rank(engine, items, f"{count} {number}", timestamp=at(10**7 if count == 20 else 0))
    finish(engine, clock)
    latest, earlier = tripfit.estimate_ab(log), tripfit.estimate_ab(log, experiment="spring")
    assert (latest.experiment, visitors(latest), visitors(earlier)) == ("autumn", 30, 20)
    with pytest.raises(SettingsError, match="Did you mean 'spring'"):
        tripfit.estimate_ab(log, experiment="sprung")


def test_a_booking_in_a_later_session_joins_its_users_last_list(engine, items, log, clock):
    rank(engine, items, "long ago", user_id="u")
    clock.advance(days=9)
    rank(engine, items, "another's", user_id="v")
    shown = rank(engine, items[:5], "monday")
    engine.record([event("search", session_id="monday", user_id="u")])
    clock.advance(days=1)
    engine.record([event("book", items[n], session_id="tuesday", user_id="u") for n in (3, 8)])
    engine.record([event(it, items[4], user_id="u", booking_id="b") for it in ("book", "cancel")])
    clicked = read_service_log(log).searches.impressions.filter("clicked")
    assert clicked.select("list_id", "item_id", pl.col("booked").fill_null(False)).rows() == [
        (shown.list_id, items[3].item_id, True),
        (shown.list_id, items[4].item_id, False),
    ]


def test_recommendations_are_not_estimated_as_if_the_ranker_ordered_them(
    engine, model, items, log, clock
):
    for name in map(str, range(40)):
        answer = recommend(engine, session_id=name)
        engine.record([event("click", answer.items[-1], list_id=answer.list_id)])
    finish(engine, clock)
    with pytest.raises(DataError, match="only recommendations"):
        tripfit.estimate_policy(log, model)
    for name in map(str, range(40)):
        answer = rank(engine, items, f"other {name}")
        engine.record([event("click", answer.items[0], list_id=answer.list_id)])
    finish(engine, clock)
    found = tripfit.estimate_policy(log, model, weights="position")
    assert (found.lists, found.intervals["change"].value) == (40, 0)
    assert "40 lists of recommendations are left out." in found.notes
    assert tripfit.estimate_frontier(model, log).lists == 40


def test_a_click_does_not_decide_whether_a_recent_list_counts(start, items, log, clock):
    engine = start(arms=ARMS)

    def half_click(names):
        for name in names:
            list_id = rank(engine, items, str(name)).list_id
            if name % 2:
                engine.record([event("click", items[0], list_id=list_id)])

    half_click(range(200))
    with pytest.raises(DataError, match="known clicks"):
        tripfit.estimate_ab(log)
    finish(engine, clock)
    before = tripfit.estimate_ab(log)
    half_click(range(200, 400))
    for name, arm in tripfit.estimate_ab(log).arms.items():
        assert arm.outcomes["clicks"].value == before.arms[name].outcomes["clicks"].value < 1
