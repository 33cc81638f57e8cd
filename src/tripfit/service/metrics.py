"""Figures for Prometheus. A request only adds to plain numbers; the rest waits for the scrape."""

import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec
from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from tripfit.model.live import NO_RANKER, RankedList
from tripfit.service.answers import Receipt

LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
#: A worker that has not reported for this many seconds is gone.
WORKER_SILENCE = 10

#: Name → type, label names, and help.
FAMILIES = {
    "request_duration_seconds": ("histogram", ("route", "le"), "Time to answer."),
    "requests": ("counter", ("route", "status"), "Requests answered."),
    "lists": ("counter", ("arm",), "Lists served."),
    "fallbacks": ("counter", ("cause",), "Lists that were degraded, impersonal or empty."),
    "events": ("counter", ("outcome",), "Events accepted, duplicate, or accepted as an orphan."),
    "evictions": ("counter", ("store", "cause"), "Sessions and bookings dropped from memory."),
    "model_reloads": ("counter", ("outcome",), "Replaced model files, loaded or refused."),
    "log_bytes": ("counter", (), "Bytes written to the log."),
    "model_age_seconds": ("gauge", ("arm",), "Time since the model was trained."),
    "sessions": ("gauge", (), "Sessions and users' indexes in memory."),
    "session_bytes": ("gauge", (), "Memory that sessions take."),
    "offers": ("gauge", (), "Combinations of item, supplier and check-in that have an offer."),
    "redis_up": ("gauge", (), "Whether Redis answers."),
}

#: A family's name, the suffix of the sample's, the label values, and the value.
type Sample = tuple[str, str, tuple[str, ...], float]


class Tally:
    """One worker's counts."""

    def __init__(self) -> None:
        #: By a family's name and its label values.
        self.counts: dict[tuple[str, ...], int] = defaultdict(int)
        for cause in ("degraded", "empty", "no_ranker", "cold_start"):
            self.counts["fallbacks", cause] = 0
        self._statuses: dict[tuple[str, int], int] = defaultdict(int)
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(LATENCY_BOUNDS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._statuses[route, status] += 1
        self._buckets[route][bisect_left(LATENCY_BOUNDS, seconds)] += 1
        self._seconds[route] += seconds

    def served(self, ranked: RankedList, arm: str | None, degraded: bool) -> None:
        self.counts["lists", arm or ""] += 1
        if degraded:
            self.counts["fallbacks", "degraded"] += 1
        if ranked.fallback:
            cause = "no_ranker" if ranked.fallback == NO_RANKER else "cold_start"
            self.counts["fallbacks", cause if ranked.items else "empty"] += 1

    def received(self, receipt: Receipt) -> None:
        self.counts["events", "accepted"] += receipt.accepted - receipt.orphans
        self.counts["events", "duplicate"] += receipt.duplicates
        self.counts["events", "orphan"] += receipt.orphans

    def samples(self) -> Iterator[Sample]:
        for (family, *labels), count in self.counts.items():
            yield family, "_total", tuple(labels), count
        for (route, status), count in self._statuses.items():
            yield "requests", "_total", (route, str(status)), count
        family = "request_duration_seconds"
        for route, buckets in self._buckets.items():
            for bound, count in zip((*LATENCY_BOUNDS, "+Inf"), accumulate(buckets), strict=True):
                yield family, "_bucket", (route, str(bound)), count
            yield family, "_count", (route,), sum(buckets)
            yield family, "_sum", (route,), self._seconds[route]


class Noticeboard:
    """A folder through which the workers of one host see each other's figures.

    A scrape reaches one worker at random, and must still describe them all.
    """

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{os.getpid()}.json"

    def post(self, samples: list[Sample]) -> None:
        draft = self._own.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(samples))
        draft.replace(self._own)

    def read(self, own: list[Sample]) -> dict[str, list[Sample]]:
        """Each living worker's samples, by process id."""
        with suppress(OSError):
            self.post(own)  # so that the next scrape, through another worker, does not go back
        return {
            path.stem: msgspec.json.decode(path.read_bytes(), type=list[Sample])
            for path in self._own.parent.glob("*.json")
            if time.time() - path.stat().st_mtime < WORKER_SILENCE
        } | {self._own.stem: own}


def exposition(workers: dict[str, list[Sample]]) -> bytes:
    """Prometheus's text format. Samples get a ``worker`` label unless their worker's name is ""."""
    return generate_latest(_Scrape(workers))


class _Scrape(Collector):
    def __init__(self, workers: dict[str, list[Sample]]) -> None:
        self._workers = workers

    def collect(self) -> list[Metric]:
        metrics = {
            name: Metric(f"tripfit_{name}", text, kind)
            for name, (kind, _, text) in FAMILIES.items()
        }
        for worker, samples in self._workers.items():
            for family, suffix, values, number in samples:
                labels = dict(zip(FAMILIES[family][1], values, strict=False), worker=worker)
                named = {name: value for name, value in labels.items() if value}
                metrics[family].add_sample(f"tripfit_{family}{suffix}", named, number)
        return list(metrics.values())
