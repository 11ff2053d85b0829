"""Stores a compiled model as it lies in memory, and opens it as a private, copy-on-write mapping of that file.

A scene's model takes 220 MB, nearly all of it meshes and textures that an environment never changes and its physics
hardly reads. Models that are opened from one file share those pages, even between processes. Each is still an ordinary
`MjModel`: writing to one of its arrays gives it a copy of just the pages that it touches.

The file holds the `mjModel` struct, with offsets into the file in place of its pointers, and then the arrays.
"""

import ctypes
import mmap
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

_ARRAYS_START = 2**16
"""Where the arrays start in the file. This leaves room for the struct, and keeps MuJoCo's alignment."""
_WORD = 8
_IS_FILE_PAGE = 2**63 | 2**61
"""The bits of an entry of Linux's page map that mark a page as in memory, and as still the file's own."""

# Python's own mappings would each hold a file descriptor, of which a process may have as few as a thousand.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
_libc.malloc.restype = ctypes.c_void_p
_libc.malloc.argtypes = (ctypes.c_size_t,)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class _Mapping(NamedTuple):
    """The memory behind one open model.

    Attributes:
        address: Where it starts.
        size: Its length in bytes.
        owner: What the model and every view of its arrays hold on to. Once nothing else does, the memory may go.
    """

    address: int
    size: int
    owner: Any


_mappings: dict[int, _Mapping] = {}
"""Each open model's mapping, by the address of its struct."""
_mappings_lock = threading.Lock()


def save_image(model: mujoco.MjModel, path: Path) -> None:
    """Write a freshly compiled model to a file, which only this version of MuJoCo can open."""
    pointers = _pointer_words()
    struct = view_struct(model).copy()
    first_array = model.qpos0.ctypes.data
    struct[pointers] += _ARRAYS_START - first_array
    # MuJoCo would free the buffer that this word points to.
    struct[pointers.start - 1] = 0
    with path.open("wb") as file:
        file.write(struct.tobytes().ljust(_ARRAYS_START, b"\0"))
        file.write((ctypes.c_char * model.nbuffer).from_address(first_array))


def open_image(path: Path) -> mujoco.MjModel:
    """Return a new model from a file of `save_image`. The file must be sound, and must not be written to again."""
    pointers = _pointer_words()
    with path.open("rb") as file:
        struct = np.fromfile(file, np.int64, pointers.stop + 1)
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE, file.fileno(), 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), f"cannot map {path}")
    struct[pointers] += address
    # MuJoCo frees the struct with the model.
    struct_address = _libc.malloc(struct.nbytes)
    ctypes.memmove(struct_address, struct.ctypes.data, struct.nbytes)
    model = mujoco.MjModel._from_model_ptr(struct_address)
    with _mappings_lock:
        _unmap_unused()
        _mappings[struct_address] = _Mapping(address, size, model.qpos0.base)
    return model


def is_image(model: mujoco.MjModel) -> bool:
    """Return whether a model came from `open_image`."""
    return model._address in _mappings


def release_unedited_pages(model: mujoco.MjModel) -> None:
    """Stop counting the pages that a model has only read towards this process's memory. Its values stay as they are.

    The system holds such a page once, but reports it for every model that has read it. So call this after reading
    all of a model's meshes or textures. No other thread may be writing to the model.
    """
    if not is_image(model):
        return
    address, size, _ = _mappings[model._address]
    with suppress(OSError), Path("/proc/self/pagemap").open("rb", buffering=0) as page_map:
        first_entry = address // mmap.PAGESIZE * _WORD
        entries = np.frombuffer(os.pread(page_map.fileno(), size // mmap.PAGESIZE * _WORD, first_entry), np.uint64)
        is_unedited = entries & np.uint64(_IS_FILE_PAGE) == np.uint64(_IS_FILE_PAGE)
        runs = np.flatnonzero(np.diff(is_unedited, prepend=False, append=False)).reshape(-1, 2) * mmap.PAGESIZE
        for start, end in runs.tolist():
            _libc.madvise(address + start, end - start, mmap.MADV_DONTNEED)


def _unmap_unused() -> None:
    """Give back the mappings of the models that are gone, and of whose arrays no view is left."""
    unused = _Mapping(0, 0, object())
    for struct_address, mapping in list(_mappings.items()):
        if sys.getrefcount(mapping.owner) == sys.getrefcount(unused.owner):
            del _mappings[struct_address]
            _libc.munmap(mapping.address, mapping.size)


def view_struct(model: mujoco.MjModel) -> np.ndarray:
    """Return a view of an `mjModel` struct as 64-bit words. It is valid as long as the model is."""
    # One word, a signature, follows the pointers.
    struct_type = ctypes.c_int64 * (_pointer_words().stop + 1)
    return np.frombuffer(struct_type.from_address(model._address), np.int64)


@cache
def array_words() -> dict[str, int]:
    """Return which word of an `mjModel` struct points to each of its arrays, by the array's name."""
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    names = [name for name in model._all_fields if name not in (*model._size_fields, "signature")]
    # The pointers follow the statistics, whose centre comes last, and the pointer to the buffer.
    centre = model.stat.center
    first = (centre.ctypes.data + centre.nbytes - model._address) // _WORD + 1
    return {name: word for word, name in enumerate(names, first)}


def _pointer_words() -> slice:
    """Return the words of an `mjModel` struct that point to its arrays."""
    words = array_words().values()
    return slice(min(words), max(words) + 1)
