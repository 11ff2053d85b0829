"""Imports and configures stock robosuite, so that it needs no OpenGL, prints nothing and writes no log file."""

import runpy
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from vlashift.envs.mujoco.rendering.contexts import make_context
from vlashift.envs.upstream import package_folder, temporary_environ


def import_robosuite() -> Any:
    """Return the `robosuite` module. Use this in place of `import robosuite`."""
    if "robosuite" in sys.modules:
        return sys.modules["robosuite"]

    # robosuite reads its settings during its import. Left alone, it logs to /tmp and forces MUJOCO_GL=egl.
    macros = _stub_module("robosuite.macros")
    defaults = runpy.run_path(str(package_folder("robosuite") / "macros.py"))
    vars(macros).update({name: value for name, value in defaults.items() if name.isupper()})
    vars(macros).update(MUJOCO_GPU_RENDERING=False, FILE_LOGGING_LEVEL=None)
    # It warns three times unless this module exists.
    _stub_module("robosuite.macros_private")
    # It wants OpenCV only for an on-screen viewer, and OpenCV's wheel cannot load without libGL.
    viewer = _stub_module("robosuite.utils.opencv_renderer")
    vars(viewer).update(OpenCVRenderer=_make_opencv_viewer)
    # It also asserts that EGL numbers its devices as CUDA does, which need not be so.
    with temporary_environ("MUJOCO_GL", "disable"), temporary_environ("MUJOCO_EGL_DEVICE_ID", None):
        robosuite = import_module("robosuite")

    del sys.modules[viewer.__name__]
    vars(robosuite)["macros"] = macros
    # Stock environments in this process must still be able to render.
    robosuite.utils.binding_utils.GLContext = _make_gl_context
    return robosuite


def stock_arguments(robot: str) -> dict[str, Any]:
    """Return the arguments of a stock environment that has no cameras and keeps its model across resets.

    Args:
        robot: robosuite's name for the arm, such as `Panda`.
    """
    return {
        "robots": [robot],
        "controller_configs": import_robosuite().load_controller_config(default_controller="OSC_POSE"),
        "use_camera_obs": False,
        "has_offscreen_renderer": False,
        "hard_reset": False,
    }


def _stub_module(name: str) -> ModuleType:
    """Register an empty module, which an import of `name` then finds in place of the real one."""
    module = ModuleType(name)
    sys.modules[name] = module
    return module


def _make_opencv_viewer(sim: Any) -> Any:
    """Build robosuite's real viewer, which imports OpenCV."""
    return import_module("robosuite.utils.opencv_renderer").OpenCVRenderer(sim)


def _make_gl_context(max_width: int, max_height: int, device_id: int) -> Any:
    """Stand in for robosuite's `GLContext`. Our own choice of device overrides `device_id`."""
    return make_context(max_width, max_height)
