"""The examples of docs/http.md, run as they are written but for the port."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from benchmarks.servers import HOST, free_port, listening
from tests.service.helpers import eventually, metric

GUIDE = Path(__file__).parents[2] / "docs" / "http.md"


def has_the_fields(answer, example):
    if isinstance(example, dict):
        return all(
            name in answer and has_the_fields(answer[name], it) for name, it in example.items()
        )
    if isinstance(example, list):
        return has_the_fields(answer[0], example[0])
    return answer == example if isinstance(example, int) else type(answer) is type(example)


def test_the_integration_guide_runs(tmp_path, needs):
    needs(shutil.which("curl"), "curl")
    port = free_port()
    guide = GUIDE.read_text().replace("8000", str(port))
    (_, setup), *examples = re.findall(r"^```(\w+)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    there = {"cwd": tmp_path, "env": {**os.environ, "PATH": path, "no_proxy": HOST}}

    def run(language, code):
        program = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}[language]
        return subprocess.check_output([*program, code], **there)

    preparation, _, serving = setup.strip().rpartition("\n")
    run("sh", preparation)
    with (
        listening(shlex.split(serving), port, **there),
        httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False) as client,
    ):
        printed = None
        for language, code in examples:
            if language == "json":
                assert has_the_fields(json.loads(printed), json.loads(code)), printed
            else:
                printed = run(language, code)
        eventually(lambda: metric(client, "model_reloads_total", outcome="loaded"))
