"""An undo log for edits to a MuJoCo model."""

from typing import Any, NamedTuple

import numpy as np


class _SavedValues(NamedTuple):
    """What `array[where]` held before an edit."""

    array: np.ndarray
    where: Any
    original: np.ndarray
    tag: str


class ModelEdits:
    """Writes into a model's arrays and remembers what was there, so that changes never compound across episodes."""

    def __init__(self) -> None:
        self._log: list[_SavedValues] = []

    def remember(self, array: np.ndarray, index: Any = ..., tag: str = "") -> None:
        """Save values that other code is about to change, so that `undo` restores them.

        Args:
            array: One of the model's arrays.
            index: Any NumPy index into it. The default is the whole array.
            tag: A label by which this edit can be undone apart from the others.
        """
        self._log.append(_SavedValues(array, index, np.array(array[index]), tag))

    def write(self, array: np.ndarray, index: Any, value: Any, tag: str = "") -> None:
        """Set `array[index] = value` in a way that can be undone.

        Args:
            array: One of the model's arrays.
            index: Any NumPy index into it.
            value: The new values.
            tag: A label by which this edit can be undone apart from the others.
        """
        self.remember(array, index, tag)
        array[index] = value

    def undo(self, tag: str | None = None) -> None:
        """Take back every edit, or only those with one tag, latest first."""
        for saved in reversed(self._log):
            if tag is None or saved.tag == tag:
                saved.array[saved.where] = saved.original
        self._log = [saved for saved in self._log if tag is not None and saved.tag != tag]

    def snapshot(self) -> list[tuple[_SavedValues, np.ndarray]]:
        """Return each entry of the log, with the values that the model holds there at present."""
        return [(saved, np.array(saved.array[saved.where])) for saved in self._log]

    def restore(self, snapshot: list[tuple[_SavedValues, np.ndarray]]) -> None:
        """Replace the present edits by those of a snapshot, whose arrays must be this model's."""
        self.undo()
        for saved, values in snapshot:
            saved.array[saved.where] = values
            self._log.append(saved)
