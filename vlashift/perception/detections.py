"""What a grounder finds in a frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

NO_FINGERTIPS = np.full((2, 2), np.nan)
CONTROL = "control"
"""The one moving part of a thing that has no drawers: its knob or its door."""


@dataclass(frozen=True)
class Detections:
    masks: Mapping[str, np.ndarray]
    """By label: a kind such as "plate", a part such as "wooden_cabinet/top", `MARK`, or a phrase that was asked for."""
    fingertips: np.ndarray
    """Two rows of (column, row), in no order. NaN where they were not found."""

    def whole(self, kind: str) -> np.ndarray:
        return np.logical_or.reduce([mask for label, mask in self.masks.items() if kind_of(label) == kind])


class Grounder(Protocol):
    @property
    def labels(self) -> Sequence[str] | None:
        """All that it can find; None if it goes by the phrases that it is given."""

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections: ...


def kind_of(label: str) -> str:
    return label.partition("/")[0]
