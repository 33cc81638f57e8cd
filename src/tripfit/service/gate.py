"""Who may ask, and how much they may send."""

import binascii
import hmac
from base64 import b64decode
from collections.abc import Iterable
from functools import lru_cache

from tripfit.errors import TripfitError
from tripfit.service.settings import TOKEN_VARIABLE, is_loopback

MAX_BODY_BYTES = 32 << 20
OPEN_PATH = "/healthz"


class Refusal(TripfitError):
    """A request that is turned away, with the status that says why."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Gate:
    """The checks that come before a request's body is read."""

    def __init__(self, token: str | None, allowed_hosts: Iterable[str]) -> None:
        self._token = token.encode() if token else None
        self._allowed_hosts = {host.lower() for host in allowed_hosts}

    def admit(self, method: str, path: str, headers: dict[bytes, bytes]) -> None:
        """Raise a ``Refusal`` unless the request may go on."""
        if path == OPEN_PATH:
            return
        host = headers.get(b"host", b"")
        if self._token is None:
            self._require_own_host(host)
        elif not hmac.compare_digest(_credential(headers.get(b"authorization", b"")), self._token):
            raise Refusal(401, f"Send the value of {TOKEN_VARIABLE} as `Authorization: Bearer …`.")
        if method == "POST":
            if (origin := headers.get(b"origin")) is not None:
                self._require_own_origin(origin, host)
            # No page can send this type to another origin without the browser asking first.
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != _JSON:
                raise Refusal(415, "Send the body as `Content-Type: application/json`.")
            require_size(int(headers.get(b"content-length", 0)))

    def _require_own_host(self, host: bytes) -> None:
        """A page can point its own name at 127.0.0.1, and so become "same origin". Not its Host."""
        name, loopback = _host_name(host)
        if not loopback and not {name, host.decode("latin-1").lower()} & self._allowed_hosts:
            raise Refusal(
                403,
                f"The Host header is not a loopback name. Set {TOKEN_VARIABLE}, or list the name "
                "in the setting allowed_hosts.",
            )

    def _require_own_origin(self, origin: bytes, host: bytes) -> None:
        authority = origin.partition(b"://")[2]
        own = {host.decode("latin-1").lower(), *self._allowed_hosts}
        if not authority or authority.decode("latin-1").lower() not in own:
            raise Refusal(403, "A page of another Origin may not post here. Call from your server.")


def require_size(body_bytes: int) -> None:
    if body_bytes > MAX_BODY_BYTES:
        raise Refusal(413, f"The body is over {MAX_BODY_BYTES >> 20} MB. Send it in parts.")


_JSON = b"application/json"


@lru_cache(maxsize=32)
def _host_name(host: bytes) -> tuple[str, bool]:
    """The Host header without its port, and whether that is loopback."""
    text = host.decode("latin-1").lower()
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    return name, is_loopback(name)


def _credential(authorization: bytes) -> bytes:
    """A bearer token, or the password of Basic authentication, for which a browser can ask."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return b64decode(value).partition(b":")[2]
        except binascii.Error:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""
