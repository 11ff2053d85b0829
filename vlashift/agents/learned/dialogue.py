"""What IVA's model is asked, and what it answers."""

import re
from typing import NamedTuple

import numpy as np

from vlashift.core.errors import VlashiftError
from vlashift.core.replies import Reply, parse_reply

HISTORY, TRACE_POINTS = 5, 4
_NUMBER = r"-?\d{1,3}"
_PLAN = re.compile(
    rf"Trace: ((?:{_NUMBER} {_NUMBER}, ){{{TRACE_POINTS - 1}}}{_NUMBER} {_NUMBER})\. "
    rf"Action: ((?:{_NUMBER} ){{7}})(open|close)\."
)


class Plan(NamedTuple):
    trace: np.ndarray
    """Where the hand will pass, to the end of the episode: (column, row) in an image of 256 px."""
    action: np.ndarray
    """Seven joint velocities in radians a second, and the gripper."""

    def __str__(self) -> str:
        speeds, grip = _whole(np.degrees(self.action[:-1])), "close" if self.action[-1] > 0 else "open"
        return f"Trace: {', '.join(map(_whole, self.trace))}. Action: {speeds} {grip}."


def _whole(numbers: np.ndarray) -> str:
    return " ".join(str(round(float(it))) for it in numbers)


def prompt(instruction: str, joints: np.ndarray) -> str:
    """`joints` has a row for each of the latest steps. Angles are whole degrees, which take the fewest tokens."""
    rows = np.degrees([joints[0]] * (HISTORY - len(joints)) + list(joints[-HISTORY:]))
    return (
        f"Robot: Panda. Control: joint velocity. Last {HISTORY} joint states: {', '.join(map(_whole, rows))}. "
        f"Give the hand's trace and the next 1 action. Task: {instruction}."
    )


def clarification(absent: str, meant: str) -> str:
    return f"I don't see any {absent} here. Do you mean the {meant}?"


def refusal(absent: str) -> str:
    return f"I can't find any {absent} here."


def confirmation(instruction: str) -> str:
    return f"Yes. Task: {instruction}."


def read(answer: str) -> Plan | Reply:
    """
    >>> read("Trace: 1 2, 3 4, 5 6, 7 8. Action: 0 0 0 0 0 0 57 close.").action.round(1).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0]
    """
    if found := _PLAN.fullmatch(answer.strip()):
        trace, speeds = (np.array(it.replace(",", "").split(), float) for it in found.group(1, 2))
        return Plan(trace.reshape(-1, 2), np.append(np.radians(speeds), 1 if found[3] == "close" else -1))
    if reply := parse_reply(answer):
        return reply
    raise VlashiftError(
        f"the model's answer is neither a reply, nor a trace of {TRACE_POINTS} points with an action of 7 velocities "
        f"and the gripper: {answer!r:.200}"
    )
