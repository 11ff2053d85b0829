"""Trilinear sampling of mipmapped textures.

The table of mipmaps is int32, of shape (textures + 1, CUBE_FACES, MAX_MIP_LEVELS, 4). A white texture, for the items
that have none, comes before the model's. Each level is given by the low and the high half of its address, its width
and its height. Its texels are packed colours, with a border of one texel that spares the sampler from wrapping.

Texels are seldom in the processor's cache. So lookups wait in a queue, and are fetched in one tight loop in which their
waits overlap. A lookup is a run of lanes for its upper pair of texels and one for its lower pair, and some fractions.
"""

import math

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined
from vlashift.envs.mujoco.rendering.fast.kernels.memory import (
    dereference,
    gather_four,
    load,
    load_pairs,
    prefetch,
    store,
    store_addresses,
)
from vlashift.envs.mujoco.rendering.fast.kernels.records import MAX_MIP_LEVELS, Scratch
from vlashift.envs.mujoco.rendering.fast.kernels.simd import (
    LANE_COUNT,
    Lanes,
    bitmask,
    first_lane,
    float_bits,
    multiply_add,
    to_float,
    to_int,
)
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import Vector

# These say how far a lookup lies between its texels, and between its level and that of the next lookup.
_X_FRACTION = 0
_Y_FRACTION = 1
_LEVEL_FRACTION = 2
FRACTION_COUNT = 3

_DIAGONAL_LANES = (0, 3, 5, 6, 9, 10, 12, 15)
_BITS_OF_ONE = 127 << 23
"""These are the bits of the float32 1.0."""


@inlined
def unpack_rgb(packed: Lanes) -> Vector:
    """Return the red, green and blue of packed colours, as floats from 0 to 255."""
    return to_float(packed & 255), to_float((packed >> 8) & 255), to_float(packed >> 16)


@inlined
def request_texels(
    mipmaps: Array, finest_level: Lanes, u: Lanes, v: Lanes, squared_footprint: Lanes, scratch: Scratch, lookup: int
) -> int:
    """Queue the lookups that give a texture's colour in each lane, and return how many those are: one or two.

    The level of detail is `log2(footprint)`, and the two mipmap levels on either side of it are blended.

    Args:
        mipmaps: The table of mipmaps.
        finest_level: The index in that table of the texture's finest level.
        u: The horizontal texture coordinate, in [0, 1].
        v: The vertical texture coordinate, in [0, 1].
        squared_footprint: The square of the larger of the distances in texels that a step of one pixel in x or in y
            covers.
        scratch: The memory that holds the queue.
        lookup: The number of lookups in the queue so far.
    """
    # A float's bits are a piecewise-linear log2, with 23 bits of fraction. The shift halves that logarithm, for the
    # square root, and leaves the level of detail in 256ths.
    level_256ths = min((float_bits(max(squared_footprint, 1.0)) - _BITS_OF_ONE) >> 16, 256 * (MAX_MIP_LEVELS - 2))
    level = finest_level + (level_256ths >> 8)
    _request_bilinear(mipmaps, level, u, v, scratch, lookup)
    if not bitmask((level_256ths & 255) > 0):
        return 1
    _request_bilinear(mipmaps, level + 1, u, v, scratch, lookup + 1)
    level_fraction = to_float(level_256ths & 255) * (1 / 256)
    store(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _LEVEL_FRACTION) * LANE_COUNT, level_fraction)
    return 2


@inlined
def fetch_texels(scratch: Scratch, lookup_count: int) -> None:
    """Read the texels of the first `lookup_count` lookups in the queue that `scratch` holds."""
    for row in range(2 * lookup_count):
        dereference(scratch.lookup_texels, row * LANE_COUNT)


@inlined
def filter_texels(scratch: Scratch, lookup: int, lookup_count: int) -> Vector:
    """Return the colour that one call of `request_texels` asked for, as RGB from 0 to 255.

    Args:
        scratch: The memory that holds the queue, with its texels fetched.
        lookup: The index of the first lookup.
        lookup_count: The number of lookups.
    """
    colour = _filter_bilinear(scratch, lookup)
    if lookup_count > 1:
        level_fraction = load(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _LEVEL_FRACTION) * LANE_COUNT)
        colour = _blend(colour, _filter_bilinear(scratch, lookup + 1), level_fraction)
    return colour[0], colour[1] * 2.0**-8, colour[2] * 2.0**-16


@inlined
def _request_bilinear(mipmaps: Array, level: Lanes, u: Lanes, v: Lanes, scratch: Scratch, lookup: int) -> None:
    """Queue a lookup of the four texels around (u, v) in one mipmap level."""
    if bitmask(level != first_lane(level)):
        address_low, address_high, width, height = gather_four(mipmaps, level << 2, 0)
    else:
        address_low, address_high, width, height = gather_four(mipmaps, first_lane(level) << 2, 0)
    # The border adds one texel, and a texel's centre takes half of that away.
    x = u * to_float(width) + 0.5
    y = v * to_float(height) + 0.5
    index = to_int(y) * (width + 2) + to_int(x)
    store_addresses(scratch.lookup_texels, 2 * lookup * LANE_COUNT, (address_low, address_high), index)
    store_addresses(
        scratch.lookup_texels, (2 * lookup + 1) * LANE_COUNT, (address_low, address_high), index + width + 2
    )
    # The pixels on the tile's diagonals touch nearly every cache line that the others do.
    for lane in _DIAGONAL_LANES:
        prefetch(scratch.lookup_texels[np.uint64(lookup), 0, lane])
        prefetch(scratch.lookup_texels[np.uint64(lookup), 1, lane])
    store(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _X_FRACTION) * LANE_COUNT, x - math.floor(x))
    store(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _Y_FRACTION) * LANE_COUNT, y - math.floor(y))


@inlined
def _filter_bilinear(scratch: Scratch, lookup: int) -> Vector:
    """Blend the four texels of one lookup. The channels are as `_split_channels` leaves them."""
    top_left, top_right = load_pairs(scratch.lookup_texels, 2 * lookup * LANE_COUNT)
    bottom_left, bottom_right = load_pairs(scratch.lookup_texels, (2 * lookup + 1) * LANE_COUNT)
    x_fraction = load(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _X_FRACTION) * LANE_COUNT)
    y_fraction = load(scratch.lookup_fractions, (FRACTION_COUNT * lookup + _Y_FRACTION) * LANE_COUNT)
    top = _blend(_split_channels(top_left), _split_channels(top_right), x_fraction)
    bottom = _blend(_split_channels(bottom_left), _split_channels(bottom_right), x_fraction)
    return _blend(top, bottom, y_fraction)


@inlined
def _split_channels(packed: Lanes) -> Vector:
    """Return the red, the green times 2^8 and the blue times 2^16 of packed colours, which takes no shift."""
    return to_float(packed & 0xFF), to_float(packed & 0xFF00), to_float(packed & 0xFF0000)


@inlined
def _blend(a: Vector, b: Vector, fraction: Lanes) -> Vector:
    """Interpolate linearly between two colours."""
    return (
        multiply_add(fraction, b[0] - a[0], a[0]),
        multiply_add(fraction, b[1] - a[1], a[1]),
        multiply_add(fraction, b[2] - a[2], a[2]),
    )
