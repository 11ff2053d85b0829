"""Renders the moment that stock observes, which is a substep or two before the end of a control step."""

from collections.abc import Callable

import mujoco
import numpy as np

from vlashift.core.errors import check_choice
from vlashift.envs.mujoco.rendering import Renderer, make_renderer
from vlashift.envs.mujoco.simulator import Simulator

ALIASES = {"front": "agentview", "wrist": "robot0_eye_in_hand"}


class Cameras:
    def __init__(self, simulator: Simulator, renderer_name: Callable[[], str], height: int, width: int) -> None:
        self._simulator, self._model, self._renderer_name = simulator, simulator.model, renderer_name
        self._height, self._width = height, width
        self._renderer: Renderer | None = None
        self.view = mujoco.MjData(self._model)

    def camera_id(self, name: str) -> int:
        if name not in ALIASES:
            own_names = [self._model.camera(camera).name for camera in range(self._model.ncam)]
            name = check_choice("camera", name, [*ALIASES, *own_names])
        return self._model.camera(ALIASES.get(name, name)).id

    def _posed(self) -> mujoco.MjData:
        self.view.qpos[:] = self._simulator.seen_qpos
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self._model, self.view)
        return self.view

    @property
    def renderer(self) -> Renderer:
        if self._renderer is None:
            self._renderer = make_renderer(self._renderer_name(), self._model, self._height, self._width)
        return self._renderer

    def image(self, camera: str) -> np.ndarray:
        return self.renderer.image(self._posed(), self.camera_id(camera))

    def labels(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        return self.renderer.labels(self._posed(), self.camera_id(camera))

    def on_screen(self, points: np.ndarray, camera: str) -> np.ndarray:
        """Rightwards and downwards from the image's centre, in halves of its height."""
        index = self.camera_id(camera)
        pose = self._posed().camera(index)
        seen = (points - pose.xpos) @ pose.xmat.reshape(3, 3)
        return seen[..., :2] * (-1, 1) / seen[..., 2:] / np.tan(np.radians(self._model.cam_fovy[index]) / 2)

    def project(self, point: np.ndarray, camera: str) -> np.ndarray:
        return (np.array([self._width, self._height]) + self._height * self.on_screen(point, camera)) / 2

    def reload_texture(self, texture: int) -> None:
        if self._renderer is not None:
            self._renderer.reload_texture(texture)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
