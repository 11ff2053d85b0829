"""Prepares the imports of MuJoCo, numba and triton, so that they need no OpenGL and write only to our cache."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from vlashift.core.storage.cache import cache_folder


@contextmanager
def temporary_environ(name: str, value: str | None) -> Iterator[None]:
    """Set an environment variable for the length of a `with` block.

    Args:
        name: The variable's name.
        value: Its value inside the block. None unsets it.
    """
    previous = os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if previous is not None:
            os.environ[name] = previous


def package_folder(name: str) -> Path:
    """Return the folder where a package is installed, without importing the package."""
    spec = find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(name)
    return Path(next(iter(spec.submodule_search_locations or ())))


def load_triton() -> None:
    """Import triton at once, if it is installed. torch imports it late, and it then crashes on Mesa's own LLVM."""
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
    """Point numba at our cache, and import MuJoCo whether or not the machine has OpenGL."""
    # Importing MuJoCo loads OSMesa if one of these variables names it, and triton must be loaded before that.
    if any("osmesa" in os.environ.get(name, "").lower() for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM")):
        load_triton()
    _redirect_numba_cache()
    _import_mujoco()


def _redirect_numba_cache() -> None:
    """Keep numba's compiled code in our cache, and not beside the source in site-packages."""
    # numba notices a change only in a kernel's own file, so the folder is named after all the files that the
    # renderer's and the step's kernels draw on.
    patterns = ("mujoco/rendering/fast/kernels/*.py", "mujoco/stepping/*.py")
    kernel_files = sorted(path for pattern in patterns for path in Path(__file__).parent.glob(pattern))
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in kernel_files))
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder(f"numba/{checksum:08x}")))
    if "numba" in sys.modules:
        import_module("numba.core.config").reload_config()


def _import_mujoco() -> None:
    """Import MuJoCo, and do without OpenGL if the backend that MUJOCO_GL names cannot be loaded."""
    try:
        import_module("mujoco")
    except (ImportError, AttributeError, OSError, RuntimeError):
        # MuJoCo loads the library that MUJOCO_GL names at import, and fails in many ways when it is missing.
        half_imported = [name for name in sys.modules if name.startswith("OpenGL")]
        for name in half_imported:
            del sys.modules[name]
        with temporary_environ("MUJOCO_GL", "disable"):
            import_module("mujoco")
