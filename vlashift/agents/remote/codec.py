"""Encodes messages as msgpack with NumPy arrays. openpi names an array's fields with bytes, and vla-eval with text."""

from functools import partial
from typing import Any

import msgpack
import numpy as np

from vlashift.core.errors import VlashiftError

MAX_MESSAGE_BYTES = 32 * 2**20
_REFUSED_DTYPE_KINDS = "VOc"
"""Structured, object and complex arrays are neither sent nor read."""


class RemoteError(VlashiftError):
    """The other end of a connection is gone, silent, or sent what cannot be used."""


def pack(message: Any, byte_keys: bool = True) -> bytes:
    """Encode a message as one binary websocket frame.

    Args:
        message: Plain values, NumPy arrays and NumPy scalars, in any nesting of dicts and lists.
        byte_keys: Whether an array's fields are named with bytes, as in openpi, or with strings, as in vla-eval.
    """
    return msgpack.packb(message, default=partial(_encode_array, byte_keys=byte_keys))


def unpack(frame: bytes | str) -> dict[Any, Any]:
    """Decode a websocket frame of either protocol, and raise `RemoteError` unless it holds a whole map."""
    if isinstance(frame, str):
        raise RemoteError("a message must be binary msgpack, and this one is text")
    try:
        message = msgpack.unpackb(frame, object_hook=_decode_array)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError) as error:
        raise RemoteError(f"a message of {len(frame)} bytes is malformed or cut short: {error!r:.200}") from None
    if not isinstance(message, dict):
        raise RemoteError(f"a message must be a map, not {type(message).__name__}")
    return message


def _encode_array(value: Any, byte_keys: bool) -> dict[Any, Any]:
    """Return the map that stands for a NumPy array or scalar."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in _REFUSED_DTYPE_KINDS:
        raise RemoteError(f"{getattr(value, 'dtype', type(value).__name__)} cannot be sent")
    if isinstance(value, np.generic):
        fields = {"__npgeneric__": True, "data": value.item(), "dtype": value.dtype.str}
    else:
        fields = {"__ndarray__": True, "data": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}
    return {key.encode(): field for key, field in fields.items()} if byte_keys else fields


def _decode_array(mapping: dict[Any, Any]) -> Any:
    """Return the NumPy array or scalar that a map stands for, or else the map itself."""
    fields = {key.decode(errors="replace") if isinstance(key, bytes) else key: value for key, value in mapping.items()}
    if "__ndarray__" not in fields and "__npgeneric__" not in fields:
        return mapping
    dtype = np.dtype(fields["dtype"])
    if dtype.kind in _REFUSED_DTYPE_KINDS:
        raise ValueError(f"arrays of {dtype} are refused")
    if "__npgeneric__" in fields:
        return dtype.type(fields["data"])
    return np.frombuffer(fields["data"], dtype).reshape(fields["shape"]).copy()
