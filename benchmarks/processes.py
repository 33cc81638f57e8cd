"""Whole programs, timed from outside as their user would."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def python(*arguments: object, **environment: str) -> Cost:
    """Run a Python module to its end."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read().decode()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def tripfit(*arguments: object, **environment: str) -> Cost:
    """Run one of tripfit's commands."""
    return python("tripfit", *arguments, **environment)
