"""Doing the work of several requests at once, while each keeps its own answer or error."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator

#: So many items, events or offers are taken at once. More would gain nothing, and take memory.
ENOUGH_ROWS = 2_000


def outcomes[Asked, Answered](
    in_bulk: Callable[[list[Asked]], Iterable[Answered]], requests: list[Asked]
) -> Iterator[Answered | Exception]:
    """Each request's answer, or its error. None suffers for another's fault.

    ``in_bulk`` yields an answer once its request has taken effect, so those not yet answered can
    be tried again, one by one.
    """
    done = 0
    try:
        for answer in in_bulk(requests):
            yield answer
            done += 1
    except Exception as error:
        if done == len(requests):  # too late to tell a caller
            report_fault(error)
        elif len(requests) == 1:
            yield error
        else:
            for request in requests[done:]:
                yield from outcomes(in_bulk, [request])


def in_turn[Asked, Answered](
    handler: Callable[[Asked], Answered], requests: list[Asked]
) -> Iterator[Answered]:
    """Handle all before answering any. Sending in between would empty the processor's caches."""
    answers: list[Answered] = []
    try:
        answers.extend(map(handler, requests))
    finally:
        yield from answers  # those before an error stand


def report_fault(error: Exception) -> None:
    """Write the service's own fault to the server's error log."""
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)


class Gathering[Asked, Answered]:
    """Hands ``work`` the requests of one turn of the event loop. It never waits for more."""

    def __init__(
        self, work: Callable[[list[Asked]], Awaitable[list[Answered | Exception]]]
    ) -> None:
        self._work = work
        self._requests: list[Asked] = []
        self._rows = 0
        #: The task that will take ``_requests``, until it begins.
        self._task: asyncio.Task[list[Answered | Exception]] | None = None

    async def join(self, request: Asked, rows: int) -> Answered:
        """The answer to a request that has so many items, events or offers."""
        if self._task is None or self._rows >= ENOUGH_ROWS:
            self._requests, self._rows = [], 0
            self._task = asyncio.create_task(self._begin(self._requests))
        place = len(self._requests)
        self._requests.append(request)
        self._rows += rows
        if isinstance(outcome := (await self._task)[place], Exception):
            raise outcome
        return outcome

    async def _begin(self, requests: list[Asked]) -> list[Answered | Exception]:
        if requests is self._requests:
            self._task, self._requests = None, []
        return await self._work(requests)
