"""Renders the moment that stock observes, which is a substep or two before the end of a control step."""

from collections.abc import Callable

import mujoco
import numpy as np

from vlashift.core.errors import check_choice
from vlashift.envs.mujoco.rendering import Renderer, make_renderer
from vlashift.envs.mujoco.simulator import Simulator

CAMERA_ALIASES = {"front": "agentview", "wrist": "robot0_eye_in_hand"}
"""The model's name for each of the two standard cameras."""


class Cameras:
    """The cameras of one simulator. Each is named `"front"`, `"wrist"`, or as the model names it.

    Args:
        simulator: The simulator to look at.
        get_renderer_name: Returns `"mujoco"` or `"fast"`. It is called at the first frame, so that an environment
            that renders nothing never looks for OpenGL.
        height: A frame's height in pixels.
        width: A frame's width in pixels.

    Attributes:
        render_data: A second `MjData`, which is posed before each frame so that rendering never disturbs the physics.
    """

    def __init__(self, simulator: Simulator, get_renderer_name: Callable[[], str], height: int, width: int) -> None:
        self._simulator = simulator
        self._model = simulator.model
        self._get_renderer_name = get_renderer_name
        self._height = height
        self._width = width
        self._renderer: Renderer | None = None
        self.render_data = mujoco.MjData(self._model)

    @property
    def renderer(self) -> Renderer:
        """The renderer, which is built at first use."""
        if self._renderer is None:
            self._renderer = make_renderer(self._get_renderer_name(), self._model, self._height, self._width)
        return self._renderer

    def camera_id(self, name: str) -> int:
        """Return a camera's id in the model, or raise a `UsageError` that lists the cameras."""
        if name not in CAMERA_ALIASES:
            model_names = [self._model.camera(camera).name for camera in range(self._model.ncam)]
            name = check_choice("camera", name, [*CAMERA_ALIASES, *model_names])
        return self._model.camera(CAMERA_ALIASES.get(name, name)).id

    def image(self, camera: str) -> np.ndarray:
        """Render an upright RGB frame, as a uint8 array of shape (height, width, 3)."""
        return self.renderer.render_image(self._pose_observed_moment(), self.camera_id(camera))

    def labels(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        """Render each pixel's geom id, which is -1 for none, and its depth in metres along the optical axis."""
        return self.renderer.render_labels(self._pose_observed_moment(), self.camera_id(camera))

    def image_with_labels(self, camera: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Render a frame together with each pixel's geom id and depth, in less time than the two take apart."""
        return self.renderer.render_with_labels(self._pose_observed_moment(), self.camera_id(camera))

    def matrices(self, camera: str, shape: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return a camera's intrinsics (3, 3) and its camera-to-world transform (4, 4), in OpenCV's convention.

        Args:
            camera: The camera's name.
            shape: The image's height and width. The default is that of the frames.
        """
        height, width = shape or (self._height, self._width)
        camera_id = self.camera_id(camera)
        focal_length = height / 2 / np.tan(np.radians(self._model.cam_fovy[camera_id]) / 2)
        intrinsics = np.array([[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]])
        pose = self._pose_observed_moment().camera(camera_id)
        camera_to_world = np.eye(4)
        # MuJoCo's camera has y up and looks along -z, where OpenCV's has y down and looks along +z.
        camera_to_world[:3, :3] = pose.xmat.reshape(3, 3) * (1, -1, -1)
        camera_to_world[:3, 3] = pose.xpos
        return intrinsics, camera_to_world

    def project_normalised(self, points: np.ndarray, camera: str) -> np.ndarray:
        """Project world points to normalised image coordinates.

        Args:
            points: World positions, with shape (..., 3).
            camera: The camera's name.

        Returns:
            The offsets rightwards and downwards from the image's centre, in halves of its height, with shape (..., 2).
        """
        camera_id = self.camera_id(camera)
        pose = self._pose_observed_moment().camera(camera_id)
        in_camera_frame = (points - pose.xpos) @ pose.xmat.reshape(3, 3)
        half_height = np.tan(np.radians(self._model.cam_fovy[camera_id]) / 2)
        # A MuJoCo camera looks along its -z axis, with x to the right and y up.
        return in_camera_frame[..., :2] * (-1, 1) / in_camera_frame[..., 2:] / half_height

    def project(self, point: np.ndarray, camera: str) -> np.ndarray:
        """Project world points to (column, row) pixel coordinates in the upright image.

        Args:
            point: World positions, with shape (..., 3).
            camera: The camera's name.
        """
        image_size = np.array([self._width, self._height])
        return (image_size + self._height * self.project_normalised(point, camera)) / 2

    def reload_texture(self, texture: int) -> None:
        """Make the renderer take up a change to the pixels of the texture with this id."""
        if self._renderer is not None:
            self._renderer.reload_texture(texture)

    def close(self) -> None:
        """Free the renderer."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def _pose_observed_moment(self) -> mujoco.MjData:
        """Return the second `MjData`, with its bodies, cameras and lights as they stood when last observed."""
        self.render_data.qpos[:] = self._simulator.observed_qpos
        mujoco.mj_kinematics(self._model, self.render_data)
        mujoco.mj_comPos(self._model, self.render_data)
        mujoco.mj_camlight(self._model, self.render_data)
        return self.render_data
