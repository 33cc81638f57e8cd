"""The first thing that a request meets: the gate, and a short way to the routes that take a body.

These run on bare ASGI, or straight from ``connection``, since a framework's own work for a request
would outweigh the ranking's. Everything else goes on to Litestar.
"""

from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import Any

from tripfit.errors import TripfitError
from tripfit.service.backlog import Backlog
from tripfit.service.endpoint import Endpoint, encode, headers_of, problem_of
from tripfit.service.gate import Gate, Refusal, require_size
from tripfit.service.metrics import Tally

type Scope = dict[str, Any]
type Receive = Callable[[], Awaitable[Any]]
type Send = Callable[[Any], Awaitable[None]]
type Application = Callable[[Any, Any, Any], Awaitable[None]]


class Front:
    """An ASGI application."""

    def __init__(
        self, gate: Gate, endpoints: Sequence[Endpoint], rest: Application, tally: Tally
    ) -> None:
        self._gate = gate
        self._endpoints = {endpoint.path: endpoint for endpoint in endpoints}
        self._shortcuts = {path.encode(): it for path, it in self._endpoints.items() if it.in_bulk}
        self.backlog = Backlog(self._shortcuts.values(), tally)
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
                answer = await endpoint.handler(endpoint.parse(await _read(receive)))
                await _reply(send, status := 200, answer)
        except TripfitError as error:
            problem = problem_of(error)
            await _reply(send, status := problem.status_code, problem)
        finally:
            route = path if endpoint else scope.get("path_template", "other")
            self._tally.answered(route, status, perf_counter() - started)
        return None

    def shortcut(self, url: bytes, headers: dict[bytes, bytes]) -> Endpoint | None:
        """Where in the backlog a POST belongs, if it is let in and its size is known."""
        endpoint = self._shortcuts.get(url)
        if endpoint is None or b"content-length" not in headers:
            return None
        try:
            self._gate.admit("POST", endpoint.path, headers)
        except Refusal:
            return None
        return endpoint

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: dict[str, Any]) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._rest(scope, receive, note_status)
        return status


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


async def _reply(send: Send, status: int, answer: object) -> None:
    body = encode(answer)
    headers = [*headers_of(status), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
