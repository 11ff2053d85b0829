"""Rasterises items into the dirty tiles of an image's visibility buffer, and of its labels."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from vlashift.envs.mujoco.rendering.fast.kernels.fill import fill_batch
from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.memory import array_at, load, store
from vlashift.envs.mujoco.rendering.fast.kernels.projection import (
    Rect,
    ScreenTransform,
    project_box,
    screen_transform,
)
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    LEVEL,
    MAX_SAMPLES,
    PATCH,
    Frame,
    Scratch,
    Target,
    ZBuffer,
)
from vlashift.envs.mujoco.rendering.fast.kernels.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
    broadcast,
)
from vlashift.envs.mujoco.rendering.fast.kernels.triangles import (
    set_up_batch,
)

DEPTH_MARGIN = 1.0001
"""Rounding can bring a sample nearer than its triangle by at most this factor."""


@inlined
def clear_samples(buffer: ZBuffer, run: int) -> None:
    """Mark one run of a buffer's samples as seeing nothing."""
    store(buffer.inverse_depth, run * LANE_COUNT, broadcast(0.0))
    store(buffer.ids, run * LANE_COUNT, broadcast(-1))


@subroutine
def rasterise(
    frame: Frame,
    item_index: int,
    level_index: int,
    view: Any,
    target: Target,
    rect: Rect,
    scratch: Scratch,
    drawn: tuple[int, int],
) -> tuple[int, int]:
    """Draw one item, and list its triangles that win a sample of the image.

    Args:
        frame: The items, and the tiles to draw.
        item_index: The index of the item.
        level_index: The index of the level of detail to draw.
        view: A `VIEW` record.
        target: The buffers to draw into.
        rect: The rectangle to stay within.
        scratch: The memory that lists the triangles.
        drawn: The number of triangles that are listed already, and the next triangle id.

    Returns:
        The new value of `drawn`.
    """
    item = frame.items[item_index]
    transform = screen_transform(item, view)
    if not _may_be_visible(transform, item.bounds, view, target, frame.dirty, rect):
        return drawn
    triangle_count, next_id = drawn
    level = array_at(item.levels, LEVEL)[level_index]
    patches = array_at(item.patches, PATCH)
    triangles = array_at(item.triangles, np.float32)

    for patch_index in range(level.first_patch, level.first_patch + level.patch_count):
        patch = patches[patch_index]
        if level.patch_count > 1 and not _may_be_visible(transform, patch.bounds, view, target, frame.dirty, rect):
            continue
        end_face = patch.first_face + patch.face_count
        for face in range(patch.first_face, end_face, LANE_COUNT):
            lanes, clipped = set_up_batch(transform, triangles, (face, end_face), view, target.samples, rect, scratch)
            written = fill_batch(scratch, lanes, clipped, next_id, view, target, frame.dirty)
            if not written:
                continue
            while written:
                lane = trailing_zeros(written)
                written &= written - 1
                scratch.triangle_ids[np.uint64(triangle_count)] = next_id + lane
                scratch.triangle_items[np.uint64(triangle_count)] = item_index
                scratch.triangle_faces[np.uint64(triangle_count)] = face + lane
                triangle_count += 1
            next_id += LANE_COUNT
    return triangle_count, next_id


@inlined
def _may_be_visible(
    transform: ScreenTransform, bounds: Array, view: Any, target: Target, dirty: Array, rect: Rect
) -> bool:
    """Return whether a bounding box touches a dirty tile, and is not wholly occluded by what is drawn there."""
    (left, top, right, bottom), least_depth = project_box(transform, bounds, view, rect)
    max_inverse_depth = broadcast(DEPTH_MARGIN / least_depth)
    for row in range(top, bottom):
        for tile in range(row * view.tiles_across + left, row * view.tiles_across + right):
            if dirty[np.uint64(tile)] and bitmask(_farthest_samples(target, tile) < max_inverse_depth):
                return True
    return False


@inlined
def _farthest_samples(target: Target, tile: int) -> Lanes:
    """Return the least inverse depth among the samples of each of a tile's pixels."""
    farthest = load(target.labels.inverse_depth, tile * LANE_COUNT) if target.geom >= 0 else broadcast(np.inf)
    start = (tile - target.first_tile) * target.samples * LANE_COUNT
    if target.samples:
        farthest = min(farthest, load(target.image.inverse_depth, start))
    if target.samples == MAX_SAMPLES:
        for sample in range(1, MAX_SAMPLES):
            farthest = min(farthest, load(target.image.inverse_depth, start + sample * LANE_COUNT))
    return farthest
