"""Sharing the state between workers and hosts through Redis.

Each worker ranks from its own memory. Before a request it *pulls* what the others know of that
visitor, and the offers that changed; after logging it *pushes* what it learnt. So when Redis is
down a worker goes on with what it last knew, and when Redis comes back empty the workers refill it.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from datetime import date, datetime
from importlib.resources import files
from typing import Any

import msgspec

from tripfit.data.messages import EPOCH, MICROSECOND, Offer, microseconds
from tripfit.errors import SettingsError
from tripfit.progress import notices
from tripfit.service.engine import Engine
from tripfit.service.snapshots import slices
from tripfit.service.state import Change, Changes

try:
    from redis import asyncio as redis
    from redis.exceptions import RedisError
except ImportError:
    raise SettingsError(
        "--redis needs its extra: in tripfit's folder, pip install '.[redis]'"
    ) from None

_CONNECTIONS = 16
_MARK_SECONDS = 86_400
#: Offers or changes, and keys, in one round trip, so that a large batch never holds Redis for long.
_PAGE, _KEY_PAGE = 1_000, 100
#: A time-out runs in so many steps. A long request stretches one step, and so cannot use it up.
_STEPS = 20
_TIME_DIGITS = 16
_FAILURES = (RedisError, OSError)  # a time-out is an OSError

_decode_offer = msgspec.json.Decoder(Offer).decode


def connect(url: str) -> redis.Redis:
    """A client that connects when it is first used."""
    try:
        pool = redis.BlockingConnectionPool.from_url(
            url, max_connections=_CONNECTIONS, timeout=None, socket_timeout=None
        )
    except ValueError:
        raise SettingsError("--redis takes a URL such as redis://127.0.0.1:6379/0.") from None
    return redis.Redis.from_pool(pool)


async def _patiently(answer: Awaitable[Any], seconds: float) -> Any:
    """``asyncio.wait_for``, less the time for which this process was too busy to read it."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def step(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(seconds / _STEPS, step, left - 1)
        else:
            deadline.reschedule(loop.time())

    async with asyncio.timeout(None) as deadline:
        timer = loop.call_later(seconds / _STEPS, step, _STEPS - 1)
        try:
            return await answer
        finally:
            timer.cancel()


