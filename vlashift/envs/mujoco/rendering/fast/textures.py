"""Builds the mipmaps of a model's textures."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np
from PIL import Image

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array
from vlashift.envs.mujoco.rendering.fast.kernels.records import CUBE_FACES, MAX_MIP_LEVELS
from vlashift.envs.mujoco.rendering.fast.sharing import digest, share

WHITE = 0xFFFFFF
STRIP_ROWS = 256

_SRGB = np.arange(256) / 255
_LINEAR = np.where(_SRGB < 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)
_SRGB_TO_LINEAR = np.round(255 * _LINEAR).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Texture:
    """One texture's mipmaps.

    Attributes:
        faces: The levels of its one face, or of a cube map's six, with the finest first. Each level is an array of
            packed colours, with a border of one texel.
    """

    faces: list[list[Array]]

    @cached_property
    def table(self) -> Array:
        """Its part of the table that `sampling` describes, in which its last face and last level repeat."""
        table = np.zeros((CUBE_FACES, MAX_MIP_LEVELS, 4), np.uint32)
        for face, levels in enumerate(self.faces):
            for level, texels in enumerate(levels):
                high, low = divmod(texels.ctypes.data, 2**32)
                table[face:, level:] = (low, high, texels.shape[1] - 2, texels.shape[0] - 2)
        return table.view(np.int32)


_PLAIN_WHITE = Texture([[np.full((3, 3), WHITE, np.uint32)]])


class Textures:
    """The textures of one model. Each is loaded when it is first drawn, and is shared with any model that has its like.

    Args:
        model: The model that holds the textures.
        max_size: The longest side that a level may have, in texels. Larger levels are left out, because they take most
            of the memory and no pixel is small enough to need them.

    Attributes:
        mipmaps: The table that `sampling` describes. A texture that is not loaded is white.
        sky_colour: The packed colour of the sky, as of the last `load`.
    """

    def __init__(self, model: mujoco.MjModel, max_size: int) -> None:
        self._model = model
        self.max_size = max_size
        self.mipmaps = np.tile(_PLAIN_WHITE.table, (model.ntex + 1, 1, 1, 1))
        self.sky_colour = 0
        self._is_sky_stale = True
        self._loaded: dict[int, Texture] = {}

    def load(self, textures: Set[int]) -> bool:
        """Make sure that the textures with these ids are in the table, and return whether any was missing."""
        if self._is_sky_stale:
            self.sky_colour = _find_sky_colour(self._model)
            self._is_sky_stale = False
        missing = textures - self._loaded.keys()
        for texture in missing:
            loaded = _load_texture(self._model, texture, self.max_size)
            self.mipmaps[texture + 1] = loaded.table
            self._loaded[texture] = loaded
        return bool(missing)

    def forget(self, texture: int) -> None:
        """Let go of the texture with this id, so that it is read from the model again."""
        self.mipmaps[texture + 1] = _PLAIN_WHITE.table
        self._loaded.pop(texture, None)
        self._is_sky_stale |= self._model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_SKYBOX


def _find_sky_colour(model: mujoco.MjModel) -> int:
    """Return the mean colour of the model's first skybox as packed RGB, or black if it has none."""
    skyboxes = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    if len(skyboxes) == 0:
        return 0
    face_means = [face[::8, ::8, :3].mean(axis=(0, 1)) for face in _read_faces(model, skyboxes[0])]
    return int.from_bytes(np.mean(face_means, axis=0).astype("u1").tobytes(), "little")


def _load_texture(model: mujoco.MjModel, texture: int, max_size: int) -> Texture:
    """Return the mipmaps of one texture, as the model's `tex_data` has it at present."""
    is_2d = bool(model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D)
    is_srgb = is_2d and bool(model.tex_colorspace[texture] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB)
    faces = _read_faces(model, texture)
    height, width = faces[0].shape[:2]
    while max(width, height) > max_size:
        width, height = _halve(width, height)
    key = ("texture", digest(*faces), width, height, is_2d, is_srgb)
    return share(key, lambda: Texture([_build_levels(face, width, height, is_2d, is_srgb) for face in faces]))


def _build_levels(pixels: Array, width: int, height: int, wraps: bool, is_srgb: bool) -> list[Array]:
    """Return the levels of one face, from one of this size down to a single texel."""
    image = _shrink(pixels, width, height)
    if is_srgb:
        image = image.point(np.tile(_SRGB_TO_LINEAR, 3).tolist())
    levels = []
    while True:
        packed = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4").reshape(image.height, image.width) & WHITE
        levels.append(np.pad(packed, 1, "wrap" if wraps else "edge"))
        if image.size == (1, 1):
            break
        image = _downsample(image, *_halve(*image.size))
    # NumPy gives one large array huge pages, in which texels are found sooner.
    parts = np.split(np.concatenate(levels, axis=None), np.cumsum([level.size for level in levels[:-1]], dtype=int))
    return [part.reshape(level.shape) for part, level in zip(parts, levels, strict=True)]


def _shrink(pixels: Array, width: int, height: int) -> Image.Image:
    """Return a face as an RGB image of the size of one of its mipmap levels."""
    factor = len(pixels) // height
    is_even = pixels.shape[:2] == (factor * height, factor * width) and STRIP_ROWS % factor == 0
    if not is_even:
        return _downsample(_to_image(pixels), width, height)
    # A whole copy of a large texture would take 130 MB, which the allocator then keeps.
    image = Image.new("RGB", (width, height))
    for top in range(0, len(pixels), STRIP_ROWS):
        strip = _to_image(pixels[top : top + STRIP_ROWS])
        image.paste(_downsample(strip, width, strip.height // factor), (0, top // factor))
    return image


def _to_image(pixels: Array) -> Image.Image:
    """Return pixels with any number of channels as an RGB image."""
    return Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0]).convert("RGB")


def _halve(width: int, height: int) -> tuple[int, int]:
    """Return the size of the next mipmap level."""
    return max(width // 2, 1), max(height // 2, 1)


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
