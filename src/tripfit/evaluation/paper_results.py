"""What the tour paper's protocol found: a counterpart of each of its tables and figures."""

from msgspec import Struct

from tripfit.metrics import Interval

#: The paper's models, from the one that it found worst to the one that it found best.
PAPER_MODELS = ("svd", "pmf", "cpmf", "gcpmf")
#: How many random items each top-rated test item is ranked among.
RIVALS = 200


class Spread(Struct, kw_only=True):
    """Ratings for each user, or for each item."""

    least: int
    most: int
    mean: float


class Statistics(Struct, kw_only=True):
    """Table 1: the data after the core."""

    users: int
    items: int
    pairs: int
    density: float
    per_user: Spread
    per_item: Spread
    pairs_before_core: int
    test_pairs: int
    #: The test pairs behind the rank distribution, on average over the seeds.
    top_pairs: int


class Curves(Struct, kw_only=True):
    """One model at one size. Curves are means over the seeds; intervals are over the seeds too."""

    model: str
    factors: int
    #: ``rmse`` at the last epoch, ``mean_rank`` from 0 (first) to 1, ``top@2`` and ``top@20``.
    metrics: dict[str, Interval]
    #: How far it is ahead of the baseline on ``rmse`` and ``mean_rank``, paired by seed.
    leads: dict[str, Interval]
    #: Figures 3 and 4.
    rmse_by_epoch: list[float]
    #: Figures 5 to 8: the share of top-rated items with at most 0, 1, … 200 random items ahead.
    rank_distribution: list[float]
    #: Figure 11.
    rmse_by_ratings: dict[str, float]
    #: Table 2.
    training_seconds: float


class Claim(Struct, kw_only=True):
    """One step of the paper's order, such as "gcpmf is better than cpmf"."""

    better: str
    worse: str
    metric: str
    factors: int
    #: How far ahead the supposedly better model is, paired by seed. Positive bears the paper out.
    lead: Interval


class UserCosts(Struct, kw_only=True):
    """Figures 9 and 10: one user's learned (price, days) beside those of what they booked."""

    booked: list[tuple[float, float]]
    learned: dict[str, tuple[float, float]]


class PaperStudy(Struct, kw_only=True):
    """The whole protocol on one data set."""

    core: int
    seeds: list[int]
    loss: str
    #: Where this run differs from the paper's.
    departures: list[str]
    statistics: Statistics
    #: Figure 1: mean (price, days) of a sample of users.
    costs: list[tuple[float, float]]
    runs: list[Curves]
    #: What needs no factors: the mean rating for ``rmse``, and popularity for the ranks.
    baseline: Curves
    claims: list[Claim]
    users: list[UserCosts]
