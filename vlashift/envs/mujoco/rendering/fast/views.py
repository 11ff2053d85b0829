"""The camera as the fast renderer sees it, directly or in a mirror.

A view projects a point in the world to screen coordinates, which are homogeneous: `(x * depth, y * depth, depth)`.
Here x and y are in pixels, rightwards and downwards from the image's top left corner, and the depth is in metres along
the optical axis.
"""

from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.fast.jit import Array

VIEW = np.dtype(
    [
        ("projection", "f8", (3, 4)),
        ("eye", "f8", 3),
        ("winding", "f8"),
        ("clip_plane", "f8", 3),
        ("near", "f8"),
        ("tolerance", "f8"),
        ("brightness", "f8"),
        ("width", "i8"),
        ("height", "i8"),
    ]
)
"""The record of a view. Python hands it to a kernel as an array of one record.

Attributes:
    projection: The matrix from the world to screen coordinates.
    eye: The camera's position in the world, in metres.
    winding: 1, or -1 in a mirror, which reverses the order of each triangle's corners.
    clip_plane: The near plane, or the mirror's plane. A point `p` in screen coordinates shows only if
        `dot(clip_plane, p) > 1`.
    near: The depth of the near plane, in metres.
    tolerance: The error that a simplified mesh may have, in metres for each metre of its distance.
    brightness: The factor on each item's own colour: 1, or the mirror's reflectance.
    width: The image's width, in pixels.
    height: The image's height, in pixels.
"""


def read_view(
    model: mujoco.MjModel, data: mujoco.MjData, camera: int, height: int, width: int, max_error: float
) -> Array:
    """Return a camera's view, as an array of one `VIEW` record.

    Args:
        model: The model that holds the camera.
        data: The state that gives the camera's pose.
        camera: The camera's id.
        height: The image's height, in pixels.
        width: The image's width, in pixels.
        max_error: How far a simplified mesh may stray from the full one, in pixels.
    """
    focal_length = height / 2 / np.tan(np.radians(model.cam_fovy[camera]) / 2)
    # MuJoCo's cameras look along -z, with y up.
    intrinsics = np.array([[focal_length, 0, -width / 2], [0, -focal_length, -height / 2], [0, 0, -1]])
    linear = intrinsics @ data.cam_xmat[camera].reshape(3, 3).T
    eye = data.cam_xpos[camera]
    near = model.vis.map.znear * model.stat.extent

    view = np.zeros(1, VIEW)
    view["projection"] = np.column_stack([linear, -linear @ eye])
    view["eye"] = eye
    view["winding"] = 1
    view["clip_plane"] = (0, 0, 1 / near)
    view["near"] = near
    view["tolerance"] = max_error / focal_length
    view["brightness"] = 1
    view["width"] = width
    view["height"] = height
    return view


def reflect_view(view: Array, mirror: Any, tolerance_factor: float) -> Array | None:
    """Return the view in a mirror, or None if the camera is behind the mirror.

    Args:
        view: The direct view, as an array of one `VIEW` record.
        mirror: The `ITEM` record of a plane, or of a box, whose top face reflects.
        tolerance_factor: How many times coarser the meshes may be in the reflection.
    """
    # The mirror's plane holds the points p for which dot(normal, p) = offset.
    normal = mirror["rotation"][:, 2]
    half_thickness = mirror["scale"][2] if mirror["geom_type"] == int(mujoco.mjtGeom.mjGEOM_BOX) else 0
    offset = normal @ mirror["position"] + half_thickness
    eye_height = normal @ view["eye"][0] - offset
    if eye_height <= 0:
        return None
    reflection = np.eye(4)
    reflection[:3] -= 2 * np.outer(normal, np.append(normal, -offset))
    projection = view["projection"][0]

    reflected = view.copy()
    reflected["projection"] = projection @ reflection
    reflected["eye"] = view["eye"] - 2 * eye_height * normal
    reflected["clip_plane"] = -np.linalg.solve(projection[:, :3].T, normal) / eye_height
    reflected["winding"] = -1
    reflected["brightness"] = mirror["reflectance"]
    reflected["tolerance"] *= tolerance_factor
    return reflected
