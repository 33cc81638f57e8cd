"""Whether the budgets are true, and the kinds of customer that they reveal."""

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools
from tripfit.evaluation.results import BudgetCheck, Segment
from tripfit.metrics import interval_coverage, interval_score, mean_interval

#: Each segment begins at this quantile of the travellers' budgets.
SEGMENTS = {"Economy": 0.0, "Standard": 0.25, "Comfort": 0.6, "Premium": 0.9}
FAVOURITES = 3
PRICE = pl.col("price")


def priced(bookings: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """The bookings at a positive price: what was paid or, where that is unknown, the listed one."""
    paid = bookings.select("user_id", "item_id", "timestamp", "price")
    if paid["price"].has_nulls():
        listed = paid.join(items.select("item_id", listed="price"), on="item_id", how="left")
        paid = listed.with_columns(PRICE.fill_null(pl.col("listed"))).drop("listed")
    return paid.filter(PRICE > 0)


def check_budgets(
    budgets: pl.DataFrame, earlier: pl.DataFrame, later: pl.DataFrame, seed: int
) -> BudgetCheck | None:
    """Hold each known traveller's interval against their next price, beside everybody's."""
    following = later.sort("timestamp", "item_id", "price").unique("user_id", keep="first")
    bounds = budgets.filter(pl.col("price_low") > 0).select("user_id", "price_low", "price_high")
    known = following.join(bounds, on="user_id").sort("user_id")
    if known.is_empty() or earlier.is_empty():
        return None
    paid, low, high = np.log(known["price", "price_low", "price_high"].to_numpy()).T
    everybodys = np.log(np.quantile(earlier["price"].to_numpy(), [0.1, 0.9]))
    shared_low, shared_high = (np.full(len(paid), bound) for bound in everybodys)
    return BudgetCheck(
        travellers=known.height,
        coverage=mean_interval((low <= paid) & (paid <= high), seed=seed),
        interval_score=interval_score(paid, low, high),
        shared_coverage=interval_coverage(paid, shared_low, shared_high),
        shared_interval_score=interval_score(paid, shared_low, shared_high),
    )


def with_segments(budgets: pl.DataFrame) -> pl.DataFrame:
    """The travellers who have a budget, with the number of its ``segment``."""
    known = budgets.filter(PRICE > 0)
    prices = known["price"].to_numpy()
    edges = np.quantile(prices, list(SEGMENTS.values())[1:]) if len(prices) else prices
    return known.with_columns(segment=edges.searchsorted(prices, "right"))


def members(segments: pl.Series) -> dict[str, Bools]:
    """Who is in each segment, from each traveller's segment number."""
    return {f"{name} budgets": segments.to_numpy() == n for n, name in enumerate(SEGMENTS)}


def profile(segmented: pl.DataFrame, earlier: pl.DataFrame, items: pl.DataFrame) -> list[Segment]:
    """Describe each segment by its budgets and by what it has booked."""
    label = "destination" if items["destination"].count() else pl.coalesce("name", "item_id")
    booked = (
        earlier.join(segmented["user_id", "segment"], on="user_id")
        .group_by("segment", "item_id")
        .agg(bookings=pl.len().cast(pl.Float64), spent=PRICE.sum())
        .join(items.select("item_id", label=label), on="item_id", how="left")
    )
    favourites = _favourites(booked)
    segments = []
    for number, name in enumerate(SEGMENTS):
        own = pl.col("segment") == number
        people = segmented.filter(own)
        if people.height and booked.height:
            lowest, middle, highest = np.quantile(people["price"].to_numpy(), [0, 0.5, 1]).tolist()
            share = pl.col("spent").filter(own).sum() / pl.col("spent").sum()
            segments.append(
                Segment(
                    name=name,
                    travellers=people.height,
                    lowest_price=lowest,
                    price=middle,
                    highest_price=highest,
                    days=people.select(pl.median("days")).item(),
                    bookings_each=people.select(pl.mean("n_bookings")).item(),
                    share_of_spending=round(booked.select(share).item(), 6),
                    favourites=favourites.filter(own)["label"].head(FAVOURITES).to_list(),
                )
            )
    return segments


def _favourites(booked: pl.DataFrame) -> pl.DataFrame:
    """Labels by how far a segment's bookings of them exceed chance, in standard deviations."""
    count = pl.col("bookings")
    expected = count.sum().over("segment") * count.sum().over("label") / count.sum()
    return (
        booked.drop_nulls("label")
        .group_by("segment", "label")
        .agg(count.sum())
        .with_columns(excess=(count - expected) / expected.sqrt())
        .filter(pl.col("excess") > 0)
        .sort("excess", "label", descending=[True, False])
    )
