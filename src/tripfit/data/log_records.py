"""The service's log: JSON Lines, a header and then one record for each request that mattered.

A process is a *writer*. It fills the files ``tripfit-WRITER-000001.jsonl``, ``…-000002.jsonl`` and
so on, and never reopens another's. Only a line that ends in a newline was ever acknowledged.
"""

import gzip
import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from tripfit.data.messages import MICROSECOND, Attributes, Event, Item, Offer
from tripfit.errors import DataError
from tripfit.progress import notices

FORMAT = 1
#: How every log file begins, whatever it has been renamed to.
SIGNATURE = b'{"type":"tripfit-log"'
#: Several times what the largest request can become.
MAX_LINE_BYTES = 128 << 20

_BLOCK_BYTES = 4 << 20
_WRITER = r"(\d{8}T\d{6}[0-9a-f]{8})"
_FILE_NAME = re.compile(rf"tripfit-{_WRITER}-(\d{{6,9}})\.jsonl(?:\.gz)?", re.ASCII)
_LIST_ID = re.compile(rf"{_WRITER}-(\d{{1,9}})-(\d{{1,15}})", re.ASCII)

Route = Literal["rank", "recommend"]


class Record(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    """A line of the log."""

    #: When the service received it, by the service's own clock.
    at: datetime


class Header(Record, tag="tripfit-log", kw_only=True):
    """The first line of each file."""

    format: int
    #: How long after a list a booking from it may still be reported.
    booking_window_days: float
    #: Each arm's weight, if an experiment was running.
    arms: dict[str, float] = {}
    #: Its name, if it has arms. A log without one does not mark who ``signed_in_late``.
    experiment: str | None = None


class ListServed(Record, tag="list", kw_only=True):
    """A list as it was scored and shown."""

    list_id: str
    route: Route = "rank"
    session_id: str | None = None
    user_id: str | None = None
    timestamp: datetime
    step: int | None = None
    check_in: date | None = None
    sort: str | None = None
    context: Attributes | None = None
    arm: str | None = None
    #: Whether the arm is the session's and not the user's, who signed in after it was dealt.
    signed_in_late: bool = False
    #: Whether it was ranked without the state that other workers hold.
    degraded: bool = False
    #: What could be booked, on the terms that applied, in the caller's order.
    items: list[Item]
    #: Indices into ``items``, from the top of the page down.
    shown: list[int]
    #: The chance of each of ``shown`` being where it was. Absent where all are 1.
    propensities: list[float] | None = None
    #: Whether a policy moved items from the order of score. Absent where there was no policy.
    steered: bool | None = None


class EventsReceived(Record, tag="events", kw_only=True):
    """A batch of events, each with its timestamp, and with what its list says of it."""

    events: list[Event]


class OffersReceived(Record, tag="offers", kw_only=True):
    """A batch of offers."""

    offers: list[Offer]

    def stamped(self) -> list[tuple[datetime, Offer]]:
        """Each offer with a microsecond of its own, so that their order survives any regrouping."""
        return [(self.at + index * MICROSECOND, offer) for index, offer in enumerate(self.offers)]


AnyRecord = Header | ListServed | EventsReceived | OffersReceived
decode_record = msgspec.json.Decoder(AnyRecord).decode


class Place(NamedTuple):
    """Where a record begins. A list's id is its place, so a late booking finds it in one read."""

    writer: str
    file: int
    offset: int

    @classmethod
    def of_file(cls, path: Path) -> Self | None:
        """The start of a file that has the name the service gave it."""
        match = _FILE_NAME.fullmatch(path.name)
        return cls(match[1], int(match[2]), 0) if match else None

    @classmethod
    def of_list(cls, list_id: str) -> Self | None:
        """The place of a list, if the id is one of the service's."""
        match = _LIST_ID.fullmatch(list_id)
        return cls(match[1], int(match[2]), int(match[3])) if match else None

    @property
    def file_name(self) -> str:
        return f"tripfit-{self.writer}-{self.file:06}.jsonl"

    @property
    def list_id(self) -> str:
        return self.list_id_after(0)

    def list_id_after(self, skipped: int) -> str:
        """The id of a list that begins so many bytes further on."""
        return f"{self.writer}-{self.file}-{self.offset + skipped}"


def identity(event: Event) -> str | None:
    """What a retry shares with the first attempt, or None if the caller gave nothing to go by."""
    if event.booking_id and event.action in ("book", "cancel"):
        return f"{event.action}\0{event.booking_id}"
    if event.event_id:
        return f"event\0{event.session_id or event.user_id or ''}\0{event.event_id}"
    return None


def read_records(path: Path, start: int = 0) -> Iterator[tuple[int, int, AnyRecord]]:
    """Each whole record from byte ``start`` on, after the offsets at which it begins and ends."""
    for line in _lines(path, start):
        stop = start + len(line) + 1
        if line.startswith(SIGNATURE):
            _require_known_format(path, line)
        try:
            record = decode_record(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            notices.warning(f"{path}: skipped a damaged record at byte {start:,} ({error}).")
        else:
            yield start, stop, record
        start = stop


def _lines(path: Path, start: int) -> Iterator[bytes]:
    rest = b""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            file.seek(start)
            while block := file.read(_BLOCK_BYTES):
                *lines, rest = (rest + block).split(b"\n")
                yield from lines
                if len(rest) > MAX_LINE_BYTES:
                    raise DataError(f"{path} has a line over {MAX_LINE_BYTES >> 20} MB. Remove it.")
    except (OSError, EOFError) as error:
        raise DataError(f"{path} cannot be read ({error}). Restore or remove it.") from None
    if rest:
        notices.info(f"{path}: left out an unfinished last line, which was never acknowledged.")


def _require_known_format(path: Path, header: bytes) -> None:
    found = re.search(rb'"format":(\d+)', header)
    if found and int(found[1]) > FORMAT:
        raise DataError(
            f"{path} is a log of format {int(found[1])}, and this release reads up to {FORMAT}. "
            "Upgrade tripfit."
        )