class Shared:
    """One worker's link to Redis. While that is down no request waits: only the heartbeat tries."""

    def __init__(self, engine: Engine, url: str) -> None:
        self._client = connect(url)
        self._pull, self._push, self._forget = (
            self._client.register_script((files(__package__) / "lua" / name).read_text())
            for name in ("pull.lua", "push.lua", "forget.lua")
        )
        self._engine = engine
        self._state = engine.state
        self._state.news = Changes([], [])
        self._prefix = engine.settings.redis_prefix
        self._timeout = engine.settings.redis_timeout
        self._caller = (self._prefix, engine.log.writer, _MARK_SECONDS)
        self.up = True
        #: How many pushes Redis has confirmed. It counts them too, so a loss shows.
        self._mark = 0
        self._offer_version = b"0"
        #: Redis may lack what was stored here since this time.
        self._owed_since: float | None = 0.0
        self._refilling = False

    @property
    def whole(self) -> bool:
        """Whether Redis answers, and has all that this worker knows."""
        return self.up and self._owed_since is None and not self._refilling

    async def pull(self, keys: Iterable[str]) -> bool:
        """Take in those folders and all new offers. False if Redis could not be asked."""
        keys = list(keys)
        for start in range(0, len(keys) or 1, _KEY_PAGE):
            if not (self.up and await self._try_pull(keys[start : start + _KEY_PAGE])):
                return False
        return True

    async def push(self) -> None:
        """Tell Redis what has changed here. If that fails, the heartbeat does it later."""
        news, self._state.news = self._state.news, Changes([], [])
        assert news is not None
        since = self._engine.clock().timestamp() - 1
        if not (self.up and await self._try_push(*news)):
            self._owe(since)

    async def beat(self) -> None:
        """Find out whether Redis is there, and give it whatever it lacks."""
        if not self.up:
            await self._client.connection_pool.disconnect(inuse_connections=False)
            if not await self._call_push([], []):  # one that is full can answer, but not keep
                return
        if not await self._try_pull([]):
            return
        if not self.up:
            notices.info("Redis answers again.")
            self.up = True
        if (since := self._owed_since) is not None:
            self._owed_since, self._refilling = None, True
            if not await self._refill(since):
                self._owe(since)
            self._refilling = False

    async def forget_offers_before(self, day: date) -> None:
        """Drop offers for past check-ins, a page at a time."""
        await self._call(self._forget, day.toordinal(), _PAGE)

    async def close(self) -> None:
        await self._client.aclose()

    async def _refill(self, since: float) -> bool:
        for part in slices(self._state, since):
            changes = [
                Change(key, drawer, entries)
                for key, folder in part.folders
                for drawer, entries in enumerate(folder.drawers)
                if entries
            ]
            if not await self._try_push(part.offers, changes):
                return False
            await asyncio.sleep(0)
        return await self._call_push([], [])  # leaves a mark, even if there was nothing to say

    async def _try_pull(self, keys: list[str]) -> bool:
        while True:
            confirmed, asked = self._mark, self._offer_version
            reply = await self._call(self._pull, asked, _PAGE, *keys)
            if reply is None:
                return False
            mark, version, offers, drawers = reply
            self._check(mark, confirmed)
            if offers:
                self._state.add_offers([_unstamped(offer) for offer in offers if offer])
                self._offer_version = max(version, self._offer_version, key=float)
            now = self._engine.clock().timestamp()
            for name, drawer, entries in drawers:
                key = name.decode()
                self._state.store_of(key).merge(key, drawer, tuple(entries), now)
            if len(offers) < _PAGE:
                return True

    async def _try_push(self, offers: list[tuple[datetime, Offer]], changes: list[Change]) -> bool:
        for start in range(0, max(len(offers), len(changes)), _PAGE):
            page = slice(start, start + _PAGE)
            if not await self._call_push(offers[page], changes[page]):
                return False
        return True

    async def _call_push(self, offers: list[tuple[datetime, Offer]], changes: list[Change]) -> bool:
        confirmed = self._mark
        arguments: list[object] = [len(offers)]
        for at, offer in offers:
            arguments += _stamped(at, offer)
        for key, drawer, entries in changes:
            store = self._state.store_of(key)
            arguments += (key, drawer, store.caps[drawer], int(store.ttl), len(entries), *entries)
        mark = await self._call(self._push, *arguments)
        if mark is not None:
            self._check(mark - 1, confirmed)
            self._mark = max(self._mark, mark)
        return mark is not None

    async def _call(self, script: Any, *arguments: object) -> Any:
        try:
            return await _patiently(script(args=(*self._caller, *arguments)), self._timeout)
        except _FAILURES as error:
            self._fail(error)
            return None

    def _check(self, mark: int, confirmed: int) -> None:
        if mark < confirmed <= self._mark:
            notices.warning("Redis has lost data. Giving it what this worker knows.")
            self._mark = mark
            self._owe(0.0)

    def _owe(self, since: float) -> None:
        self._owed_since = since if self._owed_since is None else min(since, self._owed_since)

    def _fail(self, error: Exception) -> None:
        if self.up:
            cause = str(error) or "no answer in time"
            notices.warning(f"Redis is down ({cause}). Lists are degraded, and writes get 503.")
        self.up = False


def _stamped(at: datetime, offer: Offer) -> tuple[bytes, bytes, int]:
    """An offer replaces, in Redis, an earlier one that stated the same terms of the same thing."""
    stated = [field for field in Offer.__struct_fields__ if getattr(offer, field) is not None]
    field = msgspec.json.encode((offer.item_id, offer.supplier_id, offer.check_in, stated))
    value = b"%0*d" % (_TIME_DIGITS, microseconds(at)) + msgspec.json.encode(offer)
    return field, value, offer.check_in.toordinal() if offer.check_in else 0


def _unstamped(value: bytes) -> tuple[datetime, Offer]:
    start = value.index(b"{")  # an offer with no terms is dated long before 1970, in more digits
    return EPOCH + int(value[:start]) * MICROSECOND, _decode_offer(value[start:])
