"""Allocates the kernels' memory. The working memory belongs to a thread, and serves every renderer that it runs."""

import math
import threading

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.records import BLOCK, MAX_SAMPLES, Scratch, ZBuffer
from vlashift.envs.mujoco.rendering.fast.kernels.sampling import FRACTION_COUNT
from vlashift.envs.mujoco.rendering.fast.kernels.shade import LAYER_SIZE, QUEUE_LENGTH
from vlashift.envs.mujoco.rendering.fast.kernels.simd import LANE_COUNT
from vlashift.envs.mujoco.rendering.fast.kernels.surfaces import SURFACE_SIZE
from vlashift.envs.mujoco.rendering.fast.kernels.triangles import ENTRY_COUNT

BAND_TILES = 1408
"""An image is drawn in bands of this many tiles, whose samples stay in the processor's cache. It holds a whole row."""
BLOCK_QUEUE_LENGTH = 64


class _ThreadMemory(threading.local):
    """One thread's `Scratch`, and the numbers of tiles, items and triangles for which it has room."""

    scratch: Scratch
    room = (-1, -1, -1)


_memory = _ThreadMemory()


def aligned_zeros(shape: tuple[int, ...], dtype: str) -> Array:
    """Return an array of zeros in which each run of lanes starts a cache line.

    Args:
        shape: The array's shape.
        dtype: A type of four or eight bytes, such as "f4" or "i4".
    """
    size = math.prod(shape)
    storage = np.zeros(size + LANE_COUNT, dtype)
    start = (-storage.ctypes.data // storage.itemsize) % LANE_COUNT
    return storage[start : start + size].reshape(shape)


def allocate_z_buffer(runs: int) -> ZBuffer:
    """Return a z-buffer with this many runs of samples."""
    return ZBuffer(aligned_zeros((runs, LANE_COUNT), "f4"), aligned_zeros((runs, LANE_COUNT), "i4"))


def thread_scratch(tiles: int, items: int, triangles: int) -> Scratch:
    """Return this thread's working memory, grown if need be. Only the part that frames use takes up real memory.

    Args:
        tiles: The number of tiles in an image.
        items: The number of items in the scene.
        triangles: The most triangle ids that one band can take.
    """
    room = _memory.room
    if tiles > room[0] or items > room[1] or triangles > room[2]:
        room = (max(tiles, room[0]), max(items, room[1]), max(triangles, room[2]))
        _memory.scratch = _allocate_scratch(*room)
        _memory.room = room
    return _memory.scratch


def _allocate_scratch(tiles: int, items: int, triangles: int) -> Scratch:
    """Allocate working memory, with room for a whole run of lanes at the last triangle."""
    return Scratch(
        band=allocate_z_buffer(BAND_TILES * MAX_SAMPLES),
        reflection=aligned_zeros((tiles, LANE_COUNT), "i4"),
        order=np.zeros(items, "i4"),
        sort_keys=np.zeros(items),
        triangle_ids=np.zeros(triangles + LANE_COUNT, "i4"),
        triangle_items=np.zeros(triangles + LANE_COUNT, "i4"),
        triangle_faces=np.zeros(triangles + LANE_COUNT, "i4"),
        surfaces=aligned_zeros((triangles + LANE_COUNT, SURFACE_SIZE), "f4"),
        planes=aligned_zeros((ENTRY_COUNT, LANE_COUNT), "f4"),
        tile_rects=aligned_zeros((4, LANE_COUNT), "i4"),
        blocks=np.zeros(BLOCK_QUEUE_LENGTH, BLOCK),
        layers=aligned_zeros((QUEUE_LENGTH, LAYER_SIZE, LANE_COUNT), "f4"),
        layer_tiles=np.zeros(QUEUE_LENGTH, "i4"),
        layer_lookups=np.zeros(QUEUE_LENGTH, "i4"),
        lookup_texels=aligned_zeros((2 * QUEUE_LENGTH, 2, LANE_COUNT), "i8"),
        lookup_fractions=aligned_zeros((2 * QUEUE_LENGTH, FRACTION_COUNT, LANE_COUNT), "f4"),
    )
