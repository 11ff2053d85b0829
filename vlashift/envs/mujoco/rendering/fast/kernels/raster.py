"""Rasterises items into the dirty tiles of an image's visibility buffer, and of its labels.

A face is first tested against blocks, which are squares of tiles with one tile for each lane. Most faces lie in one.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.memory import array_at, load, load_block, load_broadcast, store
from vlashift.envs.mujoco.rendering.fast.kernels.projection import (
    Rect,
    ScreenTransform,
    lane_offsets,
    project_box,
    screen_transform,
)
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    LEVEL,
    MAX_SAMPLES,
    PATCH,
    TILE_SIDE,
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
    lane_indices,
    multiply_add,
    where,
)
from vlashift.envs.mujoco.rendering.fast.kernels.triangles import (
    CENTRE_THRESHOLD,
    CLIP_EDGE,
    EDGE_AB,
    EDGE_BC,
    EDGE_CA,
    INVERSE_DEPTH,
    MAX_INVERSE_DEPTH,
    SAMPLE_THRESHOLDS,
    TILE_THRESHOLD,
    X_SLOPE,
    Y_SLOPE,
    set_up_batch,
)

DEPTH_MARGIN = 1.0001
"""Rounding can bring a sample nearer than its triangle by at most this factor."""

_ROWS, _COLUMNS = np.divmod(np.arange(LANE_COUNT, dtype=np.float32), TILE_SIDE)
_PIXEL_X = np.add.outer(TILE_SIDE * _COLUMNS, _COLUMNS)
"""This is the x of each pixel of each tile of a block, from the block's top left corner."""
_PIXEL_Y = np.add.outer(TILE_SIDE * _ROWS, _ROWS)
_FIRST_COLUMN = sum(1 << (TILE_SIDE * row) for row in range(TILE_SIDE))
"""These are the bits of the tiles in a block's first column."""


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
            written = _fill_batch(scratch, lanes, clipped, next_id, view, target, frame.dirty)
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


@inlined
def _fill_batch(
    scratch: Scratch, lanes: int, clipped: int, first_id: int, view: Any, target: Target, dirty: Array
) -> int:
    """Draw some faces of the batch, and return as bits those that won a sample of the image.

    How many tiles a face touches is hard to predict, and the processor would stall at the end of each. So the faces'
    blocks are queued first, and then one loop runs through all their tiles.

    Args:
        scratch: The memory that holds the batch and the queue.
        lanes: The faces to draw, as bits.
        clipped: The faces that the clip plane cuts, as bits.
        first_id: The triangle id of lane 0.
        view: A `VIEW` record.
        target: The buffers to draw into.
        dirty: Whether each tile is to be drawn.
    """
    written = 0
    block_count = 0
    offset_x = 0
    offset_y = 0
    while lanes:
        lane = trailing_zeros(lanes)
        left, top, right, bottom = _read_rect(scratch.tile_rects, lane)
        column = left + offset_x
        row = top + offset_y
        block = scratch.blocks[np.uint64(block_count)]
        block.lane = lane
        block.first_tile = row * view.tiles_across + column
        block.x = TILE_SIDE * column
        block.y = TILE_SIDE * row
        touched = _touched_tiles(scratch.planes, lane, block, right - column, bottom - row)
        block.tiles = touched & load_block(dirty, block.first_tile, view.tiles_across)
        block_count += block.tiles != 0

        offset_x += TILE_SIDE
        if left + offset_x >= right:
            offset_x = 0
            offset_y += TILE_SIDE
            if top + offset_y >= bottom:
                offset_y = 0
                lanes &= lanes - 1
        if not lanes or block_count == len(scratch.blocks):
            written |= _fill_blocks(scratch, block_count, clipped, first_id, view, target)
            block_count = 0
    return written


@inlined
def _read_rect(tile_rects: Array, lane: int) -> Rect:
    """Return the rectangle of one face of the batch."""
    index = np.uint64(lane)
    return tile_rects[0, index], tile_rects[1, index], tile_rects[2, index], tile_rects[3, index]


@inlined
def _touched_tiles(planes: Array, lane: int, block: Any, columns: int, rows: int) -> int:
    """Return the tiles of a block that a face may touch, as bits, among so many of its first columns and rows."""
    lane_x, lane_y = lane_offsets()
    rises = _edge_rises(planes, lane, TILE_SIDE * lane_x + block.x, TILE_SIDE * lane_y + block.y)
    in_columns = _FIRST_COLUMN * ((1 << min(columns, TILE_SIDE)) - 1)
    in_rows = (1 << (TILE_SIDE * min(rows, TILE_SIDE))) - 1
    return bitmask(_is_inside(planes, lane, rises, TILE_THRESHOLD)) & in_columns & in_rows


