"""Two renderers behind one interface. Both know only `MjModel` and `MjData`.

The "mujoco" renderer is MuJoCo's own. It needs OpenGL and gives the same pixels as stock LIBERO and robosuite. The
"fast" renderer is a software rasteriser that imitates it and needs no OpenGL.
"""

import warnings
from functools import cache
from typing import Protocol

import mujoco
import numpy as np

from vlashift.core.errors import SimulationError
from vlashift.envs.mujoco.rendering.contexts import OPENGL_INSTALL_HINT, find_backend

RENDERERS = ("auto", "mujoco", "fast")
"""The names that a user may choose from."""


class Renderer(Protocol):
    """Draws one model through any of its cameras, at a fixed image size."""

    def render_image(self, data: mujoco.MjData, camera: int) -> np.ndarray:
        """Render a colour image.

        Args:
            data: The state to draw, with the poses of its geoms, sites, cameras and lights computed.
            camera: The camera's id in the model.

        Returns:
            An upright uint8 RGB image of shape (height, width, 3).
        """

    def render_labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray]:
        """Render a segmentation map and a depth map, both sampled at each pixel's centre.

        Args:
            data: The state to draw, with the poses of its geoms and cameras computed.
            camera: The camera's id in the model.

        Returns:
            The id of the geom at each pixel (-1 for none), and its depth in metres along the optical axis. Both are
            upright, of shape (height, width).
        """

    def render_with_labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Render a colour image together with its segmentation map and its depth map.

        Args:
            data: The state to draw, with the poses of its geoms, sites, cameras and lights computed.
            camera: The camera's id in the model.

        Returns:
            The image that `render_image` gives, and the geom ids and the depth as `render_labels` describes them.
            To save time, these may come from meshes that are simplified by a millimetre or two.
        """

    def reload_texture(self, texture: int) -> None:
        """Apply a change to the model's `tex_data`. Every other change to the model shows by itself.

        Args:
            texture: The id of the texture that changed.
        """

    def close(self) -> None:
        """Free the renderer's resources."""


@cache
def resolve_renderer(name: str) -> str:
    """Return the renderer that a name stands for on this machine: "mujoco" or "fast".

    Args:
        name: One of `RENDERERS`. "auto" means "mujoco" if OpenGL works, and otherwise "fast", with a warning.

    Raises:
        SimulationError: If "mujoco" is asked for and OpenGL does not work.
    """
    if name == "fast":
        return "fast"
    if find_backend():
        return "mujoco"
    if name == "mujoco":
        raise SimulationError(
            f"renderer 'mujoco' cannot make an OpenGL context; use renderer 'fast', or {OPENGL_INSTALL_HINT}"
        )
    warnings.warn(
        f"no OpenGL, so the 'fast' renderer is used; for stock's exact pixels, {OPENGL_INSTALL_HINT}", stacklevel=2
    )
    return "fast"


def make_renderer(name: str, model: mujoco.MjModel, height: int, width: int) -> Renderer:
    """Build a renderer, importing only the one that is asked for.

    Args:
        name: "mujoco" or "fast", as returned by `resolve_renderer`.
        model: The model to draw.
        height: The height of the images, in pixels.
        width: The width of the images, in pixels.
    """
    if name == "fast":
        from vlashift.envs.mujoco.rendering.fast import FastRenderer

        return FastRenderer(model, height, width)
    from vlashift.envs.mujoco.rendering.opengl import OpenGLRenderer

    return OpenGLRenderer(model, height, width)
