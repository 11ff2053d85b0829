"""Runs a policy in its own interpreter, and answers vlashift over an inherited socket.

Requests are pickles of plain values, written by the vlashift that started this process. Replies are JSON, so nothing
that a policy returns is ever unpickled. Standard input and output stay free for the policy.
"""

from __future__ import annotations

import json
import os
import pickle
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Collection, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from . import objects
from .copying import copy_for_episode
from .errors import INTERRUPT_SIGNAL, Interrupted, PolicyError, describe_system_exit

ANSWER_KEYS = ("actions", "action", "reply", "verdict", "suggestion")
"""When a policy answers with a dict, only these keys are sent back."""
SECONDS_TO_EXIT = 5
"""How long the process may take to exit by itself once it is not needed."""
NEED_OUR_PROCESS = ("bind", "check_task", "as_sent")
"""These methods of a policy take or give objects that cannot cross between processes."""


class Host:
    """Holds the policy as session 0, and a copy of it for each further session.

    Attributes:
        is_busy: Whether a request is being answered.
    """

    is_busy = False

    def load(self, spec: str, search_path: list[str] | None) -> dict[str, Any]:
        """Load a policy.

        Args:
            spec: The policy, as `module:attr`, `file.py:attr` or `lerobot:CHECKPOINT`.
            search_path: What replaces `sys.path`, if anything.

        Returns:
            The policy's `attributes`, the digests of its `sources`, whether it `takes_batches`, whether it `binds` to
            the simulator, and whether it `is_tied` to vlashift's own process in that way or another.
        """
        sys.path[:] = search_path or sys.path
        policy, sources = objects.load_object(spec)
        # This raises if the object cannot act.
        objects.act_function(policy, spec)
        self._spec = spec
        self._sessions = {0: policy}
        attributes = {name: getattr(policy, name) for name in objects.DEFAULT_ATTRIBUTES if hasattr(policy, name)}
        attributes.update({name: bool(getattr(policy, name, False)) for name in ("privileged", "shares_model")})
        instructions = getattr(policy, "instructions", ())
        if isinstance(instructions, Collection):
            attributes["instructions"] = [text for text in instructions if isinstance(text, str)]
        attributes["needs_gpu"] = objects.needs_gpu(policy)
        return {
            "attributes": attributes,
            "sources": sources,
            "takes_batches": hasattr(policy, "act_batch"),
            "binds": hasattr(policy, "bind"),
            # A policy's file may also register objects for the tasks.
            "is_tied": any(hasattr(policy, name) for name in NEED_OUR_PROCESS) or "vlashift.envs" in sys.modules,
        }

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
            self._sessions[session] = copy_for_episode(self._sessions[0])
        if hasattr(self._sessions[session], "reset"):
            self._sessions[session].reset(seed)

    def act(self, session: int, obs: dict[str, Any]) -> Any:
        """Return the answer of one session's policy.

        Args:
            session: The session's number.
            obs: An observation, with each array as a tuple of its bytes, dtype and shape.
        """
        if session not in self._sessions:
            raise PolicyError("the policy's process was restarted, and this episode's state was lost with it")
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
    for base in type(reply).__mro__:
        if base.__name__ in ("Refuse", "Clarify"):
            return {"verdict": base.__name__, "reply": vars(reply)["text"], **vars(reply)}
    if isinstance(answer, Mapping):
        return {key: answer[key] for key in ANSWER_KEYS if key in answer}
    return answer


def _as_list(array: Any) -> Any:
    """Convert an array of any library, precision or device to nested lists."""
    if hasattr(array, "tolist"):
        return array.tolist()
    if hasattr(array, "__array__"):
        return np.asarray(array).tolist()
    if isinstance(array, Collection):
        return list(array)
    raise PolicyError(f"an action must be an array of numbers, not {type(array).__name__}")


def _handle_request(host: Host, method: str, arguments: tuple[Any, ...]) -> str:
    """Call a method of the host, and return JSON with its `value`, or with an `error` and a `traceback`."""
    try:
        try:
            host.is_busy = True
            return json.dumps({"value": getattr(host, method)(*arguments)}, default=_as_list)
        finally:
            host.is_busy = False
    except (PolicyError, Interrupted) as error:
        return json.dumps({"error": str(error), "traceback": ""})
    except SystemExit as error:
        return json.dumps({"error": describe_system_exit(error), "traceback": ""})
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        return json.dumps({"error": message, "traceback": traceback.format_exc()})


def _exit_on_hang_up(descriptor: int, host: Host) -> None:
    """End the process once the socket's other end is gone, even if the policy or a thread of its own is stuck."""
    poller = select.poll()
    poller.register(descriptor, select.POLLHUP)
    poller.poll()
    if not host.is_busy:
        time.sleep(SECONDS_TO_EXIT)
    os._exit(1)


def main() -> None:
    """Answer requests until the socket closes. Its file descriptor is the last command-line argument."""
    connection = Connection(int(sys.argv.pop()))
    # A program that the policy starts must not keep the socket open after a crash.
    os.set_inheritable(connection.fileno(), False)
    host = Host()

    def interrupt(*_: Any) -> None:
        """End the call that vlashift has given up on, unless it has just ended by itself."""
        if host.is_busy:
            raise Interrupted

    signal.signal(INTERRUPT_SIGNAL, interrupt)
    # Ctrl-C is the parent's to handle. When the parent ends, so does the socket.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_on_hang_up, args=(os.dup(connection.fileno()), host), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pickle.loads(connection.recv_bytes())
            connection.send_bytes(_handle_request(host, method, arguments).encode())
