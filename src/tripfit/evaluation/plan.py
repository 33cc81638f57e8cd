"""What an evaluation was asked to do."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from tripfit.settings import Count, ModelName, Settings

Protocol = Literal["time", "paper"]
TIME_SETTINGS = ("k", "cutoff", "test_share", "include_booked")


class Plan(Settings, frozen=True, kw_only=True):
    """The settings of ``evaluate``, beside those of reading and training."""

    protocol: Protocol = "time"
    #: The recommenders to train. None named means ``auto``.
    models: tuple[ModelName, ...] = ()

    # The time protocol.
    k: Annotated[int, Meta(ge=1, le=100)] = 10
    cutoff: datetime | None = None
    test_share: Annotated[float, Meta(gt=0, lt=1)] = 0.2
    include_booked: bool = False

    # The paper protocol.
    core: Count = 4
    repeats: Annotated[int, Meta(ge=1, le=100)] = 5

    @property
    def idle(self) -> list[str]:
        """The settings that were changed, and that only the other protocol reads."""
        others = ("core", "repeats") if self.protocol == "time" else TIME_SETTINGS
        return [name for name in others if getattr(self, name) != getattr(Plan(), name)]
