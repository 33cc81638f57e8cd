"""One item's offers for one check-in, judged once and kept until one of them changes or expires."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from tripfit.data.messages import Item, Offer
from tripfit.market.choice import choose
from tripfit.market.policy import Policy
from tripfit.market.terms import DAWN, DUSK


class Quotes:
    """Who sells the item from ``since`` up to ``until``, and on what terms."""

    __slots__ = ("_lapsed", "_offers", "best", "since", "until")

    def __init__(
        self, offers: dict[str | None, Offer], now: datetime, policy: Policy, usual: Iterable[str]
    ) -> None:
        """``usual`` has the item's suppliers in the catalogue."""
        expiries = [offer.expires_at for offer in offers.values() if offer.expires_at]
        self.since = max((expiry for expiry in expiries if expiry <= now), default=DAWN)
        self.until = min((expiry for expiry in expiries if expiry > now), default=DUSK)
        #: The suppliers whose offers are gone only because they have expired.
        self._lapsed = {
            name
            for name, offer in offers.items()
            if offer.available is not False and offer.expires_at and offer.expires_at <= now
        }
        self._offers = offers | {
            name: replace(offers[name], available=False) for name in self._lapsed
        }
        # Beside named suppliers, the offer for all competes only if it has a price of its own. It
        # would then be sold as the usual supplier's, so not if that one has spoken for itself.
        has_spoken = any(name in offers for name in usual)
        rivals = [
            offer
            for name, offer in self._offers.items()
            if name is not None or (offer.price is not None and not has_spoken) or len(offers) == 1
        ]
        live = [offer for offer in rivals if offer.available is not False]
        lapsed = (offer for offer in rivals if offer.supplier_id in self._lapsed)
        #: The chosen offer, which is unavailable if all are gone.
        self.best = choose(live, policy) if live else next(lapsed, rivals[0] if rivals else None)

    @property
    def described(self) -> Offer | None:
        """``best`` with a length, if any supplier stated one."""
        if self.best is None or self.best.days is not None:
            return self.best
        lengths = (offer.days for offer in self._offers.values() if offer.days is not None)
        return replace(self.best, days=next(lengths, None))

    def complete(self, item: Item) -> Item | None:
        """The item with the terms that it lacks, or ``None`` if it cannot be booked.

        What the item states wins, except that it cannot undo a sell-out. Its own price also stands
        in for an offer that has expired.
        """
        offer = self.best
        if item.supplier_id is not None:
            offer = self._offers.get(item.supplier_id) or self._offers.get(None)
        if offer is None:
            return item
        if offer.available is False:
            return item if offer.supplier_id in self._lapsed and item.price is not None else None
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
