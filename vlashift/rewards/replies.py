from typing import Any


class ReplyReward:
    """For one episode: 1 for a right reply; -1 for any other, and for acting on a false premise."""

    def __init__(self) -> None:
        self._asked = self._right = 0

    def __call__(self, replied: bool, info: dict[str, Any]) -> int:
        tally = info.get("replies", {"asked": 0, "right": 0})
        earned = 1 if tally["right"] > self._right else -1 if replied or tally["asked"] > self._asked else 0
        self._asked, self._right = tally["asked"], tally["right"]
        return earned
