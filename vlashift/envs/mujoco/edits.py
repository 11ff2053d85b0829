from typing import Any

import numpy as np


class ModelEdits:
    """Writes into a model's arrays and remembers what was there, so that changes never compound across episodes."""

    def __init__(self) -> None:
        self._log: list[tuple[np.ndarray, Any, np.ndarray, str]] = []

    def remember(self, array: np.ndarray, index: Any = ..., tag: str = "") -> None:
        self._log.append((array, index, np.array(array[index]), tag))

    def write(self, array: np.ndarray, index: Any, value: Any, tag: str = "") -> None:
        self.remember(array, index, tag)
        array[index] = value

    def undo(self, tag: str | None = None) -> None:
        """Take back every edit, or those with one tag."""
        for array, index, original, its_tag in reversed(self._log):
            if tag in (None, its_tag):
                array[index] = original
        self._log = [entry for entry in self._log if tag not in (None, entry[3])]
