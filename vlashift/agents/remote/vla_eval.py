"""A client for vla-eval's model servers."""

import time
from importlib.metadata import version
from typing import Any

import numpy as np

from vlashift.agents.presets import mirror_image
from vlashift.agents.remote.codec import RemoteError, pack
from vlashift.agents.remote.connection import PolicyConnection, retry
from vlashift.core.actions import check_actions
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation, change_images
from vlashift.core.replies import Reply, read_answer

PROTOCOL_VERSION = 1
IMAGE_NAMES = {"image": "agentview", "wrist_image": "wrist"}
SWITCHES = ("send_wrist_image", "send_state", "quat_no_antipodal")
"""The parameters of vla-eval's LIBERO benchmark that the address may set. As there, they outrank the server's."""
USE_EVERY_IMAGE = ("StarVLAModelServer",)
"""Most servers pick the images that they need, and GR00T's takes a missing one for black. These pass on them all."""


class VlaEvalPolicy:
    """Sends what vla-eval's LIBERO benchmark would send, and reads the answer as it would."""

    def __init__(self, url: str) -> None:
        self._link, self._sequence = PolicyConnection(url, SWITCHES), 0
        hello = self._link.wait_for(self._open)
        self._wanted = {"send_wrist_image": hello.get("model_server") not in USE_EVERY_IMAGE}
        self._wanted |= (hello.get("observation_params") or {}) | self._link.switches
        if self._wanted.get("absolute_action"):
            raise UsageError(f"the server at {self._link.address} gives absolute actions; only relative ones can run")
        self.cameras = ("front", "wrist") if self._wanted.get("send_wrist_image") else ("front",)
        self.env_seed = self._wanted.get("env_seed")
        self._seed: int | None = 0

    def _open(self) -> dict[str, Any]:
        self._link.open()
        self._in_episode = False
        hello = {"harness_version": f"vlashift {version('vlashift')}", "protocol_version": PROTOCOL_VERSION}
        answer = self._exchange("hello", ("hello", hello))
        if answer.get("protocol_version") != PROTOCOL_VERSION:
            raise RemoteError(f"the server speaks protocol {answer.get('protocol_version')}, not {PROTOCOL_VERSION}")
        return answer

    def _exchange(self, expected: str, *messages: tuple[str, dict[str, Any]]) -> dict[str, Any]:
        frames = []
        for kind, payload in messages:
            self._sequence += 1
            envelope = {"type": kind, "payload": payload, "seq": self._sequence, "timestamp": time.time()}
            frames.append(pack(envelope, byte_keys=False))
        reply = self._link.exchange(*frames)
        kind, sequence, content = str(reply.get("type")), reply.get("seq"), reply.get("payload")
        if (kind, str(sequence)) == (expected, str(self._sequence)) and isinstance(content, dict):
            return content
        self._link.close()
        problem = content if kind == "error" else f"{kind!r} {sequence} in answer to {self._sequence}"
        raise RemoteError(f"the server at {self._link.address} sent no {expected}, but {problem!s:.500}")

    def reset(self, seed: int) -> None:
        self._seed = seed

    def as_sent(self, obs: Observation) -> Observation:
        sent = change_images({key: obs[key] for key in (*IMAGE_NAMES, "instruction") if key in obs}, mirror_image)
        if self._wanted.get("send_state") and "state" in obs:
            sent["state"] = obs["state"] if self._wanted.get("quat_no_antipodal") else _shortest_turn(obs["state"])
        return sent

    def act(self, obs: Observation) -> Any:
        answer = self._ask(self.as_sent(obs))
        if isinstance(answer, Reply):
            return answer
        actions = check_actions(answer, None)
        # vla-eval closes the gripper at exactly 0, where robosuite would hold it.
        actions[actions[:, -1] == 0, -1] = 1
        return actions[0] if len(actions) == 1 else actions

    def _ask(self, obs: Observation) -> Any:
        images = {name: obs[key] for key, name in IMAGE_NAMES.items() if key in obs}
        payload = {"images": images, "task_description": obs["instruction"]}
        payload |= {"states": obs["state"]} if "state" in obs else {}
        seed, self._seed = self._seed, None
        if seed is None:
            # The server holds this episode's chunk, so a request cannot be repeated on another connection.
            return read_answer(self._exchange("action", ("observation", payload)))

        def begin() -> dict[str, Any]:
            if not self._link.is_open:
                self._open()
            ending: list[tuple[str, dict[str, Any]]] = [("episode_end", {})] if self._in_episode else []
            self._in_episode, task = True, {"name": obs["instruction"], "seed": seed}
            return self._exchange("action", *ending, ("episode_start", {"task": task}), ("observation", payload))

        return read_answer(retry(begin))

    def close(self) -> None:
        self._link.close()


def _shortest_turn(state: np.ndarray) -> np.ndarray:
    """Give the axis-angle an angle of at most pi, as a quaternion with a positive real part has."""
    state = np.array(state)
    if (angle := np.linalg.norm(state[3:6])) > np.pi:
        state[3:6] *= 1 - 2 * np.pi / angle
    return state
