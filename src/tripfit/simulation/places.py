"""The simulated market's geography. The names are real; every figure is invented."""

from typing import NamedTuple

import numpy as np

THEMES = ("beach", "culture", "food", "nature", "adventure", "wellness", "nightlife", "family")
REGIONS = ("Europe", "Asia", "Americas", "Africa", "Oceania")


class Place(NamedTuple):
    name: str
    region: str
    #: Cost of a day, as a multiple of the market's ordinary one.
    dearness: float
    peak_month: int
    themes: str


#: Best known first. A small market uses the head of the list.
PLACES = (
    Place("Lisbon", "Europe", 0.85, 6, "culture food nightlife"),
    Place("Bali", "Asia", 0.65, 8, "beach wellness nature"),
    Place("Paris", "Europe", 1.45, 5, "culture food family"),
    Place("Cancún", "Americas", 1.0, 2, "beach nightlife family"),
    Place("Kyoto", "Asia", 1.25, 4, "culture food wellness"),
    Place("Crete", "Europe", 0.8, 7, "beach family food"),
    Place("New York", "Americas", 1.7, 12, "culture nightlife food"),
    Place("Marrakesh", "Africa", 0.6, 3, "culture wellness adventure"),
    Place("Iceland", "Europe", 1.6, 7, "nature adventure wellness"),
    Place("Bangkok", "Asia", 0.5, 1, "food nightlife culture"),
    Place("Cape Town", "Africa", 0.85, 1, "nature food adventure"),
    Place("Maldives", "Asia", 2.3, 2, "beach wellness nature"),
    Place("Costa Rica", "Americas", 0.95, 2, "nature adventure family"),
    Place("Queenstown", "Oceania", 1.35, 1, "adventure nature food"),
    Place("Prague", "Europe", 0.7, 9, "culture nightlife food"),
    Place("Swiss Alps", "Europe", 1.9, 2, "adventure nature wellness"),
    Place("Rome", "Europe", 1.15, 5, "culture food family"),
    Place("Barcelona", "Europe", 1.1, 7, "nightlife beach culture"),
    Place("Tokyo", "Asia", 1.35, 4, "food culture nightlife"),
    Place("Orlando", "Americas", 1.2, 7, "family adventure nightlife"),
    Place("Sydney", "Oceania", 1.4, 12, "beach food family"),
    Place("Istanbul", "Europe", 0.65, 5, "culture food wellness"),
    Place("Phuket", "Asia", 0.6, 1, "beach nightlife wellness"),
    Place("Cusco", "Americas", 0.7, 7, "adventure culture nature"),
    Place("Serengeti", "Africa", 2.1, 8, "nature adventure family"),
    Place("Hanoi", "Asia", 0.45, 11, "food culture adventure"),
    Place("Tenerife", "Europe", 0.8, 12, "beach family nature"),
    Place("Maui", "Americas", 1.9, 7, "beach nature family"),
    Place("Edinburgh", "Europe", 1.15, 8, "culture nature nightlife"),
    Place("Zanzibar", "Africa", 0.85, 8, "beach culture wellness"),
    Place("Banff", "Americas", 1.45, 7, "nature adventure family"),
    Place("Dubrovnik", "Europe", 1.0, 7, "beach culture food"),
    Place("Kerala", "Asia", 0.45, 12, "wellness nature food"),
    Place("Rio de Janeiro", "Americas", 0.85, 2, "nightlife beach adventure"),
    Place("Tuscany", "Europe", 1.25, 9, "food culture wellness"),
    Place("Fiji", "Oceania", 1.5, 7, "beach family wellness"),
    Place("Cairo", "Africa", 0.55, 11, "culture adventure family"),
    Place("Budapest", "Europe", 0.65, 6, "wellness nightlife culture"),
    Place("Patagonia", "Americas", 1.4, 1, "adventure nature food"),
    Place("Lapland", "Europe", 1.6, 12, "family nature adventure"),
)

REGION = np.array([REGIONS.index(place.region) for place in PLACES])
DEARNESS = np.array([place.dearness for place in PLACES])
FAME = 1 / (np.arange(len(PLACES)) + 6.0)
_PEAK_DAY = np.array([30.4 * (place.peak_month - 0.5) for place in PLACES])


def _theme_shares() -> np.ndarray:
    """Places × themes: mostly the three that a place is known for, and a little of the rest."""
    shares = np.full((len(PLACES), len(THEMES)), 0.02)
    for row, place in zip(shares, PLACES, strict=True):
        row[[THEMES.index(theme) for theme in place.themes.split()]] = 0.45, 0.27, 0.18
    return shares


THEME_SHARES = _theme_shares()


def season(place: np.ndarray, day: np.ndarray) -> np.ndarray:
    """From 1 at the place's peak to −1 half a year away. Day 0 is a first of January."""
    angle = (day - _PEAK_DAY[place]) * (2 * np.pi / 365.25)
    return np.asarray(np.cos(angle.astype(np.float32)))
