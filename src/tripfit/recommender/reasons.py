"""Why a product is recommended, in a sentence that a travel agent could read out.

Each sentence states a fact about the log. Of those that hold, the one behind the largest part of
the score is given.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs, Stored, require
from tripfit.data.messages import NO_TIME
from tripfit.recommender.history import DAY, Histories
from tripfit.recommender.links import repeated
from tripfit.recommender.listing import Listing
from tripfit.recommender.scorer import Clue

NOTHING, PRODUCT, DESTINATION = range(3)


class Sentence(NamedTuple):
    before: str
    subject: int = NOTHING
    after: str = ""


SENTENCES = (
    Sentence("Another option on offer"),
    Sentence("New, and not yet booked"),
    Sentence("Chosen by other travellers"),
    Sentence("Among the most booked in ", DESTINATION),
    Sentence("Among the most booked"),
    Sentence("Among the most booked lately"),
    Sentence("You have booked this before"),
    Sentence("You were looking at this"),
    Sentence("Also booked by travellers who chose ", PRODUCT),
    Sentence("Booked by other travellers after ", PRODUCT),
    Sentence("Similar to ", PRODUCT),
    Sentence("In ", DESTINATION, ", where you have booked before"),
    Sentence("In ", DESTINATION, ", where you were looking"),
    Sentence("Travellers to ", DESTINATION, " also go here"),
    Sentence("Suits travellers with tastes like yours"),
    Sentence("The kind of trip that has interested you"),
)
ON_OFFER, NEW, CHOSEN, LOCAL_FAVOURITE, FAVOURITE, TRENDING, BOOKED, BROWSED = range(8)
TOGETHER, AFTER, ALIKE, BEEN, LOOKING, ROUTE, TASTE, THEME = range(8, 16)
ENDINGS = ("", "; within your usual budget", "; below your usual budget")

#: A personal reason is given if it adds this much to the log of the odds.
NOTABLE = 0.15
#: "Among the most booked" is the top tenth, with at least this many bookings.
TOP_SHARE, LEAST_BOOKINGS = 0.1, 2
LATELY = 60 * DAY

_BEFORE = pl.Series([sentence.before for sentence in SENTENCES])
_ENDS = pl.Series([sentence.after + ending for sentence in SENTENCES for ending in ENDINGS])
_SUBJECTS = np.array([sentence.subject for sentence in SENTENCES])


class Demand(Stored, kw_only=True):
    """How many travellers booked each product: in all the log, and in its last 60 days."""

    total: Longs
    lately: Longs

    def __post_init__(self) -> None:
        require(self.total.ndim == 1 and self.total.shape == self.lately.shape, "demand by product")

    @classmethod
    def of(cls, histories: Histories, size: int, end: int) -> Demand:
        recent = np.flatnonzero(histories.times > max(end - LATELY, NO_TIME))
        offsets, products = histories.offsets, histories.products

        def travellers(bounds: Longs, booked: Ints) -> Longs:
            return np.bincount(booked[~repeated(bounds, booked)], minlength=size)

        lately = travellers(np.searchsorted(recent, offsets), products[recent])
        return cls(total=travellers(offsets, products), lately=lately)

    def grown(self, size: int) -> Demand:
        room = (0, size - len(self.total))
        return Demand(total=np.pad(self.total, room), lately=np.pad(self.lately, room))

    @cached_property
    def uncertainty(self) -> Floats:
        """The relative standard deviation of each product's booking rate."""
        return np.asarray(1 / np.sqrt(1 + self.total), np.float32)

    def standings(self, places: Ints) -> Ints:
        """The best that can be said of each product without knowing who asks."""
        everywhere = np.zeros(len(self.total), np.int32)
        return np.select(
            [
                _leading(self.lately, everywhere) & (self.lately.sum() < self.total.sum()),
                _leading(self.total, everywhere),
                _leading(self.total, places + 1) & (places >= 0),
                self.total >= LEAST_BOOKINGS,
                self.total == 0,
            ],
            [TRENDING, FAVOURITE, LOCAL_FAVOURITE, CHOSEN, NEW],
            ON_OFFER,
        ).astype(np.int32)


def _leading(counts: Longs, groups: Ints) -> Bools:
    """Whether each count is in the top share of its group, ties counting against it."""
    keys = groups.astype(np.int64) << 32 | counts
    ordered, sizes = np.sort(keys), np.bincount(groups)
    as_high = sizes.cumsum()[groups] - np.searchsorted(ordered, keys)
    return np.asarray((as_high <= np.ceil(TOP_SHARE * sizes[groups])) & (counts >= LEAST_BOOKINGS))


class Reasons(NamedTuple):
    """Sentences as numbers, which cost nothing until they are written."""

    sentences: Ints
    subjects: Ints
    endings: Ints

    @classmethod
    def choose(
        cls, clues: list[Clue], products: Ints, standings: Ints, prices: Floats, budgets: Doubles
    ) -> Reasons:
        """For each item listed. ``budgets`` has its traveller's low and high price, or NaN."""
        sentences, subjects = standings, products
        if clues:
            strengths = np.array([clue.strength for clue in clues])
            best = strengths.argmax(axis=0)
            personal = strengths.max(axis=0) > NOTABLE
            named = np.take_along_axis(np.array([clue.subject for clue in clues]), best[None], 0)[0]
            reasons = np.array([clue.reason for clue in clues], np.int32)
            sentences = np.where(personal, reasons[best], sentences)
            subjects = np.where(personal, named, subjects)
        affordable, below = prices <= budgets[:, 1], prices < budgets[:, 0]
        return cls(sentences, subjects, affordable.astype(np.int32) + below)

    def as_series(self, listing: Listing) -> pl.Series:
        """Write many at once."""
        sentences, kinds = self.sentences, _SUBJECTS[self.sentences]
        names = pl.concat(
            [pl.Series([""]), listing.labels, listing.destinations.ids], rechunk=False
        )
        places = len(listing) + listing.places[self.subjects]
        subjects = np.choose(kinds, [np.int32(-1), self.subjects, places]) + 1
        ends = sentences * len(ENDINGS) + self.endings
        parts = (_BEFORE.gather(sentences), names.gather(subjects), _ENDS.gather(ends))
        return pl.select(pl.concat_str(map(pl.lit, parts))).to_series()

    def as_list(self, listing: Listing) -> list[str]:
        """Write a few."""
        cells, written = listing.cells, []
        for sentence, subject, ending in zip(*(part.tolist() for part in self), strict=True):
            before, kind, after = SENTENCES[sentence]
            row = listing.offsets[subject]
            name = ("", cells["name"][row] or cells["item_id"][row], cells["destination"][row])[
                kind
            ]
            written.append(f"{before}{name}{after}{ENDINGS[ending]}")
        return written
