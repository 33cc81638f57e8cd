"""What some travellers booked or looked at, and how later news revises that."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from tripfit.budget import belief
from tripfit.budget.prior import Prior
from tripfit.data.arrays import Bools, Doubles, Floats, Ints, Longs
from tripfit.data.messages import NO_TIME, Event, microseconds
from tripfit.data.vocabulary import UNKNOWN, stable_key
from tripfit.recommender.links import offsets_of, owners_of, repeated, runs
from tripfit.recommender.listing import Listing
from tripfit.recommender.shelf import HUGE, PRICE, Shelf

DAY = 86_400_000_000
_INTENTS = {"book": 1.0, "click": belief.CLICK_WEIGHT, "view": belief.VIEW_WEIGHT}


class Entry(NamedTuple):
    """One booking, click or view. The fields are the columns of ``Histories``."""

    product: int
    time: int
    price: float
    days: float
    rating: float
    key: int
    intent: float

    def is_booking(self, other: Entry) -> bool:
        """Whether both report one booking: by id or, if either has none, by item and time."""
        if self.key != UNKNOWN and other.key != UNKNOWN:
            return self.key == other.key
        return self[:2] == other[:2]


_DTYPES = (np.int32, np.int64, np.float32, np.float32, np.float32, np.int64, np.float32)


class Histories(NamedTuple):
    """A run of entries for each traveller, oldest first."""

    offsets: Longs
    #: Each traveller's number in training, or ``UNKNOWN`` if their history is not that one.
    trained: Ints
    products: Ints
    times: Longs
    prices: Floats
    days: Floats
    ratings: Floats
    #: ``stable_key`` of the booking's id, or ``UNKNOWN``.
    keys: Longs
    #: 1 for a booking, and less for a click or a view.
    intents: Floats

    @classmethod
    def of(cls, travellers: Sequence[Sequence[Entry]]) -> Histories:
        entries = [entry for own in travellers for entry in own]
        columns = zip(*entries, strict=True) if entries else [()] * len(_DTYPES)
        offsets = offsets_of(np.array([len(own) for own in travellers], np.int64))
        trained = np.full(len(travellers), UNKNOWN, np.int32)
        return cls(offsets, trained, *map(np.array, columns, _DTYPES, strict=True))

    @property
    def size(self) -> int:
        """The number of travellers."""
        return len(self.trained)

    @property
    def owners(self) -> Longs:
        """The traveller of each entry."""
        return owners_of(self.offsets)

    @property
    def repeats(self) -> Bools:
        """Whether each entry's product came earlier in the same history."""
        return repeated(self.offsets, self.products)

    def entries(self, traveller: int) -> list[Entry]:
        start, stop = self.offsets[traveller : traveller + 2]
        return list(map(Entry, *(column[start:stop].tolist() for column in self[2:]), strict=True))

    def take(self, travellers: Longs) -> Histories:
        offsets, rows = runs(self.offsets[travellers], self.offsets[travellers + 1])
        return self._with(offsets, self.trained[travellers], rows)

    def where(self, kept: Bools) -> Histories:
        """The same travellers with only some of their entries."""
        offsets = offsets_of(kept)[self.offsets]
        whole = np.diff(offsets) == np.diff(self.offsets)
        return self._with(offsets, np.where(whole, self.trained, UNKNOWN), np.flatnonzero(kept))

    def _with(self, offsets: Longs, trained: Ints, rows: Longs) -> Histories:
        columns: list[Any] = [column[rows] for column in self[2:]]
        return Histories(offsets, trained, *columns)

    def evidence(self, prior: Prior, listing: Listing) -> Doubles:
        """What each traveller's entries say about their budget."""
        norms = listing.product_norms[self.products]
        return belief.gather(prior.terms, self.offsets, self.prices, self.days, norms, self.intents)


def revised(known: list[Entry], added: Iterable[Entry], cancelled: Iterable[Entry]) -> list[Entry]:
    """One traveller's history with news. A booking that it already has counts once."""
    by_key = {entry.key: entry for entry in known if entry.key != UNKNOWN}
    by_moment = {entry[:2]: entry for entry in known}
    entries = list(known)
    for entry in added:
        twins = (by_key.get(entry.key), by_moment.get(entry[:2]))
        if entry.intent < 1 or not any(twin and twin.is_booking(entry) for twin in twins):
            entries.append(entry)
            if entry.key != UNKNOWN:
                by_key[entry.key] = entry
    entries.sort(key=lambda entry: (entry.time, entry.product))
    for notice in cancelled:
        undone = [at for at, entry in enumerate(entries) if _cancels(notice, entry)]
        if undone:
            del entries[undone[-1]]
    return entries


def _cancels(notice: Entry, entry: Entry) -> bool:
    """A cancellation names its booking's id, or else undoes an earlier booking of its item."""
    if notice.key != UNKNOWN:
        return notice.key == entry.key
    earlier = notice.time == NO_TIME or entry.time <= notice.time
    return entry.intent == 1 and entry.product == notice.product and earlier


def with_events(known: Histories, events: Sequence[Sequence[Event]], shelf: Shelf) -> Histories:
    """Each traveller's history, followed by their own ``events``."""
    travellers, trained = [], known.trained.copy()
    for traveller, own in enumerate(events):
        entries = known.entries(traveller)
        added, cancelled = _news(own, entries[-1].time if entries else NO_TIME, shelf)
        if added or cancelled:
            entries, trained[traveller] = revised(entries, added, cancelled), UNKNOWN
        travellers.append(entries)
    return Histories.of(travellers)._replace(trained=trained)


def _news(events: Sequence[Event], latest: int, shelf: Shelf) -> tuple[list[Entry], list[Entry]]:
    """What the events add and cancel. One with no timestamp follows the ``latest`` so far."""
    added, cancelled = [], []
    for event in events:
        time = latest + 1 if event.timestamp is None else _time_of(event.timestamp)
        latest = max(latest, time)
        if event.action == "cancel":
            cancelled.append(_entry(event, time, shelf))
        elif event.action in _INTENTS and (event.item_id or event.price is not None):
            added.append(_entry(event, time, shelf))
    return added, cancelled


def _time_of(moment: datetime) -> int:
    """A moment as ``Histories`` keeps it. One with no zone is in UTC."""
    return microseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _entry(event: Event, time: int, shelf: Shelf) -> Entry:
    product, price, days = UNKNOWN, np.nan, np.nan
    if (row := shelf.listing.row_of.get(event.item_id or "")) is not None:
        product, price = int(shelf.listing.products[row]), shelf.money[PRICE, row]
        days = shelf.listing.days[row]
    intent = _INTENTS.get(event.action, 1.0)
    return Entry(
        product=product,
        time=time,
        price=price if event.price is None else min(event.price, HUGE),
        days=days if event.days is None else min(event.days, HUGE),
        rating=np.nan,
        key=stable_key(event.booking_id) if event.booking_id and intent == 1 else UNKNOWN,
        intent=intent,
    )
