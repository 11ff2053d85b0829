"""Mipmaps of a model's textures, in one array of packed RGB, and trilinear sampling from them."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np
from PIL import Image

from vlashift.envs.mujoco.rendering.fast.compiled import Array, Vector, helper, inlined, plus
from vlashift.envs.mujoco.rendering.fast.lanes import Lanes, bits, floats, gather, ints, largest

MAX_LEVELS = 16
WHITE = 0xFFFFFF
_SRGB = np.arange(256) / 255
_TO_LINEAR = np.round(255 * np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)).astype(np.uint8)


class Textures(NamedTuple):
    texels: Array
    levels: Array
    """By texture, cube face and level: where it starts, its width and its height. The last level repeats.

    A white texture, for what has none, comes before the model's. A sheet is one face of one texture.
    """


def build(model: mujoco.MjModel, widest: int) -> Textures:
    """Levels wider than `widest` are left out: they take most of the memory, and no pixel is small enough."""
    levels, end = np.tile(np.array([0, 1, 1], np.int32), (model.ntex + 1, 6, MAX_LEVELS, 1)), 9
    for texture in range(model.ntex):
        for face, pixels in enumerate(_faces(model, texture)):
            height, width = pixels.shape[:2]
            while max(width, height) > widest:
                width, height = max(width // 2, 1), max(height // 2, 1)
            for level in range(MAX_LEVELS):
                levels[texture + 1, face:, level:] = end, width, height
                end += (width + 2) * (height + 2)
                if width == height == 1:
                    break
                width, height = max(width // 2, 1), max(height // 2, 1)
    textures = Textures(np.full(end, WHITE, np.int32), levels)
    for texture in range(model.ntex):
        fill(textures, model, texture)
    return textures


def fill(textures: Textures, model: mujoco.MjModel, texture: int) -> None:
    is_flat = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    is_srgb = is_flat and model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB
    for face, pixels in enumerate(_faces(model, texture)):
        image = Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).convert("RGB")
        for level, (start, width, height) in enumerate(np.unique(textures.levels[texture + 1, face], axis=0)):
            image = _shrunk(image, width, height)
            if is_srgb and level == 0:
                image = image.point(np.tile(_TO_LINEAR, 3).tolist())
            packed = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4").reshape(height, width) & WHITE
            # A border of one texel spares the sampler from wrapping.
            bordered = np.pad(packed, 1, "wrap" if is_flat else "edge")
            textures.texels[start : start + bordered.size] = bordered.ravel()


def _shrunk(image: Image.Image, width: int, height: int) -> Image.Image:
    """Halve it as OpenGL does, which for an odd size is one bilinear sample a texel."""
    while image.size != (width, height):
        half = max(image.width // 2, 1), max(image.height // 2, 1)
        if image.width % 2 or image.height % 2:
            image = image.transform(half, Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)
        else:
            image = image.reduce(2)
    return image


def _faces(model: mujoco.MjModel, texture: int) -> list[Array]:
    width, height, channels = model.tex_width[texture], model.tex_height[texture], model.tex_nchannel[texture]
    pixels = model.tex_data[model.tex_adr[texture] :][: width * height * channels].reshape(height, width, channels)
    is_flat = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    return [pixels] if is_flat or width == height else np.split(pixels, 6)


def sky_colour(model: mujoco.MjModel) -> int:
    for texture in np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)[:1]:
        mean = np.mean([face[::8, ::8, :3].mean(axis=(0, 1)) for face in _faces(model, texture)], axis=0)
        return int.from_bytes(mean.astype("u1").tobytes(), "little")
    return 0


@inlined
def channels(packed: Lanes) -> Vector:
    return floats(packed & 255), floats(packed >> 8 & 255), floats(packed >> 16)


@inlined
def _mix(a: Vector, b: Vector, share: Lanes) -> Vector:
    return plus(a, plus(b, a, -1.0), share)


@inlined
def _looked_up(levels: Array, level: Lanes, field: int) -> Lanes:
    last = largest(level)
    return gather(levels, 3 * level, field) if bits(level < last) else gather(levels, 3 * last, field)


@inlined
def _bilinear(texels: Array, start: Lanes, width: Lanes, height: Lanes, u: Lanes, v: Lanes) -> Vector:
    x, y = u * floats(width) + 0.5, v * floats(height) + 0.5
    above = start + ints(y) * (width + 2) + ints(x)
    below, across = above + width + 2, x - math.floor(x)
    top = _mix(channels(gather(texels, above, 0)), channels(gather(texels, above, 1)), across)
    bottom = _mix(channels(gather(texels, below, 0)), channels(gather(texels, below, 1)), across)
    return _mix(top, bottom, y - math.floor(y))


@helper
def sample(textures: Textures, sheet: Lanes, u: Lanes, v: Lanes, u_slopes: Any, v_slopes: Any) -> Vector:
    """The colour at `u` and `v`, each in [0, 1], which change by their slopes from one pixel to the next."""
    first = MAX_LEVELS * sheet
    width, height = _looked_up(textures.levels, first, 1), _looked_up(textures.levels, first, 2)
    ux, uy, vx, vy = (
        u_slopes[0] * floats(width),
        u_slopes[1] * floats(width),
        v_slopes[0] * floats(height),
        v_slopes[1] * floats(height),
    )
    # A float's bits are a piecewise-linear logarithm; this is the level, in 256ths.
    detail = min(
        (bits(max(max(ux * ux + vx * vx, uy * uy + vy * vy), 1.0)) - (127 << 23)) >> 16, 256 * (MAX_LEVELS - 2)
    )
    level, share = detail >> 8, floats(detail & 255) * (1 / 256)
    width, height = max(width >> level, 1), max(height >> level, 1)
    colour = _bilinear(textures.texels, _looked_up(textures.levels, first + level, 0), width, height, u, v)
    if bits(share > 0):
        start = _looked_up(textures.levels, first + level + 1, 0)
        colour = _mix(colour, _bilinear(textures.texels, start, max(width >> 1, 1), max(height >> 1, 1), u, v), share)
    return colour
