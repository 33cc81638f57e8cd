"""Where an item was shown is a bias to learn and remove, not a merit."""

import numpy as np
import polars as pl
import pytest

from tests.ranker.logs import changed, click, fit, read, request, shown
from tripfit.ranker import precedent

LENGTH = 10
CURVE = np.arange(1, LENGTH + 1) ** -1.0
#: Travellers want stars. The site's old ranking wants commission, which they cannot even see.
MERIT = pl.col("stars") / 2
OLD_RANKING = pl.col("commission").rank("ordinal", descending=True).over("list_id")
TRAITS = [f"trait_{number}" for number in range(30)]
TRAITS_MERIT = 0.1 * pl.sum_horizontal(TRAITS)


def served(position, lists=2000, seed=0):
    """A log in which the caller's order is random, and ``position`` is where items were shown."""
    table, random = shown(lists, LENGTH, items=3000, seed=seed), np.random.default_rng(seed + 7)
    table = table.with_columns(
        input_position="position",
        stars=random.normal(size=table.height),
        commission=random.normal(size=table.height),
        number=pl.int_range(pl.len()) // LENGTH,
    ).with_columns(position=position)
    return click(table, MERIT - pl.col("position").log(), seed)


@pytest.fixture(scope="module")
def partly_random():
    is_random = pl.col("number") % 5 == 0
    table = served(pl.when(is_random).then("input_position").otherwise(OLD_RANKING))
    return read(table.with_columns(randomised=is_random).drop("number"))


def correlations(ranker):
    test = read(served(pl.col("input_position"), 300, seed=1).drop("number"))
    score = ranker.score_searches(test, None)["score"].to_numpy()
    score = score - np.repeat(score.reshape(-1, LENGTH).mean(axis=1), LENGTH)
    return {
        name: np.corrcoef(score, test.impressions[name])[0, 1] for name in ("stars", "commission")
    }


def test_randomised_lists_give_the_curve_and_the_last_ranking_is_not_copied(partly_random):
    corrected, naive = fit(partly_random), fit(partly_random, correct_position=False)
    np.testing.assert_allclose(corrected.examination[:LENGTH], CURVE, atol=0.08)
    assert correlations(naive)["commission"] > 0.5
    assert abs(correlations(corrected)["commission"]) < 0.2
    assert correlations(corrected)["stars"] > max(0.75, correlations(naive)["stars"] + 0.15)


def test_the_position_shown_changes_the_click_probability_but_not_the_score(partly_random):
    ranker = fit(partly_random, trees=10)
    upside_down = changed(partly_random, impressions=pl.col("position").neg() + LENGTH + 1)
    found, other = (ranker.score_searches(log, None) for log in (partly_random, upside_down))
    np.testing.assert_array_equal(found["score"], other["score"])
    looked_at = ranker.examination[partly_random.impressions["position"].to_numpy() - 1]
    np.testing.assert_allclose(found["click_probability"], found["relevance"] * looked_at)


def test_logged_propensities_give_the_curve_where_the_ranking_knew_more_than_the_features():
    table, random = shown(6000, 2, items=3000), np.random.default_rng(0)
    swapped = np.repeat(random.random(6000) < 0.1, 2)
    table = table.with_columns(
        secret=pl.col("position") == 1,
        position=pl.when(pl.Series(swapped)).then(3 - pl.col("position")).otherwise("position"),
        input_position=pl.col("item").rank().over("list_id").cast(int),
        propensity=np.where(swapped, 0.1, 0.9),
    )
    table = click(table, 1.0 * pl.col("secret") - pl.col("position").log()).drop("secret")
    assert fit(table, trees=1).examination[1] == pytest.approx(0.5, abs=0.1)
    assert fit(table.drop("propensity"), trees=1).examination[1] < 0.3


def test_a_good_old_ranking_steepens_the_curve_only_a_little():
    """Merit falls off a cliff, which no sum of lines can follow, and the old ranking knew it."""
    table, random = shown(2500, LENGTH, items=3000), np.random.default_rng(0)
    quality = pl.col("stars") + pl.col("reviews") + pl.col("photos")
    noise = pl.Series(random.normal(scale=0.7, size=table.height))
    table = table.with_columns(
        input_position="position",
        **{name: random.normal(size=table.height) for name in ("stars", "reviews", "photos")},
    ).with_columns(secret=quality + noise)
    table = table.with_columns(
        position=pl.col("secret").rank("ordinal", descending=True).over("list_id")
    ).drop("secret")
    table = click(table, 2 * quality.clip(upper_bound=0) - 0.6 * pl.col("position").log())
    slope = -np.log(fit(table, trees=1).examination[LENGTH - 1]) / np.log(LENGTH)
    assert slope == pytest.approx(0.6, abs=0.22)  # beside an additive score alone it is about 1


