"""How much each feature counts, for one task: new products, or any."""

import numpy as np

from tripfit.data.arrays import Doubles, Floats, Stored, require
from tripfit.recommender.auto import features as f
from tripfit.recommender.auto.costs import COMMON_TERMS, PERSONAL_TERMS
from tripfit.recommender.auto.digest import LANE_NAMES
from tripfit.recommender.auto.refiner import Refiner
from tripfit.recommender.auto.trends import PLACE_TERMS, PRODUCT_TERMS


def _lanes(*tables: str) -> tuple[str, ...]:
    return tuple(table + lane for table in tables for lane in LANE_NAMES)


#: The terms of an explanation, and the features that each adds up.
GROUPS = {
    "popularity": PRODUCT_TERMS,
    "destination": (*PLACE_TERMS, *_lanes("route", "been")),
    "taste": (*f.STYLE_TERMS, "factors", *_lanes("together", "after")),
    "content": ("themes", *_lanes("alike")),
    "budget": PERSONAL_TERMS,
    "cost": COMMON_TERMS,
    "repeat": _lanes("own"),
}
#: The number of each feature's group.
GROUP_OF = np.array([[n in names for n in f.NAMES] for names in GROUPS.values()]).argmax(axis=0)

#: The weights before any held-out booking is seen. A tiny log keeps them, and so do the features
#: of clicks, about which bookings say nothing.
_EXPECTED = {
    "bookings": 0.5,
    "bookings in 120 days": 0.3,
    "rating": 0.2,
    "price fit": 0.8,
    "premium fit": 0.3,
    "length fit": 0.6,
    "free fit": 0.6,
    "price?": 0.5,
    "price²": -0.05,
    "free": 0.5,
    "factors": 1.5,
    "themes": 1.0,
    "together": 1.0,
    "together lately": 0.3,
    "together browsed": 1.0,
    "after lately": 0.3,
    "after browsed": 0.3,
    "alike": 1.0,
    "alike browsed": 1.5,
    "own browsed": 1.0,
    "route": 0.5,
    "route browsed": 0.5,
    "been": 0.5,
    "been browsed": 3.0,
}
#: All strangers get one list, so their thousands of bookings are few lessons about destinations or
#: prices, and weights for those followed passing fashions. Only the weights of demand are learned.
FOR_STRANGERS = {
    "bookings": 0.3,
    "bookings in 7 days": 0.0,
    "bookings in 30 days": 0.15,
    "bookings in 120 days": 0.4,
    "bookings in 480 days": 0.15,
    "unbooked": 0.0,
    "rating": 0.1,
}
#: Demand was earned at past prices, so one far from what anybody pays must still count against it.
_STRANGER = FOR_STRANGERS | {"price?": 0.05, "price²": -0.05}
EXPECTED = np.array([[row.get(n, 0.0) for n in f.NAMES] for row in (_EXPECTED, {}, _STRANGER)])

#: Chances are calibrated on each traveller's best so many products.
CALIBRATED_ON = 10
#: The refiner re-orders so many.
REFINED = 48
#: See ``calibration_features``.
EXPECTED_CALIBRATION = np.array([[1.0, 0.0, -3.5, 0.0, 0.0]])


class Weights(Stored, kw_only=True):
    #: A row for each of ``Profile.kinds``, and a column for each feature.
    linear: Floats
    refiner: Refiner | None = None
    calibration: Doubles

    def __post_init__(self) -> None:
        require(self.linear.shape == EXPECTED.shape, "a weight for each feature")
        require(self.calibration.shape == EXPECTED_CALIBRATION.shape, "calibration weights")

    def of(self, kinds: Floats) -> Floats:
        """Travellers × features. Written out, so that its bits do not depend on the batch."""
        first, second, third = (kinds[:, at, None] * row for at, row in enumerate(self.linear))
        return np.asarray(first + second + third)

    def shortlist(self, k: int) -> int:
        """How many products to retrieve for a list of ``k``."""
        return max(k, CALIBRATED_ON if self.refiner is None else REFINED)

    def chances(self, scores: Doubles, kinds: Floats) -> Doubles:
        """Each product's share of the odds, among the best few and "something else", at odds 1."""
        terms = zip(self.calibration[0], calibration_features(scores, kinds), strict=True)
        odds = np.exp(np.minimum(sum(weight * term for weight, term in terms), 30))
        odds *= scores > -np.inf
        return np.asarray(odds / (1 + odds[:, :CALIBRATED_ON].sum(axis=1, keepdims=True)))


def calibration_features(scores: Doubles, kinds: Floats) -> list[Doubles]:
    """A score's lead over the last of the best few, the first's lead, and the kind of traveller."""
    finite = np.where(scores > -np.inf, scores, np.nan)
    last = np.fmin.reduce(finite[:, :CALIBRATED_ON], axis=1, keepdims=True)
    leads = np.where(scores > -np.inf, finite - last, 0)
    return [leads, leads[:, :1], np.ones((1, 1)), kinds[:, 1:2], kinds[:, 2:]]
