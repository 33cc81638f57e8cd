"""How many threads tripfit uses, and how work is spread over them.

Kernels release the GIL and run on plain Python threads. Unlike OpenMP's, these do not spin while
they wait, so a busy neighbouring core costs only its share, and Ctrl-C lands between two pieces.
"""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def available_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs that this process may run on, or its container's quota if that is less."""
    cpus = os.process_cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if all((cgroup / file).exists() for file in files):
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            if quota.isdigit():  # "max" and "-1" mean no quota
                return max(1, min(cpus, math.ceil(int(quota) / int(period))))
    return cpus


def thread_count() -> int:
    """The number of threads that work started here may use."""
    return _limit.get() or available_cpus()


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Hold kernels, BLAS and OpenMP to ``threads``, and restore the caller's settings after."""
    from threadpoolctl import threadpool_limits

    token = _limit.set(threads or thread_count())
    try:
        with threadpool_limits(thread_count()):
            yield
    finally:
        _limit.reset(token)


def parallel_map[Piece, Result](
    work: Callable[[Piece], Result], pieces: Iterable[Piece]
) -> list[Result]:
    """Apply ``work`` to each piece, on several threads if there are several pieces."""
    pieces = list(pieces)
    return list(parallel_stream(work, pieces, ahead=len(pieces)))


def parallel_stream[Piece, Result](
    work: Callable[[Piece], Result], pieces: Sequence[Piece], ahead: int
) -> Iterator[Result]:
    """The results in order. While the caller handles one, up to ``ahead`` more are worked on."""
    threads = min(thread_count(), len(pieces))
    if threads <= 1:
        yield from map(work, pieces)
        return
    # Work that is already one piece of many must not start threads of its own.
    pool = ThreadPoolExecutor(threads, initializer=_limit.set, initargs=(1,))
    try:
        yield from pool.map(work, pieces, buffersize=ahead)
    finally:
        # Ctrl-C does not wait for the pieces in hand.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(total)`` into (start, stop) pieces that do not depend on the thread count."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]
