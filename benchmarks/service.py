"""``tripfit serve`` on loopback, with features and logging, beside FastAPI and LightGBM.

Needs ``wrk``, ``redis-server`` and 3 GB of temporary files. One worker answers. Each session has
20 events and, after the warm-up, as many earlier lists as the ranker reads. A time is that between
two answers on 16 connections, unless it says otherwise.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import httpx
import numpy as np
import psutil

from benchmarks import harness
from benchmarks.harness import Timing, duration
from benchmarks.servers import HOST, free_port, listening, redis_server, tripfit_server
from tripfit.data.messages import Item, RankRequest
from tripfit.data.tables import Dataset
from tripfit.model.training import fit
from tripfit.ranker import boosting, recipe
from tripfit.ranker.forest import Forest
from tripfit.ranker.timeline import LiveList
from tripfit.settings import ReadSettings, TrainSettings
from tripfit.simulation import Market

PEER = "FastAPI + LightGBM"
SESSIONS, EVENTS, CONNECTIONS, ROUNDS = 200, 20, 16, 3
FLOOD = 1_000_000
POLICY = """
[policy]
max_relevance_loss = 0.02
commission = 0.1
diversity = 0.2
exploration = 0.1
"""

#: Posts the body in the file given, with ``@`` in it replaced by a number that goes round.
WRK_SCRIPT = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
local before, after, period, n
function init(args)
  before, after = io.open(args[1]):read("*a"):match("^(.-)@(.*)$")
  period, n = tonumber(args[2]), 0
end
function request()
  n = n + 1
  return wrk.format(nil, nil, nil, before .. n % period .. after)
end
function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        errors.status + errors.connect + errors.read + errors.write + errors.timeout)
end
"""


class Load(NamedTuple):
    """What one run of wrk saw, in seconds."""

    requests: int
    each: float
    median: float
    p99: float
    cpu_each: float

    def __str__(self) -> str:
        return f"{1 / self.each:,.0f} requests/s, {duration(self.cpu_each)} of CPU each"


class Target:
    """A running server, and the means to load it."""

    def __init__(self, process: subprocess.Popen, port: int, folder: Path, seconds: int) -> None:
        self.process = psutil.Process(process.pid)
        self._url, self._folder, self._seconds = f"http://{HOST}:{port}/v1/", folder, seconds

    def post(self, route: str, body: dict) -> None:
        httpx.post(self._url + route, json=body, trust_env=False, timeout=60).raise_for_status()

    def load(self, route: str, body: dict, connections=CONNECTIONS, period=SESSIONS) -> Load:
        script, file = self._folder / "post.lua", self._folder / "body.json"
        script.write_text(WRK_SCRIPT)
        file.write_text(json.dumps(body))
        flags = ["-t1", f"-c{connections}", f"-d{self._seconds}s", "--timeout=30s", f"-s{script}"]
        started = sum(self.process.cpu_times()[:2])
        said = subprocess.check_output(["wrk", *flags, self._url + route, "--", file, str(period)])
        cpu = sum(self.process.cpu_times()[:2]) - started
        requests, micros, median, p99, errors = map(int, said.splitlines()[-1].split())
        if errors:
            raise RuntimeError(f"{errors} requests to {route} failed")
        return Load(requests, micros / 1e6 / requests, median / 1e6, p99 / 1e6, cpu / requests)

    def begin_sessions(self, items: list[dict]) -> None:
        events = [
            {"action": ("view", "click")[n % 2], "session_id": f"s{session}", **items[n % 25]}
            for session in range(SESSIONS)
            for n in range(session, session + EVENTS)
        ]
        self.post("events", {"events": events})
        self.load("rank", listing(items, 25))


def listing(items: list[dict], length: int, session_id: str = "s@") -> dict:
    return {"session_id": session_id, "items": items[:length]}


def prepare(folder: Path, dataset: Dataset, items: list[dict], *, largest: bool) -> str | None:
    """Train, and give the peer the very same trees. Returns their size, if there are any.

    The ratio depends on that size, so both ends are measured: the forest that this small log
    chooses, and the largest that any log gets.
    """
    with ExitStack() as patches:
        spy = patches.enter_context(
            mock.patch.object(Forest, "from_booster", wraps=Forest.from_booster)
        )
        if largest:
            parameters = partial(boosting.tree_parameters, 10**9)
            patches.enter_context(
                mock.patch.object(recipe, "tree_parameters", lambda _, seed: parameters(seed))
            )
        model = fit(
            dataset, ReadSettings(), TrainSettings(trees=boosting.MAX_TREES if largest else None)
        )
    if model.ranker.scorer.forest is None:
        return None
    model.save(folder / "model.tripfit")
    (booster,) = spy.call_args.args
    booster.save_model(folder / "booster.txt")
    request = RankRequest(session_id="s", items=[Item(**item) for item in items])
    features = model.ranker.scorer.describer.of_lists([LiveList.of(request, b"")])
    np.save(folder / "features.npy", features.columns)
    leaves = np.mean([tree["num_leaves"] for tree in booster.dump_model()["tree_info"]])
    return f"{booster.num_trees()} trees of {leaves:.0f} leaves"