@inlined
def _fill_blocks(scratch: Scratch, block_count: int, clipped: int, first_id: int, view: Any, target: Target) -> int:
    """Draw every tile of the queued blocks, and return the faces that won a sample of the image, as bits."""
    planes = scratch.planes
    tiles_across = view.tiles_across
    written = 0
    position = 0
    while position < block_count:
        block = scratch.blocks[np.uint64(position)]
        lane = block.lane
        place = np.int64(trailing_zeros(block.tiles))
        block.tiles &= block.tiles - 1
        position += block.tiles == 0
        row = np.int64(np.uint64(place) // np.uint64(TILE_SIDE))
        tile = block.first_tile + row * tiles_across + (place & (TILE_SIDE - 1))
        x = load(_PIXEL_X, place * LANE_COUNT) + block.x
        y = load(_PIXEL_Y, place * LANE_COUNT) + block.y
        depth_rise = _rise(planes, INVERSE_DEPTH, lane, x, y)
        face = (lane, (clipped >> lane) & 1, x, y, _edge_rises(planes, lane, x, y), depth_rise)

        has_won = lane_indices() < 0
        run = (tile - target.first_tile) * target.samples
        if target.samples == MAX_SAMPLES:
            for sample in range(MAX_SAMPLES):
                wins = _test_samples(
                    planes, face, SAMPLE_THRESHOLDS + sample, target.image, run + sample, first_id + lane
                )
                has_won = has_won | wins
        elif target.samples:
            has_won = _test_samples(planes, face, CENTRE_THRESHOLD, target.image, run, first_id + lane)
        if target.geom >= 0:
            _test_samples(planes, face, CENTRE_THRESHOLD, target.labels, tile, target.geom)
        written |= int(bitmask(has_won) != 0) << lane
    return written


@inlined
def _test_samples(planes: Array, face: Any, threshold: int, buffer: ZBuffer, run: int, written_id: int) -> Lanes:
    """Write an id to those of a run of samples at which a face is nearest, and return which they are."""
    lane, is_clipped, x, y, edge_rises, depth_rise = face
    inverse_depth = depth_rise - _read_entry(planes, INVERSE_DEPTH + threshold, lane)
    # A sliver's depth is so steep that rounding could bring it in front of everything.
    inverse_depth = min(inverse_depth, _read_entry(planes, MAX_INVERSE_DEPTH, lane))
    index = run * LANE_COUNT
    stored = load(buffer.inverse_depth, index)
    wins = _is_inside(planes, lane, edge_rises, threshold) & (inverse_depth > stored)
    if is_clipped:
        wins = wins & (_rise(planes, CLIP_EDGE, lane, x, y) >= _read_entry(planes, CLIP_EDGE + threshold, lane))
    store(buffer.inverse_depth, index, where(wins, inverse_depth, stored))
    store(buffer.ids, index, where(wins, written_id, load(buffer.ids, index)))
    return wins


@inlined
def _read_entry(planes: Array, entry: int, lane: int) -> Lanes:
    """Return one face's value of an entry of the table of planes, in every lane."""
    return load_broadcast(planes, entry * LANE_COUNT + lane)


@inlined
def _rise(planes: Array, plane: int, lane: int, x: Lanes, y: Lanes) -> Lanes:
    """Return `x_slope * x + y_slope * y` for one of a face's planes."""
    return multiply_add(_read_entry(planes, plane + X_SLOPE, lane), x, _read_entry(planes, plane + Y_SLOPE, lane) * y)


@inlined
def _edge_rises(planes: Array, lane: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the rise of each of a face's three edge functions."""
    return _rise(planes, EDGE_BC, lane, x, y), _rise(planes, EDGE_CA, lane, x, y), _rise(planes, EDGE_AB, lane, x, y)


@inlined
def _is_inside(planes: Array, lane: int, rises: tuple[Lanes, Lanes, Lanes], threshold: int) -> Lanes:
    """Return where a face's three edge functions all reach one of their thresholds."""
    return (
        (rises[0] >= _read_entry(planes, EDGE_BC + threshold, lane))
        & (rises[1] >= _read_entry(planes, EDGE_CA + threshold, lane))
        & (rises[2] >= _read_entry(planes, EDGE_AB + threshold, lane))
    )
