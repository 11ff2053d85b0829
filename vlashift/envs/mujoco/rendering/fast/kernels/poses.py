"""Brings a frame's items, views and lights up to date, and marks the tiles in which something changed."""

from typing import Any

import numpy as np

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, brief_kernel, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.projection import EMPTY_RECT, item_rect, view_rect
from vlashift.envs.mujoco.rendering.fast.kernels.records import DIRECT_VIEW, MIRROR_VIEW, Frame
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import Vector, add_scaled, dot, scaled, vector

POSE_RESOLUTION = 2.0**-20
"""Poses are rounded to a multiple of this, so that an object at rest counts as unmoved."""

Poses = tuple[Array, Array]
"""These are two of an `MjData`'s arrays, such as `geom_xpos` and `geom_xmat`."""


@brief_kernel
def pose_frame(frame: Frame, is_stale: bool, camera: Poses, geoms: Poses, sites: Poses, lights: Poses) -> None:
    """Move all that is in a frame, and mark as dirty the tiles that an item or its reflection left or entered.

    Args:
        frame: The frame to change.
        is_stale: Whether the camera or a light has moved, which makes every tile dirty.
        camera: The camera's position, and its rotation as 9 numbers.
        geoms: The positions and the rotations of the model's geoms.
        sites: Those of its sites.
        lights: The positions and the directions of its lights.
    """
    for tile in range(len(frame.dirty)):
        frame.dirty[tile] = False
    for index in range(len(frame.items)):
        item = frame.items[index]
        positions, rotations = geoms if item.geom >= 0 else sites
        position = positions[max(item.geom, item.site)]
        rotation = rotations[max(item.geom, item.site)]
        if not _has_moved(item, position, rotation):
            continue
        is_stale |= index == frame.mirror
        if not is_stale:
            _mark_item(frame, item)
        for row in range(3):
            item.position[row] = _round(position[row])
            for column in range(3):
                item.rotation[row, column] = _round(rotation[3 * row + column])
        if not is_stale:
            _mark_item(frame, item)

    if is_stale:
        for tile in range(len(frame.dirty)):
            frame.dirty[tile] = True
        _aim_view(frame.views[DIRECT_VIEW], camera)
        _move_lights(frame.lights, lights, camera)
        if frame.mirror >= 0:
            _reflect_view(frame.views[DIRECT_VIEW], frame.items[frame.mirror], camera, frame.views[MIRROR_VIEW])


@inlined
def _round(value: float) -> float:
    """Round a number to `POSE_RESOLUTION`."""
    return np.rint(value / POSE_RESOLUTION) * POSE_RESOLUTION


@inlined
def _has_moved(item: Any, position: Array, rotation: Array) -> bool:
    """Return whether a pose differs from an item's, once it is rounded."""
    has_moved = False
    for row in range(3):
        has_moved |= item.position[row] != _round(position[row])
        for column in range(3):
            has_moved |= item.rotation[row, column] != _round(rotation[3 * row + column])
    return has_moved


@subroutine
def _mark_item(frame: Frame, item: Any) -> None:
    """Mark the tiles that an item may touch, directly or in the mirror."""
    for index in range(len(frame.views)):
        view = frame.views[index]
        left, top, right, bottom = item_rect(item, view, view_rect(view))
        for row in range(top, bottom):
            for column in range(left, right):
                frame.dirty[np.uint64(row * view.tiles_across + column)] = True


@inlined
def _camera_axis(camera: Poses, axis: int) -> Vector:
    """Return one of a camera's axes in the world. MuJoCo's cameras look along -z, with y up."""
    rotation = camera[1]
    return rotation[axis], rotation[3 + axis], rotation[6 + axis]


@inlined
def _assign(array: Array, value: Vector) -> None:
    """Write a vector into an array's first three elements."""
    array[0], array[1], array[2] = value


@inlined
def _aim_view(view: Any, camera: Poses) -> None:
    """Fill in the direct view's projection and eye."""
    forward = scaled(_camera_axis(camera, 2), -1.0)
    x_row = add_scaled(scaled(forward, view.width / 2), _camera_axis(camera, 0), view.focal_length)
    y_row = add_scaled(scaled(forward, view.height / 2), _camera_axis(camera, 1), -view.focal_length)
    eye = vector(camera[0])
    _assign(view.eye, eye)
    for index, row in enumerate((x_row, y_row, forward)):
        _assign(view.projection[index], row)
        view.projection[index, 3] = -dot(row, eye)


@inlined
def _move_lights(lights: Array, poses: Poses, camera: Poses) -> None:
    """Fill in the lights' positions and directions."""
    for index in range(len(lights)):
        light = lights[index]
        if light.id < 0:
            _assign(light.direction, scaled(_camera_axis(camera, 2), -1.0))
        else:
            _assign(light.position, vector(poses[0][light.id]))
            _assign(light.direction, vector(poses[1][light.id]))


@inlined
def _reflect_view(view: Any, mirror: Any, camera: Poses, reflected: Any) -> None:
    """Fill in the view in a mirror. Its rectangle is empty if the mirror is out of sight, or is seen from behind."""
    # The mirror's plane holds the points p for which dot(normal, p) = offset.
    normal = vector(mirror.rotation[:, 2])
    offset = dot(normal, vector(mirror.position)) + mirror.mirror_offset
    eye_height = dot(normal, vector(view.eye)) - offset
    rect = item_rect(mirror, view, view_rect(view)) if eye_height > 0 else EMPTY_RECT
    reflected.rect[0], reflected.rect[1], reflected.rect[2], reflected.rect[3] = rect
    reflected.brightness = mirror.reflectance
    _assign(reflected.eye, add_scaled(vector(view.eye), normal, -2 * eye_height))
    for index in range(3):
        row = vector(view.projection[index])
        _assign(reflected.projection[index], add_scaled(row, normal, -2 * dot(row, normal)))
        reflected.projection[index, 3] = view.projection[index, 3] + 2 * offset * dot(row, normal)

    # The mirror's normal in screen coordinates is its dot product with the step in the world along each of them.
    x = dot(normal, _camera_axis(camera, 0)) / view.focal_length
    y = -dot(normal, _camera_axis(camera, 1)) / view.focal_length
    z = -dot(normal, _camera_axis(camera, 2)) - x * view.width / 2 - y * view.height / 2
    _assign(reflected.clip_plane, scaled((x, y, z), -1 / eye_height))
