"""What the service remembers of the log: sessions, live bookings and offers."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from tripfit.data.log_records import AnyRecord, EventsReceived, ListServed, OffersReceived, Place
from tripfit.data.log_records import identity as identity_of
from tripfit.data.messages import EPOCH, MICROSECOND, Event, Offer, RankRequest, microseconds
from tripfit.market.offers import OfferBook
from tripfit.ranker.timeline import MAX_EVENTS, MAX_LISTS, RECORD, pack_event, pack_list
from tripfit.service import store
from tripfit.service.settings import ServeSettings
from tripfit.service.store import EVENTS, HEAD_BYTES, LINKS, LISTS, MOMENT_BYTES, Folder, Store

# A key is one of these letters and an id. A session's links name its users, and a user's their
# sessions. A link with no name says that the session was dealt an arm while it had no user. A
# user's own lists and events are those that had no session.
SESSION, USER = "s", "u"
# Bookings and cancellations are kept for longer, by traveller and by booking id.
TRAVELLER, BOOKING = "t", "b"

MAX_SESSIONS_PER_USER = 64
#: Twice the lists that are read, and some events more, for lists that tie or arrive late.
CAPS = (2 * MAX_LISTS, MAX_EVENTS + 32, MAX_SESSIONS_PER_USER)
BOOKING_SECONDS = 400 * 86_400
BOOKING_BYTES = 256 << 20

_PACKED_END = HEAD_BYTES + RECORD.itemsize
_list_records = itemgetter(slice(HEAD_BYTES, None))
_event_record = itemgetter(slice(HEAD_BYTES, _PACKED_END))
_encode_event = msgspec.msgpack.Encoder().encode
_decode_event = msgspec.msgpack.Decoder(Event).decode


class Change(NamedTuple):
    """Entries that were put in a drawer."""

    key: str
    drawer: int
    entries: store.Entries


class Changes(NamedTuple):
    """What the other workers have yet to be told."""

    offers: list[tuple[datetime, Offer]]
    drawers: list[Change]


class State:
    """A view of the log. Applying records in any order, any number of times, gives the same."""

    def __init__(self, settings: ServeSettings) -> None:
        self.sessions = Store(
            settings.session_ttl,
            settings.max_sessions,
            settings.max_session_megabytes * 2**20,
            CAPS,
        )
        self.bookings = Store(BOOKING_SECONDS, BOOKING_BYTES, BOOKING_BYTES, CAPS)
        self.offers = OfferBook(settings.max_offers)
        self.last_offer_at = EPOCH
        #: Kept only where there are other workers.
        self.news: Changes | None = None

    def store_of(self, key: str) -> Store:
        return self.sessions if key[0] in (SESSION, USER) else self.bookings

    def apply(self, record: AnyRecord, place: Place) -> None:
        if isinstance(record, ListServed):
            self.add_list(record)
        elif isinstance(record, EventsReceived):
            self.add_events(record, place)
        elif isinstance(record, OffersReceived):
            self.add_offers(stamped := record.stamped())
            if self.news is not None:
                self.news.offers.extend(stamped)

    def add_list(self, served: ListServed, packed: bytes | None = None) -> None:
        if (key := _visitor_key(served.session_id, served.user_id)) is None:
            return
        now = served.at.timestamp()
        moment = store.moment(microseconds(served.timestamp), served.step)
        self._put(key, LISTS, moment + _tag(served.list_id) + (packed or _packed(served)), now)
        self._link(served.session_id, served.user_id, moment, now)
        if served.arm is not None and served.user_id is None:
            self._put(key, LINKS, moment + _tag(""), now)

    def add_events(self, received: EventsReceived, place: Place) -> tuple[int, int]:
        """Take in a batch. Returns how many were repeats, and how many belong to nobody known."""
        now = received.at.timestamp()
        repeats = orphans = 0
        for index, event in enumerate(received.events):
            tag = _tag(identity_of(event) or f"{place.list_id} {index}")
            if event.booking_id and event.action in ("book", "cancel"):
                repeat, owned = self._add_to_booking(event, tag, now)
            else:
                repeat, owned = self._file(event, tag, now), _has_visitor(event)
            repeats += repeat
            orphans += not (repeat or owned)
        return repeats, orphans

    def add_offers(self, stamped: list[tuple[datetime, Offer]]) -> None:
        for at, offer in stamped:
            self.offers.update((offer,), at)
            self.last_offer_at = max(self.last_offer_at, at)

    def user_of(self, session_id: str | None, now: float) -> str | None:
        """Who signed in during a session. One that two users shared names neither."""
        if not (session_id and (links := self.sessions.entries(SESSION + session_id, LINKS, now))):
            return None
        names = [name for link in links if (name := link[HEAD_BYTES:])]
        return names[0].decode() if len(names) == 1 else None

    def has_own_arm(self, session_id: str, now: float) -> bool:
        """Whether it was dealt an arm before its one user signed in. Two users keep theirs."""
        links = self.sessions.entries(SESSION + session_id, LINKS, now)
        return len(links) <= 2 and HEAD_BYTES in map(len, links)

    def folders(
        self, session_id: str | None, user_id: str | None, now: float, until: bytes | None = None
    ) -> list[Folder]:
        """The session, the user's own folder, and sessions in which they were seen by ``until``."""
        get = self.sessions.get
        found = [get(SESSION + session_id, now)] if session_id else []
        if user_id and (user := get(USER + user_id, now)):
            found.append(user)
            for link in user.drawers[LINKS]:
                other = link[HEAD_BYTES:].decode()
                if other != session_id and (until is None or link[:MOMENT_BYTES] <= until):
                    found.append(get(SESSION + other, now))
        return [folder for folder in found if folder is not None]

    def events(self, folders: list[Folder], user_id: str | None, now: float) -> list[Event]:
        """The folders' events and the user's live bookings, in time order."""
        entries = [entry for folder in folders for entry in folder.drawers[EVENTS]]
        if user_id:
            entries += self.bookings.entries(TRAVELLER + user_id, EVENTS, now)
        return [_decode_event(entry[_PACKED_END:]) for entry in store.earliest_of_each(entries)]

    def pair(self, key: str, now: float) -> bool:
        """File a booking and its cancellation, whichever came first, if their visitor is known."""
        entries = self.bookings.entries(key, EVENTS, now)
        known = [(_decode_event(entry[_PACKED_END:]), store.tag_of(entry)) for entry in entries]
        book = next((event for event, _ in known if event.action == "book"), None)
        for event, tag in known:
            if event.action == "book" or (event.item_id and _has_visitor(event)):
                self._file(event, tag, now)
            elif book is not None:
                self._file(_of_booking(event, book), tag, now)
            elif event.user_id:
                self._put(TRAVELLER + event.user_id, EVENTS, _event_entry(event, tag), now)
        return any(_has_visitor(event) for event, _ in known)

    def _add_to_booking(self, event: Event, tag: bytes, now: float) -> tuple[bool, bool]:
        """Whether the event is a repeat, and whether the booking's visitor is known."""
        key = f"{BOOKING}{event.booking_id}"
        twin = self._put(key, EVENTS, _event_entry(event, tag), now)
        return twin is not None, self.pair(key, now)

    def _file(self, event: Event, tag: bytes, now: float) -> bool:
        if (key := _visitor_key(event.session_id, event.user_id)) is None:
            return False
        entry = _event_entry(event, tag)
        twin = self._put(key, EVENTS, entry, now)
        if twin is not None and twin < entry:
            return True
        self._link(event.session_id, event.user_id, entry[:MOMENT_BYTES], now)
        is_booking = event.action in ("book", "cancel")
        if is_booking and (user_id := event.user_id or self.user_of(event.session_id, now)):
            self._put(TRAVELLER + user_id, EVENTS, entry, now)
        return twin is not None

    def _link(self, session_id: str | None, user_id: str | None, moment: bytes, now: float) -> None:
        if session_id and user_id:
            self._put(USER + user_id, LINKS, moment + _tag(session_id) + session_id.encode(), now)
            link = moment + _tag(user_id) + user_id.encode()
            if self._put(SESSION + session_id, LINKS, link, now) is None:
                self._claim_bookings(session_id, now)

    def _claim_bookings(self, session_id: str, now: float) -> None:
        """Give a session's user what was booked in it before they were known."""
        if user_id := self.user_of(session_id, now):
            for entry in self.sessions.entries(SESSION + session_id, EVENTS, now):
                event = _decode_event(entry[_PACKED_END:])
                if event.action in ("book", "cancel") and not event.user_id:
                    self._put(TRAVELLER + user_id, EVENTS, entry, now)

    def _put(self, key: str, drawer: int, entry: bytes, now: float) -> bytes | None:
        """Add an entry, and return the one that already had its tag, if any."""
        target = self.store_of(key)
        twin = target.add(key, drawer, entry, now, exact=drawer == LISTS)
        if self.news is not None:
            self.news.drawers.append(Change(key, drawer, (min(entry, twin or entry),)))
        return twin


