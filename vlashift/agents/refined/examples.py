"""Packs a training example into bytes. With its images as JPEG, tens of thousands fit in memory."""

from typing import Any

import numpy as np
from simplejpeg import decode_jpeg, encode_jpeg

from vlashift.agents.remote.codec import pack, unpack

_QUALITY = 96


def pack_example(example: dict[str, Any]) -> bytes:
    """Pack a dict of arrays, numbers and text."""
    images = {
        key: encode_jpeg(np.ascontiguousarray(value), _QUALITY)
        for key, value in example.items()
        if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)
    }
    return pack({"images": images, "others": {key: value for key, value in example.items() if key not in images}})


def unpack_example(packed: bytes) -> dict[str, Any]:
    """Return the example that `pack_example` packed."""
    parts = unpack(packed)
    return parts["others"] | {key: decode_jpeg(image) for key, image in parts["images"].items()}
