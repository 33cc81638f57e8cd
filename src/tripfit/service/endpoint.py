"""A route that takes a JSON body, and how its answers and errors look on the wire."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

import msgspec

from tripfit.errors import TripfitError
from tripfit.service.answers import Problem
from tripfit.service.bulk import outcomes, report_fault
from tripfit.service.engine import NoRecommender
from tripfit.service.gate import Refusal
from tripfit.service.log_writer import Unavailable

_JSON = (b"content-type", b"application/json")
_HEADERS = {
    401: [(b"www-authenticate", b'Basic realm="tripfit"')],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"1")],
}
#: An error quotes a misspelt field's name, which may be as long as the body.
_MAX_DETAIL = 500

encode = msgspec.json.Encoder().encode

type Handler = Callable[[Any], Awaitable[Any]]
#: Yields the answer to each of several requests, once that request has taken effect.
type BulkHandler = Callable[[list[Any]], Iterable[Any]]


class Endpoint:
    """Its handler's annotations are its schema.

    ``in_bulk`` does the same work as the handler, where that has nothing to wait for.
    """

    def __init__(self, path: str, handler: Handler, in_bulk: BulkHandler | None = None) -> None:
        self.path = path
        self.handler = handler
        self.in_bulk = in_bulk
        self.body, self.answer = handler.__annotations__.values()
        self._decode = msgspec.json.Decoder(self.body).decode

    def parse(self, body: bytes) -> Any:
        try:
            return self._decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refusal(400, f"{error}.") from None

    def replies(self, bodies: list[bytes]) -> Iterator[tuple[int, bytes]]:
        """The status and body of each request's reply."""
        for outcome in outcomes(self._answers, bodies):
            if isinstance(outcome, Exception):
                yield (problem := problem_of(outcome)).status_code, encode(problem)
            else:
                yield 200, outcome

    def _answers(self, bodies: list[bytes]) -> Iterable[bytes]:
        assert self.in_bulk is not None, "only such an endpoint is offered as a shortcut"
        return map(encode, self.in_bulk(list(map(self.parse, bodies))))


def headers_of(status: int) -> list[tuple[bytes, bytes]]:
    """Those of a reply, but for its length."""
    return [_JSON, *_HEADERS.get(status, ())]


def problem_of(error: Exception) -> Problem:
    """An error as the caller sees it. The service's own fault goes to the server's error log."""
    if not isinstance(error, TripfitError):
        report_fault(error)
        return Problem(status_code=500, detail="Internal Server Error")
    kinds: dict[type, int] = {Unavailable: 503, NoRecommender: 409}
    status = error.status if isinstance(error, Refusal) else kinds.get(type(error), 400)
    return Problem(status_code=status, detail=str(error)[:_MAX_DETAIL])