def test_with_one_position_the_ranker_stays_near_the_callers_order():
    ranker = fit(click(shown(600, LENGTH), -1.0 * pl.col("position").log()))
    listed = [{"item_id": f"new-{n}", "price": 100} for n in range(LENGTH)]
    score = ranker.score_list(request(*listed), b"", None).score
    assert score.argmax() == 0
    assert score[:3].mean() > score[-3:].mean() + 1
    assert ranker.examination[0] == 1
    assert (np.diff(ranker.examination) <= 0).all()
    np.testing.assert_allclose(ranker.examination[:LENGTH], CURVE, atol=0.15)


def test_an_order_that_the_visitor_chose_is_told_from_the_callers():
    own_order = pl.int_range(pl.len()) // 8 % 2 == 0
    table = shown(2000).with_columns(sort=pl.when(own_order).then(pl.lit("distance")))
    ranker = fit(click(table, -1.5 * pl.col("position").log() * pl.col("sort").is_null()))
    listed = [{"item_id": f"new-{n}", "price": 100} for n in range(8)]
    plain, chosen = (
        ranker.score_list(request(*listed, sort=sort), b"", None).score
        for sort in (None, "distance")
    )
    assert plain[0] - plain[-1] > chosen[0] - chosen[-1] + 1


def test_an_item_that_was_left_out_is_neither_a_miss_nor_likely_to_be_clicked():
    searches = read(click(shown(300, 2, 2), pl.lit(0)))
    hidden = (
        (pl.col("item_id") == "hotel-1") & ~pl.col("clicked") & (pl.col("list_id") > "list-00100")
    )
    searches = changed(searches, impressions=pl.when(~hidden).then("position"))
    found = fit(searches).score_searches(searches, None)
    left_out = searches.impressions["position"].is_null()
    assert (found.filter(left_out)["click_probability"] == 0).all()
    assert found["score"].is_finite().all()


def noisy_site(old_ranking, lists=700):
    """Thirty columns each count a little: too many to learn well from so few clicks."""
    table, random = shown(lists, LENGTH, items=3000), np.random.default_rng(3)
    table = table.with_columns(
        input_position="position", **{name: random.normal(size=table.height) for name in TRAITS}
    )
    table = table.with_columns(
        position=old_ranking.rank("ordinal", descending=True).over("list_id")
    )
    return read(click(table, TRAITS_MERIT - 0.6 * pl.col("position").log()))


def nearness(ranker):
    """How well the scores of new lists correlate with their merit."""
    test = noisy_site(pl.col("price"), lists=300)
    table = test.impressions.with_columns(score=ranker.score_searches(test, None)["score"])
    return table.select(
        pl.corr(*(each - each.mean().over("list_id") for each in (pl.col("score"), TRAITS_MERIT)))
    ).item()


def test_what_a_good_old_ranking_knew_outlives_a_small_log(monkeypatch):
    log = noisy_site(TRAITS_MERIT)
    following = nearness(fit(log))
    monkeypatch.setattr(precedent, "MAX_WEIGHT", 0.0)
    assert following > nearness(fit(log)) + 0.05


def test_an_old_ranking_with_no_merit_does_no_harm(monkeypatch):
    log = noisy_site(pl.col("price"))
    following = nearness(fit(log))
    monkeypatch.setattr(precedent, "MAX_WEIGHT", 0.0)
    assert following > nearness(fit(log)) - 0.02


@pytest.mark.parametrize(
    "mark",
    [{"lists": pl.lit(True).alias("steered")}, {"impressions": pl.lit(0.5).alias("propensity")}],
)
def test_an_order_that_a_policy_chose_is_not_followed(monkeypatch, mark):
    log = changed(noisy_site(TRAITS_MERIT + pl.col("price").log(), lists=400), **mark)
    scores = fit(log).score_searches(log, None)["score"]
    monkeypatch.setattr(precedent, "MAX_WEIGHT", 0.0)
    assert scores.equals(fit(log).score_searches(log, None)["score"])
