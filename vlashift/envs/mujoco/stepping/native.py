"""Lets compiled code call MuJoCo's and LAPACK's functions directly.

Each function is bound to a symbol's name. A ctypes pointer would put its address into the code, which numba could then
not cache.
"""

import ctypes
import threading
from pathlib import Path
from typing import Any

import mujoco
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_NO_PYTHON_ENTRY: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
subroutine = njit(**_NO_PYTHON_ENTRY)
"""Compile a function that only compiled code may call."""
lean_subroutine = njit(**_NO_PYTHON_ENTRY, _nrt=False)
"""The same for a function that allocates nothing, which can then do without counting references to arrays."""

_LIBRARY = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))


def mujoco_function(name: str) -> Any:
    """Bind a function of MuJoCo's C library. It takes arrays, integers and addresses, and its result is dropped."""
    return _bind(name, _address_of(getattr(_LIBRARY, name)), by_reference=False)


def fortran_function(library: str, name: str) -> Any:
    """Bind a routine of the `"blas"` or `"lapack"` that SciPy has, and so of the one that robosuite's numba code uses.

    It takes arrays and scalars. A letter is given as an `np.uint8`.
    """
    return _bind(name, get_cython_function_address(f"scipy.linalg.cython_{library}", name), by_reference=True)


def _address_of(function: Any) -> int:
    """Return the address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _bind(name: str, address: int, by_reference: bool) -> Any:
    """Return a function for compiled code, which calls an address with each array as a pointer to its data."""
    symbol = f"vlashift_{name}"
    binding.add_symbol(symbol, address)

    def lower(context: Any, builder: Any, value: Any, kind: Any) -> Any:
        """Return one argument as the C function takes it. A pointer goes as a number, as the structs' addresses do."""
        if isinstance(kind, types.Array):
            return builder.ptrtoint(context.make_array(kind)(context, builder, value).data, cgutils.intp_t)
        if not by_reference:
            return value
        if kind == types.intp:
            value = builder.trunc(value, cgutils.int32_t)
        return builder.ptrtoint(cgutils.alloca_once_value(builder, value), cgutils.intp_t)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        """Emit the call."""
        pairs = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
        arguments = [lower(context, builder, value, types.unliteral(kind)) for value, kind in pairs]
        prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), arguments)

    @intrinsic
    def call(typing_context: Any, *arguments: Any) -> Any:
        """Give the call's types."""
        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return call


class _Messages(threading.local):
    """What MuJoCo has reported on this thread, and nobody has read yet."""

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def take(self) -> tuple[list[str], list[str]]:
        """Return the errors and the warnings, and forget them."""
        taken = (self.errors, self.warnings)
        self.errors = []
        self.warnings = []
        return taken


messages = _Messages()

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_HANDLERS = (
    _Handler(lambda text: messages.errors.append(text.decode(errors="replace"))),
    _Handler(lambda text: messages.warnings.append(text.decode(errors="replace"))),
)
MESSAGE_HANDLERS = tuple(_address_of(handler) for handler in _HANDLERS)
"""The addresses of the functions that put an error and a warning into `messages`."""

_set_error_handler = mujoco_function("_mjPRIVATE__set_tls_error_fn")
_set_warning_handler = mujoco_function("_mjPRIVATE__set_tls_warning_fn")


@subroutine
def set_message_handlers(error_handler: int, warning_handler: int) -> None:
    """Set this thread's handlers, or none with 0. Left alone, MuJoCo writes a log file, and exits at an error."""
    _set_error_handler(error_handler)
    _set_warning_handler(warning_handler)
