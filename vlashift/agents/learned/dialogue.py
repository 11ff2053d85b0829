"""The wording of the prompts that IVA's model is given, and of its answers."""

import re
from typing import NamedTuple

import numpy as np

from vlashift.core.errors import VlashiftError
from vlashift.core.replies import Reply, parse_reply

HISTORY_LENGTH = 5
"""The number of recent joint states in a prompt."""
TRACE_POINTS = 4
"""The number of image points in an answer's trace."""

_NUMBER = r"-?\d{1,3}"
_PLAN = re.compile(
    rf"Trace: (?P<trace>(?:{_NUMBER} {_NUMBER}, ){{{TRACE_POINTS - 1}}}{_NUMBER} {_NUMBER})\. "
    rf"Action: (?P<velocities>(?:{_NUMBER} ){{7}})(?P<gripper>open|close)\."
)


class Plan(NamedTuple):
    """The answer to an instruction that can be carried out. `str()` gives it in the model's wording.

    Attributes:
        trace: Where the hand will pass until the episode ends, as rows of (column, row) in an image of 256 px.
        action: Seven joint velocities in radians a second, and the gripper, which closes if it is above 0.
    """

    trace: np.ndarray
    action: np.ndarray

    def __str__(self) -> str:
        trace = ", ".join(map(_format_integers, self.trace))
        velocities = _format_integers(np.degrees(self.action[:-1]))
        gripper = "close" if self.action[-1] > 0 else "open"
        return f"Trace: {trace}. Action: {velocities} {gripper}."


def prompt(instruction: str, joint_history: np.ndarray) -> str:
    """Return the user's first turn. Its angles are whole degrees, which take the fewest tokens.

    Args:
        instruction: The task.
        joint_history: The seven joint angles in radians, with a row for each step so far, oldest first. A history
            that is too short is filled up with its first row.
    """
    padding = [joint_history[0]] * (HISTORY_LENGTH - len(joint_history))
    recent_angles = np.degrees([*padding, *joint_history[-HISTORY_LENGTH:]])
    joint_states = ", ".join(map(_format_integers, recent_angles))
    return (
        f"Robot: Panda. Control: joint velocity. Last {HISTORY_LENGTH} joint states: {joint_states}. "
        f"Give the hand's trace and the next 1 action. Task: {instruction}."
    )


def clarification(absent_noun: str, offered_noun: str) -> str:
    """Return the answer that offers a correction.

    Args:
        absent_noun: The object that the instruction names and the scene lacks.
        offered_noun: The object in the scene that the user may have meant.
    """
    return f"I don't see any {absent_noun} here. Do you mean the {offered_noun}?"


def refusal(absent_noun: str) -> str:
    """Return the answer that refuses an instruction because its object is absent."""
    return f"I can't find any {absent_noun} here."


def confirmation(instruction: str) -> str:
    """Return the user's turn that accepts a correction and gives the corrected instruction."""
    return f"Yes. Task: {instruction}."


def parse_answer(answer: str) -> Plan | Reply:
    """Parse the model's answer as a plan, a clarification or a refusal.

    >>> parse_answer("Trace: 1 2, 3 4, 5 6, 7 8. Action: 0 0 0 0 0 0 57 close.").action.round(1).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0]

    Raises:
        VlashiftError: If it is none of these.
    """
    if match := _PLAN.fullmatch(answer.strip()):
        trace = _parse_numbers(match["trace"]).reshape(-1, 2)
        velocities = np.radians(_parse_numbers(match["velocities"]))
        gripper = 1 if match["gripper"] == "close" else -1
        return Plan(trace, np.append(velocities, gripper))
    if reply := parse_reply(answer):
        return reply
    raise VlashiftError(
        f"the model's answer is neither a reply, nor a trace of {TRACE_POINTS} points with an action of 7 velocities "
        f"and the gripper: {answer!r:.200}"
    )


def _format_integers(numbers: np.ndarray) -> str:
    """Write numbers as rounded integers, separated by spaces."""
    return " ".join(str(round(float(number))) for number in numbers)


def _parse_numbers(text: str) -> np.ndarray:
    """Read numbers that are separated by spaces, ignoring commas."""
    return np.array(text.replace(",", "").split(), float)
