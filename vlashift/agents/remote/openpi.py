"""A client for openpi's policy servers, and for `vlashift serve`."""

from functools import partial
from typing import Any

from vlashift.agents.portable.objects import DEFAULT_ATTRIBUTES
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
"""The keys that openpi's LIBERO script sends, by the keys of our observation."""


class OpenPiPolicy:
    """A policy behind a server that speaks openpi's protocol.

    openpi's own server gets the `openpi` preset. `vlashift serve` sends its policy's defaults instead, and also takes
    the rest of the observation and each episode's seed.

    Args:
        url: `openpi://HOST:PORT`, with an optional `?timeout=SECONDS`.

    Attributes:
        sources: The digests of the served policy's code and checkpoints, if the server gives them.
    """

    def __init__(self, url: str) -> None:
        self._connection = PolicyConnection(url)
        metadata = self._connection.wait_for_server(self._connect)
        declared = metadata.get("vlashift")
        self._is_vlashift_server = isinstance(declared, dict)
        self.preset = None if self._is_vlashift_server else "openpi"
        self.cameras = ("front", "wrist")
        self.privileged = self._is_vlashift_server and bool(declared.get("privileged"))
        self.sources: dict[str, str] = {}
        if self._is_vlashift_server:
            self.sources = dict(declared.get("sources") or {})
            vars(self).update({name: declared[name] for name in DEFAULT_ATTRIBUTES if declared.get(name) is not None})
        self._pending_reset: dict[str, int] = {}

    def reset(self, seed: int) -> None:
        """Start an episode. The seed travels with the next request."""
        self._pending_reset = {"reset": seed}

    def act(self, obs: Observation) -> Any:
        """Send an observation, and return the server's reply or actions."""
        reset = self._pending_reset
        self._pending_reset = {}
        if self._is_vlashift_server:
            request = pack({_request_key(name): value for name, value in obs.items()} | reset)
        else:
            request = pack({key: obs[name] for name, key in REQUEST_KEYS.items() if name in obs})
        # openpi's server keeps nothing between requests. Ours would have lost the episode's state with the connection.
        if reset or not self._is_vlashift_server:
            return read_answer(retry(partial(self._send, request)))
        return read_answer(self._send(request))

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    def _connect(self) -> dict[str, Any]:
        """Open the connection, and return the metadata that the server sends first."""
        self._connection.open()
        return self._connection.exchange()

    def _send(self, request: bytes) -> dict[str, Any]:
        """Return the response to a request, connecting again first if need be."""
        if not self._connection.is_open:
            self._connect()
        return self._connection.exchange(request)


def _request_key(name: str) -> str:
    """Return the key under which an entry of our observation goes into an openpi request."""
    return REQUEST_KEYS.get(name, f"observation/{name}")
