"""A client for vla-eval's model servers."""

import time
from importlib.metadata import version
from typing import Any

from vlashift.agents.presets import mirrored
from vlashift.agents.remote.codec import RemoteError, pack
from vlashift.agents.remote.link import Link, retried
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation, change_images
from vlashift.core.replies import read_answer

PROTOCOL_VERSION = 1
IMAGE_NAMES = {"image": "agentview", "wrist_image": "wrist"}


class VlaEvalPolicy:
    def __init__(self, url: str) -> None:
        self._link, self._sequence = Link(url), 0
        self._wanted = retried(self._open).get("observation_params") or {}
        if self._wanted.get("absolute_action"):
            raise UsageError(f"the server at {self._link.address} gives absolute actions; only relative ones can run")
        self.cameras = ("front", "wrist") if self._wanted.get("send_wrist_image") else ("front",)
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
        keys = [*IMAGE_NAMES, "instruction", *["state"] * bool(self._wanted.get("send_state"))]
        return change_images({key: obs[key] for key in keys if key in obs}, mirrored)

    def act(self, obs: Observation) -> Any:
        obs = self.as_sent(obs)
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

        return read_answer(retried(begin))

    def close(self) -> None:
        self._link.close()
