"""The settings of ``tripfit serve``."""

import ipaddress
import os
from typing import Annotated

from msgspec import Meta, field

from tripfit.errors import SettingsError
from tripfit.market.offers import MAX_OFFERS
from tripfit.market.policy import Policy
from tripfit.ranker.timeline import HISTORY_SECONDS
from tripfit.settings import Count, NonNegative, Positive, Settings

TOKEN_VARIABLE = "TRIPFIT_TOKEN"


class Arm(Settings, frozen=True, kw_only=True):
    """One side of an online experiment: an ``[arms.NAME]`` table."""

    weight: NonNegative = 1.0
    #: A model file; by default, the one being served.
    model: Annotated[str, Meta(min_length=1)] | None = None
    #: By default, the ``[policy]`` table.
    policy: Policy | None = None


class ServeSettings(Settings, frozen=True, kw_only=True):
    """Where the service listens, what it keeps, and how it arranges lists."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    #: Names, besides loopback's, by which a proxy or browser may address the service.
    allowed_hosts: list[str] = field(default_factory=list)
    workers: Count = 1
    threads: Count | None = None

    log: str = "tripfit-log"
    log_megabytes: Positive = 64
    #: A list younger than this when the log ends is not taken as unbooked.
    booking_window_days: Annotated[float, Meta(ge=0, le=3650)] = 7

    #: Seconds without activity after which a session is forgotten.
    session_ttl: Annotated[float, Meta(ge=1, le=1e9)] = HISTORY_SECONDS
    #: A signed-in user's index of sessions counts as one.
    max_sessions: Count = 200_000
    max_session_megabytes: Positive = 256
    max_offers: Count = MAX_OFFERS

    redis: str | None = None
    redis_prefix: str = "tripfit:"
    redis_timeout: Positive = 0.5

    policy: Policy = Policy()
    arms: dict[str, Arm] = field(default_factory=dict)
    #: Change it to deal visitors into arms afresh.
    experiment: str = ""

    def __post_init__(self) -> None:
        if self.workers > 1 and self.redis is None:
            raise SettingsError(
                f"{self.workers} workers would each see only some of a session's events and of "
                "the offers. Give them --redis URL to share, or use one worker"
            )
        if self.arms and not any(self.arm_weights.values()):
            raise SettingsError("Every arm has a weight of 0. Give at least one some traffic")

    @property
    def arm_weights(self) -> dict[str, float]:
        return {name: arm.weight for name, arm in self.arms.items()}

    @property
    def arm_models(self) -> list[str]:
        """The model files that arms name."""
        return sorted({arm.model for arm in self.arms.values() if arm.model})

    def policies(self, model: str | None) -> dict[str | None, Policy]:
        """The policy of each arm that serves that file. ``None`` is the main model, and no arm."""
        arms: dict[str | None, Arm] = {None: Arm()}
        arms.update(self.arms.items())
        return {name: arm.policy or self.policy for name, arm in arms.items() if arm.model == model}


def token() -> str | None:
    """The secret that callers must send. It is no option, which others could see in ``ps``."""
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def is_loopback(host: str) -> bool:
    """Whether only this machine can be meant. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
