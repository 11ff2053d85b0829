"""Chooses what each camera adds to an observation: colour, depth and segmentation."""

from collections.abc import Callable, Sequence

import numpy as np
from gymnasium import spaces

from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import Observation, image_key
from vlashift.core.scene import ARM_JOINTS, MARK
from vlashift.core.spaces import Instruction
from vlashift.envs.mujoco.scene import MujocoScene
from vlashift.envs.mujoco.segmentation import add_rectangle

MIN_IMAGE_SIZE = 8
MAX_IMAGE_SIZE = 2048
MAX_SEGMENTATION_ID = 2**15 - 1
MODALITIES = ("rgb", "depth", "segmentation")


def sensor_key(camera: str, modality: str) -> str:
    """Return the observation's key for one camera and modality, such as `wrist_depth`.

    Args:
        camera: The camera's name.
        modality: One of `MODALITIES`.
    """
    key = image_key(camera)
    return key if modality == "rgb" else key.removesuffix("image") + modality


def check_modalities(modalities: str | Sequence[str]) -> list[str]:
    """Return the modalities that an argument names, once each and in the order of `MODALITIES`."""
    names = [modalities] if isinstance(modalities, str) else modalities
    chosen = {check_choice("modality", name, MODALITIES) for name in names}
    if not chosen:
        raise UsageError(f"modalities needs one or more of {', '.join(MODALITIES)}; to render nothing, pass cameras=[]")
    return [modality for modality in MODALITIES if modality in chosen]


class Sensors:
    """The cameras and modalities of one environment.

    Args:
        cameras: One camera's name, or several.
        modalities: One of `MODALITIES`, or several.
        image_size: The side of a square frame, or its height and width.
    """

    def __init__(
        self, cameras: str | Sequence[str], modalities: str | Sequence[str], image_size: int | Sequence[int]
    ) -> None:
        is_pair = isinstance(image_size, list | tuple) and len(image_size) == 2
        sides = image_size if isinstance(image_size, Sequence) and is_pair else (image_size, image_size)
        self.height, self.width = (check_integer("image_size", side, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE) for side in sides)
        self.cameras = [cameras] if isinstance(cameras, str) else list(dict.fromkeys(cameras))
        self.modalities = check_modalities(modalities)

    def observation_space(self) -> spaces.Dict:
        """Build the space of a whole observation, with the entries that every benchmark has beside its cameras'."""
        shape = (self.height, self.width)
        makers: dict[str, Callable[[], spaces.Space]] = {
            "rgb": lambda: spaces.Box(0, 255, (*shape, 3), np.uint8),
            "depth": lambda: spaces.Box(0, np.finfo(np.float32).max, shape, np.float32),
            "segmentation": lambda: spaces.Box(0, MAX_SEGMENTATION_ID, shape, np.int32),
        }
        subspaces: dict[str, spaces.Space] = {
            sensor_key(camera, modality): makers[modality]() for camera in self.cameras for modality in self.modalities
        }
        subspaces["state"] = spaces.Box(-10, 10, (8,))
        subspaces["joints"] = spaces.Box(-100, 100, (ARM_JOINTS["panda"],))
        subspaces["instruction"] = Instruction()
        return spaces.Dict(subspaces)

    def read(self, scene: MujocoScene) -> Observation:
        """Render each camera's entries of an observation."""
        if self.modalities == ["rgb"]:
            return {image_key(camera): scene.cameras.image(camera) for camera in self.cameras}
        entries: Observation = {}
        for camera in self.cameras:
            image, geom_ids, depth = scene.cameras.image_with_labels(camera)
            frames = {"rgb": image, "depth": depth}
            if "segmentation" in self.modalities:
                frames["segmentation"] = scene.segmenter.segment(geom_ids)
                if scene.is_marked:
                    add_rectangle(frames["segmentation"], scene.box(MARK), depth, *scene.cameras.matrices(camera))
            entries |= {sensor_key(camera, modality): frames[modality] for modality in self.modalities}
        return entries
