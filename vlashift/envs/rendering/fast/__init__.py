"""MuJoCo's look on the CPU, with no OpenGL. Each camera keeps its last frame, and redraws only where things changed."""

from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.envs.rendering.fast import textures
from vlashift.envs.rendering.fast.compiled import Array
from vlashift.envs.rendering.fast.items import BOX, PLANE, Items, mirrored, read_lights, read_view
from vlashift.envs.rendering.fast.raster import CENTRE, FOUR_SAMPLES, Rect, Target, footprints, rasterize
from vlashift.envs.rendering.fast.shade import SURFACE, shade

# How far a simplified mesh may stray, in pixels.
IMAGE_ERROR = 0.15
REFLECTION_ERROR = 0.6
LABEL_ERROR = 0.005

OPAQUE = 0.995
FAINTEST_MIRROR = 0.02


class Frame(NamedTuple):
    view: Array
    lights: Array
    items: Array
    image: Array


class FastRenderer:
    def __init__(self, model: mujoco.MjModel, height: int, width: int) -> None:
        self._model, self._size, self._whole = model, (height, width), (0, 0, width, height)
        self._items = Items(model)
        self._textures = textures.build(model, largest=max(1300, 4 * max(height, width)))
        self._sky = np.tile(textures.sky_colour(model), (height, width, 1))
        self._smooth, self._sharp = (
            Target.empty(offsets, height, width, self._items.mesh, self._items.most_faces)
            for offsets in (FOUR_SAMPLES, CENTRE)
        )
        self._surfaces = np.zeros(self._items.most_faces, SURFACE)
        self._reflection = np.zeros_like(self._sky)
        self._kept: dict[int, Frame] = {}

    def image(self, data: mujoco.MjData, camera: int) -> Array:
        view = read_view(self._model, data, camera, *self._size, IMAGE_ERROR)
        lights, items = read_lights(self._model, data, camera), self._items.read(data)
        mirror = _keep_one_mirror(items)
        in_mirror = None if mirror is None else mirrored(view, items[mirror])
        mirror_rect = _NOTHING
        if in_mirror is not None:
            in_mirror["tolerance"] *= REFLECTION_ERROR / IMAGE_ERROR
            mirror_rect = _covered(items[[mirror]], view)

        kept = self._kept.get(camera)
        changed = _changes(kept, view, lights, items) if kept else None
        if kept and changed is not None:
            image, stale = kept.image, [_covered(changed, view)]
            if in_mirror is not None:
                stale.append(_overlap(mirror_rect, _covered(changed, in_mirror)))
        else:
            image, stale = np.empty_like(self._sky), [self._whole]

        self._kept.pop(camera, None)
        for rect in stale:
            self._reflection[_area(rect)] = 0
            if in_mirror is not None:
                others = np.delete(items, mirror or 0)
                self._draw(Frame(in_mirror, lights, others, self._reflection), self._sharp, _overlap(rect, mirror_rect))
            image[_area(rect)] = self._sky[_area(rect)]
            self._draw(Frame(view, lights, items, image), self._smooth, rect)
        self._kept[camera] = Frame(view, lights, items, image)
        return image.copy()

    def _draw(self, frame: Frame, target: Target, rect: Rect) -> None:
        if rect == _NOTHING:
            return
        view, lights, items, image = frame
        opaque = items["rgba"][:, 3] >= OPAQUE
        far_first = np.argsort(-np.linalg.norm(items["position"] - view["eye"], axis=1), kind="stable")
        layers = [(np.flatnonzero(opaque)[::-1].copy(), rect)] + [
            (np.array([index]), _overlap(rect, _covered(items[[index]], view)))
            for index in far_first[~opaque[far_first]]
        ]
        target.clear(rect)
        first, mesh = 0, self._items.mesh
        for which, area in layers:
            count = rasterize(items, which, view, mesh, target, area, first)
            if count > first:
                shade(
                    items,
                    view,
                    lights,
                    mesh,
                    self._textures,
                    target,
                    self._surfaces,
                    area,
                    first,
                    count,
                    self._reflection,
                    image,
                )
            first = count

    def labels(self, data: mujoco.MjData, camera: int) -> tuple[Array, Array]:
        view, items = read_view(self._model, data, camera, *self._size, LABEL_ERROR), self._items.read(data)
        target, far = self._sharp, self._model.vis.map.zfar * self._model.stat.extent
        target.clear(self._whole)
        which = np.flatnonzero(items["geom"] >= 0)[::-1].copy()
        count = rasterize(items, which, view, self._items.mesh, target, self._whole, 0)
        geoms = np.append(items["geom"][target.drawn[:count, 0]], -1).astype(np.int32)
        return geoms[target.slots], 1 / np.maximum(target.nearness, np.float32(1 / far))

    def reload_texture(self, texture: int) -> None:
        textures.fill(self._textures, self._model, texture)
        self._sky[:] = textures.sky_colour(self._model)
        self._kept.clear()

    def close(self) -> None:
        self._kept.clear()


def _keep_one_mirror(items: Array) -> int | None:
    """As in MuJoCo, only the first reflective plane or box reflects."""
    flat = (items["kind"] == PLANE) | (items["kind"] == BOX)
    first = np.flatnonzero(flat & (items["reflectance"] > 0) & (items["rgba"][:, 3] >= OPAQUE))[:1]
    mirror = int(first[0]) if len(first) and items["reflectance"][first[0]] >= FAINTEST_MIRROR else None
    items["reflectance"][np.arange(len(items)) != mirror] = 0
    return mirror


def _changes(kept: Frame, view: Array, lights: Array, items: Array) -> Array | None:
    """The items that differ from the kept frame's, before and after; None if the whole frame is stale."""
    if (kept.view.tobytes(), kept.lights.tobytes(), len(kept.items)) != (view.tobytes(), lights.tobytes(), len(items)):
        return None
    differs = (kept.items.view("u8") != items.view("u8")).reshape(len(items), -1).any(axis=1)
    return np.concatenate([kept.items[differs], items[differs]], dtype=items.dtype)


_NOTHING = (0, 0, 0, 0)


def _covered(items: Array, view: Array) -> Rect:
    rects = np.empty((len(items), 4), np.int64)
    footprints(items, view, rects)
    rects = rects[(rects[:, :2] < rects[:, 2:]).all(axis=1)]
    return (*rects[:, :2].min(axis=0).tolist(), *rects[:, 2:].max(axis=0).tolist()) if len(rects) else _NOTHING


def _overlap(a: Rect, b: Rect) -> Rect:
    rect = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return rect if rect[0] < rect[2] and rect[1] < rect[3] else _NOTHING


def _area(rect: Rect) -> tuple[slice, slice]:
    return slice(rect[1], rect[3]), slice(rect[0], rect[2])
