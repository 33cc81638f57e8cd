"""What the timed benchmarks share: the clock, the result row and the table."""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """One piece of work, done by tripfit and, where there is one, by a peer in the same run."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    #: Held-out quality of both sides, a rate, or whatever else a reader needs beside the time.
    remark: str = ""


def best_of(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several runs in seconds, which is the one least disturbed by neighbours."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(seconds: float) -> str:
    """Three significant digits in the unit that suits them."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, ready for the docs."""
    header = list(header)
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_timings(timings: Iterable[Timing]) -> None:
    """Print each time beside its peer's, with their ratio."""

    def cells(timing: Timing) -> list[str]:
        peer = ratio = ""
        if timing.peer_seconds is not None:
            peer = f"{timing.peer}: {duration(timing.peer_seconds)}"
            ratio = f"{timing.peer_seconds / timing.seconds:.1f}×"
        return [timing.work, duration(timing.seconds), peer, ratio, timing.remark]

    print_table(["Work", "tripfit", "Peer", "Ratio", "Remark"], map(cells, timings))


def main(run: Callable[[float], list[Timing]]) -> None:
    """The command line of one timed benchmark."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full input size")
    print_timings(run(parser.parse_args().scale))
