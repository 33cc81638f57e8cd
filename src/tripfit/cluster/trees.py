"""LightGBM's own distributed training, with each worker growing the same trees on its own rows.

When one of its peers dies, LightGBM may wait for ever or abort its process. So each worker runs
it in a child process, which ends itself as soon as its worker or its job is gone.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from tripfit import progress
from tripfit.cluster.job import Job
from tripfit.cluster.scratch import Kept, Scratch, discard
from tripfit.kernels.threads import limit_threads
from tripfit.ranker.forest import Forest
from tripfit.ranker.lessons import Lessons
from tripfit.ranker.planning import Plan
from tripfit.ranker.recipe import Recipe, grow_forest

#: Minutes for which LightGBM waits for a peer that is alive but silent.
_TIME_OUT = 20
_CHILD = f"from {__name__} import _child; _child()"


@dataclass(frozen=True)
class _Order:
    """What one worker is to do."""

    plan: Kept[Plan]
    recipe: Recipe
    lessons: list[Kept[Lessons]]
    all_lists: int
    threads: int
    network: dict[str, Any]


def joined(parts: list[Lessons]) -> Lessons:
    """The lessons of several parts as one."""
    names = [field.name for field in fields(Lessons)]
    return Lessons(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


def grow(
    job: Job, plan: Kept[Plan], recipe: Recipe, lessons: dict[Kept[Lessons], int]
) -> Forest | None:
    """The recipe's forest. ``lessons`` gives each part with its number of clicked lists."""
    if not recipe.trees:
        return None
    parts = [part for part, lists in lessons.items() if lists]
    threads = dict(list(job.workers().items())[: len(parts)])
    workers, lists = list(threads), sum(lessons.values())
    orders = [
        job.scratch.keep(_Order(plan, recipe, parts[n :: len(workers)], lists, count, network))
        for n, (count, network) in enumerate(
            zip(threads.values(), _networks(job, workers), strict=True)
        )
    ]
    try:
        grown = dict(job.each("Growing trees", _supervise, orders, pinned=workers))
    finally:
        discard([orders])
    return grown[0]


def _networks(job: Job, workers: list[str]) -> list[dict[str, Any]]:
    """LightGBM's parameters for each worker's place among its peers."""
    from distributed.comm.addressing import get_address_host

    if len(workers) == 1:
        return [{}]
    hosts = [socket.gethostbyname(get_address_host(worker)) for worker in workers]
    ports = dict(job.each("Choosing ports", _free_port, hosts, pinned=workers))
    machines = ",".join(f"{host}:{ports[number]}" for number, host in enumerate(hosts))
    progress.notices.info(f"LightGBM listens, on every interface, at the ports of {machines}.")
    shared = {
        "tree_learner": "data",
        "pre_partition": True,
        "machines": machines,
        "num_machines": len(workers),
        "time_out": _TIME_OUT,
    }
    return [shared | {"local_listen_port": ports[number]} for number in range(len(workers))]


def _free_port(host: str) -> int:
    with socket.create_server((host, 0)) as probe:
        return int(probe.getsockname()[1])


def _supervise(order: Kept[_Order]) -> Forest | None:
    try:
        order.path.with_suffix(".begun").touch(exist_ok=False)
    except FileExistsError:
        raise ChildProcessError("a worker was restarted, and this step needs them all") from None
    command = [sys.executable, "-P", "-c", _CHILD, str(order.path), str(os.getpid())]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        last_words = child.stderr.strip().rpartition("\n")[2]
        raise ChildProcessError(f"LightGBM ended with status {child.returncode}. {last_words}")
    return Kept[Forest | None](Path(child.stdout.splitlines()[-1]), 0).load()


def _end_with(worker: int, order: Path) -> None:
    while os.getppid() == worker and order.exists():
        time.sleep(0.2)
    os._exit(1)


def _child() -> None:
    path, worker = Path(sys.argv[1]), int(sys.argv[2])
    threading.Thread(target=_end_with, args=(worker, path), daemon=True).start()
    order = Kept[_Order](path, 0).load()
    lessons = joined([part.load() for part in order.lessons])
    with limit_threads(order.threads):
        plan = order.plan.load()
        forest = grow_forest(plan, order.recipe, lessons, order.all_lists, **order.network)
    print(Scratch(path.parent).keep(forest).path)
