"""The ways to find things and fingertips in a frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from vlashift.core.checkpoints import read_config, weights_file
from vlashift.core.errors import UsageError
from vlashift.perception.detections import Detections, Grounder

ORACLE = "oracle"
FORMS = f"{ORACLE}, learned, grounded-sam, a checkpoint folder, or THINGS+FINGERTIPS to join two"


@cache
def load_grounder(name: str) -> Grounder:
    """Any but the oracle, which needs a scene."""
    if "+" in name:
        return Joined(*map(load_grounder, name.split("+", 1)))
    if name == "grounded-sam":
        from vlashift.perception.grounders.grounded_sam import GroundedSam

        return GroundedSam()
    if not weights_file(name).is_file():
        raise UsageError(f"unknown grounder {name!r}; use {FORMS}")
    if read_config(name, "grounder", "yolo")["model"] == "yolo":
        from vlashift.perception.grounders.yolo import Yolo

        return Yolo.load(name)
    from vlashift.perception.grounders.learned import Segmenter

    return Segmenter.load(name)


@dataclass(frozen=True)
class Joined:
    """As in the paper, where Grounded-SAM finds the objects and a detector of its own the gripper."""

    things: Grounder
    fingertips: Grounder

    @property
    def labels(self) -> Sequence[str] | None:
        return self.things.labels

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        return Detections(self.things.find(image, phrases).masks, self.fingertips.find(image).fingertips)
