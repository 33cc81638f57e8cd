"""Simulated bookings with an exact number of distinct traveller-item pairs, for benchmarks."""

import numpy as np
import polars as pl

from tripfit.data.tables import Dataset
from tripfit.simulation import history
from tripfit.simulation.chance import ids, stream
from tripfit.simulation.demand import Trips, World
from tripfit.simulation.market import BOOKINGS_A_PART, Market

_ROUNDS = 200


def paper_bookings(seed: int = 0) -> Dataset:
    """The shape of the tour paper's log: 5,724 × 1,384, 34,007 pairs, each id in at least four.

    A repeat is a row of its own, so that the counts are the ratings.
    """
    return _shaped(Market(5_724, 1_384, seed), pairs=34_007, least=4, most=62)


def large_bookings(scale: float = 1.0, seed: int = 0) -> Dataset:
    """``scale`` times 5M pairs of 500,000 travellers and 50,000 items."""
    travellers, items = max(round(500_000 * scale), 100), max(round(50_000 * scale), 200)
    market = Market(travellers, items, seed)
    return _shaped(market, pairs=10 * travellers, least=1, most=min(items // 5, 500))


def _shaped(market: Market, pairs: int, least: int, most: int) -> Dataset:
    """Every traveller has ``least`` to ``most`` items, and every item ``least`` travellers."""
    world, rng = market.past, stream(market.seed, "shape")
    quota = np.full(len(world.travellers), least)
    while (missing := pairs - quota.sum()) > 0:
        keen = world.travellers.activity**1.5 * (quota < most)
        quota = (quota + rng.multinomial(missing, keen / keen.sum())).clip(max=most)

    drawn = [
        _fill_quotas(world, stream(market.seed, "shaped bookings", first), traveller)
        for first, traveller in history.parts(quota, BOOKINGS_A_PART)
    ]
    rows = _fill_items(world, rng, pl.concat(drawn), least)
    numbers = ids("b", np.arange(rows.height))
    bookings = history.booking_table(world, _trips(rows), rows["item"].to_numpy(), numbers)
    catalog = market.catalog().with_columns(available=True)
    return Dataset(bookings, catalog, catalog_given=True)


def _trips(rows: pl.DataFrame) -> Trips:
    return Trips(**{column.name: column.to_numpy() for column in rows.drop("item")})


def _fill_quotas(world: World, rng: np.random.Generator, slots: np.ndarray) -> pl.DataFrame:
    """Book until each traveller has as many distinct items as they have ``slots``."""
    items = len(world.inventory)
    rounds, pairs, wanted = [], np.empty(0, np.int64), slots
    people, quota = np.unique(slots, return_counts=True)
    for attempt in range(_ROUNDS):
        trips, item = history.book(world, rng, wanted)
        if attempt > _ROUNDS // 10:
            # The keenest have by now tried all that suits them, and settle for anything.
            item = rng.integers(items, size=len(item))
        rounds.append(pl.DataFrame({**vars(trips), "item": item}))
        pairs = np.union1d(pairs, wanted * items + item)
        wanted = np.repeat(people, quota - np.diff(np.searchsorted(pairs, _bounds(people) * items)))
        if not len(wanted):
            break
    return pl.concat(rounds)


def _bounds(people: np.ndarray) -> np.ndarray:
    return np.append(people, people[-1] + 1)


def _fill_items(
    world: World, rng: np.random.Generator, rows: pl.DataFrame, least: int
) -> pl.DataFrame:
    """Move pairs from popular items to those that are too rare, choosing people whom they suit."""
    stock = world.inventory
    item, traveller = rows["item"].to_numpy(writable=True), rows["traveller"].to_numpy()
    _, first, repeats = np.unique(
        traveller * len(stock) + item, return_index=True, return_counts=True
    )
    takers = np.bincount(item[first], minlength=len(stock))
    rare = np.flatnonzero(takers < least)
    owners = rows.filter(pl.col("item").is_in(rare)).group_by("item").agg("traveller")
    has = dict(owners.iter_rows())
    single, trips = first[repeats == 1], _trips(rows)
    for needy in rare:
        owned = set(has.get(needy, ()))
        while takers[needy] < least:
            offered = rng.choice(single, 64)
            offered = offered[takers[item[offered]] > least]
            candidates, column = trips.take(offered), np.full((len(offered), 1), needy)
            appeal = world.appeal(candidates, column, stock.usual_price[column])[:, 0]
            row = offered[appeal.argmax()]
            if traveller[row] not in owned:
                owned.add(traveller[row])
                takers[item[row]] -= 1
                takers[needy] += 1
                item[row] = needy
    return rows.with_columns(item=item)