def side_by_side(
    ours: Target, peer: Target, items: list[dict], forest: str, lengths: list[int]
) -> Iterator[Timing]:
    """The two take turns, and each keeps its best round."""

    def rounds(body: dict, connections: int, by: str) -> list[Load]:
        loads = [[it.load("rank", body, connections) for it in (ours, peer)] for _ in range(ROUNDS)]
        return [min(side, key=lambda load: getattr(load, by)) for side in zip(*loads, strict=True)]

    ours.begin_sessions(items)
    for length in lengths:
        own, other = rounds(listing(items, length), CONNECTIONS, "each")
        work = f"/v1/rank, {length:,} items, {forest}"
        yield Timing(work, own.each, PEER, other.each, f"{own}; peer {other}")
    own, other = rounds(listing(items, 25), 1, "p99")
    work = f"/v1/rank, 25 items, {forest}: p99 on one connection"
    medians = f"median {duration(own.median)}; peer {duration(other.median)}"
    yield Timing(work, own.p99, PEER, other.p99, medians)


def other_routes(target: Target, items: list[dict]) -> Iterator[Timing]:
    bodies = {
        "/v1/recommend, top 10 from a session": {"session_id": "s@"},
        "/v1/events, one": {"events": [{"action": "view", "session_id": "other @", **items[0]}]},
        "/v1/offers, one": {"offers": [{"item_id": "item @", "price": 100.0}]},
    }
    for work, body in bodies.items():
        load = target.load(work.split(",")[0].removeprefix("/v1/"), body, period=5000)
        yield Timing(work, load.each, remark=str(load))


def variant(name: str, target: Target, items: list[dict]) -> Iterator[Timing]:
    target.begin_sessions(items)
    load, alone = (target.load("rank", listing(items, 25), n) for n in (CONNECTIONS, 1))
    remark = f"{load}; p99 on one connection {duration(alone.p99)}"
    yield Timing(f"/v1/rank, 25 items, {name}", load.each, remark=remark)


def flood(target: Target, items: list[dict], total: int) -> Iterator[Timing]:
    """Every request begins a session, which is the hardest case for memory."""
    sent, seconds, readings = 0, 0.0, {}
    while sent < total:
        load = target.load("rank", listing(items, 25, f"{sent} @"), period=10**9)
        sent, seconds = sent + load.requests, seconds + load.requests * load.each
        quarter = min(4, 4 * sent // total)
        readings.setdefault(quarter, f"{target.process.memory_info().rss >> 20} MB after {sent:,}")
    work = f"/v1/rank, {total:,} requests from new sessions"
    yield Timing(work, seconds / sent, remark="; ".join(readings.values()))


def restart(target: Target, start: Callable[[], Target]) -> Timing:
    """From ``kill -9`` to listening again, with memory full of sessions."""
    target.process.kill()
    target.process.wait()
    return Timing("restart after that and kill -9", harness.best_of(start, repeats=1))


def run(scale: float) -> list[Timing]:
    dataset = Market(travellers=3000, items=1020).dataset(sessions=max(4000, int(8000 * scale)))
    items = dataset.catalog.sort("destination").select("item_id", "price").head(1000).to_dicts()
    timings: list[Timing] = []
    with TemporaryDirectory() as name, ExitStack() as servers:
        folder, seconds = Path(name), max(1, round(3 * scale))

        def start(log: str, *flags: object) -> Target:
            model, port = folder / "model.tripfit", free_port()
            process = servers.enter_context(tripfit_server(model, folder / log, port, *flags))
            return Target(process, port, folder, seconds)

        def start_peer() -> Target:
            command = [sys.executable, "-m", "benchmarks.service_peer", folder, port := free_port()]
            return Target(servers.enter_context(listening(command, port)), port, folder, seconds)

        if forest := prepare(folder, dataset, items, largest=False):
            timings += side_by_side(start("small"), start_peer(), items, forest, [25])
            servers.close()

        forest = prepare(folder, dataset, items, largest=True)
        timings += side_by_side(
            ours := start("large"), start_peer(), items, forest, [25, 100, 1000]
        )
        timings += other_routes(ours, items)
        servers.close()

        (folder / "policy.toml").write_text(POLICY)
        policed = start("policy", "--config", folder / "policy.toml")
        timings += variant("with value, diversity and exploration", policed, items)
        servers.close()

        servers.enter_context(redis_server(folder, port := free_port()))
        timings += variant(
            "with Redis", start("shared", "--redis", f"redis://{HOST}:{port}"), items
        )
        servers.close()

        # At full scale this is the default limit.
        start_flooded = partial(start, "flood", "--max-session-megabytes", 256 * scale)
        timings += flood(flooded := start_flooded(), items, int(FLOOD * scale))
        return [*timings, restart(flooded, start_flooded)]


if __name__ == "__main__":
    harness.main(run)
