"""Finds and reads a task file's start states. Each row holds the time, then qpos, then qvel.

LIBERO keeps them in torch's format, a zip around a pickle. That is read here without torch, and without calling
anything that the pickle names: stand-ins collect the numbers.
"""

import io
import pickle
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from vlashift.core.errors import UsageError
from vlashift.envs.mujoco.simulator import MAX_STATE_VALUE

SUFFIXES = (".pruned_init", ".init", ".npy")
MAX_FILE_BYTES = 50_000_000


def find_start_states(task_file: Path) -> Path | None:
    """Return the file of a task's start states, beside it or in an `init_files` that mirrors its `bddl_files`."""
    folders = [task_file.parent]
    for parent in task_file.parents:
        if parent.name == "bddl_files":
            suite = task_file.parent.relative_to(parent)
            # LIBERO-plus keeps the states of its new layouts one level down.
            folders += [parent.parent / root / suite for root in ("init_files", "init_files/libero_newobj")]
    candidates = (folder / f"{task_file.stem}{suffix}" for folder in folders for suffix in SUFFIXES)
    return next((path for path in candidates if path.is_file()), None)


def read_start_states(path: Path, size: int) -> np.ndarray:
    """Return a file's start states as the rows of a read-only array.

    Args:
        path: A `.npy` file, or one of LIBERO's own.
        size: The number of values in one state of the task.

    Raises:
        UsageError: The file is too large, malformed, or holds anything but such states.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB")
        # Mapping the file allocates nothing for a header that claims a huge array.
        content = np.lib.format.open_memmap(path, "r") if path.suffix == ".npy" else _unpickle(path)
        states = np.array(content, ndmin=2).astype(float, casting="same_kind")
    except Exception as error:
        # A malformed zip or pickle can raise almost anything.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise UsageError(f"cannot read start states from {path}: {reason}") from None
    if states.ndim != 2 or states.shape[1] != size or not len(states):
        raise UsageError(
            f"{path} holds an array of shape {states.shape}, but the task needs one row or more of {size} numbers: "
            "the time, qpos and qvel; remove that file to start from the seed"
        )
    unfit = np.flatnonzero(~(np.abs(states) <= MAX_STATE_VALUE).all(axis=1))
    if len(unfit):
        raise UsageError(f"{path}: start state {unfit[0]} holds NaN, or a number beyond {MAX_STATE_VALUE:g}")
    states.flags.writeable = False
    return states


def _unpickle(path: Path) -> np.ndarray | list[np.ndarray]:
    """Return the array, or the list of rows, in a pickle or in torch's zip around one."""
    if is_zipfile(path):
        with ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith("data.pkl")]
            if len(names) != 1:
                raise ValueError("it is a zip file, but not one of torch's")
            with archive.open(names[0]) as member:
                pickled = member.read(MAX_FILE_BYTES)
    else:
        pickled = path.read_bytes()
    content = _ArrayUnpickler(io.BytesIO(pickled)).load()
    rows = content if isinstance(content, list) else [content]
    if not all(isinstance(row, _PickledArray) for row in rows):
        raise ValueError("it holds something other than NumPy arrays")
    # A pickle can repeat one array any number of times, at two bytes for each.
    if sum(row.values.nbytes for row in rows) > MAX_FILE_BYTES:
        raise ValueError(f"it expands past the limit of {MAX_FILE_BYTES // 10**6} MB")
    return [row.values for row in rows] if rows is content else content.values


class _PickledType:
    """Stands in for `numpy.dtype`, and accepts floats alone."""

    def __init__(self, code: str, *flags: bool) -> None:
        if code not in ("f4", "f8"):
            raise ValueError("it holds an array of something other than floats")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


class _PickledArray:
    """Stands in for `numpy.ndarray`, and keeps the numbers as `values`."""

    def __init__(self, *placeholders: Any) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, raw = state
        self.values = np.frombuffer(raw, dtype.code).reshape(shape, order="F" if is_fortran else "C")


def _array_from_buffer(raw: bytes, dtype: _PickledType, shape: tuple[int, ...], order: str) -> _PickledArray:
    """Stand in for the function by which NumPy restores an array under pickle's protocol 5."""
    array = _PickledArray()
    array.__setstate__((1, shape, dtype, order == "F", raw))
    return array


def _encode(text: str, encoding: str) -> bytes:
    """Stand in for `codecs.encode`, by which pickle's protocol 2 restores bytes."""
    return text.encode("latin1")


# The C unpickler sizes its memo by whatever index a file names.
class _ArrayUnpickler(pickle._Unpickler):
    """An unpickler that offers stand-ins for the few names that a pickled array needs, and refuses all others."""

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for a name."""
        stand_ins = {
            "numpy.core.multiarray._reconstruct": _PickledArray,
            "numpy.core.numeric._frombuffer": _array_from_buffer,
            "numpy.ndarray": _PickledArray,
            "numpy.dtype": _PickledType,
            "_codecs.encode": _encode,
        }
        full_name = f"{module}.{name}".replace("._core.", ".core.")
        if full_name not in stand_ins:
            raise ValueError(f"it asks for {full_name}, and only NumPy arrays are loaded; save them with numpy.save")
        return stand_ins[full_name]
