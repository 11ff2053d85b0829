"""Mipmaps of a model's textures, in one array of packed RGB, and trilinear sampling from them."""

import math
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from vlashift.envs.mujoco.rendering.fast.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.simd import Lanes, bitmask, float_bits, gather, reduce_max, to_float, to_int
from vlashift.envs.mujoco.rendering.fast.vectors import Vector, lerp

MAX_MIP_LEVELS = 16
CUBE_FACES = 6
WHITE = 0xFFFFFF

# Each mipmap level has these three fields in `Textures.levels`.
_START = 0
_WIDTH = 1
_HEIGHT = 2

_BITS_OF_ONE = 127 << 23
"""These are the bits of the float32 1.0."""

_SRGB = np.arange(256) / 255
_LINEAR = np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)
_SRGB_TO_LINEAR = np.round(255 * _LINEAR).astype(np.uint8)


class Textures(NamedTuple):
    """The mipmaps of all of a model's textures.

    A layer is one face of one texture, numbered `CUBE_FACES * (texture id + 1) + face`. A white texture, for the items
    that have none, comes before the model's.

    Attributes:
        texels: The packed RGB of every level, laid end to end. Each level has a border of one texel, which spares the
            sampler from wrapping.
        levels: The start in `texels`, the width and the height of each level, of shape (textures + 1, CUBE_FACES,
            MAX_MIP_LEVELS, 3). A texture's last face and last level repeat to fill the shape.
    """

    texels: Array
    levels: Array


def build_textures(model: mujoco.MjModel, max_size: int) -> Textures:
    """Lay out and fill the mipmaps of a model's textures.

    Args:
        model: The model that holds the textures.
        max_size: The longest side that a level may have, in texels. Larger levels are left out, because they take most
            of the memory and no pixel is small enough to need them.
    """
    white_level = np.array([0, 1, 1], np.int32)
    levels = np.tile(white_level, (model.ntex + 1, CUBE_FACES, MAX_MIP_LEVELS, 1))
    texel_count = _bordered_size(1, 1)
    for texture in range(model.ntex):
        for face, pixels in enumerate(_read_faces(model, texture)):
            height, width = pixels.shape[:2]
            while max(width, height) > max_size:
                width, height = _halve(width, height)
            for level in range(MAX_MIP_LEVELS):
                levels[texture + 1, face:, level:] = (texel_count, width, height)
                texel_count += _bordered_size(width, height)
                if width == height == 1:
                    break
                width, height = _halve(width, height)
    textures = Textures(np.full(texel_count, WHITE, np.int32), levels)
    for texture in range(model.ntex):
        upload_texture(textures, model, texture)
    return textures


def upload_texture(textures: Textures, model: mujoco.MjModel, texture: int) -> None:
    """Fill one texture's mipmaps from the model's `tex_data`.

    Args:
        textures: The mipmaps that `build_textures` laid out for this model.
        model: The model that holds the texture.
        texture: The texture's id.
    """
    is_2d = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    is_srgb = is_2d and model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB
    for face, pixels in enumerate(_read_faces(model, texture)):
        image = Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).convert("RGB")
        distinct_levels = np.unique(textures.levels[texture + 1, face], axis=0)
        for level, (start, width, height) in enumerate(distinct_levels):
            image = _downsample(image, width, height)
            if is_srgb and level == 0:
                image = image.point(np.tile(_SRGB_TO_LINEAR, 3).tolist())
            packed = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4").reshape(height, width) & WHITE
            bordered = np.pad(packed, 1, "wrap" if is_2d else "edge")
            textures.texels[start : start + bordered.size] = bordered.ravel()


def sky_colour(model: mujoco.MjModel) -> int:
    """Return the mean colour of the model's first skybox as packed RGB, or black if it has none."""
    skyboxes = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    if len(skyboxes) == 0:
        return 0
    face_means = [face[::8, ::8, :3].mean(axis=(0, 1)) for face in _read_faces(model, skyboxes[0])]
    return int.from_bytes(np.mean(face_means, axis=0).astype("u1").tobytes(), "little")


