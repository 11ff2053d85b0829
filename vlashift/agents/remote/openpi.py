"""A client for openpi's policy servers, and for `vlashift serve`."""

from typing import Any

from vlashift.agents.portable.objects import DEFAULTS
from vlashift.agents.remote.codec import pack
from vlashift.agents.remote.connection import PolicyConnection, retry
from vlashift.core.policy import Observation
from vlashift.core.replies import read_answer

REQUEST_KEYS = {
    "image": "observation/image",
    "wrist_image": "observation/wrist_image",
    "state": "observation/state",
    "instruction": "prompt",
}


def request_key(name: str) -> str:
    return REQUEST_KEYS.get(name, f"observation/{name}")


class OpenPiPolicy:
    def __init__(self, url: str) -> None:
        self._link = PolicyConnection(url)
        metadata = self._link.wait_for(self._open)
        self._is_ours = isinstance(ours := metadata.get("vlashift"), dict)
        self.preset = None if self._is_ours else "openpi"
        self.cameras = ("front", "wrist")
        self.privileged = self._is_ours and bool(ours.get("privileged"))
        if self._is_ours:
            vars(self).update({name: ours[name] for name in DEFAULTS if ours.get(name) is not None})
        self._start: dict[str, int] = {}

    def _open(self) -> dict[str, Any]:
        self._link.open()
        return self._link.exchange()

    def reset(self, seed: int) -> None:
        self._start = {"reset": seed}

    def act(self, obs: Observation) -> Any:
        start, self._start = self._start, {}
        if self._is_ours:
            request = pack({request_key(name): value for name, value in obs.items()} | start)
        else:
            request = pack({key: obs[name] for name, key in REQUEST_KEYS.items() if name in obs})

        def ask() -> dict[str, Any]:
            if not self._link.is_open:
                self._open()
            return self._link.exchange(request)

        # openpi's server keeps nothing between requests. Ours would have lost the episode's state with the connection.
        return read_answer(retry(ask) if start or not self._is_ours else ask())

    def close(self) -> None:
        self._link.close()
