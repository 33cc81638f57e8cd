"""Requests that arrived in one turn of the event loop, and are answered together at its end.

None waits for another to arrive. But under load several are there at once, and then they share the
calls into the kernels, the write to the log, and warm processor caches.
"""

import asyncio
from collections.abc import Callable, Iterable
from time import perf_counter

from tripfit.service.endpoint import Endpoint
from tripfit.service.metrics import Tally

#: So many bytes of requests are answered without delay. More would gain nothing, and take memory.
ENOUGH_BYTES = 64 << 10

#: Sends a status and a body.
type Reply = Callable[[int, bytes], None]


class Backlog:
    """Endpoints take their turns in the order given."""

    def __init__(self, endpoints: Iterable[Endpoint], tally: Tally) -> None:
        self._waiting: dict[Endpoint, list[tuple[bytes, float, Reply]]] = {
            endpoint: [] for endpoint in endpoints
        }
        self._bytes = 0
        self._is_due = False
        self._tally = tally

    def add(self, endpoint: Endpoint, body: bytes, started: float, reply: Reply) -> None:
        """``started`` is when the request began, by ``perf_counter``."""
        self._waiting[endpoint].append((body, started, reply))
        self._bytes += len(body)
        if self._bytes >= ENOUGH_BYTES:
            self.clear()
        elif not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self.clear)

    def clear(self) -> None:
        """Answer all that wait."""
        self._bytes, self._is_due = 0, False
        for endpoint, requests in self._waiting.items():
            if requests:
                self._waiting[endpoint] = []
                replies = endpoint.replies([body for body, _, _ in requests])
                for (_, started, reply), (status, body) in zip(requests, replies, strict=True):
                    reply(status, body)
                    self._tally.answered(endpoint.path, status, perf_counter() - started)
