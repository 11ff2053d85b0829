"""Imports MuJoCo, numba and robosuite so that they need no OpenGL, print nothing and write only to our cache."""

import os
import runpy
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from vlashift.core.cache import cache_folder


@contextmanager
def temporary_environ(name: str, value: str | None) -> Iterator[None]:
    """Set an environment variable for a while. None unsets it."""
    before = os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before


def package_folder(name: str) -> Path:
    """Where a package is installed, without importing it."""
    spec = find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(name)
    return Path(next(iter(spec.submodule_search_locations or ())))


def load_triton() -> None:
    """Import triton now, if it is installed. torch imports it late, and it then crashes on Mesa's own LLVM."""
    if "triton" in sys.modules or not find_spec("triton"):
        return
    flags = sys.getdlopenflags()
    if "OpenGL" in sys.modules:
        # Mesa may be loaded already, so triton must prefer its own symbols to the process's.
        sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        import_module("triton")
    finally:
        sys.setdlopenflags(flags)


def prepare_imports() -> None:
    # Importing MuJoCo loads OSMesa if it is named.
    if any("osmesa" in os.environ.get(name, "").lower() for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM")):
        load_triton()
    # numba would otherwise keep compiled code beside the source, in site-packages. It notices a change only in a
    # kernel's own file, so the folder is named after all the files that the renderer's kernels draw on.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("mujoco/rendering/fast/*.py")))
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder(f"numba/{zlib.crc32(sources):08x}")))
    if "numba" in sys.modules:
        import_module("numba.core.config").reload_config()
    try:
        import_module("mujoco")
    except (ImportError, AttributeError, OSError, RuntimeError):
        # MuJoCo loads the library that MUJOCO_GL names at import, and fails in many ways when it is missing.
        for name in [name for name in sys.modules if name.startswith("OpenGL")]:
            del sys.modules[name]
        with temporary_environ("MUJOCO_GL", "disable"):
            import_module("mujoco")


def import_robosuite() -> Any:
    if "robosuite" in sys.modules:
        return sys.modules["robosuite"]
    # Its settings are read during its import. Left alone, it logs to /tmp and forces MUJOCO_GL=egl.
    macros = sys.modules["robosuite.macros"] = ModuleType("robosuite.macros")
    defaults = runpy.run_path(str(package_folder("robosuite") / "macros.py"))
    vars(macros).update({name: value for name, value in defaults.items() if name.isupper()})
    vars(macros).update(MUJOCO_GPU_RENDERING=False, FILE_LOGGING_LEVEL=None)
    # It warns three times over unless this exists.
    sys.modules["robosuite.macros_private"] = ModuleType("robosuite.macros_private")
    # It wants OpenCV only for an on-screen viewer, and OpenCV's wheel cannot load without libGL.
    viewer = sys.modules["robosuite.utils.opencv_renderer"] = ModuleType("robosuite.utils.opencv_renderer")
    vars(viewer).update(OpenCVRenderer=_real_viewer)
    # It also asserts that EGL numbers its devices as CUDA does, which need not be so.
    with temporary_environ("MUJOCO_GL", "disable"), temporary_environ("MUJOCO_EGL_DEVICE_ID", None):
        robosuite = import_module("robosuite")
    del sys.modules[viewer.__name__]
    vars(robosuite)["macros"] = macros
    # Stock environments in this process must still be able to render.
    robosuite.utils.binding_utils.GLContext = _stock_context
    return robosuite


def _real_viewer(sim: Any) -> Any:
    return import_module("robosuite.utils.opencv_renderer").OpenCVRenderer(sim)


def _stock_context(max_width: int, max_height: int, device_id: int) -> Any:
    return import_module("vlashift.envs.mujoco.rendering.contexts").make_context(max_width, max_height)
