"""Answers the requests of a server's clients."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.sync.server import ServerConnection

from vlashift.agents.calls import DEFAULT_TIMEOUT, check_timeout
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.loading import check_control, load_policy
from vlashift.agents.names import checkpoints_of, file_digest, policy_name
from vlashift.agents.presets import mirror_image
from vlashift.agents.remote.codec import MAX_MESSAGE_BYTES, RemoteError, pack, unpack
from vlashift.agents.serving.robot_frame import RobotFrame
from vlashift.agents.serving.turns import Turns
from vlashift.core.actions import check_actions, hold_still_action
from vlashift.core.errors import UsageError, check_choice, check_integer, describe_error
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, Observation, map_images
from vlashift.core.replies import Clarify, Reply, verdict_of

log = logging.getLogger(__name__)


class PolicyService:
    """One model, which answers one request at a time. Each client has a copy of the policy for its own state.

    Args:
        policy: The policy, in any form that `load_policy` takes.
        python: The policy's own interpreter, if it has one.
        unmirror: Whether the clients' images are mirrored, as those of openpi's LIBERO script are.
        frame: The robot's frame in the policy's, if the two differ.
        timeout: The seconds that the policy may take to answer, or None for the default.
        control: The control that the policy's actions are for, if it does not say so itself.
    """

    def __init__(
        self,
        policy: Any,
        python: str | None,
        unmirror: bool,
        frame: Sequence[float] | None,
        timeout: float | None,
        control: str | None,
    ) -> None:
        self._robot_frame = None if frame is None else RobotFrame(frame)
        self._unmirror = unmirror
        self._policy = load_policy(policy, python, check_timeout(timeout) or DEFAULT_TIMEOUT)
        if self._policy.bind:
            raise UsageError(f"{policy_name(policy)} reads the simulator, which a server does not have")
        control = control or self._policy.defaults.control
        self._control = check_choice("control", control or HAND_MOTION, ACTION_SIZES)
        check_control(self._control, policy, self._policy)
        self._policy.use_control(self._control)
        self._turns = Turns()
        self._metadata = asdict(self._policy.defaults) | {
            "policy": policy_name(policy),
            "control": control and self._control,
            "privileged": self._policy.privileged,
            "sources": self._policy.sources | {path: file_digest(path) for path in checkpoints_of(policy)},
            "max_message_bytes": MAX_MESSAGE_BYTES,
        }
        if unmirror:
            self._metadata["preset"] = "openpi"

    def serve_client(self, connection: ServerConnection) -> None:
        """Send the metadata, and then answer requests until the client leaves or one of them fails."""
        with suppress(ConnectionClosed):
            connection.send(pack({"vlashift": self._metadata}))
            policy = None
            # The address cannot be asked for once the client has gone.
            client = connection.remote_address[0]
            for message in connection:
                try:
                    request = unpack(message)
                    obs = _read_observation(request)
                    with self._turns.take(lambda: connection.protocol.state is State.OPEN):
                        if policy is None or "reset" in request:
                            policy = policy or self._policy.copy()
                            policy.reset(check_integer("reset", request.get("reset", 0), 0, 2**63))
                        response = self._respond(policy, obs)
                except Exception as error:
                    log.warning("%s: %s", client, describe_error(error))
                    connection.send(describe_error(error))
                    connection.close(CloseCode.INTERNAL_ERROR, "see the message before this")
                    return
                connection.send(pack(response))

    def _respond(self, policy: LoadedPolicy, obs: Observation) -> dict[str, Any]:
        """Query a client's copy of the policy, and return the message to send back."""
        seen = map_images(obs, mirror_image) if self._unmirror else obs
        if self._robot_frame:
            seen = self._robot_frame.observation_for_policy(seen)
        answer = policy.act(seen)
        if isinstance(answer, Reply):
            return {
                "verdict": verdict_of(answer),
                "reply": answer.text,
                "suggestion": answer.suggestion if isinstance(answer, Clarify) else "",
                # A client that knows nothing of replies holds still.
                "actions": hold_still_action(self._control, obs),
            }
        if self._robot_frame:
            actions = self._robot_frame.actions_for_robot(answer, self._control)
        else:
            actions = check_actions(answer, None, self._control)
        # A client runs all the actions that it gets.
        return {"actions": actions[: policy.defaults.actions_per_query]}


def _read_observation(request: dict[Any, Any]) -> Observation:
    """Turn an openpi request into one of our observations, and check its prompt and images."""
    if not isinstance(request.get("prompt"), str):
        raise RemoteError(f"a request needs text under 'prompt'; this one has {list(request)!r:.200}")
    obs = {"instruction": request["prompt"]}
    for key, value in request.items():
        if isinstance(key, str) and key.startswith("observation/"):
            array = np.asarray(value)
            if key.endswith("image") and (array.dtype != np.uint8 or array.shape[2:] != (3,)):
                raise RemoteError(f"{key} must be uint8 of shape (H, W, 3), not {array.dtype} of shape {array.shape}")
            obs[key.removeprefix("observation/")] = array
    return obs
