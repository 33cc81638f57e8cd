"""Servers as child processes on 127.0.0.1, for the service's benchmark and tests."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"
#: Enough for a first start, which compiles, on a busy machine.
PATIENCE_SECONDS = 300


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command: Sequence[object], port: int, **options) -> Iterator[subprocess.Popen]:
    """Run a command, wait until it accepts connections, and stop it afterwards."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def tripfit_server(model: Path, log: Path, port: int, *flags: object, **options):
    command = [sys.executable, "-m", "tripfit", "serve", model, "--host", HOST, "--port", port]
    return listening([*command, "--log", log, *flags], port, **options)


def redis_server(folder: Path, port: int):
    """One that saves only when it is told to."""
    command = ["redis-server", "--bind", HOST, "--port", port, "--save", "", "--dir", folder]
    return listening(command, port, stdout=subprocess.DEVNULL)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
