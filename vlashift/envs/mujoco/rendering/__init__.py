"""Two renderers behind one interface. Both know only `MjModel` and `MjData`."""

import warnings
from functools import cache
from typing import Protocol

import mujoco
import numpy as np

from vlashift.core.errors import SimulationError
from vlashift.envs.mujoco.rendering.contexts import OPENGL_FIX, find_backend

RENDERERS = ("auto", "mujoco", "fast")


class Renderer(Protocol):
    def image(self, data: mujoco.MjData, camera: int) -> np.ndarray:
        """Upright uint8 RGB."""

    def labels(self, data: mujoco.MjData, camera: int) -> tuple[np.ndarray, np.ndarray]:
        """At each pixel's centre: the geom's id (-1 for none), and its depth in metres along the optical axis."""

    def reload_texture(self, texture: int) -> None:
        """Take up a change to `tex_data`. Every other change to the model shows by itself."""

    def close(self) -> None: ...


@cache
def resolve_renderer(name: str) -> str:
    if name == "fast" or find_backend():
        return "fast" if name == "fast" else "mujoco"
    if name == "mujoco":
        raise SimulationError(f"renderer 'mujoco' cannot make an OpenGL context; use renderer 'fast', or {OPENGL_FIX}")
    warnings.warn(f"no OpenGL, so the 'fast' renderer is used; for stock's exact pixels, {OPENGL_FIX}", stacklevel=2)
    return "fast"


def make_renderer(name: str, model: mujoco.MjModel, height: int, width: int) -> Renderer:
    if name == "fast":
        from vlashift.envs.mujoco.rendering.fast import FastRenderer

        return FastRenderer(model, height, width)
    from vlashift.envs.mujoco.rendering.opengl import OpenGLRenderer

    return OpenGLRenderer(model, height, width)
