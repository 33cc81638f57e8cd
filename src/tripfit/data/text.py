"""Text files: unpacked and decoded within limits, so that Polars can scan them as UTF-8."""

import codecs
import gzip
import io
import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from tripfit.data.limits import MAX_LINE_BYTES, MIB, require_modest_expansion
from tripfit.errors import DataError, SettingsError
from tripfit.progress import notices

_GZIP = b"\x1f\x8b"
#: Left free to choose, the detector misreads half of all Windows-1252 files. Of those that it finds
#: possible the first is taken, because its own ranking prefers Windows-1252 for some short UTF-8.
_DETECTED = ["utf_8", "utf_16", "cp1252"]


def open_utf8(path: Path, encoding: str | None, files: ExitStack) -> tuple[IO[bytes], str]:
    """The file as UTF-8, and the encoding that it had. Copies go to disk, never to memory."""
    file: IO[bytes] = files.enter_context(path.open("rb"))
    if not file.seekable():
        pipe, file = file, scratch(files)
        shutil.copyfileobj(pipe, file)
    if _rewound(file).read(2) == _GZIP:
        file = _unpacked(path, _rewound(file), scratch(files))
    sample = _sample(path, file)
    codec = _codec(encoding) if encoding else _detect(path, sample)
    if codec != "utf-8":
        file = _transcoded(path, file, codec, scratch(files))
    return _rewound(file), codec


def lines(file: IO[bytes], path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, however they end. Slow: for headers and irregular files."""
    stream = io.TextIOWrapper(_rewound(file), "utf-8-sig", "surrogateescape", newline="")
    try:
        for number, line in enumerate(stream, 1):
            if not line.isascii() and not is_utf8(line.encode(errors="surrogateescape")):
                raise _undecodable(f"{path}, line {number:,}", "utf-8")
            yield line
    finally:
        if not file.closed:
            stream.detach()


def is_utf8(data: bytes) -> bool:
    """Whether ``data`` decodes."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    _rewound(file)
    while block := file.read(MIB):
        yield block


def scratch(files: ExitStack) -> IO[bytes]:
    """A file without a name, which is gone when ``files`` closes."""
    return files.enter_context(tempfile.TemporaryFile())


def _rewound(file: IO[bytes]) -> IO[bytes]:
    file.flush()
    file.seek(0)
    return file


def _unpacked(path: Path, packed: IO[bytes], copy: IO[bytes]) -> IO[bytes]:
    with gzip.open(packed) as stream:
        while block := stream.read(MIB):
            copy.write(block)
            require_modest_expansion(str(path), packed.tell(), copy.tell())
    return copy


def _sample(path: Path, file: IO[bytes]) -> bytes:
    """Whole lines, from where the text first stops being ASCII. Also refuses endless lines."""
    sample = b""
    for block in _blocks(file):
        rest = file.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise DataError(
                f"{path} has a line of over {MAX_LINE_BYTES // MIB} MiB, which is the limit. "
                "Check that it is a table, with one row a line."
            )
        if sample.isascii():
            sample = block + rest
    # A UTF-16 line feed has two bytes, and the sample may end between them.
    return sample.removesuffix(b"\n") if len(sample) % 2 else sample


def _detect(path: Path, sample: bytes) -> str:
    matches = from_bytes(sample, cp_isolation=_DETECTED, threshold=math.inf)
    possible = {name for match in matches for name in match.could_be_from_charset}
    encoding = next((name for name in _DETECTED if name in possible), None)
    if encoding is None or (encoding != "utf_16" and b"\0" in sample[:8]):
        raise _undecodable(str(path), "UTF-8, UTF-16 (with a byte-order mark) or Windows-1252")
    if encoding == "cp1252":
        words = re.findall(r"[^\s,;|\"]{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}", sample.decode(encoding))
        notices.warning(
            f"{path} was read as Windows-1252, which gives {words[0]!r}. "
            "If that looks wrong, name its encoding with --encoding."
        )
    return _codec(encoding)


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise SettingsError(
            f"--encoding: {encoding!r} is not an encoding. Try utf-8, utf-16, cp1250 or cp1251."
        ) from None
    return codecs.lookup(encoding).name


def _transcoded(path: Path, file: IO[bytes], codec: str, copy: IO[bytes]) -> IO[bytes]:
    line = 1
    try:
        for text in codecs.iterdecode(_blocks(file), codec):
            copy.write(text.encode())
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise _undecodable(f"{path}, line {line:,}", codec) from None
    return copy


def _undecodable(place: str, codec: str) -> DataError:
    return DataError(
        f"{place} is not {codec} text. Name its encoding with --encoding, or save it as UTF-8."
    )
