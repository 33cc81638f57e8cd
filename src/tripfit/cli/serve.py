"""``tripfit serve``."""

from functools import partial
from typing import Annotated

from tripfit.cli.options import THREADS, ModelFile, Settings, option, takes

_tuning = partial(option, metavar="N", panel="Limits and tuning (see docs/operating.md)")


@takes(THREADS)
def serve(
    model: ModelFile,
    settings: Settings,
    host: Annotated[str, option("Any other needs TRIPFIT_TOKEN.", metavar="ADDRESS")] = "127.0.0.1",
    port: Annotated[int, option("0 takes a free one.", metavar="N")] = 8000,
    log: Annotated[str, option("The folder of the log.", metavar="DIR")] = "tripfit-log",
    workers: Annotated[int, option("Processes. Several need --redis.", metavar="N")] = 1,
    redis: Annotated[str | None, option("Share sessions and offers there.", metavar="URL")] = None,
    experiment: Annotated[
        str | None, option("A new name deals visitors into arms afresh.", metavar="NAME")
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None, _tuning("A proxy's name for the service.", metavar="NAME")
    ] = None,
    session_ttl: Annotated[float | None, _tuning("Idle seconds that end a session.")] = None,
    max_sessions: Annotated[int | None, _tuning("Sessions kept in memory.")] = None,
    max_session_megabytes: Annotated[float | None, _tuning("Memory for sessions.")] = None,
    max_offers: Annotated[int | None, _tuning("Offers kept.")] = None,
    log_megabytes: Annotated[float | None, _tuning("The size of one log file.")] = None,
    booking_window_days: Annotated[float | None, _tuning("How late a booking may come.")] = None,
    redis_timeout: Annotated[float | None, _tuning("Seconds until Redis counts as down.")] = None,
    redis_prefix: Annotated[str | None, _tuning("Of every Redis key.", metavar="TEXT")] = None,
) -> None:
    """Rank and recommend over HTTP, from live sessions and today's offers.

    Example: tripfit serve agency.tripfit --port 8000 --log tripfit-log
    """
    given = {**settings, **locals()}
    from tripfit.model.options import checked
    from tripfit.service import server
    from tripfit.service.settings import ServeSettings

    own = {
        name: given[name] for name in ServeSettings.__struct_fields__ if given.get(name) is not None
    }
    server.serve(model, checked(ServeSettings, own))
