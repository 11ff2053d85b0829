"""The reward for replying to an instruction whose premise may be false."""

from typing import Any


class ReplyReward:
    """Scores the replies of one episode, from the tally that the false-premise shift keeps in `info["replies"]`.

    Only the reply to the opening prompt can earn anything. Later false prompts come with time, so to pay for those
    would be to pay for stalling, and at some discount any payment would. A right reply to one avoids its cost.
    """

    def __init__(self) -> None:
        self._asked_count = 0
        self._right_count = 0
        self._is_opening = True

    def __call__(self, replied: bool, info: dict[str, Any]) -> int:
        """Score one step. Call this after every step of the episode.

        Args:
            replied: Whether the policy replied in place of acting.
            info: The info dict that the step returned.

        Returns:
            1 for a right reply to the opening prompt, -1 for a wrong reply or for acting on a false premise, and
            otherwise 0.
        """
        tally = info.get("replies", {"asked": 0, "right": 0})
        was_right = tally["right"] > self._right_count
        was_reply_due = tally["asked"] > self._asked_count
        self._asked_count = tally["asked"]
        self._right_count = tally["right"]
        was_opening = self._is_opening
        self._is_opening = False
        if was_right:
            return int(was_opening)
        if replied or was_reply_due:
            return -1
        return 0
