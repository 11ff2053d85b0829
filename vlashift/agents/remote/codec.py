"""msgpack with NumPy arrays. openpi names an array's fields with bytes, and vla-eval with strings."""

from typing import Any

import msgpack
import numpy as np

from vlashift.core.errors import VlashiftError

MAX_MESSAGE_BYTES = 32 * 2**20


class RemoteError(VlashiftError):
    """The other end of a connection is gone, silent, or sent what cannot be used."""


def pack(message: Any, byte_keys: bool = True) -> bytes:
    def fields(value: Any) -> dict[Any, Any]:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in "VOc":
            raise RemoteError(f"{getattr(value, 'dtype', type(value).__name__)} cannot be sent")
        if isinstance(value, np.generic):
            named = {"__npgeneric__": True, "data": value.item(), "dtype": value.dtype.str}
        else:
            named = {"__ndarray__": True, "data": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}
        return {key.encode() if byte_keys else key: it for key, it in named.items()}

    return msgpack.packb(message, default=fields)


def unpack(frame: bytes | str) -> dict[Any, Any]:
    if isinstance(frame, str):
        raise RemoteError("a message must be binary msgpack, and this one is text")
    try:
        message = msgpack.unpackb(frame, object_hook=_array)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise RemoteError(f"a message of {len(frame)} bytes is malformed or cut short: {error!r:.200}") from None
    if not isinstance(message, dict):
        raise RemoteError(f"a message must be a map, not {type(message).__name__}")
    return message


def _array(given: dict[Any, Any]) -> Any:
    fields = {key.decode(errors="replace") if isinstance(key, bytes) else key: value for key, value in given.items()}
    if "__ndarray__" not in fields and "__npgeneric__" not in fields:
        return given
    dtype = np.dtype(fields["dtype"])
    if dtype.kind in "VOc":
        raise ValueError(f"arrays of {dtype} are refused")
    if "__npgeneric__" in fields:
        return dtype.type(fields["data"])
    return np.frombuffer(fields["data"], dtype).reshape(fields["shape"]).copy()
