"""What the population says about a traveller's budget, and the interval that follows from it."""

from statistics import NormalDist

import numpy as np

from tripfit.budget import belief
from tripfit.budget.belief import AXES, LENGTH, PLACE, SLOPE, TERMS, WITHIN
from tripfit.data.arrays import Doubles, Stored, require

COVERAGE = 0.8
TAILS = ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
NORMAL_BOUNDS = np.array([NormalDist().inv_cdf(tail) for tail in TAILS])
INTERVAL_COLUMNS = ("price_low", "price", "price_high", "days_low", "days", "days_high")


class Prior(Stored, kw_only=True):
    """The population's budget. ``tripfit.budget.fitting.fit_prior`` learns it."""

    #: A row per axis; ``belief`` names the columns.
    terms: Doubles
    #: The ends of the 80% interval in standard deviations: a row for price and one for days.
    #: They are quantiles of held-out errors, as real prices are skewed and heavy-tailed.
    bounds: Doubles
    has_prices: bool
    has_days: bool

    def __post_init__(self) -> None:
        require(self.terms.shape == (AXES, TERMS), "a row of budget terms per axis")
        require(self.bounds.shape == (2, 2), "bounds for price and days")
        require(np.isfinite(self.terms).all(), "finite budget terms")
        require((self.terms[:, WITHIN:SLOPE] > 0).all(), "positive budget variances")

    @property
    def slope(self) -> float:
        """The share of a destination's premium that travellers go along with."""
        return float(self.terms[PLACE, SLOPE])

    def intervals(self, evidence: Doubles) -> Doubles:
        """``INTERVAL_COLUMNS`` of the next booking, in the user's units; NaN where never seen.

        ``evidence`` is one traveller's, or has a row per traveller.
        """
        beliefs = (
            (belief.price_anywhere(evidence.T, self.terms), self.has_prices),
            (belief.predictive(evidence.T, self.terms, LENGTH), self.has_days),
        )
        columns = [
            np.exp(mean + steps * np.sqrt(variance)) if seen else mean * np.nan
            for ((mean, variance), seen), (low, high) in zip(beliefs, self.bounds, strict=True)
            for steps in (low, 0.0, high)
        ]
        return np.array(columns).T
