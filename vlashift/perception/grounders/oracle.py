"""The grounder that reads the truth from the simulator."""

from collections.abc import Sequence

import numpy as np

from vlashift.core.scene import MARK, Scene
from vlashift.core.task import Goal
from vlashift.language.scene_description import DRAWER_LEVELS, joint_skills
from vlashift.perception.detections import CONTROL_PART, Detections, kind_of
from vlashift.perception.relief import CameraPose, Relief


def moving_parts(scene: Scene, name: str) -> dict[str, str]:
    """Return the scene's names for an object's drawers by their level, or for its one knob or door."""
    skills = joint_skills(scene.things[name].kind)
    if not skills:
        return {}
    drawers = {level: place for level, place in scene.task.places.get(name, {}).items() if level in DRAWER_LEVELS}
    return {
        part: scene.moving_part(Goal(skills[0], place)) for part, place in (drawers or {CONTROL_PART: name}).items()
    }


def true_relief(scene: Scene, surface: float) -> Relief:
    """Return the front camera's pose and each pixel's height, given the world z of the table."""
    intrinsics, camera_to_world = scene.camera_matrices()
    depth = scene.depth()
    per_column, per_row, constant = (camera_to_world[2, :3] @ np.linalg.inv(intrinsics)).astype(np.float32)
    rows = np.arange(depth.shape[0], dtype=np.float32)[:, None]
    columns = np.arange(depth.shape[1], dtype=np.float32)
    heights = float(camera_to_world[2, 3] - surface) + depth * (per_column * columns + (per_row * rows + constant))
    return Relief(CameraPose.from_matrix(camera_to_world, surface), heights)


class OracleGrounder:
    """A privileged grounder, which gives the simulator's own masks and fingertips whatever the image shows.

    Args:
        scene: The scene to look at, through its front camera.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @property
    def labels(self) -> list[str]:
        """The labels of the scene's objects, of their moving parts, and of the mark if there is one."""
        return sorted(set(self._labels_by_name().values()))

    def find(self, image: np.ndarray | None = None, phrases: Sequence[str] = ()) -> Detections:
        """Return the masks and fingertips of the scene's current state. Both arguments are ignored."""
        labels = self._labels_by_name()
        masks: dict[str, np.ndarray] = {}
        for name, mask in self._scene.masks("front", labels).items():
            label = labels[name]
            masks[label] = masks[label] | mask if label in masks else mask
            # A part's pixels are taken out of its object's mask, so that each pixel has one label.
            if "/" in label:
                masks[kind_of(label)] &= ~mask
        return Detections(masks, self._scene.project(self._scene.fingertips()))

    def _labels_by_name(self) -> dict[str, str]:
        """Return the label for each of the scene's names. An object comes before its parts."""
        scene = self._scene
        labels = {}
        for name, scene_object in scene.things.items():
            labels[name] = scene_object.kind
            for part, part_name in moving_parts(scene, name).items():
                labels[part_name] = f"{scene_object.kind}/{part}"
        if scene.is_marked:
            labels[MARK] = MARK
        return labels
