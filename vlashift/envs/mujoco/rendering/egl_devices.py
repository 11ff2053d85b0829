"""Chooses the device that EGL draws on. EGL numbers GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES."""

import json
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

from vlashift.core.errors import UsageError

DEVICE_VARIABLE = "MUJOCO_EGL_DEVICE_ID"
"""MuJoCo reads the number of its EGL device from this environment variable."""

# 0x323A is EGL_CUDA_DEVICE_NV, and 0x3055 is EGL_EXTENSIONS.
_LIST_DEVICES_SCRIPT = """
import json
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_ssize_t, c_uint
from mujoco.egl import egl_ext as egl
query_string = CFUNCTYPE(c_char_p, egl.EGLDeviceEXT, c_int)(egl.eglGetProcAddress("eglQueryDeviceStringEXT"))
query_number = CFUNCTYPE(c_uint, egl.EGLDeviceEXT, c_int, POINTER(c_ssize_t))(
    egl.eglGetProcAddress("eglQueryDeviceAttribEXT")
)
devices = []
for device in egl.eglQueryDevicesEXT():
    extensions = query_string(device, 0x3055) or b""
    number = c_ssize_t()
    has_cuda = b"EGL_NV_device_cuda" in extensions and query_number(device, 0x323A, byref(number))
    devices.append([number.value if has_cuda else None, b"EGL_MESA_device_software" in extensions])
print(json.dumps(devices))
"""


class Device(NamedTuple):
    """A device that EGL can draw on.

    Attributes:
        cuda_index: Its number among the GPUs that CUDA can see, if it is one of them.
        is_software: Whether it is Mesa's renderer on the CPU.
    """

    cuda_index: int | None
    is_software: bool

    def __str__(self) -> str:
        if self.cuda_index is not None:
            return f"cuda:{self.cuda_index}"
        return "software" if self.is_software else "a GPU that CUDA does not see"


def list_devices() -> list[Device]:
    """List the devices in EGL's order. The list is empty if there is no EGL.

    The query runs in another process, because PyOpenGL settles on one backend at import.
    """
    variables = os.environ | {"MUJOCO_GL": "disable", "PYOPENGL_PLATFORM": "egl"}
    command = [sys.executable, "-c", _LIST_DEVICES_SCRIPT]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return []
    last_line = result.stdout.splitlines()[-1]
    return [Device(*fields) for fields in json.loads(last_line)]


def choose_device(devices: list[Device], requested: str | None) -> str | None:
    """Choose the device that the user asked for, or else CUDA's first GPU.

    Args:
        devices: The devices, in EGL's order.
        requested: The user's value of MUJOCO_EGL_DEVICE_ID, if there is one.

    Returns:
        The device's EGL number as text, or None to leave the choice to MuJoCo.

    Raises:
        UsageError: If there are devices, and the requested one is not among them.
    """
    by_number = {str(number): device for number, device in enumerate(devices)}
    if not requested:
        return next((number for number, device in by_number.items() if device.cuda_index == 0), None)
    if devices and requested.strip() not in by_number:
        choices = ", ".join(f"{number} ({device})" for number, device in by_number.items())
        raise UsageError(f"{DEVICE_VARIABLE}={requested} names no EGL device; choose from {choices}, or unset it")
    return requested


@cache
def process_device() -> str | None:
    """Return the EGL number of the device that this process draws on, or None to leave the choice to MuJoCo."""
    return choose_device(list_devices(), os.environ.get(DEVICE_VARIABLE))
