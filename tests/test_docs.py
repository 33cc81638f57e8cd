"""The manual's examples run as written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tripfit.model.options import read_config, resolve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["tour-operator.md", "hotel-site.md", "python.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks, names = BLOCK.findall((ROOT / "docs" / page).read_text()), {}
    for language, code in blocks:
        if language == "sh":
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        elif language == "python":
            exec(code, names)
    assert list(tmp_path.glob("*.tripfit"))


def test_the_example_settings_file_is_valid(tmp_path):
    (text,) = [code for _, code in BLOCK.findall((ROOT / "docs/settings.md").read_text())]
    (tmp_path / "example.toml").write_text(text)
    assert resolve(tmp_path / "example.toml", {}).policy.max_relevance_loss == 0.02
    assert read_config(tmp_path / "example.toml", "recommend")["k"] == 5


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
