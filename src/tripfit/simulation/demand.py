"""Who travels: planted budgets and tastes, the trips that they plan, and what appeals to them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tripfit.simulation import rules
from tripfit.simulation.chance import fate, ids, pick, words
from tripfit.simulation.inventory import Inventory
from tripfit.simulation.places import FAME, REGION, REGIONS, THEME_SHARES, THEMES, season

SEGMENTS = ("shoestring", "weekender", "family", "explorer", "luxury")
_SHARE = np.array([0.2, 0.25, 0.25, 0.2, 0.1])
_BUDGET = np.array([240.0, 430.0, 850.0, 1600.0, 3600.0])
_DAYS = np.array([4.0, 3.0, 7.0, 11.0, 9.0])
_PARTY = np.array([1, 2, 4, 2, 2])
_LEANING = ("nightlife", "culture", "family", "adventure", "wellness")


@dataclass(frozen=True)
class Travellers:
    """A row per traveller. All of it is hidden from the logs."""

    segment: np.ndarray
    #: What they like to spend a person on one trip, and for how many days.
    budget: np.ndarray
    days: np.ndarray
    #: Travellers × themes; rows add up to 1.
    taste: np.ndarray
    region: np.ndarray
    favourite_place: np.ndarray
    party_size: np.ndarray
    #: Their share of all trips.
    activity: np.ndarray
    #: The chance that a booking repeats their last one.
    loyalty: np.ndarray

    def __len__(self) -> int:
        return len(self.segment)

    def table(self) -> pl.DataFrame:
        """The planted truth, by ``user_id``."""
        return pl.DataFrame(
            {
                "user_id": ids("t", np.arange(len(self))),
                "segment": words(SEGMENTS, self.segment),
                "budget": self.budget,
                "days": self.days,
                "region": words(REGIONS, self.region),
                **{f"taste_{theme}": self.taste[:, n] for n, theme in enumerate(THEMES)},
            }
        )


def draw_travellers(rng: np.random.Generator, count: int, places: int) -> Travellers:
    """``count`` travellers, for a market of the first ``places`` destinations."""
    segment = rng.choice(len(SEGMENTS), count, p=_SHARE)
    leaning = np.array([THEMES.index(theme) for theme in _LEANING])[segment]
    taste = rng.gamma(0.3 + 0.7 * np.eye(len(THEMES))[leaning]) + 1e-3
    taste = (taste / taste.sum(axis=1, keepdims=True)).astype(np.float32)
    favourite = pick(rng, (taste @ THEME_SHARES[:places].T) ** 2 * FAME[:places])
    activity = rng.lognormal(0, 0.85, count)
    return Travellers(
        segment=segment,
        budget=(_BUDGET[segment] * rng.lognormal(0, 0.35, count)).clip(80, 8000),
        days=(_DAYS[segment] * rng.lognormal(0, 0.3, count)).clip(1, rules.LONGEST_TRIP),
        taste=taste,
        region=REGION[favourite],
        favourite_place=favourite,
        party_size=(_PARTY[segment] + rng.choice([-1, 0, 0, 0, 1], count)).clip(min=1),
        activity=activity / activity.sum(),
        loyalty=rng.beta(1, 8, count),
    )


@dataclass(frozen=True)
class Trips:
    """A row per trip being planned. Its purpose, budget and length vary about the traveller's."""

    traveller: np.ndarray
    day: np.ndarray
    start_day: np.ndarray
    theme: np.ndarray
    budget: np.ndarray
    days: np.ndarray

    def take(self, rows: np.ndarray) -> Trips:
        """These rows."""
        return Trips(**{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True)
class World:
    """Supply and demand together."""

    travellers: Travellers
    inventory: Inventory
    #: The growth of each destination's log demand in a year.
    fashion: np.ndarray

    def plan(self, rng: np.random.Generator, traveller: np.ndarray, day: np.ndarray) -> Trips:
        """A trip for each of these travellers, planned on these days."""
        people, count = self.travellers, len(traveller)
        splurge = np.where(rng.random(count) < rules.SPLURGE_SHARE, rules.SPLURGE, 1.0)
        scale = splurge * rng.lognormal(0, rules.TRIP_BUDGET_SPREAD, count)
        days = people.days[traveller] * np.sqrt(scale) * rng.lognormal(0, 0.15, count)
        return Trips(
            traveller=traveller,
            day=day,
            start_day=np.ceil(day + 1 + rng.gamma(2, rules.MEAN_LEAD_DAYS / 2, count)),
            theme=pick(rng, people.taste[traveller]),
            budget=(people.budget[traveller] * scale).astype(np.float32),
            days=days.astype(np.float32),
        )

    def destinations(self, rng: np.random.Generator, trips: Trips, count: int) -> np.ndarray:
        """Trips × ``count`` places that come to mind, by purpose, region, season and fashion."""
        places = np.arange(len(self.fashion))
        pull = (FAME[places] * THEME_SHARES[places].T).astype(np.float32)[trips.theme]
        pull[REGION[places] == self.travellers.region[trips.traveller][:, None]] *= 2.5
        days, of_trip = np.unique(trips.start_day, return_inverse=True)
        days = days[:, None]
        pull *= ((1 + 0.6 * season(places, days)) * np.exp(self.fashion * days / 365))[of_trip]
        drawn = np.stack([pick(rng, pull) for _ in range(count)], axis=1)
        returning = rng.random((len(drawn), 1)) < rules.RETURN_SHARE
        return np.where(returning, self.travellers.favourite_place[trips.traveller, None], drawn)

    def appeal(self, trips: Trips, item: np.ndarray, price: np.ndarray) -> np.ndarray:
        """The appeal of trips × items at these prices."""
        stock, traveller = self.inventory, trips.traveller[:, None]
        # Half of the interest is the traveller's lasting taste, half this trip's purpose.
        taste = self.travellers.taste[trips.traveller] / 2
        taste[np.arange(len(taste)), trips.theme] += 0.5
        main = np.take_along_axis(taste, stock.theme[item], axis=1)
        second = np.take_along_axis(taste, stock.second_theme[item], axis=1)
        return rules.appeal(
            interest=np.maximum(main, np.float32(0.6) * second),
            price_over_budget=price / trips.budget[:, None],
            days_over_wish=stock.days[item] / trips.days[:, None],
            price_over_usual=price / stock.usual_price[item],
            quality=stock.quality_on(item, trips.day[:, None]),
            whim=fate(traveller, stock.salt[item]),
        )
