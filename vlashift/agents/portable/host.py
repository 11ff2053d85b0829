"""Runs a policy in its own interpreter, and answers vlashift over an inherited socket.

Requests are pickles of plain values, written by the vlashift that started this process. Replies are JSON, so nothing
that a policy returns is ever unpickled. Standard input and output stay free for the policy.
"""

from __future__ import annotations

import inspect
import json
import pickle
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from . import objects

ANSWER_KEYS = ("actions", "action", "reply", "verdict", "suggestion")


class Host:
    """Holds the policy as session 0, and a copy of it for each further session."""

    def load(self, spec: str) -> dict[str, Any]:
        """Load the policy, and describe its attributes and abilities."""
        policy = objects.find_object(spec)
        if inspect.isclass(policy):
            policy = policy()
        objects.act_function(policy, spec)
        if hasattr(policy, "bind"):
            raise objects.PolicyError(f"{spec} reads the simulator, which another interpreter does not have")
        self._spec = spec
        self._sessions = {0: policy}
        names = (*objects.DEFAULTS, "privileged", "instructions", "shares_model")
        attributes = {name: getattr(policy, name) for name in names if hasattr(policy, name)}
        attributes["needs_gpu"] = objects.needs_gpu(policy)
        return {"attributes": attributes, "takes_batches": hasattr(policy, "act_batch")}

    def reset(self, session: int, seed: int, ended: list[int]) -> None:
        """Start an episode in one session, and forget the sessions that have ended."""
        for other in ended:
            self._sessions.pop(other, None)
        if session not in self._sessions:
            self._sessions[session] = objects.copy_for_episode(self._sessions[0])
        if hasattr(self._sessions[session], "reset"):
            self._sessions[session].reset(seed)

    def act(self, session: int, obs: dict[str, Any]) -> Any:
        return _plain_answer(objects.act_function(self._sessions[session], self._spec)(_unpacked(obs)))

    def act_batch(self, observations: list[dict[str, Any]], seeds: list[int]) -> list[Any]:
        answers = objects.call_act_batch(self._sessions[0], [_unpacked(obs) for obs in observations], seeds)
        return [_plain_answer(answer) for answer in answers]


def _unpacked(obs: dict[str, Any]) -> dict[str, Any]:
    """Rebuild the arrays, which travel as bytes because NumPy 1 cannot read NumPy 2's pickles."""
    return {
        key: np.frombuffer(value[0], value[1]).reshape(value[2]).copy() if isinstance(value, tuple) else value
        for key, value in obs.items()
    }


def _plain_answer(answer: Any) -> Any:
    reply = answer.get("reply") if isinstance(answer, Mapping) else answer
    # An interpreter that does have vlashift may use its classes.
    if type(reply).__name__ in ("Refuse", "Clarify"):
        return {"verdict": type(reply).__name__, "reply": vars(reply)["text"], **vars(reply)}
    if isinstance(answer, Mapping):
        return {key: answer[key] for key in ANSWER_KEYS if key in answer}
    return answer


def _as_list(array: Any) -> Any:
    """Convert an array of any library, precision or device."""
    if hasattr(array, "tolist"):
        return array.tolist()
    if hasattr(array, "__array__"):
        return np.asarray(array).tolist()
    raise objects.PolicyError(f"an action must be an array of numbers, not {type(array).__name__}")


def _reply(host: Host, method: str, arguments: tuple[Any, ...]) -> str:
    try:
        return json.dumps({"value": getattr(host, method)(*arguments)}, default=_as_list)
    except objects.PolicyError as error:
        return json.dumps({"error": str(error), "traceback": ""})
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        return json.dumps({"error": message, "traceback": traceback.format_exc()})


def main() -> None:
    # Ctrl-C is the parent's to handle. When the parent ends, so does the socket.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(int(sys.argv.pop()))
    host = Host()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pickle.loads(connection.recv_bytes())
            connection.send_bytes(_reply(host, method, arguments).encode())
