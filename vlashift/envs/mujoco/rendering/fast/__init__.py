"""MuJoCo's look on the CPU, with no OpenGL. Each camera keeps its last frame, and redraws only where things changed."""

from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast import textures
from vlashift.envs.mujoco.rendering.fast.compiled import Array
from vlashift.envs.mujoco.rendering.fast.items import Items, mirrored, read_lights, read_view
from vlashift.envs.mujoco.rendering.fast.lanes import WIDTH
from vlashift.envs.mujoco.rendering.fast.projection import Rect, covered
from vlashift.envs.mujoco.rendering.fast.raster import CENTRE, FOUR_SAMPLES, Target, aligned, padded, rasterize
from vlashift.envs.mujoco.rendering.fast.shade import draw, unpack
from vlashift.envs.mujoco.rendering.fast.surfaces import ROWS

# How far a simplified mesh may stray, in pixels.
IMAGE_ERROR = 0.5
REFLECTION_ERROR = 1.0
LABEL_ERROR = 0.005


class Frame(NamedTuple):
    view: Array
    lights: Array
    items: Array
    image: Array


class FastRenderer:
    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self._model, self._size, self._whole = model, (height, width), (0, 0, padded(width), height)
        self._items = Items(model)
        self._textures = textures.build(model, widest=max(1300, 4 * max(height, width)))
        self._sky = textures.sky_colour(model)
        surfaces = np.zeros((ROWS, self._items.most_faces + WIDTH), "f4")
        self._smooth, self._sharp = (
            Target.empty(offsets, height, width, self._items.mesh, surfaces) for offsets in (FOUR_SAMPLES, CENTRE)
        )
        self._reflection = aligned((height, padded(width)), "i4")
        self._kept: dict[int, Frame] = {}

    def image(self, data: mujoco.MjData, camera: int) -> Array:
        view = read_view(self._model, data, camera, *self._size, IMAGE_ERROR)
        lights, items, mirror = read_lights(self._model, data, camera), self._items.read(data), self._items.mirror
        mirror_rect = _NOTHING if mirror is None else covered(items[mirror : mirror + 1], view)
        in_mirror = None if mirror_rect == _NOTHING else mirrored(view, items[mirror], REFLECTION_ERROR / IMAGE_ERROR)

        kept = self._kept.pop(camera, None)
        changed = _changes(kept, view, lights, items) if kept else None
        if kept and changed is not None:
            image, stale = kept.image, [covered(changed, view)]
            if in_mirror is not None:
                stale.append(_overlap(mirror_rect, covered(changed, in_mirror)))
        else:
            image, stale = kept.image if kept else aligned(self._reflection.shape, "i4"), [self._whole]

        for rect in (rect for rect in stale if rect != _NOTHING):
            self._reflection[_area(rect)] = 0
            if in_mirror is not None and (seen := _overlap(rect, mirror_rect)) != _NOTHING:
                self._draw(Frame(in_mirror, lights, items, self._reflection), self._sharp, seen, leaving_out=mirror)
            image[_area(rect)] = self._sky
            self._draw(Frame(view, lights, items, image), self._smooth, rect)
        self._kept[camera] = Frame(view, lights, items, image)
        unpack(image, rgb := np.empty((*self._size, 3), np.uint8))
        return rgb

    def _draw(self, frame: Frame, target: Target, rect: Rect, leaving_out: int | None = None) -> None:
        view, lights, items, image = frame
        opaque, clear = self._items.opaque, self._items.transparent
        opaque = opaque if leaving_out is None else opaque[opaque != leaving_out]
        # What is near goes first, so that what it hides can be skipped. What is transparent must go last.
        distance, mesh = ((items["position"] - view["eye"]) ** 2).sum(axis=1), self._items.mesh
        order = np.concatenate(
            [opaque[distance[opaque].argsort(kind="stable")], clear[(-distance[clear]).argsort(kind="stable")]]
        )
        target.clear(rect)
        draw(items, order, len(opaque), view, lights, mesh, self._textures, target, rect, self._reflection, image)

    def labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array]:
        view, items = read_view(self._model, data, camera, *self._size, LABEL_ERROR), self._items.read(data)
        target, far = self._sharp, self._model.vis.map.zfar * self._model.stat.extent
        target.clear(self._whole)
        which = np.flatnonzero(items["geom"] >= 0)[::-1].copy()
        count = rasterize(items, which, view, self._items.mesh, target, self._whole, 0)
        geoms = np.append(items["geom"][target.items[:count]], -1).astype(np.int32)
        visible = np.s_[:, : self._size[1]]
        return geoms[target.slots[visible]], 1 / np.maximum(target.nearness[visible], np.float32(1 / far))

    def reload_texture(self, texture: int) -> None:
        textures.fill(self._textures, self._model, texture)
        self._sky = textures.sky_colour(self._model)
        self._kept.clear()

    def close(self) -> None:
        self._kept.clear()


def _changes(kept: Frame, view: Array, lights: Array, items: Array) -> Array | None:
    """The items that differ from the kept frame's, before and after; None if the whole frame is stale."""
    if (kept.view.tobytes(), kept.lights.tobytes(), len(kept.items)) != (view.tobytes(), lights.tobytes(), len(items)):
        return None
    before, after = (its.view("u8").reshape(len(its), items.itemsize // 8) for its in (kept.items, items))
    differs = (before != after).any(axis=1)
    return np.concatenate([before[differs], after[differs]]).view(items.dtype)[:, 0]


_NOTHING = (0, 0, 0, 0)


def _overlap(a: Rect, b: Rect) -> Rect:
    rect = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return rect if rect[0] < rect[2] and rect[1] < rect[3] else _NOTHING


def _area(rect: Rect) -> tuple[slice, slice]:
    return slice(rect[1], rect[3]), slice(rect[0], rect[2])
