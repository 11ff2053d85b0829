"""Mipmaps of a model's textures, in one array of packed RGB, and trilinear sampling from them."""

from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image

from vlashift.envs.rendering.fast.compiled import Array, inlined

MAX_LEVELS = 16
_LANES = 0x00FF_00FF_00FF
_HALF = 0x0080_0080_0080
_SRGB = np.arange(256) / 255
_TO_LINEAR = np.round(255 * np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)).astype(np.uint8)


class Textures(NamedTuple):
    texels: Array
    levels: Array
    """By texture, cube face and level: where it starts, its width and its height. The last level repeats."""


def build(model: mujoco.MjModel, largest: int) -> Textures:
    """Levels wider than `largest` are left out: they take most of the memory, and no pixel is small enough."""
    levels, end = np.zeros((max(model.ntex, 1), 6, MAX_LEVELS, 3), np.int64), 0
    for texture in range(model.ntex):
        for face, pixels in enumerate(_faces(model, texture)):
            height, width = pixels.shape[:2]
            while max(width, height) > largest:
                width, height = max(width // 2, 1), max(height // 2, 1)
            for level in range(MAX_LEVELS):
                levels[texture, face:, level:] = end, width, height
                end += (width + 2) * (height + 2)
                if width == height == 1:
                    break
                width, height = max(width // 2, 1), max(height // 2, 1)
    textures = Textures(np.zeros(end + 1, np.uint32), levels)
    for texture in range(model.ntex):
        fill(textures, model, texture)
    return textures


def fill(textures: Textures, model: mujoco.MjModel, texture: int) -> None:
    is_flat = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    is_srgb = is_flat and model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB
    for face, pixels in enumerate(_faces(model, texture)):
        image = Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).convert("RGB")
        for level, (start, width, height) in enumerate(np.unique(textures.levels[texture, face], axis=0)):
            image = _shrunk(image, width, height)
            if is_srgb and level == 0:
                image = image.point(np.tile(_TO_LINEAR, 3).tolist())
            packed = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4").reshape(height, width) & 0xFFFFFF
            # A border of one texel spares the sampler from wrapping.
            bordered = np.pad(packed, 1, "wrap" if is_flat else "edge")
            textures.texels[start : start + bordered.size] = bordered.ravel()


def _shrunk(image: Image.Image, width: int, height: int) -> Image.Image:
    factor = image.width // width
    if image.size == (width * factor, height * factor):
        return image.reduce(int(factor))
    return image.resize((width, height), Image.Resampling.BOX)


def _faces(model: mujoco.MjModel, texture: int) -> list[Array]:
    width, height, channels = model.tex_width[texture], model.tex_height[texture], model.tex_nchannel[texture]
    pixels = model.tex_data[model.tex_adr[texture] :][: width * height * channels].reshape(height, width, channels)
    is_flat = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
    return [pixels] if is_flat or width == height else np.split(pixels, 6)


def sky_colour(model: mujoco.MjModel) -> Array:
    for texture in np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)[:1]:
        return np.mean([face[::8, ::8, :3].mean(axis=(0, 1)) for face in _faces(model, texture)], axis=0).astype("u1")
    return np.zeros(3, "u1")


@inlined
def _spread(texel: int) -> int:
    """Red, blue and green, 16 bits apart, so that one multiplication scales all three."""
    wide = np.int64(texel)
    return (wide | wide << 24) & _LANES


@inlined
def _mix(a: int, b: int, share: int) -> int:
    return (a * (256 - share) + b * share + _HALF) >> 8 & _LANES


@inlined
def _bilinear(texels: Array, level: Array, u: float, v: float) -> int:
    x, y = int(u * level[1]) + 128, int(v * level[2]) + 128
    above = level[0] + (y >> 8) * (level[1] + 2) + (x >> 8)
    below = above + level[1] + 2
    top = _mix(_spread(texels[np.uint64(above)]), _spread(texels[np.uint64(above + 1)]), x & 255)
    bottom = _mix(_spread(texels[np.uint64(below)]), _spread(texels[np.uint64(below + 1)]), x & 255)
    return _mix(top, bottom, y & 255)


@inlined
def sample(texels: Array, levels: Array, u: float, v: float, footprint: float) -> tuple[int, int, int]:
    """The colour at `u` and `v`, each in [0, 1], for a pixel that spans the square root of `footprint` texels."""
    # A float's bits are a piecewise-linear logarithm; this is the level, in 256ths.
    detail = min(max((np.int64(np.float32(footprint).view(np.int32)) - (127 << 23)) >> 16, 0), 256 * (MAX_LEVELS - 2))
    u, v = np.float32(256) * u, np.float32(256) * v
    colour = _bilinear(texels, levels[np.uint64(detail >> 8)], u, v)
    if detail:
        colour = _mix(colour, _bilinear(texels, levels[np.uint64((detail >> 8) + 1)], u, v), detail & 255)
    return colour & 255, colour >> 32, colour >> 16 & 255
