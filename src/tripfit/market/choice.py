"""Which supplier's offer stands for an item that several of them sell."""

from collections.abc import Sequence

import polars as pl

from tripfit.data.messages import Item, Offer
from tripfit.market.policy import Policy

type Preference = tuple[float, float, float]


def preference(policy: Policy) -> Preference:
    """All of a policy that ``choose`` reads, as a key under which to keep a choice."""
    return policy.max_offer_markup, policy.commission, policy.bookings_per_click


def bookable(items: list[Item], policy: Policy) -> list[Item]:
    """The available items, each once: of several suppliers' rows for one item, the chosen one."""
    if len({item.item_id for item in items if item.available is not False}) == len(items):
        return items
    rivals: dict[str, list[Item]] = {}
    for item in items:
        if item.available is not False:
            rivals.setdefault(item.item_id, []).append(item)
    return [choose(offers, policy) for offers in rivals.values()]


def choose[Priced: (Item, Offer)](offers: Sequence[Priced], policy: Policy) -> Priced:
    """The best-paying offer within the policy's markup of the cheapest. No price is not cheap."""
    if len(offers) == 1:
        return offers[0]
    priced = [(offer.price, offer) for offer in offers if offer.price is not None]
    if not priced:
        return offers[0]
    dearest = min(price for price, _ in priced) * (1 + policy.max_offer_markup)

    def appeal(pair: tuple[float, Priced]) -> tuple[float, float]:
        price, offer = pair
        margin = policy.commission * price if offer.margin is None else offer.margin
        return (offer.bid or 0.0) + policy.bookings_per_click * margin, -price

    return max((pair for pair in priced if pair[0] <= dearest), key=appeal)[1]


class RowChoice:
    """``choose`` for the rows of a file, which may hold millions of offers."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        #: Whether any item has had several rows.
        self.needed = False

    def __call__(self, offers: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
        """One of the rows that agree in ``by``. Of equally good ones, the first is taken."""
        self.needed = True
        policy, price = self._policy, pl.col("price")
        dearest = price.min().over(by) * (1 + policy.max_offer_markup)
        margin = pl.col("margin").fill_null(policy.commission * price)
        pay = pl.col("bid").fill_null(0.0) + policy.bookings_per_click * margin
        appeal = pl.when(price <= dearest).then(pay)
        best_first = offers.sort(
            appeal, -price, descending=True, nulls_last=True, maintain_order=True
        )
        return best_first.unique(by, keep="first")
