"""A client's connection to a policy server, with time-outs and bounded retries."""

import math
import os
import time
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, unpack
from vlashift.core.errors import UsageError, check_choice

KEY_VARIABLE = "VLASHIFT_API_KEY"
DEFAULT_PORT = 8000
DEFAULT_TIMEOUT = 60.0
PAUSES = (0.5, 1.0, 2.0)
"""Seconds before each further attempt."""
POLLING_PAUSE = 0.5


class ConnectionLost(RemoteError):
    """The connection ended, or could not be made. Another attempt may work."""


def retry(attempt: Callable[[], Any]) -> Any:
    for pause in PAUSES:
        try:
            return attempt()
        except ConnectionLost:
            time.sleep(pause)
    return attempt()


class PolicyConnection:
    """`url` is `SCHEME://HOST:PORT`, with an optional `?timeout=SECONDS` and any of the protocol's own `switches`."""

    def __init__(self, url: str, switches: Collection[str] = ()) -> None:
        try:
            parts = urlsplit(url)
            options, port = dict(parse_qsl(parts.query)), parts.port or DEFAULT_PORT
            self._timeout = float(options.pop("timeout", DEFAULT_TIMEOUT))
            self.switches = {
                name: check_choice(name, options.pop(name), ("true", "false")) == "true"
                for name in switches
                if name in options
            }
            if options or parts.username or parts.path.strip("/") or not 0 < self._timeout < math.inf:
                raise ValueError
            host = parts.hostname or ""
            if not host:
                raise ValueError
        except ValueError:
            form = "SCHEME://HOST:PORT[?timeout=SECONDS]" + "".join(f"[&{name}=true|false]" for name in switches)
            raise UsageError(f"{url!r} is no server's address; write {form}") from None
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._socket: ClientConnection | None = None
        self._closing = ExitStack()

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    def wait_for(self, greet: Callable[[], Any]) -> Any:
        """Make the first contact. A server listens only once its model has loaded, so try until the time-out."""
        deadline = time.monotonic() + self._timeout
        with suppress(ConnectionLost):
            return greet()
        warnings.warn(f"no policy server at {self.address} yet; waiting up to {self._timeout:g} s", stacklevel=2)
        while True:
            time.sleep(POLLING_PAUSE)
            try:
                return greet()
            except ConnectionLost as error:
                if time.monotonic() > deadline:
                    raise ConnectionLost(
                        f"{error}; if it is still loading, wait longer with ?timeout=SECONDS"
                    ) from None

    def open(self) -> None:
        self.close()
        key = os.environ.get(KEY_VARIABLE)
        try:
            # No pings: a server that is busy with its model cannot answer them.
            opening = connect(
                f"ws://{self.address}", additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None, proxy=None, max_size=MAX_MESSAGE_BYTES, ping_interval=None,
                open_timeout=self._timeout, close_timeout=1,
            )  # fmt: skip
            self._socket = self._closing.enter_context(opening)
        except TimeoutError:
            raise self._silent() from None
        except InvalidStatus as error:
            raise RemoteError(f"{self.address}: {error}; if it needs a key, set {KEY_VARIABLE}") from None
        except (OSError, WebSocketException) as error:
            raise ConnectionLost(f"cannot reach a policy server at {self.address}: {error}") from None

    def exchange(self, *frames: bytes) -> dict[Any, Any]:
        """Send any number of frames, then read one. After a fault the connection is out of step, and is closed."""
        assert self._socket is not None
        try:
            for frame in frames:
                self._socket.send(frame)
            reply = self._socket.recv(self._timeout)
            if isinstance(reply, str):
                raise RemoteError(f"the server at {self.address} reports: {' '.join(reply.split())[-500:]}")
            return unpack(reply)
        except (OSError, ConnectionClosed, RemoteError) as error:
            self.close()
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, TimeoutError):
            return self._silent()
        for close in (error.sent, error.rcvd) if isinstance(error, ConnectionClosed) else ():
            if close and close.code == CloseCode.MESSAGE_TOO_BIG:
                return RemoteError(f"a message to or from {self.address} is too big: {close.reason}")
        return (
            error
            if isinstance(error, RemoteError)
            else ConnectionLost(f"the server at {self.address} went away: {error}")
        )

    def _silent(self) -> RemoteError:
        return RemoteError(f"no answer from {self.address} in {self._timeout:g} s; allow more with ?timeout=SECONDS")

    def close(self) -> None:
        self._closing.close()
        self._socket = None
