"""The tour paper's protocol."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tripfit.data.tables import Dataset
from tripfit.errors import DataError, SettingsError
from tripfit.evaluation import evaluate
from tripfit.evaluation.paper import over_seeds
from tripfit.evaluation.paper_data import Ratings
from tripfit.report.evaluation import page_of

QUICK = {"protocol": "paper", "repeats": 2, "epochs": 4}


@pytest.fixture(scope="module")
def ratings(bookings, catalog):
    return Ratings.of(Dataset(bookings, catalog), core=4)


@pytest.fixture(scope="module")
def found(bookings, catalog):
    return evaluate(bookings, catalog, **QUICK)


def test_four_models_run_at_two_sizes_on_the_core(found):
    facts, runs = found.paper.statistics, found.paper.runs
    assert min(facts.per_user.least, facts.per_item.least) >= 4
    assert facts.test_pairs == round(0.05 * facts.pairs)
    assert [(run.model, run.factors) for run in runs] == [
        (model, factors) for model in ("svd", "pmf", "cpmf", "gcpmf") for factors in (10, 30)
    ]
    for run in runs:
        assert len(run.rmse_by_epoch) == 4
        assert run.rmse_by_epoch[-1] == pytest.approx(run.metrics["rmse"].value)
        assert (np.diff(run.rank_distribution) >= 0).all()
        assert run.rank_distribution[200] == 1
    assert json.loads(found.to_json())["models"]["gcpmf"]["rmse"] == runs[6].metrics["rmse"].value


def test_a_lead_is_positive_where_the_papers_order_holds(found):
    for claim in found.paper.claims:
        if claim.factors == 10:
            better, worse = (found.models[m][claim.metric] for m in (claim.better, claim.worse))
            assert claim.lead.value == pytest.approx(worse - better)


def test_the_report_has_each_of_the_papers_tables_and_figures(found):
    html = page_of(found).html()
    for name in ("table 1", "table 2", *(f"figure {n}" for n in (1, *range(3, 12)))):
        assert f"({name})" in html


def test_each_top_item_meets_200_other_items(ratings):
    fold = ratings.fold(seed=0)
    assert (fold.top.ratings > 1).all()
    assert fold.rivals.shape == (np.sum(fold.test.ratings > 1), 200)
    assert (fold.rivals != fold.top.items[:, None]).all()
    assert (fold.relative_ranks(lambda users, items: np.zeros(len(items))) == 0.5).all()
    by_number = fold.relative_ranks(lambda users, items: -items)
    assert by_number == pytest.approx(fold.top.items / fold.n_items, abs=0.12)


def test_with_a_rating_column_only_its_highest_value_is_top(bookings, catalog):
    rated = bookings.unique(["user_id", "item_id"]).with_columns(rating=pl.col("days") % 5 + 1)
    assert set(Ratings.of(Dataset(rated, catalog), core=3).fold(0).top.ratings) == {5}


def test_equal_ratings_have_no_rmse_and_say_so(bookings, catalog):
    once = bookings.unique(["user_id", "item_id"]).drop("days")
    found = evaluate(once, catalog.drop("days"), core=3, factors=4, **QUICK)
    assert "rmse" not in found.models["gcpmf"]
    for departure in ("core is 3", "no RMSE", "loss is logistic", "price alone"):
        assert departure in page_of(found).html()


def test_intervals_over_seeds_are_students():
    values = [0.1, 0.3, 0.2, 0.6, 0.25]
    found, expected = over_seeds(values), stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_what_the_protocol_cannot_do_is_explained(bookings):
    with pytest.raises(DataError, match="lower --core"):
        evaluate(bookings, protocol="paper", core=500)
    with pytest.raises(SettingsError, match="For auto, use --protocol time"):
        evaluate(bookings, protocol="paper", models=["auto"])
    with pytest.raises(SettingsError, match="its own split"):
        evaluate(bookings, protocol="paper", test=bookings)
