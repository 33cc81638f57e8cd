"""CSV and its kin.

Polars is fast, but pads short rows silently and cannot say which line is malformed. So it is given
only files that are plainly regular. Any other is first written anew by the ``csv`` module, line for
line, which either mends it or names the line.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from tripfit.data import text
from tripfit.data.columns import Layout, find_header, fitting
from tripfit.data.grid import Grid, empty_file
from tripfit.data.journal import counted
from tripfit.data.limits import MAX_LINE_BYTES, MAX_TITLE_LINES, MIB, require_few_columns
from tripfit.errors import DataError
from tripfit.progress import notices
from tripfit.settings import ReadSettings

_SEPARATORS = ",;\t|"
#: As much of a line as is needed to tell whether it is the header, and its separator.
_HEADER_CHARACTERS = 20_000
_QUOTE, _CR, _LF = b'"\r\n'


def open_delimited(
    path: Path, layouts: Sequence[Layout], settings: ReadSettings, files: ExitStack
) -> Grid:
    """Find the header and the separator, and check every row's shape."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    file, encoding = text.open_utf8(path, settings.encoding, files)
    top = list(islice(text.lines(file, path), MAX_TITLE_LINES + 1))
    if not "".join(top).strip():
        raise empty_file(path)
    words = [re.split(f"[{_SEPARATORS}]", line[:_HEADER_CHARACTERS].strip()) for line in top]
    at = find_header(words, layouts, settings.columns)
    separator = _separator(top[at][:_HEADER_CHARACTERS], layouts, settings)
    reader = csv.reader(top[at:], delimiter=separator, skipinitialspace=True)
    headers = next(reader)
    require_few_columns(str(path), len(headers))
    above = at + reader.line_num

    skip = above
    if any(line.endswith("\r") for line in top) or not _is_regular(file, skip, headers, separator):
        records = _records(islice(text.lines(file, path), above, None), separator, path, above)
        file, skip = _rewritten(records, headers, separator, path, text.scratch(files)), 0
    file.seek(0)
    cells = pl.scan_csv(
        file,
        separator=separator,
        has_header=False,
        skip_lines=skip,
        schema={str(index): pl.String for index in range(len(headers))},
        missing_columns="insert",
        raise_if_empty=False,
    )
    form = f"{encoding} text, separated by {separator!r}"
    return Grid(str(path), form, headers, cells, above + 1, separator)


def _separator(header: str, layouts: Sequence[Layout], settings: ReadSettings) -> str:
    def merit(separator: str) -> tuple[bool, int]:
        names = header.split(separator)
        return fitting(names, layouts, settings.columns) is not None, len(names)

    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=merit, reverse=True)
    # The added comma gives a file of one column a separator too.
    return sniffer.sniff(re.sub("[\"'\r\n]", "", header) + ",", _SEPARATORS).delimiter


def _is_regular(file: IO[bytes], above: int, headers: list[str], separator: str) -> bool:
    """Whether the rest is UTF-8, with quotes only round fields, and no row short, long or blank."""
    file.seek(0)
    for _ in range(above):
        file.readline()
    while block := file.read(MIB) + file.readline():
        if b'"' in block and block.count(b'"') % 2:
            block += _rest_of_quote(file)
        if not (block.isascii() or text.is_utf8(block)):
            return False
        if not _has_even_rows(block.rstrip(b"\r\n") + b"\n", len(headers), ord(separator)):
            return False
    return True


def _rest_of_quote(file: IO[bytes]) -> bytes:
    rest = bytearray()
    while len(rest) < MAX_LINE_BYTES and (line := file.readline()):
        rest += line
        if line.count(b'"') % 2:
            break
    return bytes(rest)


def _has_even_rows(block: bytes, width: int, separator: int) -> bool:
    data = np.frombuffer(block, dtype=np.uint8)
    is_mark = (data == separator) | (data == _LF)
    if b'"' in block:
        quotes = np.flatnonzero(data == _QUOTE)
        if len(quotes) % 2:
            return False
        beside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        if not np.isin(beside, [separator, _QUOTE, _CR, _LF]).all():
            return False
        # The stretches between quotes are in turn outside and inside a value.
        stretches = np.diff(quotes, prepend=0, append=len(data))
        is_mark &= np.repeat(np.arange(len(stretches)) % 2 == 0, stretches)
    marks = data.compress(is_mark).tobytes()
    return marks == bytes([separator] * (width - 1) + [_LF]) * (len(marks) // width)


def _records(
    lines: Iterable[str], separator: str, path: Path, above: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its fields."""
    padding = re.compile(f'(?<=") +(?=[{separator}\r\n]|$)')
    trimmed = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for fields in reader:
            yield line, fields
            line = above + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{path}, line {line:,} has a quote that is not closed where its value ends. "
            'Inside a quoted value, write a quote twice ("").'
        ) from None


def _rewritten(
    records: Iterable[tuple[int, list[str]]],
    headers: list[str],
    separator: str,
    path: Path,
    copy: IO[bytes],
) -> IO[bytes]:
    width = len(headers)
    named = max((index + 1 for index, header in enumerate(headers) if header.strip()), default=0)
    stream = io.TextIOWrapper(copy, encoding="utf-8", newline="")
    writer, remarks = csv.writer(stream, delimiter=separator), []
    for line, fields in records:
        if len(fields) == 1 < named and fields[0].strip():  # such as "Exported on Monday"
            remarks.append(line)
            fields = []
        if len(fields) != width:
            if "".join(fields[width:] if len(fields) >= named else fields).strip():
                raise _uneven(f"{path}, line {line:,}", len(fields), width, separator)
            fields = (fields + [""] * width)[:width]
        writer.writerow(fields)
    stream.detach()
    if remarks:
        notices.warning(
            f"Skipped {counted(len(remarks), 'line')} with no {separator!r} "
            f"(the first: {path}, line {remarks[0]:,})."
        )
    return copy


def _uneven(place: str, fields: int, width: int, separator: str) -> DataError:
    remedy = (
        f"Put values that contain {separator!r} in quotes."
        if fields > width
        else f"Check that the file is whole, and that empty values keep their {separator!r}."
    )
    return DataError(f"{place} has {fields} fields, but the header has {width}. {remedy}")
