"""``tripfit simulate``."""

from pathlib import Path
from typing import Annotated

from tripfit.cli.options import option


def simulate(
    out: Annotated[Path, option("The folder to write into.", metavar="DIR")],
    travellers: Annotated[int | None, option("Default: 3,000.", metavar="N")] = None,
    items: Annotated[int | None, option("Packages and hotels. Default: 480.", metavar="N")] = None,
    sessions: Annotated[int | None, option("Search sessions. Default: 4,000.", metavar="N")] = None,
    seed: Annotated[int, option("Same seed, same market.", metavar="N")] = 0,
) -> None:
    """Write the bookings, catalogue and searches of a simulated travel market.

    Example: tripfit simulate --out market --travellers 20000
    """
    from tripfit import simulation
    from tripfit.model.options import overlay
    from tripfit.progress import notices

    sizes = overlay({"travellers": travellers, "items": items, "sessions": sessions})
    notices.info("%s", simulation.simulate(out, seed=seed, **sizes))
