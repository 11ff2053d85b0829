"""A client for vla-eval's model servers."""

import time
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from vlashift.agents.presets import mirror_image
from vlashift.agents.remote.codec import RemoteError, pack
from vlashift.agents.remote.connection import PolicyConnection, retry
from vlashift.core.actions import check_actions, grip_pose
from vlashift.core.policy import HAND_ABSOLUTE, Observation, map_images
from vlashift.core.replies import Reply, read_answer

PROTOCOL_VERSION = 1
IMAGE_NAMES = {"image": "agentview", "wrist_image": "wrist"}
"""vla-eval's names for the images, by the keys of our observation."""
SWITCHES = ("send_wrist_image", "send_state", "quat_no_antipodal", "absolute_action")
"""The parameters of vla-eval's LIBERO benchmark that the address may set. As there, they outrank the server's."""
SERVERS_THAT_USE_EVERY_IMAGE = ("StarVLAModelServer",)
"""These servers pass every image to their model, so they get the wrist image only if they ask for it.

The others get it by default: most pick the images that they need, and GR00T's takes a missing one for black.
"""

Message = tuple[str, dict[str, Any]]
"""A message's type and its payload."""


class VlaEvalPolicy:
    """Sends what vla-eval's LIBERO benchmark would send, and reads the answer as it would.

    Args:
        url: `vla-eval://HOST:PORT`, with an optional `?timeout=SECONDS` and any of the `SWITCHES`.
    """

    def __init__(self, url: str) -> None:
        self._connection = PolicyConnection(url, SWITCHES)
        self._sequence_number = 0
        hello = self._connection.wait_for_server(self._connect)
        defaults = {"send_wrist_image": hello.get("model_server") not in SERVERS_THAT_USE_EVERY_IMAGE}
        self._parameters = defaults | (hello.get("observation_params") or {}) | self._connection.switches
        self.control = HAND_ABSOLUTE if self._parameters.get("absolute_action") else None
        self.cameras = ("front", "wrist") if self._parameters.get("send_wrist_image") else ("front",)
        self.env_seed = self._parameters.get("env_seed")
        self._pending_seed: int | None = 0

    def reset(self, seed: int) -> None:
        """Start an episode. The server is told with the next observation."""
        self._pending_seed = seed

    def as_sent(self, obs: Observation) -> Observation:
        """Return what the server gets of an observation: mirrored images, the instruction and, if wanted, the state."""
        sent = map_images({key: obs[key] for key in (*IMAGE_NAMES, "instruction") if key in obs}, mirror_image)
        if self._parameters.get("send_state") and "state" in obs:
            keeps_angle = self._parameters.get("quat_no_antipodal")
            sent["state"] = obs["state"] if keeps_angle else _with_shortest_rotation(obs["state"])
        return sent

    def act(self, obs: Observation) -> Any:
        """Send an observation, and return the server's reply or actions."""
        answer = read_answer(self._request_action(self.as_sent(obs)))
        if isinstance(answer, Reply):
            return answer
        actions = check_actions(answer, None)
        # vla-eval closes the gripper at exactly 0, where robosuite would hold it.
        actions[actions[:, -1] == 0, -1] = 1
        return actions[0] if len(actions) == 1 else actions

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def _connect(self) -> dict[str, Any]:
        """Open the connection, shake hands, and return the server's hello."""
        self._connection.open()
        self._in_episode = False
        hello = {"harness_version": f"vlashift {version('vlashift')}", "protocol_version": PROTOCOL_VERSION}
        answer = self._exchange("hello", ("hello", hello))
        if answer.get("protocol_version") != PROTOCOL_VERSION:
            raise RemoteError(f"the server speaks protocol {answer.get('protocol_version')}, not {PROTOCOL_VERSION}")
        return answer

    def _request_action(self, obs: Observation) -> dict[str, Any]:
        """Send an observation, after starting the episode if it is the first, and return the response's payload."""
        images = {name: obs[key] for key, name in IMAGE_NAMES.items() if key in obs}
        payload = {"images": images, "task_description": obs["instruction"]}
        if "state" in obs:
            state = obs["state"]
            payload["states"] = state
            # X-VLA reads this one, whose orientation is that of the frame which its actions command.
            payload["controller_states"] = np.concatenate([grip_pose(state), state[6:]], dtype=np.float32)
        seed = self._pending_seed
        self._pending_seed = None
        if seed is None:
            # The server holds this episode's chunk, so a request cannot be repeated on another connection.
            return self._exchange("action", ("observation", payload))
        task = {"name": obs["instruction"], "seed": seed}
        return retry(partial(self._start_episode, task, payload))

    def _start_episode(self, task: dict[str, Any], first_observation: dict[str, Any]) -> dict[str, Any]:
        """End the last episode, start another, and return the response to its first observation."""
        if not self._connection.is_open:
            self._connect()
        messages: list[Message] = [("episode_end", {})] if self._in_episode else []
        messages += [("episode_start", {"task": task}), ("observation", first_observation)]
        self._in_episode = True
        return self._exchange("action", *messages)

    def _exchange(self, expected_type: str, *messages: Message) -> dict[str, Any]:
        """Send messages, and return the payload of the one response, which must answer the last of them."""
        response = self._connection.exchange(*[self._pack(message) for message in messages])
        response_type = str(response.get("type"))
        sequence_number = response.get("seq")
        payload = response.get("payload")
        answers_last = str(sequence_number) == str(self._sequence_number)
        if response_type == expected_type and answers_last and isinstance(payload, dict):
            return payload
        self._connection.close()
        if response_type == "error":
            problem = str(payload)
        else:
            problem = f"{response_type!r} {sequence_number} in answer to {self._sequence_number}"
        raise RemoteError(f"the server at {self._connection.address} sent no {expected_type}, but {problem:.500}")

    def _pack(self, message: Message) -> bytes:
        """Encode a message, under the next sequence number."""
        message_type, payload = message
        self._sequence_number += 1
        envelope = {"type": message_type, "payload": payload, "seq": self._sequence_number, "timestamp": time.time()}
        return pack(envelope, byte_keys=False)


def _with_shortest_rotation(state: np.ndarray) -> np.ndarray:
    """Return a state whose axis-angle has an angle of at most pi, as a quaternion with a positive real part has."""
    state = np.array(state)
    angle = np.linalg.norm(state[3:6])
    if angle > np.pi:
        state[3:6] *= 1 - 2 * np.pi / angle
    return state
