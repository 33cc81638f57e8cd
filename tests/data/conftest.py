"""Small files, written where a test can name them."""

import pytest


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a new file, and return its path."""

    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
