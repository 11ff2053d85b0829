"""A policy behind the openpi protocol."""

import hmac
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from vlashift.agents.loading import load_policy, twin_of
from vlashift.agents.names import policy_name
from vlashift.agents.portable.objects import DEFAULTS
from vlashift.agents.presets import mirror_image
from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, pack, unpack
from vlashift.agents.remote.connection import DEFAULT_PORT
from vlashift.agents.robot_frame import RobotFrame
from vlashift.core.actions import check_actions, hold_still_action
from vlashift.core.errors import UsageError, check_integer, describe_error
from vlashift.core.policy import HAND_MOTION, IMAGE_KEYS, Observation, Policy, change_images
from vlashift.core.replies import Reply, read_answer, verdict_of

log = logging.getLogger(__name__)


def make_server(
    policy: Any,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    key: str | None = None,
    unmirror: bool = False,
    frame: Sequence[float] | None = None,
    python: str | None = None,
) -> Server:
    """Call `serve_forever()` on the result. `unmirror` is for clients that turn images as openpi's scripts do."""
    robot = None if frame is None else RobotFrame(frame)
    loaded, busy = load_policy(policy, python), threading.Lock()
    if hasattr(loaded, "bind"):
        raise UsageError(f"{policy_name(policy)} reads the simulator, which a server does not have")
    cameras = list(getattr(loaded, "cameras", IMAGE_KEYS))
    preset = "openpi" if unmirror else getattr(loaded, "preset", None)
    about = {name: getattr(loaded, name, None) for name in DEFAULTS}
    about |= {"policy": policy_name(policy), "cameras": cameras, "preset": preset}
    about |= {"privileged": bool(getattr(loaded, "privileged", False)), "max_message_bytes": MAX_MESSAGE_BYTES}

    def admit(connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = "".join(request.headers.get_all("Authorization"))
        if key and not hmac.compare_digest(given.encode(errors="replace"), f"Api-Key {key}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "send the header 'Authorization: Api-Key KEY'\n")
        return None

    def talk(connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            connection.send(pack({"vlashift": about}))
            twin = None
            for message in connection:
                try:
                    request = unpack(message)
                    obs = _observation(request)
                    with busy:
                        if twin is None or "reset" in request:
                            twin = twin or twin_of(loaded)
                            twin.reset(check_integer("reset", request.get("reset", 0), 0, 2**63))
                        reply = _reply(twin, change_images(obs, mirror_image) if unmirror else obs, robot)
                except Exception as error:
                    log.warning("%s: %s", connection.remote_address[0], describe_error(error))
                    connection.send(describe_error(error))
                    connection.close(CloseCode.INTERNAL_ERROR, "see the message before this")
                    return
                connection.send(pack(reply))

    try:
        return serve(
            talk, host, check_integer("port", port, 0, 65535), process_request=admit, max_size=MAX_MESSAGE_BYTES,
            max_queue=2, compression=None, ping_interval=None,
        )  # fmt: skip
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def _observation(request: dict[Any, Any]) -> Observation:
    if not isinstance(request.get("prompt"), str):
        raise RemoteError(f"a request needs text under 'prompt'; this one has {list(request)!r:.200}")
    obs = {"instruction": request["prompt"]}
    for key, value in request.items():
        if isinstance(key, str) and (name := key.removeprefix("observation/")) != key:
            obs[name] = array = np.asarray(value)
            if name.endswith("image") and (array.dtype != np.uint8 or array.shape[2:] != (3,)):
                raise RemoteError(f"{key} must be uint8 of shape (H, W, 3), not {array.dtype} of shape {array.shape}")
    return obs


def _reply(policy: Policy, obs: Observation, robot: RobotFrame | None) -> dict[str, Any]:
    answer = read_answer(policy.act(robot.observation_for_policy(obs) if robot else obs))
    control = getattr(policy, "control", HAND_MOTION)
    if not isinstance(answer, Reply):
        actions = robot.actions_for_robot(answer) if robot else check_actions(answer, None, control)
        # A client runs all that it gets.
        return {"actions": actions[: getattr(policy, "actions_per_query", None)]}
    # A client that knows nothing of replies holds still.
    words = {"verdict": verdict_of(answer), "reply": answer.text, "suggestion": getattr(answer, "suggestion", "")}
    return words | {"actions": hold_still_action(control)}
