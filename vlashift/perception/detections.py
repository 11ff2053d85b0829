"""The interface of a grounder, which finds objects and fingertips in an image, and what one returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vlashift.core.scene import MARK
from vlashift.language.vocabulary import FURNITURE
from vlashift.perception.relief import Relief
from vlashift.perception.tracking import split_instances
from vlashift.perception.votes import split_by_votes

NO_FINGERTIPS = np.full((2, 2), np.nan)
"""The value of `Detections.fingertips` where none were found."""
CONTROL_PART = "control"
"""The name of the one moving part of an object that has no drawers: its knob or its door."""

_MIN_AREA = 40 / 256**2
"""A mask that covers a smaller share of the image is noise."""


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

    def has_votes_for(self, label: str) -> bool:
        """Say whether the pixels of a label place their objects' centres, as those of a movable kind may."""
        return is_movable(label) and self.relief is not None and self.relief.offsets is not None

    def instances_of(self, kind: str) -> list[np.ndarray]:
        """Return a mask for each object of a kind, with its parts, largest first."""
        mask = self.mask_of_kind(kind)
        if self.has_votes_for(kind):
            assert self.relief and self.relief.offsets is not None
            return split_by_votes(mask, self.relief.offsets)
        return split_instances(mask)

    def objects(self) -> dict[str, list[np.ndarray]]:
        """Return the instances of each kind that shows, and of the mark, with noise left out."""
        kinds = sorted({kind_of(label) for label, mask in self.masks.items() if mask.any()})
        found = {
            kind: [mask for mask in self.instances_of(kind) if np.count_nonzero(mask) >= _MIN_AREA * mask.size]
            for kind in kinds
        }
        return {kind: masks for kind, masks in found.items() if masks}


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


def is_movable(label: str) -> bool:
    """Say whether a label is that of a movable kind, and not of furniture, a part of it or the mark."""
    return label != MARK and kind_of(label) not in FURNITURE


def scenes_of(grounder: Grounder) -> Sequence[frozenset[str]]:
    """Return the kinds in each scene that a grounder was trained on, or none if it does not say."""
    return getattr(grounder, "scenes", ())
