"""Finds a way to make OpenGL contexts on this machine."""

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
from vlashift.envs.mujoco.rendering import egl_devices
from vlashift.envs.upstream import load_triton, temporary_environ

OPENGL_FIX = "install OSMesa (`sudo apt-get install libosmesa6`), or with a GPU, EGL (`sudo apt-get install libegl1`)"

_PROBE = """
import mujoco
from OpenGL import GL
context = mujoco.GLContext(8, 8)
context.make_current()
print(GL.glGetString(GL.GL_RENDERER).decode())
context.free()
"""


class Backend(NamedTuple):
    name: str
    device: str

    @property
    def is_software(self) -> bool:
        return any(driver in self.device.lower() for driver in ("llvmpipe", "softpipe", "swrast"))


@cache
def probe(name: str) -> Backend | None:
    """Try a backend in another process: PyOpenGL settles on one at import, and a bad driver can crash."""
    left_out = ("PYOPENGL_PLATFORM", egl_devices.VARIABLE)
    variables = {key: value for key, value in os.environ.items() if key not in left_out} | {"MUJOCO_GL": name}
    if name == "egl" and (device := egl_devices.chosen()):
        variables[egl_devices.VARIABLE] = device
    result = subprocess.run([sys.executable, "-c", _PROBE], env=variables, capture_output=True, text=True, check=False)
    return Backend(name, result.stdout.strip()) if result.returncode == 0 else None


def find_backend() -> Backend | None:
    """The one that MUJOCO_GL names; else a GPU through EGL; else OSMesa, which is quicker than EGL on a CPU."""
    if named := os.environ.get("MUJOCO_GL") or os.environ.get("PYOPENGL_PLATFORM"):
        return probe(named.strip().lower())
    if sys.platform != "linux":
        return probe("cgl" if sys.platform == "darwin" else "glfw")
    egl = probe("egl")
    return egl if egl and not egl.is_software else probe("osmesa") or egl


@cache
def _owner() -> int:
    return os.getpid()


def make_context(width: int, height: int) -> Any:
    backend = find_backend()
    if backend is None:
        raise SimulationError(f"no OpenGL context can be made; {OPENGL_FIX}")
    if _owner() != os.getpid() and not backend.is_software:
        raise SimulationError("a GPU's OpenGL does not survive a fork; start workers with the 'spawn' method")
    # Mesa's threads do not survive a fork either, and a child would wait for them for ever.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    if backend.is_software:
        load_triton()
    module = backend.name if backend.name in ("egl", "osmesa", "cgl") else "glfw"

    class Context(import_module(f"mujoco.{module}").GLContext):  # type: ignore[misc]
        def free(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
            # A context that is collected at exit would find OpenGL gone.
            if not is_finalizing():
                super().free()

    with temporary_environ(egl_devices.VARIABLE, egl_devices.chosen() if backend.name == "egl" else None):
        return Context(width, height)


@contextmanager
def make_current(context: Any) -> Iterator[None]:
    """Use a context, then give back the one that was current.

    A stock environment in the same process draws into whichever is current, and when it is collected, deletes that
    one's textures.
    """
    give_back = _note_current()
    context.make_current()
    try:
        yield
    finally:
        give_back()


def _note_current() -> Callable[[], Any]:
    match find_backend():
        case ("egl", _):
            egl, display = import_module("OpenGL.EGL"), import_module("mujoco.egl").EGL_DISPLAY
            surfaces = map(egl.eglGetCurrentSurface, (egl.EGL_DRAW, egl.EGL_READ))
            return partial(
                egl.eglMakeCurrent, egl.eglGetCurrentDisplay() or display, *surfaces, egl.eglGetCurrentContext()
            )
        case ("osmesa", _):
            osmesa, library = import_module("OpenGL.osmesa"), import_module("OpenGL.platform").PLATFORM.GL
            width, height, buffer = c_int(), c_int(), c_void_p()
            if before := osmesa.OSMesaGetCurrentContext():
                library.OSMesaGetColorBuffer(before, byref(width), byref(height), byref(c_int()), byref(buffer))
            return partial(
                library.OSMesaMakeCurrent, before, buffer, int(import_module("OpenGL.GL").GL_FLOAT), width, height
            )
    return lambda: None
