"""The first thing that a request meets: the gate, and a short way to the routes that take a body.

These run on bare ASGI, since a framework's own work for a request would rival the ranking's.
Everything else goes on to Litestar.
"""

from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from typing import Any

import msgspec

from tripfit.errors import TripfitError
from tripfit.service.answers import Problem
from tripfit.service.engine import NoRecommender
from tripfit.service.gate import Gate, Refusal, require_size
from tripfit.service.log_writer import Unavailable
from tripfit.service.metrics import Tally

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Application = Callable[[Any, Any, Any], Awaitable[None]]

_JSON = (b"content-type", b"application/json")
_HEADERS = {
    401: [(b"www-authenticate", b'Basic realm="tripfit"')],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"1")],
}
#: An error quotes a misspelt field's name, which may be as long as the body.
_MAX_DETAIL = 500
_encode = msgspec.json.Encoder().encode


class Endpoint:
    """A route that takes a JSON body. Its handler's annotations are its schema."""

    def __init__(self, handler: Callable[[Any], Awaitable[Any]]) -> None:
        self.handler = handler
        self.body, self.answer = handler.__annotations__.values()
        self.decode = msgspec.json.Decoder(self.body).decode


class Front:
    """An ASGI application."""

    def __init__(
        self, gate: Gate, endpoints: Mapping[str, Endpoint], rest: Application, tally: Tally
    ) -> None:
        self._gate = gate
        self._endpoints = endpoints
        self._rest = rest
        self._tally = tally

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._rest(scope, receive, send)
        started = perf_counter()
        path, method = scope["path"], scope["method"]
        endpoint = self._endpoints.get(path)
        status = 500
        try:
            self._gate.admit(method, path, dict(scope["headers"]))
            if endpoint is None:
                status = await self._pass_on(scope, receive, send)
            elif method != "POST":
                raise Refusal(405, f"{path} takes POST.")
            else:
                answer = await endpoint.handler(_parse(endpoint, await _read(receive)))
                await _reply(send, status := 200, answer)
        except TripfitError as error:
            problem = problem_of(error)
            await _reply(send, status := problem.status_code, problem)
        finally:
            route = path if endpoint else scope.get("path_template", "other")
            self._tally.answered(route, status, perf_counter() - started)
        return None

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: dict[str, Any]) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._rest(scope, receive, note_status)
        return status


def problem_of(error: TripfitError) -> Problem:
    """An error as the caller sees it."""
    kinds: dict[type, int] = {Unavailable: 503, NoRecommender: 409}
    status = error.status if isinstance(error, Refusal) else kinds.get(type(error), 400)
    return Problem(status_code=status, detail=str(error)[:_MAX_DETAIL])


async def _read(receive: Receive) -> bytes:
    parts, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(400, "The connection closed before the body ended.")
        parts.append(part := message.get("body", b""))
        require_size(size := size + len(part))
        if not message.get("more_body"):
            return b"".join(parts)


def _parse(endpoint: Endpoint, body: bytes) -> Any:
    try:
        return endpoint.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"{error}.") from None


async def _reply(send: Send, status: int, answer: object) -> None:
    body = _encode(answer)
    headers = [_JSON, (b"content-length", b"%d" % len(body)), *_HEADERS.get(status, ())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
