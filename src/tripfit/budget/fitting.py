"""Learn the population's budget by holding out one booking of each returning traveller."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from tripfit.budget import belief
from tripfit.budget.belief import LENGTH, LEVEL, MEAN, PLACE, REACH, SLOPE, WITHIN
from tripfit.budget.prior import NORMAL_BOUNDS, TAILS, Prior
from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.kernels.threads import parallel_map

MOST_TRAVELLERS = 20_000
#: The shares of variance that lie between travellers, and the strengths of their common spread.
SHARES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
SPREAD_STRENGTHS = (4.0, 12.0, 40.0, 120.0)
#: Even where every price is the same, a budget is not known to better than about 2%.
LEAST_VARIANCE = 0.02**2
#: A destination's norm is drawn towards everybody's as if by this many more items.
NORM_STRENGTH = 1.0
#: Held-out errors count equally with the normal curve's quantiles at this many travellers.
BOUNDS_STRENGTH = 30


def destination_norms(destinations: Ints, prices: Floats, count: int) -> Floats:
    """The usual log price in each of ``count`` destinations, from its items; NaN if it has none."""
    priced = (prices > 0) & (destinations >= 0)
    if not priced.any():
        return np.full(count, np.nan, np.float32)
    logs = _tame(np.log(prices[priced], dtype=np.float64))
    places = destinations[priced]
    items = np.bincount(places, minlength=count)

    def means(values: Doubles) -> Doubles:
        totals = np.bincount(places, values, minlength=count)
        return np.asarray((totals + NORM_STRENGTH * values.mean()) / (items + NORM_STRENGTH))

    # One palace, or one mistyped price, does not make its town dear.
    rough = means(logs)[places]
    reach = np.quantile(np.abs(logs - rough), 0.9)
    norms = means(np.clip(logs, rough - reach, rough + reach))
    return np.where(items > 0, norms, np.nan).astype(np.float32)


def fit_prior(
    offsets: Longs,
    prices: Floats,
    days: Floats,
    norms: Floats,
    seed: int = 0,
    times: Longs | None = None,
    repeats: Bools | None = None,
) -> Prior:
    """Learn from each traveller's choices, which are the rows between two ``offsets``.

    ``norms`` has the usual log price of each row's destination. What is unknown is NaN. With
    ``times``, rising within each traveller, the latest choices are the ones held out.
    ``repeats`` never are: to foresee the price of the same trip again would flatter the interval.
    """
    random = np.random.default_rng(seed)
    owners, rows = _sample(offsets, random)
    prices, days, norms = prices[rows], days[rows], norms[rows]
    log_prices, log_days = _logs(prices), _logs(days)
    placed = np.isfinite(log_prices) & np.isfinite(norms)
    usual_norm = _moments(owners[placed], norms[placed].astype(np.float64))[0]
    premiums = np.where(placed, norms - usual_norm, 0 * log_prices)
    slope = _slope(owners[placed], premiums[placed], log_prices[placed])
    free = np.where(prices >= 0, prices == 0, np.nan)

    split = _Split.of(owners, None if times is None else times[rows], random)
    if repeats is not None:
        split.draws[repeats[rows]] = -1
    axes = (log_prices - slope * premiums, usual_norm + premiums, log_days, free)
    terms = np.array(parallel_map(partial(_fit_axis, split), axes))
    terms[PLACE, MEAN], terms[PLACE, SLOPE], terms[belief.FREE, REACH] = usual_norm, slope, 1.0

    bounds = np.zeros((2, 2))
    cuts = np.searchsorted(owners, np.arange(owners.max(initial=0) + 2))
    for row, (axis, values) in enumerate(((LEVEL, log_prices), (LENGTH, log_days))):
        held, rest = split.among(np.isfinite(values))
        kept = rest.astype(np.float32)
        evidence = belief.gather(terms, cuts, prices, days, norms, kept)[owners[held]].T
        if axis == LEVEL:
            mean, variance = belief.price_anywhere(evidence, terms)
        else:
            mean, variance = belief.predictive(evidence, terms, axis)
        bounds[row] = _bounds((values[held] - mean) / np.sqrt(variance))
    return Prior(
        terms=terms,
        bounds=bounds,
        has_prices=bool((prices > 0).any()),
        has_days=bool((days > 0).any()),
    )


def _sample(offsets: Longs, random: np.random.Generator) -> tuple[Longs, Longs]:
    """The rows of at most ``MOST_TRAVELLERS`` returning travellers, and of others in proportion."""
    lengths = np.diff(offsets)
    share = MOST_TRAVELLERS / max(int((lengths > 1).sum()), 1)
    chosen = random.random(len(lengths)) < share
    owners = np.repeat(np.arange(chosen.sum()), lengths[chosen])
    return owners, np.flatnonzero(np.repeat(chosen, lengths))


def _logs(values: Floats) -> Doubles:
    logs = np.full(len(values), np.nan)
    logs[values > 0] = _tame(np.log(values[values > 0], dtype=np.float64))
    return logs


def _tame(logs: Doubles) -> Doubles:
    """Pull in values far outside the bulk, so that one mistyped price moves nothing."""
    if not logs.size:
        return logs
    low, high = np.quantile(logs, [0.05, 0.95])
    margin = max(high - low, 1.0)
    return np.clip(logs, low - margin, high + margin)


def _moments(owners: Longs, values: Doubles) -> tuple[float, float]:
    """The mean and variance when every traveller counts once, however often they book."""
    if not values.size:
        return 0.0, 1.0
    weights = 1 / np.bincount(owners)[owners]
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    return float(mean), max(float(variance), LEAST_VARIANCE)


def _slope(owners: Longs, premiums: Doubles, log_prices: Doubles) -> float:
    """Regress price on premium within travellers. With no evidence they go along with all of it."""
    means = np.bincount(owners, premiums)[owners] / np.bincount(owners)[owners]
    moves = premiums - means
    # Not with ``@``: BLAS would round by its thread count.
    return float(np.clip(((moves * log_prices).sum() + 1) / ((moves**2).sum() + 1), 0, 1))


class _Split(NamedTuple):
    """How to hold out one choice of each returning traveller."""

    owners: Longs
    #: The highest of a traveller is held out, unless it is negative.
    draws: Doubles
    #: The choices of each traveller's last occasion, if enough travellers have several occasions.
    latest: Bools | None

    @classmethod
    def of(cls, owners: Longs, times: Longs | None, random: np.random.Generator) -> _Split:
        draws = random.random(len(owners))
        if times is None:
            return cls(owners, draws, None)
        latest = times == times[np.searchsorted(owners, owners, side="right") - 1]
        returning = len(np.unique(owners[~latest]))
        return cls(owners, draws, latest if returning >= BOUNDS_STRENGTH else None)

    def among(self, known: Bools) -> tuple[Bools, Bools]:
        """The known values that are held out, and those from which they are predicted."""
        owners, candidates = self.owners, known if self.latest is None else known & self.latest
        highest = np.zeros(owners.max(initial=0) + 1)
        np.maximum.at(highest, owners[candidates], self.draws[candidates])
        held = candidates & (self.draws == highest[owners])
        rest = known & ~(held if self.latest is None else self.latest)
        return held & (np.bincount(owners, rest)[owners] > 0), rest


def _fit_axis(split: _Split, values: Doubles) -> Doubles:
    """The row of terms under which the held-out values are likeliest."""
    owners, known = split.owners, np.isfinite(values)
    mean, variance = _moments(owners[known], values[known])
    held, rest = split.among(known)
    centred = np.where(rest, values - mean, 0)
    sums = (rest, centred, centred**2)
    evidence = np.array([np.bincount(owners, column)[owners[held]] for column in sums])

    def row(share: float, spread_strength: float) -> Doubles:
        within, reach = variance * (1 - share), max(4 * variance**0.5, 1.0)
        return np.array([mean, within, (1 - share) / share, spread_strength, reach, 0.0])

    def misfit(terms: Doubles) -> float:
        centre, spread = belief.predictive(evidence, terms[None], 0)
        # Student's t with 6 degrees of freedom, so that a few odd trips do not decide.
        surprise = 3.5 * np.log1p((values[held] - centre) ** 2 / (4 * spread)) + np.log(spread) / 2
        share = 1 - terms[WITHIN] / variance
        return float(surprise.sum() - 2 * np.log(share * (1 - share)))  # Beta(3, 3) for thin logs

    return min((row(*pair) for pair in product(SHARES, SPREAD_STRENGTHS)), key=misfit)


def _bounds(errors: Doubles) -> Doubles:
    if not errors.size:
        return NORMAL_BOUNDS
    trust = len(errors) / (len(errors) + BOUNDS_STRENGTH)
    low, high = trust * np.quantile(errors, TAILS) + (1 - trust) * NORMAL_BOUNDS
    return np.array([min(low, -0.1), max(high, 0.1)])
