import json

import numpy as np
import polars as pl
import pytest

from tripfit.data.tables import ACTIONS, IMPRESSIONS, LISTS, Searches, conform
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation.experiment import estimate_ab
from tripfit.evaluation.offpolicy import estimate_policy
from tripfit.evaluation.offpolicy_estimators import WeightedLog, effective_size, estimates
from tripfit.report.estimates import estimate_page

RATES = np.array([0.05, 0.1, 0.2, 0.4])
LOGGING = np.array([0.4, 0.3, 0.2, 0.1])
TARGET = LOGGING[::-1]


def bandit_log(rows=4000, logging=LOGGING, target=TARGET, seed=0):
    rng = np.random.default_rng(seed)
    item = rng.choice(4, rows, p=logging)
    return pl.DataFrame(
        {
            "list_id": [f"l{row}" for row in range(rows)],
            "item_id": item.astype(str),
            "position": 1,
            "clicked": rng.random(rows) < RATES[item],
            "propensity": logging[item],
            "target_propensity": target[item],
        }
    )


def test_each_estimator_matches_a_worked_case():
    weight, outcome = np.array([0.5, 4.0, 1.0, 0.5]), np.array([1.0, 1.0, 0.0, 0.0])
    log = WeightedLog(np.arange(4), outcome, weight, weight, np.full(4, 0.25), np.full(4, 0.3))
    found = {name: interval.value for name, interval in estimates(log, clip=2).items()}
    robust = 0.3 + (4.5 * 0.75 - 1.5 * 0.25) / 4
    assert found == pytest.approx(
        {
            "ips": 4.5 / 4,
            "snips": 4.5 / 6,
            "clipped": 2.5 / 4,
            "doubly_robust": robust,
            "logged": 0.5,
            "change": robust - 0.5,
            "support": 1.5,
            "changes_covered": 3.0,
        }
    )
    assert effective_size(weight) == pytest.approx(36 / 17.5)


def test_a_supported_policy_is_estimated_and_judged():
    found = estimate_policy(bandit_log())
    for name in ("ips", "snips", "clipped", "doubly_robust"):
        assert found.intervals[name].low < TARGET @ RATES < found.intervals[name].high
    assert (found.reliable, found.verdict) == (True, "better")
    assert estimate_policy(bandit_log(logging=TARGET, target=LOGGING)).verdict == "worse"
    assert estimate_policy(bandit_log(target=LOGGING)).verdict == "unclear"


def test_the_uniform_policy_needs_no_column():
    found = estimate_policy(bandit_log().drop("target_propensity"), uniform=True)
    assert found.intervals["snips"].low < RATES.mean() < found.intervals["snips"].high


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (bandit_log(rows=60), "once weighted"),
        (bandit_log(logging=np.array([0.5, 0.3, 0.2, 0])), "outside what was explored"),
        (bandit_log().with_columns(pl.col("propensity") / 2), "true propensities give 1"),
        (bandit_log().with_columns(target_propensity=0.0), "outside what was explored|weighted"),
        (bandit_log().with_columns(clicked=False), "rows with an outcome"),
    ],
)
def test_a_log_that_cannot_answer_gives_no_verdict(log, reason):
    found = estimate_policy(log)
    assert (found.reliable, found.verdict) == (False, None)
    assert pl.Series([found.findings[0].detail]).str.contains(reason).item()
    assert json.loads(found.to_json(), parse_constant=pytest.fail)["reliable"] is False


def test_a_change_in_few_rows_needs_those_rows_to_be_explored():
    moved = pl.int_range(pl.len()) % 100 == 0
    log = bandit_log().with_columns(propensity=1.0, target_propensity=(~moved).cast(pl.Float64))
    found = estimate_policy(log)
    assert found.intervals["support"].value == pytest.approx(0.99)
    assert (found.reliable, "only 0% of its choices" in found.findings[0].detail) == (False, True)


@pytest.mark.parametrize("propensity", [0.0, 1.5, None])
def test_an_impossible_propensity_is_refused(propensity):
    spoilt = pl.when(list_id="l7").then(pl.lit(propensity, pl.Float64)).otherwise("propensity")
    with pytest.raises(DataError, match="propensity"):
        estimate_policy(bandit_log().with_columns(propensity=spoilt))


def test_the_other_policy_must_be_named():
    with pytest.raises(SettingsError, match="--model"):
        estimate_policy(bandit_log().drop("target_propensity"))
    with pytest.raises(SettingsError, match="Did you mean 'clicks'"):
        estimate_policy(bandit_log(), outcome="click")


def test_row_order_changes_no_figure():
    log = bandit_log()
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    assert estimate_policy(shuffled).to_json() == estimate_policy(log).to_json()


