"""The interval of one arm's mean against another's.

A few visitors bring much of the revenue, and a percentile bootstrap is then too narrow. This is a
jackknife over visitors of the log of the ratio, with Student's t at Satterthwaite's degrees of
freedom, which fall as the variance comes to rest on few visitors.
"""

import numpy as np

from tripfit.data.arrays import Doubles
from tripfit.metrics.bootstrap import LEVEL, Interval


def relative_change(arm: Doubles, control: Doubles) -> Interval:
    """The arm's mean over visitors ÷ the control's − 1, with bounds only if both are positive."""
    from scipy.special import stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (arm.sum() / len(arm)) / (control.sum() / len(control))
        shares = np.concatenate([_variance_shares(arm), _variance_shares(control)])
        variance = shares.sum()
        freedom = 2 * variance**2 / np.square(shares).sum()
        reach = np.exp(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance)) if variance else 1
        return Interval(float(ratio - 1), float(ratio / reach - 1), float(ratio * reach - 1))


def _variance_shares(amounts: Doubles) -> Doubles:
    """Each visitor's part in the variance of the log of the mean."""
    if len(amounts) < 2:
        return np.array([np.nan])
    without_each = np.log(amounts.sum() - amounts)
    return np.asarray(np.square(without_each - without_each.mean()) * (1 - 1 / len(amounts)))
