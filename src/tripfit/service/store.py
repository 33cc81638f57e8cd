"""A bounded store whose contents do not depend on the order, or number, of deliveries.

A key has a *folder* of three *drawers*, and a drawer is a sorted tuple of *entries*. An entry is
bytes: when it happened, a tag that its retries share, and a payload. Since merging is a union, the
same code takes in a live request, the log's tail, a snapshot, and what Redis holds.
"""

import struct
from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence

from msgspec import Struct

LISTS, EVENTS, LINKS = DRAWERS = range(3)

_MOMENT = struct.Struct(">QI")  # big-endian, so that entries sort by time, then step
MOMENT_BYTES = _MOMENT.size
HEAD_BYTES = MOMENT_BYTES + 8

# What CPython spends beside the bytes themselves.
_ENTRY_OVERHEAD = 48
_FOLDER_OVERHEAD = 400

type Entries = tuple[bytes, ...]


def moment(microseconds: int, step: int | None) -> bytes:
    """The start of an entry. A missing step comes first."""
    return _MOMENT.pack(microseconds, 0 if step is None else step + 1)


def time_of(entry: bytes) -> int:
    """In microseconds since 1970."""
    return int.from_bytes(entry[:8])


def tag_of(entry: bytes) -> bytes:
    return entry[MOMENT_BYTES:HEAD_BYTES]


def earliest_of_each(entries: Iterable[bytes]) -> list[bytes]:
    """The entries in order, without the later ones of any tag."""
    by_tag = {entry[MOMENT_BYTES:HEAD_BYTES]: entry for entry in sorted(entries, reverse=True)}
    return sorted(by_tag.values())


class Folder(Struct, array_like=True, gc=False):
    """What is kept under one key."""

    #: When it was last written to, in seconds by the service's clock.
    touched: float
    drawers: list[Entries]
    size: int


class Store:
    """Folders that expire when idle, and of which the least recently used make room."""

    def __init__(self, ttl: float, max_folders: int, max_bytes: float, caps: Sequence[int]) -> None:
        self.ttl = ttl
        #: How many of its latest entries each drawer keeps.
        self.caps = caps
        self.size = 0
        self.evictions = Counter({"expired": 0, "full": 0})
        self.folders: OrderedDict[str, Folder] = OrderedDict()
        self._max_folders = max_folders
        self._max_bytes = max_bytes

    def get(self, key: str, now: float) -> Folder | None:
        folder = self.folders.get(key)
        return folder if folder is not None and folder.touched + self.ttl > now else None

    def entries(self, key: str, drawer: int, now: float) -> Entries:
        folder = self.get(key, now)
        return () if folder is None else folder.drawers[drawer]

    def add(self, key: str, drawer: int, entry: bytes, now: float, exact: bool) -> bytes | None:
        """Add one entry, and return the one that already had its tag, if any.

        ``exact`` promises that a repeat would be the very same bytes, which saves a search.
        """
        folder = self._touch(key, now)
        held = folder.drawers[drawer]
        place, tag = bisect_left(held, entry), entry[MOMENT_BYTES:HEAD_BYTES]
        for twin in held[place : place + 1] if exact else held:
            if twin[MOMENT_BYTES:HEAD_BYTES] == tag:
                if entry < twin:
                    self.merge(key, drawer, (entry,), now)
                return twin
        kept, growth = (*held[:place], entry, *held[place:]), len(entry) + _ENTRY_OVERHEAD
        if len(kept) > self.caps[drawer]:
            kept, growth = kept[1:], len(entry) - len(kept[0])
        self._fill(folder, drawer, kept, growth)
        return None

    def merge(self, key: str, drawer: int, entries: Entries, now: float) -> None:
        """Add many entries."""
        folder = self._touch(key, now)
        if entries != (held := folder.drawers[drawer]):
            kept = tuple(earliest_of_each(held + entries)[-self.caps[drawer] :])
            self._fill(folder, drawer, kept, _size(kept) - _size(held))

    def absorb(self, key: str, folder: Folder) -> None:
        """Merge a whole folder, as old as it was."""
        for drawer, entries in enumerate(folder.drawers):
            if entries:
                self.merge(key, drawer, entries, folder.touched)

    def expire(self, now: float, most: int) -> int:
        """Drop up to ``most`` idle folders, and say how many there were."""
        for dropped in range(most):
            key = next(iter(self.folders), None)
            if key is None or self.get(key, now):
                return dropped
            self._evict(key, "expired")
        return most

    def sort(self) -> None:
        """Restore the order of use, after several writers' logs were read one after another."""
        self.folders = OrderedDict(sorted(self.folders.items(), key=lambda pair: pair[1].touched))

    def _touch(self, key: str, now: float) -> Folder:
        if (folder := self.get(key, now)) is not None:
            folder.touched = max(folder.touched, now)
            self.folders.move_to_end(key)
            return folder
        if key in self.folders:
            self._evict(key, "expired")
        folder = self.folders[key] = Folder(now, [(), (), ()], _FOLDER_OVERHEAD)
        self.size += folder.size
        return folder

    def _fill(self, folder: Folder, drawer: int, entries: Entries, growth: int) -> None:
        folder.drawers[drawer] = entries
        folder.size += growth
        self.size += growth
        while len(self.folders) > self._max_folders or self.size > self._max_bytes:
            oldest = next(iter(self.folders))
            self._evict(oldest, "full" if self.get(oldest, folder.touched) else "expired")

    def _evict(self, key: str, cause: str) -> None:
        self.size -= self.folders.pop(key).size
        self.evictions[cause] += 1


def _size(entries: Entries) -> int:
    return sum(map(len, entries)) + _ENTRY_OVERHEAD * len(entries)
