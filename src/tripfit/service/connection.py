"""One HTTP connection, which takes an ordinary POST from the parser straight to the backlog.

A task, an ASGI exchange and a fresh timer for each request would cost as much as ranking the list.
Whatever is out of the ordinary, or must wait for something, is left to uvicorn.
"""

from asyncio import TimerHandle
from collections.abc import Iterable
from time import perf_counter

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tripfit.service.endpoint import Endpoint, headers_of
from tripfit.service.front import Front


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, with a shortcut into the ``Front`` that is its application."""

    app: Front
    #: Set while the body of a request that takes the shortcut is arriving.
    _endpoint: Endpoint | None = None
    _is_in_backlog = False
    _idle_watch: TimerHandle | None = None
    #: The server's own headers, which change each second, and the start of a 200 that has them.
    _success: tuple[object, bytes] = (None, b"")

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as stop:
                data = self._without_upgrade(bytes(data[stop.args[0] :]))
            except HttpParserError:
                if self._is_in_backlog:
                    self.app.backlog.clear()
                return self.send_400_response("Invalid HTTP request received.")
            else:
                break
        return None

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if self._is_in_backlog:  # replies must leave in the order of their requests
            self.app.backlog.clear()
        self._last_active = perf_counter()
        self._body: list[bytes] = []
        if self._is_ordinary(headers := dict(self.headers)):
            self._endpoint = self.app.shortcut(self.url, headers)
        if self._endpoint is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._endpoint is None:
            super().on_body(body)
        else:
            self._body.append(body)

    def on_message_complete(self) -> None:
        if (endpoint := self._endpoint) is not None:
            body = b"".join(self._body)
            self._body.clear()
            self._endpoint, self._is_in_backlog = None, True
            self.app.backlog.add(endpoint, body, self._last_active, self._reply)
        elif not self.parser.should_upgrade():
            super().on_message_complete()

    def shutdown(self) -> None:
        """Finish the request in hand. One that is half received becomes uvicorn's."""
        if self._is_in_backlog:
            self.app.backlog.clear()
        if self._endpoint is not None:
            self._endpoint = None
            super().on_headers_complete()
            super().on_body(b"".join(self._body))
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._idle_watch is not None:
            self._idle_watch.cancel()
        super().connection_lost(exc)

    def _without_upgrade(self, rest: bytes) -> bytes:
        """The request once more, for a fresh parser, less its offer of another protocol.

        Java's client offers HTTP/2 by default, and the parser takes the body for the start of that.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self.shutdown()
            return b""
        self.parser = HttpRequestParser(self)
        headers = _lines(header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, headers, rest)

    def _is_ordinary(self, headers: dict[bytes, bytes]) -> bool:
        """Whether this is a POST whose reply can simply be written, with no more said."""
        parser = self.parser
        return (
            parser.get_method() == b"POST"
            and parser.should_keep_alive()
            and parser.get_http_version() == "1.1"
            # uvicorn refuses a request that has no Host, or several.
            and b"host" in headers
            and len(headers) == len(self.headers)
            and not (self.expect_100_continue or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
        )

    def _reply(self, status: int, body: bytes) -> None:
        self._is_in_backlog, self._last_active = False, perf_counter()
        if not self.transport.is_closing():
            self.transport.write(b"%b%d\r\n\r\n%b" % (self._head(status), len(body), body))
            if self._idle_watch is None:
                self._close_when_idle()

    def _head(self, status: int) -> bytes:
        """A reply up to the value of its Content-Length."""
        common = self.server_state.default_headers
        if status == 200 and self._success[0] is common:
            return self._success[1]
        head = STATUS_LINE[status] + _lines([*common, *headers_of(status)]) + b"content-length: "
        if status == 200:
            self._success = common, head
        return head

    def _close_when_idle(self) -> None:
        """One timer serves many requests: on waking, it sees how long ago the last one was."""
        if (left := self._last_active + self.timeout_keep_alive - perf_counter()) > 0:
            self._idle_watch = self.loop.call_later(left, self._close_when_idle)
        else:
            self.shutdown()


def _lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers)
