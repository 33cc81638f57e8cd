"""What offers have said of one item, and what that adds up to.

An offer changes the terms that it states and leaves the others. One with no supplier or check-in
speaks for all of them; where several offers speak of one term, the latest counts.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

from tripfit.data.messages import WORDS, Offer

_TERMS = ("price", "available", "margin", "bid", "days", *WORDS)

#: When an offer was received, and a count that settles ties.
type Stamp = tuple[datetime, int]
#: Term → (the stamp of the offer that stated it, what it said).
type Stated = dict[str, tuple[Stamp, Any]]
#: Check-in → supplier → terms.
type Calendar = dict[date | None, dict[str | None, Stated]]

DAWN, DUSK = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def take_in(stated: Stated, offer: Offer, stamp: Stamp) -> None:
    """Note what the offer says, unless a later one has spoken. A time with no zone is UTC."""
    for term in _TERMS:
        if (said := getattr(offer, term)) is not None:
            _keep_latest(stated, term, stamp, said)
    if (expiry := offer.expires_at) is not None:
        # "Never" is often written as the last day of 9999, which in UTC may be out of range.
        expiry = min(max(expiry.replace(tzinfo=expiry.tzinfo or UTC), DAWN), DUSK)
        _keep_latest(stated, "expires_at", stamp, expiry)
    elif offer.price is not None:
        _keep_latest(stated, "expires_at", stamp, None)  # the old expiry was the old price's


def expiry_of(stated: Stated) -> datetime | None:
    """When these terms lapse, if ever."""
    return stated["expires_at"][1] if "expires_at" in stated else None


def whole_offers(
    item_id: str, calendar: Calendar, check_in: date | None
) -> dict[str | None, Offer]:
    """Each supplier's whole terms for that check-in, by name, and last those for any other."""
    layers = [calendar.get(day, {}) for day in {None, check_in}]
    suppliers = sorted(set().union(*layers), key=lambda name: (name is None, name))
    described: Stated = {}
    for stated in (stated for layer in layers for stated in layer.values()):
        for term in stated.keys() & WORDS:
            _keep_latest(described, term, *stated[term])
    return {supplier: _merge(item_id, supplier, layers, dict(described)) for supplier in suppliers}


def surviving_offers(item_id: str, calendar: Calendar) -> Iterator[tuple[Stamp, Offer]]:
    """Each offer, cut to the terms in which it still has a say."""
    for check_in, suppliers in calendar.items():
        for name, stated in suppliers.items():
            by_stamp: dict[Stamp, dict[str, Any]] = {} if stated else {(DAWN, 0): {}}
            for term, (stamp, said) in stated.items():
                by_stamp.setdefault(stamp, {})[term] = said
            for stamp, terms in by_stamp.items():
                yield stamp, Offer(item_id=item_id, check_in=check_in, supplier_id=name, **terms)


def _keep_latest(stated: Stated, term: str, stamp: Stamp, said: object) -> None:
    if term not in stated or stated[term][0] < stamp:
        stated[term] = (stamp, said)


def _merge(
    item_id: str, supplier_id: str | None, layers: list[dict[str | None, Stated]], latest: Stated
) -> Offer:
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
