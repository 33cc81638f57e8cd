"""Rebuilding the state from a snapshot and the log's tail, so that a restart takes bounded time.

A snapshot is written a slice at a time between requests. It may therefore hold some of what came
after the place in the log that it names, which is harmless: applying a record twice is as once.
"""

import asyncio
import os
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import batched
from pathlib import Path
from typing import BinaryIO

import msgspec
from xxhash import xxh3_64_intdigest

from tripfit.data.log_records import Place, read_records
from tripfit.data.messages import Offer
from tripfit.progress import notices
from tripfit.ranker.timeline import TIMELINE_FORMAT
from tripfit.service.log_writer import FILE_MODE, STATE_FOLDER
from tripfit.service.state import State
from tripfit.service.store import Folder

#: A snapshot of another layout is ignored, and the log read instead.
SUFFIX = f".snapshot-1-{TIMELINE_FORMAT}"
#: Few enough folders or offers to take a fraction of a millisecond.
SLICE = 50

_FRAME = struct.Struct("<IQ")  # a slice's length and checksum
#: A draft left alone for this long is that of a process that was killed.
_DRAFT_SECONDS = 600

#: Writer → the place up to which its log has been applied.
type Reach = dict[str, Place]


class Slice(msgspec.Struct, omit_defaults=True):
    """A part of the state. A snapshot is whole if its last slice has ``reach``."""

    offers: list[tuple[datetime, Offer]] = []
    folders: list[tuple[str, Folder]] = []
    reach: Reach | None = None


def slices(state: State, since: float = 0.0) -> Iterator[Slice]:
    """All offers, then the folders used since a time. The state may change between slices."""
    for offers in batched(state.offers.snapshot(), SLICE, strict=False):
        yield Slice(offers=list(offers))
    for store in (state.bookings, state.sessions):
        # The order of a plain dict is many times quicker to copy than the order of use.
        for keys in batched(list(dict.keys(store.folders)), SLICE, strict=False):
            held = [(key, store.folders.get(key)) for key in keys]
            yield Slice(folders=[(key, it) for key, it in held if it and it.touched >= since])


class Snapshots:
    """The snapshots beside one log. A new one replaces those that this process has read."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._folder = log / STATE_FOLDER
        self._reach: Reach = {}
        self._superseded: list[Path] = []
        #: How much of the log the last ``restore`` had to read.
        self.tail_bytes = 0

    def restore(self, state: State) -> None:
        """Fill ``state`` from every writer's snapshot and tail."""
        while unread := sorted(set(self._folder.glob(f"*{SUFFIX}")) - set(self._superseded)):
            self._superseded += unread  # look again after these: a live writer may replace its own
            for path in unread:
                self._load(path, state)
        state.sessions.sort()
        files = sorted(
            (place, path) for path in self._log.iterdir() if (place := Place.of_file(path))
        )
        self.tail_bytes = sum(self._replay(path, start, state) for start, path in files)
        writers = {start.writer for start, _ in files}
        self._reach = {writer: place for writer, place in self._reach.items() if writer in writers}
        state.sessions.sort()
        state.bookings.sort()

    async def save(self, state: State, own: Place) -> None:
        """Save ``state``, which has this process's log up to ``own``, and then drop older ones."""
        draft = self._folder / f"{own.list_id}.draft"
        self._folder.mkdir(exist_ok=True)
        try:
            with draft.open("wb") as file:
                draft.chmod(FILE_MODE)
                for part in slices(state):
                    _write_slice(file, part)
                    await asyncio.sleep(0)
                _write_slice(file, Slice(reach=self._reach | {own.writer: own}))
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            await asyncio.to_thread(self._publish, draft)
        finally:
            draft.unlink(missing_ok=True)

    def _publish(self, draft: Path) -> None:
        path = draft.replace(draft.with_suffix(SUFFIX))
        for abandoned in self._folder.glob("*.draft"):
            with suppress(FileNotFoundError):
                if time.time() - abandoned.stat().st_mtime > _DRAFT_SECONDS:
                    abandoned.unlink()
        for old in set(self._superseded) - {path}:
            old.unlink(missing_ok=True)
        self._superseded = [path]

    def _load(self, path: Path, state: State) -> None:
        try:
            with path.open("rb") as file:
                while (part := _read_slice(file)).reach is None:
                    state.add_offers(part.offers)
                    for key, folder in part.folders:
                        state.store_of(key).absorb(key, folder)
        except FileNotFoundError:
            return
        except OSError, ValueError, struct.error:
            notices.warning(f"{path} is damaged. Reading the log instead, which takes longer.")
            return
        for writer, place in part.reach.items():
            self._reach[writer] = max(place, self._reach.get(writer, place))

    def _replay(self, path: Path, start: Place, state: State) -> int:
        reached = max(start, self._reach.get(start.writer, start))
        if reached.file > start.file:
            return 0
        stop = reached.offset
        for offset, stop, record in read_records(path, reached.offset):  # noqa: B007
            state.apply(record, start._replace(offset=offset))
        self._reach[start.writer] = start._replace(offset=stop)
        return stop - reached.offset


def _write_slice(file: BinaryIO, part: Slice) -> None:
    body = msgspec.msgpack.encode(part)
    file.write(_FRAME.pack(len(body), xxh3_64_intdigest(body)) + body)


def _read_slice(file: BinaryIO) -> Slice:
    length, checksum = _FRAME.unpack(file.read(_FRAME.size))
    body = file.read(min(length, os.fstat(file.fileno()).st_size))
    if xxh3_64_intdigest(body) != checksum:  # kernels read these bytes unchecked
        raise ValueError("wrong checksum")
    return msgspec.msgpack.decode(body, type=Slice)
