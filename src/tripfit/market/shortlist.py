"""What a policy needs to see of the catalogue to choose a list of recommendations."""

from tripfit.market.policy import Policy
from tripfit.recommender.spread import Spread


def shortlist_size(policy: Policy, k: int) -> int:
    """How many of the best items the policy needs to see to choose ``k`` of them."""
    return k if policy.is_plain else k + max(90, min(3 * k, 1000))


def shortlist_spread(policy: Policy, k: int) -> Spread | None:
    """The page that those items must be able to fill, if the cap could leave it short."""
    places, cap = min(policy.page_size, k), policy.max_per_supplier
    return Spread(places, cap) if cap is not None and cap < places else None