def keys_of(
    session_id: str | None, user_id: str | None, booking_id: str | None = None
) -> list[str]:
    """The keys under which something about them may be kept."""
    named = ((USER, user_id), (TRAVELLER, user_id), (SESSION, session_id), (BOOKING, booking_id))
    return [kind + name for kind, name in named if name]


def history(folders: Iterable[Folder], until: bytes) -> bytes:
    """What the ranker reads for a list at the moment ``until``."""
    packed: list[bytes] = []
    for folder in folders:
        lists, events, _ = folder.drawers
        start, stop = 0, bisect_left(lists, until)
        if stop > MAX_LISTS:  # all of a tie are kept, for the ranker to choose among
            start = bisect_left(lists, lists[stop - MAX_LISTS][:MOMENT_BYTES])
        packed += map(_list_records, lists[start:stop])
        packed += map(_event_record, events)
    return b"".join(packed)


def delay_after(folders: Iterable[Folder], time: int, skew: int) -> int:
    """The microseconds from ``time`` until after the folders' entries, up to ``skew`` ahead."""
    delay, start = 0, store.moment(time, None)
    for folder in folders:
        for entries in folder.drawers[:LINKS]:
            if entries and entries[-1] >= start:
                ahead = (store.time_of(entry) - time for entry in entries)
                delay = max(delay, *(lead + 1 if lead < skew else 0 for lead in ahead))
    return delay


