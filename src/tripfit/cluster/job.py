"""One job's hold on a Dask cluster: its tasks, their notices, and what to say when they fail."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from tripfit import progress
from tripfit.cluster.scratch import Kept, Scratch, discard, load_once
from tripfit.errors import SettingsError, TripfitError
from tripfit.kernels.threads import limit_threads

#: Seconds to wait for the scheduler, and for a worker while there is none.
PATIENCE = 30.0
#: The rows of one task: few enough for its memory, and enough to settle a table's conventions.
LEAST_ROWS, MOST_ROWS = 100_000, 2_000_000
_POLLS_A_SECOND = 200


class ClusterError(TripfitError):
    """A cluster that cannot be reached, is set up wrongly, or failed during a job."""


@dataclass(frozen=True)
class Job:
    """Runs plain functions on the workers."""

    client: Any
    scratch: Scratch
    _told: set[str] = field(default_factory=set)

    def workers(self) -> dict[str, int]:
        """Each worker's threads, by its address."""
        return dict(sorted(self.client.nthreads().items()))

    def tasks_for(self, rows: int) -> int:
        """Into how many tasks to cut this many rows."""
        busy = min(sum(self.workers().values()), rows // LEAST_ROWS)
        return max(math.ceil(rows / MOST_ROWS), busy, 1)

    def map[Result](
        self, step: str, work: Callable[..., Result], pieces: Sequence[Any], *shared: Any
    ) -> list[Result]:
        """``work(piece, *shared)`` for each piece, in their order."""
        results = dict(self.each(step, work, pieces, *shared))
        return [results[number] for number in range(len(pieces))]

    def each[Result](
        self,
        step: str,
        work: Callable[..., Result],
        pieces: Sequence[Any],
        *shared: Any,
        pinned: Sequence[str] = (),
    ) -> Iterator[tuple[int, Result]]:
        """Each piece's number and result, as it is ready.

        A lost worker's tasks run again elsewhere, unless each is ``pinned`` to a worker.
        """
        waiting = {
            number: self.client.submit(
                _Task(work, (piece, *shared), self.scratch),
                workers=pinned[number : number + 1] or None,
                pure=False,
            )
            for number, piece in enumerate(pieces)
        }
        try:
            with progress.task(step, len(pieces)) as advance:
                while waiting:
                    number, kept = self._next_done(step, waiting, pinned)
                    waiting.pop(number).release()
                    result, notices = kept.load()
                    discard([[kept]])
                    self._tell(notices, f"Part {number + 1}: " if len(pieces) > 1 else "")
                    advance(1)
                    yield number, result
        finally:
            for future in waiting.values():
                future.release()

    def _next_done(
        self, step: str, futures: dict[int, Any], pinned: Sequence[str]
    ) -> tuple[int, Kept[Any]]:
        """Dask would wait for ever for a worker that is gone, so keep an eye on them."""
        last_worker_seen = time.monotonic()
        while True:
            for _ in range(_POLLS_A_SECOND):
                for number, future in futures.items():
                    if future.done() and (kept := _outcome(step, future)):
                        return number, kept
                time.sleep(1 / _POLLS_A_SECOND)
            workers = self.workers()
            if gone := set(pinned) - workers.keys():
                raise _lost(step, f"the worker {min(gone)} was lost, and this step needs them all")
            if workers:
                last_worker_seen = time.monotonic()
            elif time.monotonic() - last_worker_seen > PATIENCE:
                raise _lost(step, "no worker is left")

    def _tell(self, notices: list[tuple[int, str]], part: str) -> None:
        """Warnings count rows, so each part's are shown. Other news is the same in every part."""
        for level, message in notices:
            if level >= logging.WARNING:
                progress.notices.log(level, part + message)
            elif message not in self._told:
                self._told.add(message)
                progress.notices.log(level, message)


class _Task:
    """A call on a worker, which keeps its result with the notices that it gave."""

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...], scratch: Scratch):
        self._work, self._arguments, self._scratch = work, arguments, scratch
        self.__name__ = work.__name__  # Dask names the task by this.

    def __call__(self) -> Kept[Any]:
        thread, heard = threading.get_ident(), BufferingHandler(sys.maxsize)
        heard.addFilter(lambda record: record.thread == thread)
        progress.notices.setLevel(logging.INFO)
        progress.notices.addHandler(heard)
        try:
            # Dask runs a task on each of a worker's threads, so a task must not start more.
            with limit_threads(1):
                result = self._work(*self._arguments)
        finally:
            progress.notices.removeHandler(heard)
        return self._scratch.keep((result, [(r.levelno, r.getMessage()) for r in heard.buffer]))


def _outcome(step: str, future: Any) -> Kept[Any] | None:
    """Where a task's result is; nothing if its worker died just before it could say."""
    from distributed import KilledWorker

    try:
        return cast(Kept[Any], future.result(timeout=5))
    except TripfitError:
        raise
    except KilledWorker:
        why = "one task killed every worker that tried it, most likely for lack of memory"
        raise _lost(step, why) from None
    except CancelledError:
        raise _lost(step, "the scheduler was lost, or it cancelled the job") from None
    except Exception as error:
        if isinstance(error, TimeoutError) and future.status != "error":
            return None
        raise _lost(step, f"{type(error).__name__}: {error}") from error


def _lost(step: str, why: str) -> ClusterError:
    return ClusterError(
        f"{step} failed on the cluster: {why}. Nothing was written. "
        "See the workers' logs, and run the command again."
    )


@contextmanager
def connect(address: str, beside: Path) -> Iterator[Job]:
    """A job on the scheduler at ``address``, with its scratch folder inside ``beside``."""
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError(
            "--cluster needs Dask: in tripfit's folder, pip install '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError, ValueError:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client, _scratch_in(beside) as folder:
        job = Job(client, Scratch(Path(folder).resolve()))
        try:
            _require_fit_workers(job, address)
            yield job
        except OSError as error:  # Dask's lost connections are among these.
            raise _lost("The job", str(error)) from error
        with suppress(OSError):
            client.run(_forget, on_error="ignore")


def _scratch_in(beside: Path) -> TemporaryDirectory[str]:
    try:
        beside.mkdir(parents=True, exist_ok=True)
        # After a failure, tasks that are still running may write as the folder is removed.
        return TemporaryDirectory(prefix=".tripfit-", dir=beside, ignore_cleanup_errors=True)
    except OSError as error:
        raise SettingsError(f"Cannot write in {beside}: {error.strerror}.") from None


def _require_fit_workers(job: Job, address: str) -> None:
    try:
        job.client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise ClusterError(f"The cluster has no worker. Run `dask worker {address}`.") from None
    folder, release = job.scratch.folder, version("tripfit")
    for worker, found in job.client.run(_inspect, folder, on_error="return").items():
        if isinstance(found, OSError):
            continue  # It has just died, which the job can bear.
        if isinstance(found, BaseException) or found[1] != release:
            raise ClusterError(f"The worker {worker} lacks tripfit {release}. Install it there.")
        if not found[0]:
            raise ClusterError(
                f"The worker {worker} cannot write in {folder.parent}. Put --out on a file system "
                "that every worker has at the same path, and run them as the same user."
            )


def _inspect(folder: Path) -> tuple[bool, str]:
    return os.access(folder, os.W_OK), version("tripfit")


def _forget() -> None:
    load_once.cache_clear()
