from collections.abc import Sequence

import numpy as np

from vlashift.core.scene import MARK, Scene
from vlashift.core.task import Goal
from vlashift.language.scene_description import LEVELS, joint_skills
from vlashift.perception.detections import CONTROL, Detections


class Oracle:
    """Privileged: the simulator's own masks and fingertips, whatever the image shows."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def _labelled(self) -> dict[str, str]:
        """The label of each of the scene's names. A thing comes before its parts."""
        scene, labels = self._scene, {}
        for name, thing in scene.things.items():
            labels[name] = thing.kind
            if skills := joint_skills(thing.kind):
                drawers = {level: it for level, it in scene.task.places.get(name, {}).items() if level in LEVELS}
                for part, its_name in (drawers or {CONTROL: name}).items():
                    labels[scene.moving_part(Goal(skills[0], its_name))] = f"{thing.kind}/{part}"
        return labels | ({MARK: MARK} if scene.is_marked else {})

    @property
    def labels(self) -> list[str]:
        return sorted(set(self._labelled().values()))

    def find(self, image: np.ndarray | None = None, phrases: Sequence[str] = ()) -> Detections:
        labelled, masks = self._labelled(), dict[str, np.ndarray]()
        for name, mask in self._scene.masks("front", labelled).items():
            label = labelled[name]
            masks[label] = masks[label] | mask if label in masks else mask
            if "/" in label:
                masks[label.partition("/")[0]] &= ~mask
        return Detections(masks, self._scene.project(self._scene.fingertips()))
