"""Finds the samples that a batch of faces covers, and writes those at which a face is nearest.

A face is first tested against blocks, which are squares of tiles with one tile for each lane. Most faces lie in one.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined
from vlashift.envs.mujoco.rendering.fast.kernels.memory import load, load_block, load_broadcast, store
from vlashift.envs.mujoco.rendering.fast.kernels.projection import (
    Rect,
    lane_offsets,
)
from vlashift.envs.mujoco.rendering.fast.kernels.records import (
    MAX_SAMPLES,
    TILE_SIDE,
    Scratch,
    Target,
    ZBuffer,
)
from vlashift.envs.mujoco.rendering.fast.kernels.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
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
)

_ROWS, _COLUMNS = np.divmod(np.arange(LANE_COUNT, dtype=np.float32), TILE_SIDE)
_PIXEL_X = np.add.outer(TILE_SIDE * _COLUMNS, _COLUMNS)
"""This is the x of each pixel of each tile of a block, from the block's top left corner."""
_PIXEL_Y = np.add.outer(TILE_SIDE * _ROWS, _ROWS)
_FIRST_COLUMN = sum(1 << (TILE_SIDE * row) for row in range(TILE_SIDE))
"""These are the bits of the tiles in a block's first column."""


@inlined
def fill_batch(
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
        lane = np.int64(block.lane)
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