def _halve(width: int, height: int) -> tuple[int, int]:
    """Return the size of the next mipmap level."""
    return max(width // 2, 1), max(height // 2, 1)


def _bordered_size(width: int, height: int) -> int:
    """Return the number of texels in a level and its border."""
    return (width + 2) * (height + 2)


def _downsample(image: Image.Image, width: int, height: int) -> Image.Image:
    """Halve an image down to a size as OpenGL does, which for an odd side is one bilinear sample for each texel."""
    while image.size != (width, height):
        if image.width % 2 or image.height % 2:
            half_size = _halve(*image.size)
            image = image.transform(half_size, Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)
        else:
            image = image.reduce(2)
    return image


def _read_faces(model: mujoco.MjModel, texture: int) -> list[Array]:
    """Return a texture's one face, or a cube map's six different faces, each of shape (height, width, channels)."""
    width = model.tex_width[texture]
    height = model.tex_height[texture]
    channels = model.tex_nchannel[texture]
    pixels = model.tex_data[model.tex_adr[texture] :][: width * height * channels].reshape(height, width, channels)
    is_2d = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    return [pixels] if is_2d or width == height else np.split(pixels, CUBE_FACES)


@inlined
def unpack_rgb(packed: Lanes) -> Vector:
    """Return the red, green and blue of packed colours, as floats from 0 to 255."""
    return to_float(packed & 255), to_float((packed >> 8) & 255), to_float(packed >> 16)


@subroutine
def sample_trilinear(
    textures: Textures,
    layer: Lanes,
    u: Lanes,
    v: Lanes,
    u_gradient: tuple[Lanes, Lanes],
    v_gradient: tuple[Lanes, Lanes],
) -> Vector:
    """Return the filtered colour of a texture in each lane, as RGB from 0 to 255.

    The level of detail is `log2(footprint)`, where the footprint is the larger of the distances in texels that a step
    of one pixel in x or in y covers. The two mipmap levels on either side of it are blended.

    Args:
        textures: The scene's textures.
        layer: The texture layer, as `Textures` numbers them.
        u: The horizontal texture coordinate, in [0, 1].
        v: The vertical texture coordinate, in [0, 1].
        u_gradient: The change in `u` from one pixel to the next, in x and in y.
        v_gradient: The same for `v`.
    """
    base_level = MAX_MIP_LEVELS * layer
    base_width = _level_field(textures.levels, base_level, _WIDTH)
    base_height = _level_field(textures.levels, base_level, _HEIGHT)
    du_dx = u_gradient[0] * to_float(base_width)
    du_dy = u_gradient[1] * to_float(base_width)
    dv_dx = v_gradient[0] * to_float(base_height)
    dv_dy = v_gradient[1] * to_float(base_height)
    squared_footprint = max(max(du_dx * du_dx + dv_dx * dv_dx, du_dy * du_dy + dv_dy * dv_dy), 1.0)
    # A float's bits are a piecewise-linear log2, with 23 bits of fraction. The shift halves that logarithm, for the
    # square root, and leaves the level of detail in 256ths.
    level_256ths = min((float_bits(squared_footprint) - _BITS_OF_ONE) >> 16, 256 * (MAX_MIP_LEVELS - 2))
    level = level_256ths >> 8
    fraction = to_float(level_256ths & 255) * (1 / 256)

    width = max(base_width >> level, 1)
    height = max(base_height >> level, 1)
    start = _level_field(textures.levels, base_level + level, _START)
    colour = _sample_bilinear(textures.texels, start, width, height, u, v)
    if bitmask(fraction > 0):
        coarse_start = _level_field(textures.levels, base_level + level + 1, _START)
        coarse_colour = _sample_bilinear(textures.texels, coarse_start, max(width >> 1, 1), max(height >> 1, 1), u, v)
        colour = lerp(colour, coarse_colour, fraction)
    return colour


@inlined
def _level_field(levels: Array, level: Lanes, field: int) -> Lanes:
    """Return one field of each lane's level, with a single load if the lanes all have the same level."""
    highest = reduce_max(level)
    if bitmask(level < highest):
        return gather(levels, 3 * level, field)
    return gather(levels, 3 * highest, field)


@inlined
def _sample_bilinear(texels: Array, start: Lanes, width: Lanes, height: Lanes, u: Lanes, v: Lanes) -> Vector:
    """Blend the four texels around (u, v) in one mipmap level."""
    # The border adds one texel, and a texel's centre takes half of that away.
    x = u * to_float(width) + 0.5
    y = v * to_float(height) + 0.5
    top_left = start + to_int(y) * (width + 2) + to_int(x)
    bottom_left = top_left + width + 2
    x_fraction = x - math.floor(x)
    top = lerp(unpack_rgb(gather(texels, top_left, 0)), unpack_rgb(gather(texels, top_left, 1)), x_fraction)
    bottom = lerp(unpack_rgb(gather(texels, bottom_left, 0)), unpack_rgb(gather(texels, bottom_left, 1)), x_fraction)
    return lerp(top, bottom, y - math.floor(y))
