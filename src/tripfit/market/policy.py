"""What the platform asks of a list besides relevance: the ``[policy]`` table of a settings file."""

from typing import Annotated

from msgspec import Meta, field

from tripfit.errors import SettingsError
from tripfit.settings import Count, NonNegative, Settings

Share = Annotated[float, Meta(ge=0, le=1)]

#: The settings that cost relevance, and so can do nothing under a guardrail of 0.
SPENDERS = ("min_exposure", "min_new_exposure", "even_exposure", "diversity", "exploration")


class Policy(Settings, frozen=True, kw_only=True):
    """How scores become a list. The default is relevance alone.

    A position's *attention* is the chance that it is looked at. A list's *expected relevance* is
    the sum over its positions of attention × the item's position-free probability.
    """

    #: The guardrail: the share of expected relevance that any one list may give up, against the
    #: best list that the supplier cap allows.
    max_relevance_loss: Share = 0.0

    #: Whether what exposure and diversity leave of that allowance is spent on revenue.
    seek_revenue: bool = True
    #: The money that giving up one expected click must earn. Above 0, lists with little to gain
    #: keep their relevance, and the allowance is spent where it pays.
    click_worth: NonNegative = 0.0
    #: The share of the price that a booking earns, for items that state no margin.
    commission: Share = 0.0

    #: How much dearer than a hotel's cheapest offer a better-paying one may be, as a share.
    max_offer_markup: Annotated[float, Meta(ge=0, le=0.25)] = 0.0
    #: Weighs one offer's margin (per booking) against another's bid (per click).
    bookings_per_click: Share = 0.05

    #: The first positions, to which the supplier cap and diversity apply.
    page_size: Annotated[int, Meta(ge=1, le=100)] = 10
    max_per_supplier: Count | None = None
    #: How much of its worth an item loses for each twin above it on the page.
    diversity: Share = 0.0

    #: Supplier id → the least share of a list's attention for its items.
    min_exposure: dict[str, Share] = field(default_factory=dict)
    #: The least share of a list's attention for new items.
    min_new_exposure: Share = 0.0
    #: Every supplier gets at least this much of the attention that a random order would give it.
    even_exposure: Share = 0.0

    #: The share of lists that try out uncertain items.
    exploration: Share = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.max_relevance_loss <= 1 or not 0 <= self.exploration <= 1:
            raise SettingsError("max_relevance_loss and exploration are shares: give 0.02 for 2%.")
        for name in SPENDERS:
            if getattr(self, name) and not self.max_relevance_loss:
                raise SettingsError(
                    f"{name} costs relevance, and the policy allows no loss. "
                    "Set max_relevance_loss too, for example to 0.02."
                )
        if sum(self.min_exposure.values()) > 1 + 1e-9:
            raise SettingsError("The shares in min_exposure add up to more than 1. Lower them.")

    @property
    def is_plain(self) -> bool:
        """Whether lists are simply in order of score."""
        return not self.max_relevance_loss and self.max_per_supplier is None
