"""Appending to the log, and finding a list in it again."""

import fcntl
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from tripfit.data import log_records
from tripfit.data.log_records import Header, ListServed, Place, Record
from tripfit.errors import SettingsError, TripfitError
from tripfit.progress import notices
from tripfit.service.settings import ServeSettings

#: The log names travellers, so it is not for every account on the machine.
FILE_MODE = 0o640
#: Inside the log's folder: what can be made again from the log.
STATE_FOLDER = ".state"

_encode_into = msgspec.json.Encoder().encode_into


class Unavailable(TripfitError):
    """A request that could not be kept. Nothing came of it, and it may be sent again."""


class Draft:
    """Records that will be written together, or not at all."""

    def __init__(self, start: Place) -> None:
        self.lines = bytearray()
        self.start = start

    def next_id(self) -> str:
        """The id that a list added now must have."""
        return self.start.list_id_after(len(self.lines))

    def add(self, record: Record) -> None:
        _encode_into(record, self.lines, -1)
        self.lines += b"\n"


class LogWriter:
    """One process's files. A record is with the operating system when ``write`` returns."""

    def __init__(self, settings: ServeSettings, writer: str, now: datetime) -> None:
        self.folder = Path(settings.log)
        self.writer = writer
        self.bytes_written = 0
        #: Why the last write failed, until one succeeds.
        self.fault: str | None = None
        self._settings = settings
        self._file_bytes = settings.log_megabytes * 2**20
        self._file = self._offset = 0
        self._descriptor = -1
        self._day = now.date()
        self._spoilt = False
        self._rotate(now)

    @property
    def place(self) -> Place:
        """The end of what has been written."""
        return Place(self.writer, self._file, self._offset)

    def draft(self, now: datetime) -> Draft:
        """Begin the next records. Nothing else may be written before they are."""
        if self._offset >= self._file_bytes or self._spoilt:
            self._rotate(now)
        return Draft(self.place)

    def append(self, record: Record) -> Place:
        """Write one record, and say where it stands."""
        draft = self.draft(record.at)
        draft.add(record)
        self.write(draft)
        return draft.start

    def write(self, draft: Draft) -> None:
        """Write all its lines, or leave the file as it was and raise ``Unavailable``."""
        try:
            _write_whole(self._descriptor, draft.lines)
        except OSError as error:
            self._spoilt = True
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._offset)
                self._spoilt = False
            raise self._unavailable(error) from None
        self._offset += len(draft.lines)
        self.bytes_written += len(draft.lines)
        self.fault = None

    def review(self, now: datetime) -> None:
        """Have the next record begin a new file if the day is over or this file was deleted."""
        self._spoilt |= now.date() != self._day or os.fstat(self._descriptor).st_nlink == 0

    def sync(self, since: Place) -> None:
        """Push what was written after ``since`` to the disk. This may run on another thread."""
        for file in range(since.file, self._file + 1):
            path = self.folder / Place(self.writer, file, 0).file_name
            with suppress(FileNotFoundError), path.open("rb") as opened:
                os.fsync(opened.fileno())

    def close(self) -> None:
        os.close(self._descriptor)

    def _rotate(self, now: datetime) -> None:
        header = Header(
            at=now,
            format=log_records.FORMAT,
            booking_window_days=self._settings.booking_window_days,
            arms=self._settings.arm_weights,
            experiment=self._settings.experiment if self._settings.arms else None,
        )
        line = msgspec.json.encode(header) + b"\n"
        path = self.folder / Place(self.writer, self._file + 1, 0).file_name
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            descriptor = _create(path, line)
        except OSError as error:
            raise self._unavailable(error) from None
        if self._file:
            self.close()
        self._descriptor, self._file, self._offset = descriptor, self._file + 1, len(line)
        self._day, self._spoilt = now.date(), False

    def _unavailable(self, error: OSError) -> Unavailable:
        if self.fault is None and self._file:
            notices.warning(f"Cannot write to {self.folder}: {error.strerror}. Answering 503.")
        self.fault = f"The log cannot be written: {error.strerror}."
        return Unavailable(f"{self.fault} Make room for it, then try again.")


def claim_folder(folder: Path, *, shared: bool) -> BinaryIO:
    """Make sure that no other service writes here, unless both use Redis. Close it to let go."""
    try:
        (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        lock = (folder / STATE_FOLDER / "lock").open("a+b")
    except OSError as error:
        raise SettingsError(
            f"The log cannot be kept in {folder}: {error.strerror}. Choose a folder with --log."
        ) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
    except BlockingIOError:
        lock.close()
        raise SettingsError(
            f"Another service is using the log in {folder}, and the two would not see each other's "
            "sessions and offers. Stop it, give both --redis URL, or choose another --log."
        ) from None
    return lock


def find_list(folder: Path, list_id: str) -> ListServed | None:
    """The list with this id, however old, if its file is in ``folder``."""
    if (place := Place.of_list(list_id)) is None:
        return None
    try:
        with (folder / place.file_name).open("rb") as file:
            file.seek(place.offset)
            record = log_records.decode_record(file.readline(log_records.MAX_LINE_BYTES))
    except OSError, ValueError:
        return None
    return record if isinstance(record, ListServed) and record.list_id == list_id else None


def _create(path: Path, first_line: bytes) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, FILE_MODE)
    try:
        _write_whole(descriptor, first_line)
    except OSError:
        os.close(descriptor)
        path.unlink()
        raise
    return descriptor


def _write_whole(descriptor: int, line: bytes | bytearray) -> None:
    """A nearly full disk takes part of a line, and reports the error only on the next write."""
    while line:
        line = line[os.write(descriptor, line) :]
