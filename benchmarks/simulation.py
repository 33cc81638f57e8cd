"""How fast the simulator writes a large log: ``python -m benchmarks.simulation``."""

import time
from tempfile import TemporaryDirectory

from benchmarks.harness import Timing, main
from tripfit.simulation import simulate

#: About ten million lists and actions.
SESSIONS = 1_060_000


def run(scale: float) -> list[Timing]:
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        made = simulate(
            folder,
            travellers=round(500_000 * scale),
            items=max(round(50_000 * scale), 100),
            sessions=round(SESSIONS * scale),
            bookings=round(500_000 * scale),
        )
        seconds = time.perf_counter() - start
    events = made.n_lists + made.n_actions
    remark = f"{made.n_impressions:,} impressions and {made.n_bookings:,} bookings besides"
    return [Timing(f"simulate {events:,} lists and actions to Parquet", seconds, remark=remark)]


if __name__ == "__main__":
    main(run)
