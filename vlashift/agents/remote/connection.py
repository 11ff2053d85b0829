"""A client's connection to a policy server, with time-outs and bounded retries."""

import math
import os
import socket
import struct
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from vlashift.agents.calls import DEFAULT_TIMEOUT, LONGEST_TIMEOUT
from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, unpack
from vlashift.core.errors import UsageError, check_choice

API_KEY_VARIABLE = "VLASHIFT_API_KEY"
"""The environment variable that holds the API key."""
DEFAULT_PORT = 8000
START_TIMEOUT = 60.0
"""How long a client waits for a server to start, in seconds."""
RETRY_DELAYS = (0.5, 1.0, 2.0)
"""The wait before each further attempt after a connection is lost, in seconds."""
POLL_INTERVAL = 0.5
"""The wait between attempts to reach a server that is still starting, in seconds."""

_answer_timeout = ContextVar("answer_timeout", default=DEFAULT_TIMEOUT)


class ConnectionLost(RemoteError):
    """The connection ended, or could not be made. Another attempt may work."""


@contextmanager
def answer_timeout(seconds: float) -> Iterator[None]:
    """Set how long the connections that are made in the block wait for an answer, unless their address says."""
    token = _answer_timeout.set(seconds)
    try:
        yield
    finally:
        _answer_timeout.reset(token)


def retry(attempt: Callable[[], Any]) -> Any:
    """Return the result of `attempt`. If it raises `ConnectionLost`, call it again after each of `RETRY_DELAYS`."""
    for delay in RETRY_DELAYS:
        try:
            return attempt()
        except ConnectionLost:
            time.sleep(delay)
    return attempt()


def _parse_url(url: str, switch_names: Collection[str]) -> tuple[str, float | None, dict[str, bool]]:
    """Return `HOST:PORT`, the time-out and the switches that a URL sets. Raise `ValueError` if it is malformed."""
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    port = parts.port or DEFAULT_PORT
    timeout = float(options.pop("timeout")) if "timeout" in options else None
    switches = {
        name: check_choice(name, options.pop(name), ("true", "false")) == "true"
        for name in switch_names
        if name in options
    }
    host = parts.hostname
    has_other_parts = options or parts.username or parts.path.strip("/")
    if not host or has_other_parts or (timeout is not None and not 0 < timeout < math.inf):
        raise ValueError(url)
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return address, timeout, switches


class PolicyConnection:
    """A websocket to a policy server. It starts closed.

    Args:
        url: `SCHEME://HOST:PORT`, with an optional `?timeout=SECONDS` and any switches, as `&NAME=true|false`.
        switch_names: The switches that the protocol has.

    Attributes:
        address: The server's `HOST:PORT`.
        switches: The switches that the URL sets.
    """

    def __init__(self, url: str, switch_names: Collection[str] = ()) -> None:
        try:
            self.address, timeout, self.switches = _parse_url(url, switch_names)
        except ValueError:
            form = "SCHEME://HOST:PORT[?timeout=SECONDS]" + "".join(f"[&{name}=true|false]" for name in switch_names)
            raise UsageError(f"{url!r} is no server's address; write {form}") from None
        self._timeout_option = "?timeout=SECONDS" if timeout else "--timeout or ?timeout=SECONDS"
        self._start_timeout = timeout or START_TIMEOUT
        self._answer_timeout = min(timeout or _answer_timeout.get(), LONGEST_TIMEOUT)
        # The first greeting needs no model, so it gets the shorter of the two.
        self._timeout = min(self._start_timeout, self._answer_timeout)
        self._socket: ClientConnection | None = None
        self._exit_stack = ExitStack()

    @property
    def is_open(self) -> bool:
        """Whether the connection was opened, and has neither failed nor been closed since."""
        return self._socket is not None

    def wait_for_server(self, handshake: Callable[[], Any]) -> Any:
        """Make the first contact. A server listens only once its model has loaded, so try until the time-out.

        Args:
            handshake: Opens this connection and greets the server.

        Returns:
            What `handshake` returned.
        """
        greeting = self._greet_when_up(handshake)
        self._timeout = self._answer_timeout
        return greeting

    def _greet_when_up(self, handshake: Callable[[], Any]) -> Any:
        """Return what the handshake returns, once the server listens."""
        deadline = time.monotonic() + self._start_timeout
        with suppress(ConnectionLost):
            return handshake()
        warnings.warn(f"no policy server at {self.address} yet; waiting up to {self._start_timeout:g} s", stacklevel=2)
        while True:
            time.sleep(POLL_INTERVAL)
            try:
                return handshake()
            except ConnectionLost as error:
                if time.monotonic() > deadline:
                    raise ConnectionLost(
                        f"{error}; if it is still loading, wait longer with ?timeout=SECONDS"
                    ) from None

    def open(self) -> None:
        """Connect afresh, with the API key from the environment if there is one."""
        self.close()
        key = os.environ.get(API_KEY_VARIABLE)
        try:
            websocket = connect(
                f"ws://{self.address}",
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                proxy=None,
                max_size=MAX_MESSAGE_BYTES,
                # A server that is busy with its model cannot answer pings.
                ping_interval=None,
                open_timeout=self._timeout,
                close_timeout=1,
            )
            self._socket = self._exit_stack.enter_context(websocket)
            # A server that has stopped reading would otherwise hold a large message for ever.
            limit = struct.pack("ll", math.ceil(self._answer_timeout), 0)
            websocket.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        except TimeoutError:
            raise self._timeout_error() from None
        except InvalidStatus as error:
            raise RemoteError(f"{self.address}: {error}; if it needs a key, set {API_KEY_VARIABLE}") from None
        except (OSError, WebSocketException) as error:
            raise ConnectionLost(f"cannot reach a policy server at {self.address}: {error}") from None

    def exchange(self, *frames: bytes) -> dict[Any, Any]:
        """Send any number of frames, and return the next message from the server, decoded.

        Raises:
            RemoteError: If the exchange fails. The connection is then out of step, and is closed.
        """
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
            raise self._explain(error) from None

    def close(self) -> None:
        """Close the connection, if it is open."""
        self._exit_stack.close()
        self._socket = None

    def _explain(self, error: Exception) -> RemoteError:
        """Return the error that tells the user why an exchange failed."""
        if isinstance(error, RemoteError):
            return error
        if isinstance(error, TimeoutError):
            return self._timeout_error()
        if isinstance(error, ConnectionClosed):
            for close_frame in (error.sent, error.rcvd):
                if close_frame and close_frame.code == CloseCode.MESSAGE_TOO_BIG:
                    return RemoteError(f"a message to or from {self.address} is too big: {close_frame.reason}")
        return ConnectionLost(f"the server at {self.address} went away: {error}")

    def _timeout_error(self) -> RemoteError:
        """Make the error for a server that did not answer in time."""
        return RemoteError(
            f"no answer from {self.address} in {self._timeout:g} s; allow more with {self._timeout_option}"
        )