def _visitor_key(session_id: str | None, user_id: str | None) -> str | None:
    return SESSION + session_id if session_id else USER + user_id if user_id else None


def _has_visitor(event: Event) -> bool:
    return bool(event.session_id or event.user_id)


def _tag(text: str) -> bytes:
    return xxh3_64_digest(text.encode())


def _packed(served: ListServed) -> bytes:
    request = RankRequest(
        session_id=served.session_id,  # type: ignore[arg-type]  # a recommendation may have none
        items=served.items,
        timestamp=served.timestamp,
        step=served.step,
        check_in=served.check_in,
        sort=served.sort,
        context=served.context,
    )
    return pack_list(request, served.shown)


def _event_entry(event: Event, tag: bytes) -> bytes:
    """The ranker's record, then the event itself for the recommender, less its bulky fields."""
    moment = store.moment(microseconds(event.timestamp or EPOCH), event.step)
    slim = replace(event, event_id=None, list_id=None, detail=None)
    return moment + tag + pack_event(event) + _encode_event(slim)


def _of_booking(cancel: Event, book: Event) -> Event:
    """A cancellation with what it left out. One that overtook its booking is put after it."""
    return replace(
        cancel,
        timestamp=max(cancel.timestamp or EPOCH, (book.timestamp or EPOCH) + MICROSECOND),
        session_id=cancel.session_id or book.session_id,
        user_id=cancel.user_id or book.user_id,
        item_id=cancel.item_id or book.item_id,
    )
