"""Today's offers: what each supplier asks for each item, and whether it can still be booked."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, datetime
from itertools import count, takewhile

from tripfit.data.messages import Item, Offer
from tripfit.errors import DataError
from tripfit.market.choice import Preference, bookable, preference
from tripfit.market.listed import NOTHING_LISTED
from tripfit.market.policy import Policy
from tripfit.market.quotes import Quotes
from tripfit.market.terms import Calendar, expiry_of, surviving_offers, take_in, whole_offers

MAX_OFFERS = 1_000_000

#: From an item to its suppliers in the catalogue.
type SuppliersOf = Callable[[str], tuple[str, ...]]


class OfferBook:
    """The latest terms by item, supplier and check-in. ``now`` has a time zone."""

    def __init__(self, max_offers: int = MAX_OFFERS) -> None:
        self.max_offers = max_offers
        self._calendars: dict[str, Calendar] = {}
        self._size = 0
        self._dated: dict[date, set[str]] = {}
        self._marks = count(1)
        self._changed: dict[str, int] = {}  # item → mark, the latest last
        self._expiries: list[tuple[datetime, str]] = []  # a heap
        self._quotes: dict[str, dict[tuple[date | None, Preference, tuple[str, ...]], Quotes]] = {}

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<OfferBook: {self._size:,} offers for {len(self._calendars):,} items>"

    def dated(self, check_in: date) -> Collection[str]:
        """The items that have an offer for this very check-in."""
        return self._dated.get(check_in, ())

    def check_room(self, offers: Iterable[Offer]) -> None:
        """Refuse offers that would overfill the book: evicting one could undo a sell-out."""
        new = {
            (offer.item_id, offer.check_in, offer.supplier_id)
            for offer in offers
            if offer.supplier_id
            not in self._calendars.get(offer.item_id, {}).get(offer.check_in, ())
        }
        if self._size + len(new) > self.max_offers:
            raise DataError(
                f"offers: the book holds at most {self.max_offers:,} combinations of item, "
                "supplier and check-in. Send fewer dates, or raise max_offers."
            )

    def update(self, offers: Iterable[Offer], now: datetime) -> None:
        """Take in offers received at ``now``. Call ``check_room`` first.

        Calls with distinct times leave the same book in any order, and however often repeated.
        """
        for offer in offers:
            stamp = (now, self._touch(offer.item_id))
            suppliers = self._calendars.setdefault(offer.item_id, {}).setdefault(offer.check_in, {})
            self._size += offer.supplier_id not in suppliers
            if offer.check_in is not None:
                self._dated.setdefault(offer.check_in, set()).add(offer.item_id)
            stated = suppliers.setdefault(offer.supplier_id, {})
            take_in(stated, offer, stamp)
            if offer.expires_at is not None and (expiry := expiry_of(stated)) is not None:
                heapq.heappush(self._expiries, (expiry, offer.item_id))
        if len(self._expiries) > 2 * self._size + 1000:
            self._drop_superseded_expiries()

    def forget_before(self, day: date) -> None:
        """Drop the offers for check-ins before ``day``, which nobody can book any more."""
        for past in [check_in for check_in in self._dated if check_in < day]:
            for item_id in self._dated.pop(past):
                self._size -= len(self._calendars[item_id].pop(past))
                self._touch(item_id)

    def snapshot(self) -> Iterator[tuple[datetime, Offer]]:
        """What an empty book needs to answer as this one does. Updates may come between yields."""
        for item_id in list(self._calendars):
            offers = surviving_offers(item_id, self._calendars[item_id])
            for (received, _), offer in sorted(offers, key=lambda pair: pair[0]):
                yield received, offer

    def resolve(
        self,
        items: list[Item],
        check_in: date | None,
        now: datetime,
        policy: Policy,
        usual: SuppliersOf = NOTHING_LISTED.suppliers_of,
    ) -> list[Item]:
        """A request's bookable items, each once, with the terms of its chosen offer."""
        if not self._calendars:
            return bookable(items, policy)
        wish, completed = preference(policy), []
        for item in items:
            if item.item_id not in self._calendars:
                completed.append(item)
                continue
            quotes = self._quote(item.item_id, check_in, now, policy, wish, usual)
            if whole := quotes.complete(item):
                completed.append(whole)
        return bookable(completed, policy)

    def best_offer(
        self,
        item_id: str,
        check_in: date | None,
        now: datetime,
        policy: Policy,
        usual: SuppliersOf = NOTHING_LISTED.suppliers_of,
    ) -> Offer | None:
        """The item's chosen offer, unavailable if all are gone; ``None`` if none speaks of it."""
        if item_id not in self._calendars:
            return None
        return self._quote(item_id, check_in, now, policy, preference(policy), usual).described

    def changes(self, since: int, now: datetime) -> tuple[list[str], int]:
        """The items whose offers changed or expired after mark ``since``, and the next mark."""
        while self._expiries and self._expiries[0][0] <= now:
            self._touch(heapq.heappop(self._expiries)[1])
        changed = list(takewhile(lambda id_: self._changed[id_] > since, reversed(self._changed)))
        return changed, self._changed[changed[0]] if changed else since

    def _quote(
        self,
        item_id: str,
        check_in: date | None,
        now: datetime,
        policy: Policy,
        wish: Preference,
        usual: SuppliersOf,
    ) -> Quotes:
        calendar = self._calendars[item_id]
        day = check_in if check_in in calendar else None
        kept = self._quotes.get(item_id) or self._quotes.setdefault(item_id, {})
        quotes = kept.get(key := (day, wish, names := usual(item_id)))
        if quotes is None or not quotes.since <= now < quotes.until:
            quotes = kept[key] = Quotes(whole_offers(item_id, calendar, day), now, policy, names)
        return quotes

    def _touch(self, item_id: str) -> int:
        self._quotes.pop(item_id, None)
        self._changed.pop(item_id, None)
        self._changed[item_id] = mark = next(self._marks)
        return mark

    def _drop_superseded_expiries(self) -> None:
        self._expiries = sorted(
            (expiry, item_id)
            for item_id, calendar in self._calendars.items()
            for suppliers in calendar.values()
            for stated in suppliers.values()
            if (expiry := expiry_of(stated)) is not None
        )
