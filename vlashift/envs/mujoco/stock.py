"""Imports and configures stock robosuite, so that it needs no OpenGL, prints nothing and writes no log file."""

import runpy
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.model_cache import load_compiled_model
from vlashift.envs.mujoco.rendering.contexts import make_context
from vlashift.envs.upstream import package_folder, temporary_environ

_GLOBAL_RNG_LOCK = threading.RLock()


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


def extend_stock_class(
    stock_class: type, extend_xml: Callable[[Any], None], in_contact: Callable[[Any, Any], bool]
) -> type:
    """Subclass a stock environment, so that it loads our additions and does none of the work that we replace.

    Args:
        stock_class: The environment's class.
        extend_xml: Adds to robosuite's model of the world, before it is compiled.
        in_contact: Stands in for `check_contact`.
    """

    class Extended(stock_class):
        """The stock environment with a cached model, no observations and a faster test of contact."""

        def _load_model(self) -> None:
            super()._load_model()
            extend_xml(self.model)

        def _initialize_sim(self, xml_string: None = None) -> None:
            model = load_compiled_model(self.model.get_xml())
            self.sim = import_robosuite().utils.binding_utils.MjSim(model)
            with _without_contacts(model):
                self.sim.forward()
            self.initialize_time(self.control_freq)

        def _reset_internal(self) -> None:
            with _without_contacts(self.sim.model._model):
                super()._reset_internal()

        def _get_observations(self, force_update: bool = False) -> dict[str, Any]:
            return {}

        def check_contact(self, geoms_1: Any, geoms_2: Any = None) -> bool:
            """Return whether two sets of geoms touch."""
            return in_contact(geoms_1, geoms_2)

    # LIBERO compares its class's name with the task file's, and robosuite files every class under its name.
    del import_robosuite().environments.base.REGISTERED_ENVS["Extended"]
    Extended.__name__ = stock_class.__name__
    return Extended


@contextmanager
def seed_global_rng(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator for the length of a `with` block, and then restore its state.

    robosuite draws from that generator, which belongs to the user. Only one thread at a time is inside such a block.
    """
    with _GLOBAL_RNG_LOCK:
        state = np.random.get_state()
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            np.random.set_state(state)


@contextmanager
def _without_contacts(model: mujoco.MjModel) -> Iterator[None]:
    """Turn collisions off in a `with` block. Until they are placed, all objects lie inside each other at the origin."""
    flags = model.opt.disableflags
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    try:
        yield
    finally:
        model.opt.disableflags = flags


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
