"""Past bookings: each traveller compares a shortlist from a few destinations, and takes one."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tripfit.data.tables import BOOKINGS, conform
from tripfit.simulation import rules
from tripfit.simulation.chance import ids, pick, timestamps
from tripfit.simulation.demand import Trips, World


def parts(counts: np.ndarray, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Traveller numbers, each ``counts`` times, in runs of about ``size`` that split nobody.

    Each run comes with the number of rows before it.
    """
    before = np.cumsum(counts) - counts
    cuts = np.flatnonzero(np.diff(before // size)) + 1
    for people in np.split(np.arange(len(counts)), cuts):
        if counts[people].any():
            yield int(before[people[0]]), np.repeat(people, counts[people])


def book(world: World, rng: np.random.Generator, traveller: np.ndarray) -> tuple[Trips, np.ndarray]:
    """A past trip, and the item booked, for each of ``traveller``, which is sorted."""
    day = -rules.HISTORY_DAYS * (1 - rng.random(len(traveller)))
    trips = world.plan(rng, traveller, day[np.lexsort((day, traveller))])
    stock, day = world.inventory, trips.day[:, None]
    places = world.destinations(rng, trips, rules.SHORTLIST_PLACES)
    shortlist = stock.notice(rng, places, rules.SHORTLIST_ITEMS).reshape(len(traveller), -1)
    appeal = world.appeal(trips, shortlist, stock.price(shortlist, day)).astype(np.float64)
    rows = np.arange(len(traveller))
    chosen = shortlist[rows, pick(rng, appeal**2 * stock.available(shortlist, day))]

    repeats = rng.random(len(rows)) < world.travellers.loyalty[traveller]
    repeats &= np.diff(traveller, prepend=-1) == 0
    earlier = chosen[np.maximum.accumulate(np.where(repeats, 0, rows))]
    return trips, np.where(stock.available(earlier, trips.day), earlier, chosen)


def booking_table(
    world: World, trips: Trips, item: np.ndarray, booking_ids: pl.Series
) -> pl.DataFrame:
    """Canonical bookings, at the price of their day."""
    table = pl.DataFrame(
        {
            "user_id": ids("t", trips.traveller),
            "item_id": ids("i", item),
            "timestamp": timestamps(trips.day),
            "price": world.inventory.price(item, trips.day),
            "days": world.inventory.days[item],
            "party_size": world.travellers.party_size[trips.traveller],
            "start_date": timestamps(trips.start_day).dt.date(),
            "booking_id": booking_ids,
        }
    )
    return conform(table.with_columns(cancelled=False), BOOKINGS)
