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
"""When a policy answers with a dict, only these keys are sent back."""


class Host:
    """Holds the policy as session 0, and a copy of it for each further session."""

    def load(self, spec: str) -> dict[str, Any]:
        """Load a policy.

        Args:
            spec: The policy, as `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT`.

        Returns:
            The policy's `attributes`, and whether it `takes_batches`.
        """
        policy = objects.find_object(spec)
        if inspect.isclass(policy):
            policy = policy()
        # This raises if the object cannot act.
        objects.act_function(policy, spec)
        if hasattr(policy, "bind"):
            raise objects.PolicyError(f"{spec} reads the simulator, which another interpreter does not have")
        self._spec = spec
        self._sessions = {0: policy}
        names = (*objects.DEFAULT_ATTRIBUTES, "privileged", "instructions", "shares_model")
        attributes = {name: getattr(policy, name) for name in names if hasattr(policy, name)}
        attributes["needs_gpu"] = objects.needs_gpu(policy)
        return {"attributes": attributes, "takes_batches": hasattr(policy, "act_batch")}

    def reset(self, session: int, seed: int, ended: list[int]) -> None:
        """Start an episode in one session.

        Args:
            session: The session's number. A new number gets a new copy of the policy.
            seed: The episode's seed.
            ended: The sessions whose copies can be dropped.
        """
        for ended_session in ended:
            self._sessions.pop(ended_session, None)
        if session not in self._sessions:
            self._sessions[session] = objects.copy_for_episode(self._sessions[0])
        if hasattr(self._sessions[session], "reset"):
            self._sessions[session].reset(seed)

    def act(self, session: int, obs: dict[str, Any]) -> Any:
        """Return the answer of one session's policy.

        Args:
            session: The session's number.
            obs: An observation, with each array as a tuple of its bytes, dtype and shape.
        """
        act = objects.act_function(self._sessions[session], self._spec)
        return _plain_answer(act(_unpack_arrays(obs)))

    def act_batch(self, observations: list[dict[str, Any]], seeds: list[int]) -> list[Any]:
        """Return the policy's answer to each observation.

        Args:
            observations: Observations in the form that `act` takes.
            seeds: A seed for each observation.
        """
        answers = objects.call_act_batch(self._sessions[0], [_unpack_arrays(obs) for obs in observations], seeds)
        return [_plain_answer(answer) for answer in answers]


def _unpack_arrays(obs: dict[str, Any]) -> dict[str, Any]:
    """Rebuild the arrays, which travel as bytes because NumPy 1 cannot read NumPy 2's pickles."""
    unpacked = dict(obs)
    for key, value in obs.items():
        if isinstance(value, tuple):
            data, dtype, shape = value
            unpacked[key] = np.frombuffer(data, dtype).reshape(shape).copy()
    return unpacked


def _plain_answer(answer: Any) -> Any:
    """Reduce a policy's answer to the parts that vlashift reads, so that JSON can hold it."""
    reply = answer.get("reply") if isinstance(answer, Mapping) else answer
    # An interpreter that does have vlashift may use its classes.
    if type(reply).__name__ in ("Refuse", "Clarify"):
        return {"verdict": type(reply).__name__, "reply": vars(reply)["text"], **vars(reply)}
    if isinstance(answer, Mapping):
        return {key: answer[key] for key in ANSWER_KEYS if key in answer}
    return answer


def _as_list(array: Any) -> Any:
    """Convert an array of any library, precision or device to nested lists."""
    if hasattr(array, "tolist"):
        return array.tolist()
    if hasattr(array, "__array__"):
        return np.asarray(array).tolist()
    raise objects.PolicyError(f"an action must be an array of numbers, not {type(array).__name__}")


def _handle_request(host: Host, method: str, arguments: tuple[Any, ...]) -> str:
    """Call a method of the host, and return JSON with its `value`, or with an `error` and a `traceback`."""
    try:
        return json.dumps({"value": getattr(host, method)(*arguments)}, default=_as_list)
    except objects.PolicyError as error:
        return json.dumps({"error": str(error), "traceback": ""})
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        return json.dumps({"error": message, "traceback": traceback.format_exc()})


def main() -> None:
    """Answer requests until the socket closes. Its file descriptor is the last command-line argument."""
    # Ctrl-C is the parent's to handle. When the parent ends, so does the socket.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(int(sys.argv.pop()))
    host = Host()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pickle.loads(connection.recv_bytes())
            connection.send_bytes(_handle_request(host, method, arguments).encode())
