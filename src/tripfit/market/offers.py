"""Today's offers: what each supplier asks for each item, and whether it can still be booked.

An offer changes the terms that it states and leaves the others. One with no supplier or check-in
speaks for all of them; where several offers speak of one term, the latest counts.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, date, datetime
from itertools import count, takewhile
from typing import Any

from msgspec.structs import replace

from tripfit.data.messages import Item, Offer
from tripfit.errors import DataError
from tripfit.market.choice import bookable, choose
from tripfit.market.policy import Policy

MAX_OFFERS = 1_000_000

_DESCRIPTION = ("name", "days", "destination", "tags", "description")
_TERMS = ("price", "available", "margin", "bid", "expires_at", *_DESCRIPTION)

#: When an offer was received, and a count that settles ties.
Stamp = tuple[datetime, int]
#: Term → (the stamp of the offer that stated it, what it said).
Stated = dict[str, tuple[Stamp, Any]]
#: Check-in → supplier → terms.
Calendar = dict[date | None, dict[str | None, Stated]]

_NEVER: Stamp = (datetime.min.replace(tzinfo=UTC), 0)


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
        self._quotes: dict[str, dict[date | None, list[Offer]]] = {}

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
            terms = {term: said for term in _TERMS if (said := getattr(offer, term)) is not None}
            if offer.expires_at is not None:
                terms["expires_at"] = expiry = _zoned(offer.expires_at)
                heapq.heappush(self._expiries, (expiry, offer.item_id))
            elif offer.price is not None:
                terms["expires_at"] = None  # the old expiry was the old price's
            for term, said in terms.items():
                _keep_latest(stated, term, stamp, said)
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
            offers = [
                (stamp, Offer(item_id=item_id, check_in=check_in, supplier_id=supplier, **terms))
                for check_in, suppliers in self._calendars[item_id].items()
                for supplier, stated in suppliers.items()
                for stamp, terms in _by_stamp(stated).items()
            ]
            for (received, _), offer in sorted(offers, key=lambda pair: pair[0]):
                yield received, offer

    def resolve(
        self, items: list[Item], check_in: date | None, now: datetime, policy: Policy
    ) -> list[Item]:
        """A request's bookable items, each once, with the terms of its chosen offer.

        What the request states wins, except that it cannot undo a sell-out. Its own price also
        stands in for an offer that has expired.
        """
        if self._calendars:
            known = self._calendars
            quoted = (
                self._quote(item, check_in, now, policy) if item.item_id in known else item
                for item in items
            )
            items = [item for item in quoted if item is not None]
        return bookable(items, policy)

    def best_offer(
        self, item_id: str, check_in: date | None, now: datetime, policy: Policy
    ) -> Offer | None:
        """The item's chosen offer, unavailable if all are gone; ``None`` if none speaks of it."""
        offers = self._rivals(item_id, check_in)
        live = [offer for offer in offers if offer.available is not False and _fresh(offer, now)]
        if live:
            return choose(live, policy)
        return replace(offers[0], available=False) if offers else None

    def changes(self, since: int, now: datetime) -> tuple[list[str], int]:
        """The items whose offers changed or expired after mark ``since``, and the next mark."""
        while self._expiries and self._expiries[0][0] <= now:
            self._touch(heapq.heappop(self._expiries)[1])
        changed = list(takewhile(lambda id_: self._changed[id_] > since, reversed(self._changed)))
        return changed, self._changed[changed[0]] if changed else since

    def _quote(
        self, item: Item, check_in: date | None, now: datetime, policy: Policy
    ) -> Item | None:
        if item.supplier_id is None:
            offers = self._rivals(item.item_id, check_in)
        else:
            offers = self._offers(item.item_id, check_in)
            offers = [offer for offer in offers if offer.supplier_id == item.supplier_id] or [
                offer for offer in offers if offer.supplier_id is None
            ]
        if not offers:
            return item
        on_sale = [offer for offer in offers if offer.available is not False]
        live = [offer for offer in on_sale if _fresh(offer, now)]
        if not live:
            return item if on_sale and item.price is not None else None
        offer = choose(live, policy)
        return Item(
            item_id=item.item_id,
            price=offer.price if item.price is None else item.price,
            days=offer.days if item.days is None else item.days,
            margin=offer.margin if item.margin is None else item.margin,
            bid=offer.bid if item.bid is None else item.bid,
            supplier_id=item.supplier_id or offer.supplier_id,
            available=item.available,
            attributes=item.attributes,
        )

    def _rivals(self, item_id: str, check_in: date | None) -> list[Offer]:
        """Beside named suppliers, the offer for all competes only if it has a price of its own."""
        offers = self._offers(item_id, check_in)
        if len(offers) > 1 and offers[-1].supplier_id is None and offers[-1].price is None:
            return offers[:-1]
        return offers

    def _offers(self, item_id: str, check_in: date | None) -> list[Offer]:
        """Each supplier's whole terms for that check-in, by name, and last those for any other."""
        calendar = self._calendars.get(item_id)
        if not calendar:
            return []
        day = check_in if check_in in calendar else None
        quotes = self._quotes.setdefault(item_id, {})
        if day not in quotes:
            layers = [calendar.get(when, {}) for when in {None, day}]
            suppliers = sorted(set().union(*layers), key=lambda name: (name is None, name))
            quotes[day] = [_merge(item_id, supplier, layers) for supplier in suppliers]
        return quotes[day]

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
            if (expiry := stated.get("expires_at", (_NEVER, None))[1]) is not None
        )


def _by_stamp(stated: Stated) -> dict[Stamp, dict[str, Any]]:
    """The terms that each offer still has a say in. An offer that stated none keeps its key."""
    offers: dict[Stamp, dict[str, Any]] = {}
    for term, (stamp, said) in stated.items():
        offers.setdefault(stamp, {})[term] = said
    return offers or {_NEVER: {}}


def _keep_latest(stated: Stated, term: str, stamp: Stamp, said: object) -> None:
    if term not in stated or stated[term][0] < stamp:
        stated[term] = (stamp, said)


def _merge(item_id: str, supplier_id: str | None, layers: list[dict[str | None, Stated]]) -> Offer:
    latest: Stated = {}
    for layer in layers:
        for speaker in {None, supplier_id}:
            for term, (stamp, said) in layer.get(speaker, {}).items():
                _keep_latest(latest, term, stamp, said)
    terms = {term: said for term, (_, said) in latest.items()}
    # Being called available outlasts an earlier expiry, unless that would revive a stale price.
    reopened = terms.get("available") and "price" not in terms and "expires_at" in terms
    if reopened and latest["available"][0] > latest["expires_at"][0]:
        del terms["expires_at"]
    return Offer(item_id=item_id, supplier_id=supplier_id, **terms)


def _fresh(offer: Offer, now: datetime) -> bool:
    return offer.expires_at is None or offer.expires_at > now


def _zoned(moment: datetime) -> datetime:
    """A time without an offset is UTC, whatever the host's zone."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
