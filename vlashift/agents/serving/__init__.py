"""Puts a policy behind the openpi protocol."""

import hmac
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES
from vlashift.agents.remote.connection import DEFAULT_PORT
from vlashift.core.errors import UsageError, check_integer

DEFAULT_HOST = "127.0.0.1"


def make_server(
    policy: Any,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    key: str | None = None,
    unmirror: bool = False,
    frame: Sequence[float] | None = None,
    python: str | None = None,
    timeout: float | None = None,
    control: str | None = None,
) -> Server:
    """Load a policy, and open a port for it. Call `serve_forever()` on the result.

    Args:
        policy: The policy, in any form that `eval` takes, except one that reads the simulator.
        host: The address to listen on.
        port: The port to listen on. With 0, a free one is chosen.
        key: The API key that clients must send. The command's default is $VLASHIFT_API_KEY.
        unmirror: Turn images back, for clients that turn them as openpi's LIBERO script does.
        frame: The robot's frame in the policy's, in metres and degrees.
        python: Run the policy in this interpreter, which needs only NumPy.
        timeout: The longest that the policy may take to answer, in seconds, after which that client gets an error. The
            default is 600, which allows for a first compilation, and inf sets no limit.
        control: hand, hand-absolute, joint-position or joint-velocity. The default is the policy's `control`, or hand.
    """
    # This is imported late, so that the command line can read the options above quickly.
    from vlashift.agents.serving.service import PolicyService

    service = PolicyService(policy, python, unmirror, frame, timeout, control)
    try:
        return serve(
            service.serve_client,
            host,
            check_integer("port", port, 0, 65535),
            process_request=partial(_screen_request, key),
            max_size=MAX_MESSAGE_BYTES,
            max_queue=2,
            compression=None,
            ping_interval=None,
        )
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def _screen_request(key: str | None, connection: ServerConnection, request: Request) -> Response | None:
    """Answer a health check, or turn away a client that lacks the key. None lets the client in."""
    if request.path == "/healthz":
        return connection.respond(HTTPStatus.OK, "OK\n")
    given = "".join(request.headers.get_all("Authorization"))
    if key and not hmac.compare_digest(given.encode(errors="replace"), f"Api-Key {key}".encode()):
        return connection.respond(HTTPStatus.UNAUTHORIZED, "send the header 'Authorization: Api-Key KEY'\n")
    return None
