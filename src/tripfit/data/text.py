"""Text files: unpacked and decoded within limits, so that Polars can scan them as UTF-8."""

import codecs
import gzip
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
#: Left free to choose, the detector misreads half of all Windows-1252 files.
_DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def open_utf8(path: Path, encoding: str | None, files: ExitStack) -> tuple[IO[bytes], str]:
    """The file as UTF-8, and the encoding that it had. Copies go to disk, never to memory."""
    file: IO[bytes] = files.enter_context(path.open("rb"))
    if not file.seekable():
        pipe, file = file, _scratch(files)
        shutil.copyfileobj(pipe, file)
    if _rewound(file).read(2) == _GZIP:
        file = _unpacked(path, _rewound(file), _scratch(files))
    sample = _sample(path, file)
    codec = _codec(encoding) if encoding else _detect(path, sample)
    if codec != "utf-8":
        file = _transcoded(path, file, codec, _scratch(files))
    return _rewound(file), codec


def lines(file: IO[bytes], name: str) -> Iterator[str]:
    """The lines of a UTF-8 file, from its start. Slow: for headers, and for finding faults."""
    for number, line in enumerate(_rewound(file), 1):
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise _undecodable(f"{name}, line {number:,}", "utf-8") from None


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    """The file from its start, a mebibyte at a time."""
    _rewound(file)
    while block := file.read(MIB):
        yield block


def _scratch(files: ExitStack) -> IO[bytes]:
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
    for block in blocks(file):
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
    best = from_bytes(sample, cp_isolation=_DETECTED, threshold=1.0).best()
    if best is None:
        raise _undecodable(str(path), "UTF-8, UTF-16 or Windows-1252")
    if best.encoding == "cp1252" and not sample.isascii():
        word = next(word for word in str(best).replace(";", " ").split() if not word.isascii())
        notices.warning(
            f"{path} was read as Windows-1252, which gives {word[:40]!r}. "
            "If that looks wrong, name its encoding with --encoding."
        )
    return _codec(best.encoding)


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
        for text in codecs.iterdecode(blocks(file), codec):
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
