"""The interface of a grounder, which finds objects and fingertips in an image, and what one returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vlashift.perception.relief import Relief

NO_FINGERTIPS = np.full((2, 2), np.nan)
"""The value of `Detections.fingertips` where none were found."""
CONTROL_PART = "control"
"""The name of the one moving part of an object that has no drawers: its knob or its door."""


@dataclass(frozen=True)
class Detections:
    """What a grounder finds in one image.

    Attributes:
        masks: Boolean masks of shape (height, width), by label. A label is a kind such as "plate", a part such as
            "wooden_cabinet/top", `MARK`, or a phrase that was asked for.
        fingertips: The (column, row) of each fingertip in pixels, of shape (2, 2) and in no order. They are NaN where
            they were not found.
        relief: The scene's shape, from a grounder that estimates it.
    """

    masks: Mapping[str, np.ndarray]
    fingertips: np.ndarray
    relief: Relief | None = None

    def mask_of_kind(self, kind: str) -> np.ndarray:
        """Return the mask of every object of a kind, with its parts."""
        return np.logical_or.reduce([mask for label, mask in self.masks.items() if kind_of(label) == kind])


class Grounder(Protocol):
    """Finds objects and fingertips in an image."""

    @property
    def labels(self) -> Sequence[str] | None:
        """Every label that it can find, or None if it has an open vocabulary and finds the phrases that it is given."""

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return the masks and fingertips in an image.

        Args:
            image: An upright RGB image from the front camera, as uint8 of shape (height, width, 3).
            phrases: The noun phrases to look for. A grounder with fixed labels ignores them.
        """


def kind_of(label: str) -> str:
    """Return a label without its part, such as "wooden_cabinet" for "wooden_cabinet/top"."""
    return label.partition("/")[0]