def experiment(visitors=600, lift=1.0, share=0.5, seed=0, other="new"):
    """Visitors differ greatly and make ten lists each, so that lists are far from independent."""
    rng = np.random.default_rng(seed)
    treated = np.repeat(rng.random(visitors) < share, 10)
    rate = np.repeat(rng.beta(0.4, 1.6, visitors), 10) * np.where(treated, lift, 1)
    lists = pl.DataFrame(
        {
            "list_id": np.arange(10 * visitors),
            "session_id": np.repeat(np.arange(visitors), 10),
            "arm": np.where(treated, other, "control"),
            "labelled": True,
            "settled": True,
        }
    ).cast({"list_id": pl.String})
    clicked = rng.random(lists.height) < rate
    impressions = lists.select("list_id").with_columns(
        item_id=pl.lit("h"),
        position=1,
        clicked=clicked,
        booked=clicked & (rng.random(lists.height) < 0.2),
        margin=50.0,
        bid=0.5,
    )
    lists = conform(lists.with_columns(length=1), LISTS)
    return Searches(lists, conform(impressions, IMPRESSIONS), pl.DataFrame(schema=ACTIONS))


def test_an_experiment_finds_a_real_difference():
    log = experiment(visitors=3000, lift=0.7)
    found = estimate_ab(log)
    change = found.arms["new"].changes["clicks"]
    assert change.low < -0.3 < change.high < 0
    assert found.findings[0].headline == "new has fewer clicks than control."
    means = {name: each.value for name, each in found.arms["control"].outcomes.items()}
    assert means["revenue"] == pytest.approx(50 * means["bookings"] + means["clicks"] / 2)
    assert estimate_ab(log, control="new").arms["control"].changes["clicks"].sign == 1


def test_equal_arms_raise_about_one_false_alarm_in_twenty():
    results = [estimate_ab(experiment(visitors=200, seed=seed)) for seed in range(100)]
    assert 1 <= sum(result.arms["new"].changes["clicks"].sign != 0 for result in results) <= 10


def test_unequal_assignment_withholds_the_verdict_unless_it_was_planned():
    log = experiment(visitors=2000, share=0.4)
    found = estimate_ab(log)
    assert not found.reliable
    assert "Assignment is unequal" in found.findings[0].detail
    assert estimate_ab(log, shares={"control": 3, "new": 2}).reliable


def test_lists_too_recent_to_know_do_not_count_as_unbooked():
    log = experiment()
    recent = log.lists.with_columns(settled=pl.int_range(pl.len()) % 2 == 0)
    unknown = log.impressions.with_columns(pl.col("booked") & recent["settled"])
    found = estimate_ab(Searches(recent, unknown, log.actions))
    settled = unknown.filter(recent["settled"] & (recent["arm"] == "new"))
    five_lists_each = 5 * settled["booked"].mean()
    assert found.arms["new"].outcomes["bookings"].value == pytest.approx(five_lists_each)
    assert "Of 6,000 lists, 3,000 are too recent" in found.notes[1]


def test_an_arm_that_makes_visitors_browse_more_is_not_marked_down():
    log = experiment(visitors=3000)
    early = pl.col("list_id").cast(pl.Int64) % 10 < 5
    log = Searches(log.lists, log.impressions.with_columns(pl.col("clicked") & early), log.actions)
    found = estimate_ab(log.select(early | (pl.col("arm") == "new")))
    assert found.arms["new"].lists > 1.8 * found.arms["control"].lists
    assert found.arms["new"].changes["clicks"] == estimate_ab(log).arms["new"].changes["clicks"]


def test_visitors_whose_arm_changed_on_signing_in_withhold_the_verdict():
    log = experiment()
    late = pl.col("list_id").cast(pl.Int64) % 10 > 4
    lists = log.lists.with_columns(
        user_id=pl.when(late).then("user " + pl.col("session_id")),
        arm=pl.when(late).then(pl.col("arm").reverse()).otherwise("arm"),
    )
    found = estimate_ab(Searches(lists, log.impressions, log.actions))
    assert (found.reliable, found.visitors_in_several_arms > 200) == (False, True)


@pytest.mark.parametrize(("user", "visitors"), [("arm and number", 120), ("number", 600)])
def test_a_visitor_is_a_person_unless_their_sessions_were_dealt_apart(user, visitors):
    log = experiment()
    number = (pl.col("session_id").cast(pl.Int64) % 60).cast(pl.String)
    name = number if user == "number" else pl.col("arm") + number
    signed_in = pl.when(pl.col("list_id").cast(pl.Int64) % 10 > 0).then("user " + name)
    found = estimate_ab(
        Searches(log.lists.with_columns(user_id=signed_in), log.impressions, log.actions)
    )
    assert sum(arm.visitors for arm in found.arms.values()) == pytest.approx(visitors, abs=5)
    assert found.visitors_in_several_arms == 0


def test_an_arm_with_no_visitors_has_blank_figures():
    found = estimate_ab(experiment(), shares={"control": 1, "new": 1, "unserved": 1})
    assert found.table().filter(Arm="unserved").row(0)[2:] == ("0", "0", "", "")


def test_a_log_without_an_experiment_is_refused():
    with pytest.raises(DataError, match="has an arm"):
        estimate_ab(bandit_log())
    with pytest.raises(DataError, match="2 to 50 arms"):
        estimate_ab(experiment(share=0))


def test_an_arms_name_stays_text_in_the_page():
    html = estimate_page(estimate_ab(experiment(other="<script>x</script>"))).html()
    assert "<script" not in html
    assert "&lt;script&gt;" in html
