"""What an evaluation found, as plain values: the JSON file is these structures."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tripfit.metrics import Interval

Tone = Literal["good", "bad", "neutral"]
POPULAR, SHOWN = "popular", "shown"


class Finding(Struct, frozen=True):
    """A conclusion in words. Its tone only adds colour to what the words say."""

    headline: str
    detail: str = ""
    tone: Tone = "neutral"


class Split(Struct, kw_only=True):
    """How the test rows were chosen. Rows are bookings, or lists."""

    kind: Literal["time", "random", "file"]
    training_rows: int
    test_rows: int
    cutoff: datetime | None = None
    #: Training rows from after the first test row.
    later_training_rows: int = 0
    #: Training rows with no time, which a cut-off cannot place.
    undated_training_rows: int = 0
    #: Test rows that, with their outcome, are training rows too.
    shared_rows: int = 0


class Scored(Struct, kw_only=True):
    """One model's figures on a set of travellers or lists."""

    metrics: dict[str, Interval]
    #: Baseline → metric → this model less that baseline, paired.
    differences: dict[str, dict[str, Interval]]
    #: Figures of the lists as a whole, which have no interval.
    traits: dict[str, float] = {}
    #: Travellers or lists that it gave no answer for. They count as zero.
    unanswered: int = 0


class Slice(Struct, kw_only=True):
    """The lead metric on one group of travellers or lists."""

    by: str
    name: str
    count: int
    models: dict[str, Scored]


class Agreement(Struct, kw_only=True):
    """How alike two models' lists are, on average."""

    model: str
    other: str
    jaccard: float
    spearman: float


class Segment(Struct, kw_only=True):
    """Travellers with similar budgets. Prices and days are the middle of each one's budget."""

    name: str
    travellers: int
    lowest_price: float
    price: float
    highest_price: float
    days: float | None
    bookings_each: float
    share_of_spending: float
    #: What it books most, beyond what everyone does: destinations, or else items.
    favourites: list[str]


class BudgetCheck(Struct, kw_only=True):
    """The 80% budget interval against the next positive price that each traveller paid."""

    travellers: int
    coverage: Interval
    #: In log price; lower is better.
    interval_score: float
    #: The same two for one interval that serves everybody.
    shared_coverage: float
    shared_interval_score: float


class Calibration(Struct, kw_only=True):
    """Predicted and observed click rates, in bins of about equal size."""

    #: Every training list had a click, so the probabilities are conditional on one.
    given_click: bool
    error: float
    predicted: list[float]
    observed: list[float]


class Comparison(Struct, kw_only=True):
    """Models side by side on one task."""

    task: Literal["bookings", "searches"]
    split: Split
    #: The metric that the verdict and the slices use.
    lead: str
    k: int
    baselines: list[str]
    #: The travellers or lists behind every mean, and those of them with nothing relevant.
    evaluated: int
    without_positive: int = 0
    #: Reason → test rows left out for it.
    excluded: dict[str, int] = {}
    models: dict[str, Scored]
    slices: list[Slice]
    agreement: list[Agreement] = []
    training_seconds: dict[str, float] = {}
    notes: list[str] = []
    budget: BudgetCheck | None = None
    segments: list[Segment] = []
    calibration: Calibration | None = None
    #: Feature → its share of the ranker's gain.
    importances: dict[str, float] = {}

    @property
    def unit(self) -> str:
        return "travellers" if self.task == "bookings" else "lists"

    @property
    def contenders(self) -> list[str]:
        """The models under test. The verdict is about the first."""
        return [name for name in self.models if name not in self.baselines]
