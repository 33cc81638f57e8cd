"""Floors on real bookings. ``benchmarks/recommendations.py`` has the full comparison."""

import polars as pl

from benchmarks.recommendations import Task, gains


def test_on_hotel_stays_auto_doubles_popularity_and_budgets_hold(real_data):
    task = Task(real_data / "hotels")
    popular = gains(task.fit(model="popular"), task.test).mean()
    assert round(popular, 4) == 0.0210
    assert gains(task.model, task.test).mean() > 2 * popular
    paid = task.test.join(task.model.budgets(), on="user_id", suffix="_usual")
    assert (
        0.76
        < paid.select(pl.col("price").is_between("price_low", "price_high").mean()).item()
        < 0.84
    )
