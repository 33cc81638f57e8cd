"""Model files of every released format open whole, and answer as they did.

The fixtures are from simulated data. They are never regenerated: a change that breaks this test
needs a new format version and a migration.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tripfit
from tripfit.model.file import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = range(1, FORMAT_VERSION + 1)
ITEMS = [{"item_id": f"sim-i{n:05}", "price": 200.0 + 90 * n, "days": 5} for n in range(12)]
CLICKS = [{"action": "click", "timestamp": "2026-01-02T12:00:00Z", **item} for item in ITEMS[8:10]]


def answers(model):
    """Figures that between them read every part of a model."""
    users = [*model.budgets()["user_id"].head(3), "a stranger"]
    figures = {
        "recommend": model.recommend(users, k=3).select("user_id", "item_id", "score"),
        "rank": model.rank(ITEMS, CLICKS, users[0]).select("item_id", "score"),
        "budgets": model.budgets(users).select("user_id", score=pl.col("price_high").log()),
    }
    named = [frame.with_columns(call=pl.lit(call)) for call, frame in figures.items()]
    return pl.concat(named, how="diagonal_relaxed").sort("call", "user_id", "item_id")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["auto", "gcpmf", "popular"])
def test_a_released_model_gives_its_old_answers(version, name):
    folder = FIXTURES / f"format-{version}"
    model = tripfit.load(folder / f"{name}.tripfit")
    assert model.settings.model == name
    expected = pl.read_csv(folder / f"{name}-answers.csv")
    assert_frame_equal(answers(model), expected, rel_tol=1e-3, abs_tol=1e-3)
