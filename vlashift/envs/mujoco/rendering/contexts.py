"""Finds an OpenGL backend that works on this machine, and makes contexts with it."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from vlashift.core.errors import SimulationError
from vlashift.envs.mujoco.rendering.egl_devices import DEVICE_VARIABLE, process_device
from vlashift.envs.upstream import load_triton, temporary_environ

OPENGL_INSTALL_HINT = (
    "install OSMesa (`sudo apt-get install libosmesa6`), or with a GPU, EGL (`sudo apt-get install libegl1`)"
)
"""This ends each message about missing OpenGL."""

_SOFTWARE_DRIVERS = ("llvmpipe", "softpipe", "swrast")

_PROBE_SCRIPT = """
import mujoco
from OpenGL import GL
context = mujoco.GLContext(8, 8)
context.make_current()
print(GL.glGetString(GL.GL_RENDERER).decode())
context.free()
"""


class Backend(NamedTuple):
    """A working way to make OpenGL contexts.

    Attributes:
        name: Its value of MUJOCO_GL, such as "egl" or "osmesa".
        device: What it draws on, as OpenGL's GL_RENDERER string describes it.
    """

    name: str
    device: str

    @property
    def is_software(self) -> bool:
        """Whether it draws on the CPU."""
        return any(driver in self.device.lower() for driver in _SOFTWARE_DRIVERS)


@cache
def probe_backend(name: str) -> Backend | None:
    """Try to make a context with a backend, and return None if that fails.

    The attempt runs in another process, because PyOpenGL settles on one backend at import and a bad driver can crash.

    Args:
        name: A value of MUJOCO_GL, such as "egl" or "osmesa".
    """
    variables = {key: value for key, value in os.environ.items() if key not in ("PYOPENGL_PLATFORM", DEVICE_VARIABLE)}
    variables["MUJOCO_GL"] = name
    device = process_device() if name == "egl" else None
    if device:
        variables[DEVICE_VARIABLE] = device
    command = [sys.executable, "-c", _PROBE_SCRIPT]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    return Backend(name, result.stdout.strip()) if result.returncode == 0 else None


def find_backend() -> Backend | None:
    """Return the backend to draw with, or None if there is no working one.

    A backend that MUJOCO_GL or PYOPENGL_PLATFORM names is the only one tried. Otherwise Linux prefers a GPU through
    EGL, and then OSMesa, which is quicker than EGL on a CPU.
    """
    requested = os.environ.get("MUJOCO_GL") or os.environ.get("PYOPENGL_PLATFORM")
    if requested:
        return probe_backend(requested.strip().lower())
    if sys.platform != "linux":
        return probe_backend("cgl" if sys.platform == "darwin" else "glfw")
    egl = probe_backend("egl")
    if egl and not egl.is_software:
        return egl
    osmesa = probe_backend("osmesa")
    return osmesa if osmesa else egl


@cache
def _first_context_pid() -> int:
    """Return the id of the process that first made a context. A forked child inherits the cached value."""
    return os.getpid()


def make_context(width: int, height: int) -> Any:
    """Make an offscreen OpenGL context, which has the interface of `mujoco.GLContext`.

    Args:
        width: The width of the largest image that it will draw, in pixels.
        height: The height of that image, in pixels.

    Raises:
        SimulationError: If no backend works, or if this process was forked from one that drew on a GPU.
    """
    backend = find_backend()
    if backend is None:
        raise SimulationError(f"no OpenGL context can be made; {OPENGL_INSTALL_HINT}")
    if _first_context_pid() != os.getpid() and not backend.is_software:
        raise SimulationError("a GPU's OpenGL does not survive a fork; start workers with the 'spawn' method")
    # Mesa's threads do not survive a fork either, and a child would wait for them for ever.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    if backend.is_software:
        load_triton()
    module_name = backend.name if backend.name in ("egl", "osmesa", "cgl") else "glfw"

    class Context(import_module(f"mujoco.{module_name}").GLContext):  # type: ignore[misc]
        """MuJoCo's context, made safe to collect while the interpreter exits."""

        def free(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
            """Free the context, unless the interpreter is exiting, when OpenGL may be gone already."""
            if not is_finalizing():
                super().free()

    device = process_device() if backend.name == "egl" else None
    with temporary_environ(DEVICE_VARIABLE, device):
        return Context(width, height)


@contextmanager
def make_current(context: Any) -> Iterator[None]:
    """Make a context current inside a `with` block, and then restore the one that was current before.

    A stock environment in the same process draws into whichever context is current, and deletes that context's
    textures when it is collected.
    """
    restore = _save_current_context()
    context.make_current()
    try:
        yield
    finally:
        restore()


def _save_current_context() -> Callable[[], Any]:
    """Return a function that makes the current context current again. It does nothing except on EGL and OSMesa."""
    match find_backend():
        case ("egl", _):
            return _save_egl_context()
        case ("osmesa", _):
            return _save_osmesa_context()
    return lambda: None


def _save_egl_context() -> Callable[[], Any]:
    """Return a function that makes the present EGL context current again."""
    egl = import_module("OpenGL.EGL")
    default_display = import_module("mujoco.egl").EGL_DISPLAY
    display = egl.eglGetCurrentDisplay() or default_display
    draw_surface = egl.eglGetCurrentSurface(egl.EGL_DRAW)
    read_surface = egl.eglGetCurrentSurface(egl.EGL_READ)
    return partial(egl.eglMakeCurrent, display, draw_surface, read_surface, egl.eglGetCurrentContext())


def _save_osmesa_context() -> Callable[[], Any]:
    """Return a function that makes the present OSMesa context current again."""
    osmesa = import_module("OpenGL.osmesa")
    library = import_module("OpenGL.platform").PLATFORM.GL
    width = c_int()
    height = c_int()
    pixel_format = c_int()
    buffer = c_void_p()
    context = osmesa.OSMesaGetCurrentContext()
    if context:
        library.OSMesaGetColorBuffer(context, byref(width), byref(height), byref(pixel_format), byref(buffer))
    pixel_type = int(import_module("OpenGL.GL").GL_FLOAT)
    return partial(library.OSMesaMakeCurrent, context, buffer, pixel_type, width, height)
