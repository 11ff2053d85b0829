"""The grounders, which find objects and fingertips in an image, and the loading of one by its name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from vlashift.core.errors import UsageError
from vlashift.core.storage.checkpoints import read_config, weights_file
from vlashift.perception.detections import Detections, Grounder
from vlashift.perception.familiarity import known_scenes

ORACLE = "oracle"
"""The name of the grounder that reads the simulator."""
OWL_SAM = "owl-sam"
GROUNDED_SAM = "grounded-sam"
OPEN_VOCABULARY = (OWL_SAM, GROUNDED_SAM)
"""The names of the grounders that find any noun. The first has OWL-ViT's boxes, and the second Grounding DINO's."""

_NAME_FORMS = f"{ORACLE}, learned, {OWL_SAM}, {GROUNDED_SAM}, a checkpoint folder, or THINGS+FINGERTIPS to join two"


def load_grounder(name: str) -> Grounder:
    """Load any grounder but the oracle, which needs a scene. Each is loaded once, until its file changes.

    Args:
        name: "learned", "owl-sam", "grounded-sam", a checkpoint folder, or two of these joined by "+", of which the
            first finds the objects and the second the fingertips.

    Raises:
        UsageError: If there is no such grounder.
    """
    if "+" in name:
        objects_name, fingertips_name = name.split("+", 1)
        return JoinedGrounder(load_grounder(objects_name), load_grounder(fingertips_name))
    if name in OPEN_VOCABULARY:
        return _load_model(name, None)
    if not weights_file(name).is_file():
        raise UsageError(f"unknown grounder {name!r}; use {_NAME_FORMS}")
    status = weights_file(name).stat()
    return _load_model(name, (status.st_ino, status.st_mtime_ns))


def checkpoints_of(name: str) -> list[str]:
    """Return the checkpoints of `vlashift train` in a grounder's name."""
    return [part for part in name.split("+") if part not in (ORACLE, *OPEN_VOCABULARY)]


@lru_cache(8)
def _load_model(name: str, file_version: tuple[int, int] | None) -> Grounder:
    """Load one grounder. The version of its file serves only as a key of the cache."""
    # Each model is imported only when it is asked for, because torch is slow to load and Ultralytics is optional.
    if name in OPEN_VOCABULARY:
        from vlashift.perception.grounders.grounded_sam import GroundedSam, GroundingDino, OwlVit

        return GroundedSam(OwlVit() if name == OWL_SAM else GroundingDino())
    if read_config(name, "grounder", "yolo")["model"] == "yolo":
        from vlashift.perception.grounders.yolo import Yolo

        return Yolo.load(name)
    from vlashift.perception.grounders.learned import Segmenter

    return Segmenter.load(name).fused()


@dataclass(frozen=True)
class JoinedGrounder:
    """Two grounders as one, as in AbsVLA, where Grounded-SAM finds the objects and another detector the gripper.

    Attributes:
        for_objects: The grounder whose masks are used.
        for_fingertips: The grounder whose fingertips are used.
    """

    for_objects: Grounder
    for_fingertips: Grounder

    @property
    def labels(self) -> Sequence[str] | None:
        """The labels of the grounder that finds the objects."""
        return self.for_objects.labels

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return one grounder's masks with the other's fingertips, and with the relief of either."""
        second = self.for_fingertips.find(image)
        return _add_relief(replace(self.for_objects.find(image, phrases), fingertips=second.fingertips), second)


def _add_relief(detections: Detections, other: Detections) -> Detections:
    """Give detections the relief of another grounder's, unless they have one. Its votes are for its own masks alone."""
    return replace(detections, relief=detections.relief or (other.relief and replace(other.relief, offsets=None)))


def ensure_relief(detections: Detections, image: np.ndarray) -> Detections:
    """Return an image's detections with a relief, which is the shipped grounder's if they have none."""
    return detections if detections.relief else _add_relief(detections, load_grounder("learned").find(image))


def _find_labels(grounder: Any, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
    """Return what a grounder with fixed labels finds. A guard and the policy behind it ask about the same frame."""
    return _find_in_frame(grounder, image.tobytes(), image.shape, image.dtype)


@lru_cache(1)
def _find_in_frame(grounder: Grounder, pixels: bytes, shape: tuple[int, ...], dtype: np.dtype) -> Detections:
    """Return what a grounder finds in an image that is given as values which can key a cache."""
    return grounder.find(np.frombuffer(pixels, dtype).reshape(shape).copy())


class NamedGrounder:
    """A grounder that is copied and pickled as its name, so that an environment's state holds no network.

    Args:
        name: As for `load_grounder`.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        grounder = load_grounder(name)
        self.labels = grounder.labels
        self.find = grounder.find if self.labels is None else partial(_find_labels, grounder)
        self.scenes = known_scenes(checkpoints_of(name.partition("+")[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedGrounder, (self._name,)
