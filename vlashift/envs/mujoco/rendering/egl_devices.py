"""Chooses the device that EGL draws on. EGL numbers GPUs in its own way, and ignores CUDA_VISIBLE_DEVICES."""

import json
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

from vlashift.core.errors import UsageError

VARIABLE = "MUJOCO_EGL_DEVICE_ID"

# 0x323A is EGL_CUDA_DEVICE_NV, and 0x3055 is EGL_EXTENSIONS.
_LIST_DEVICES = """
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
    cuda_index: int | None
    """Its number among the GPUs that CUDA can see, if it is one of them."""
    is_software: bool

    def __str__(self) -> str:
        if self.cuda_index is not None:
            return f"cuda:{self.cuda_index}"
        return "software" if self.is_software else "a GPU that CUDA does not see"


def list_devices() -> list[Device]:
    """Ask in another process, because PyOpenGL settles on one backend at import. With no EGL there are none."""
    variables = os.environ | {"MUJOCO_GL": "disable", "PYOPENGL_PLATFORM": "egl"}
    command = [sys.executable, "-c", _LIST_DEVICES]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    return [] if result.returncode else [Device(*row) for row in json.loads(result.stdout.splitlines()[-1])]


def choose_device(devices: list[Device], named: str | None) -> str | None:
    """Return the number of the device that the user named, else of CUDA's first GPU. None leaves it to MuJoCo."""
    numbers = {str(number): device for number, device in enumerate(devices)}
    if not named:
        return next((number for number, device in numbers.items() if device.cuda_index == 0), None)
    if devices and named.strip() not in numbers:
        choices = ", ".join(f"{number} ({device})" for number, device in numbers.items())
        raise UsageError(f"{VARIABLE}={named} names no EGL device; choose from {choices}, or unset it")
    return named


@cache
def chosen() -> str | None:
    """Return the number of the device for this process."""
    return choose_device(list_devices(), os.environ.get(VARIABLE))
