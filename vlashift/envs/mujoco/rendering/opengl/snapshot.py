"""Copies an `MjvScene` into arrays, and finds where its geoms may fall on the screen."""

from functools import cached_property
from itertools import product

import mujoco
import numpy as np

BOX_MARGIN = 0.002
"""A box is this much larger than its geom, in metres, so that no rounding puts a sample of the geom outside it."""
PIXEL_MARGIN = 1
"""A rectangle is likewise this much larger than its box."""

_GEOM = np.dtype(
    [
        *((field, "i4") for field in ("type", "dataid", "matid", "texcoord")),
        *((field, "f4") for field in ("emission", "specular", "shininess", "reflectance")),
        ("rgba", "f4", 4),
        ("size", "f4", 3),
        ("pos", "f4", 3),
        ("mat", "f4", (3, 3)),
    ]
)
"""These are the fields of an `MjvGeom` that its pixels depend on."""
_LIGHT_FIELDS = ("type", "pos", "dir", "attenuation", "cutoff", "exponent", "ambient", "diffuse", "specular")
_FRUSTUM_FIELDS = tuple(f"frustum_{side}" for side in ("center", "width", "bottom", "top", "near", "far"))

_PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
_CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)
_BOX = int(mujoco.mjtGeom.mjGEOM_BOX)
_MESH = int(mujoco.mjtGeom.mjGEOM_MESH)
_SOLIDS = range(int(mujoco.mjtGeom.mjGEOM_SPHERE), _MESH + 1)
"""These types run from the sphere to the mesh. Nothing is assumed about the extent of any other."""
_CORNERS = np.array(list(product((0, 1), repeat=3)))


def find_mesh_boxes(model: mujoco.MjModel) -> np.ndarray:
    """Return the lowest and the highest corner of a box around each of a model's meshes, with shape (meshes, 2, 3)."""
    boxes = np.zeros((model.nmesh, 2, 3))
    for mesh, (first, count) in enumerate(zip(model.mesh_vertadr, model.mesh_vertnum, strict=True)):
        vertices = model.mesh_vert[first : first + count]
        boxes[mesh] = (vertices.min(axis=0) - BOX_MARGIN, vertices.max(axis=0) + BOX_MARGIN)
    return boxes


def is_plain(scene: mujoco.MjvScene) -> bool:
    """Return whether a scene is in perspective, and its geoms are rigid and cast no shadow."""
    has_shadows = any(light.castshadow for light in scene.lights[: scene.nlight])
    return not (has_shadows or scene.camera[0].orthographic or scene.nskin or scene.nflex)


class Snapshot:
    """All that MuJoCo draws a plain scene from, apart from its meshes and textures.

    Args:
        scene: A scene that has just been updated.
        mesh_boxes: The result of `find_mesh_boxes`.
        height: The image's height, in pixels.
        width: The image's width, in pixels.

    Attributes:
        geoms: A record for each of the scene's geoms, with the fields of `MjvGeom` that matter.
        is_mesh: Whether each is a mesh.
        is_mirror: Whether each may reflect the others.
        setting: The bytes of the camera and the lights.
        shape: The image's height and width.
    """

    def __init__(self, scene: mujoco.MjvScene, mesh_boxes: np.ndarray, height: int, width: int) -> None:
        fields = _GEOM.names or ()
        rows = [tuple(getattr(geom, field) for field in fields) for geom in scene.geoms[: scene.ngeom]]
        self.geoms = np.array(rows, _GEOM)
        types = self.geoms["type"]
        self.is_mesh = (types == _MESH) & (self.geoms["dataid"] >= 0)
        self.is_mirror = np.isin(types, (_PLANE, _BOX)) & (self.geoms["reflectance"] > 0)
        self.shape = (height, width)

        half_sizes = self.geoms["size"] + self.geoms["size"][:, :1] * (types == _CAPSULE)[:, None] + BOX_MARGIN
        self._boxes = np.stack([-half_sizes, half_sizes], axis=1)
        # Each mesh has two ids, of which the second stands for its convex hull.
        self._boxes[self.is_mesh] = mesh_boxes[self.geoms["dataid"][self.is_mesh] // 2]

        self._camera = camera = mujoco.mjv_averageCamera(*scene.camera)
        self._half_width = camera.frustum_width or width / height * (camera.frustum_top - camera.frustum_bottom) / 2
        numbers = [getattr(camera, field) for field in ("pos", "forward", "up", *_FRUSTUM_FIELDS)]
        numbers += [getattr(light, field) for light in scene.lights[: scene.nlight] for field in _LIGHT_FIELDS]
        self.setting = np.hstack(numbers).tobytes()

    def is_clear_of_camera(self) -> np.ndarray:
        """Return whether the near plane leaves the front of each geom's box whole, directly and in every mirror."""
        camera = self._camera
        half_height = max(camera.frustum_top, -camera.frustum_bottom)
        reach = np.linalg.norm([abs(camera.frustum_center) + self._half_width, half_height, camera.frustum_near])
        eyes = np.array([camera.pos, *(_reflect(camera.pos, mirror) for mirror in self.geoms[self.is_mirror])])
        local_eyes = (eyes - self.geoms["pos"][:, None]) @ self.geoms["mat"]
        gaps = np.maximum(self._boxes[:, :1] - local_eyes, local_eyes - self._boxes[:, 1:]).max(axis=2)
        return gaps.min(axis=1) > reach + BOX_MARGIN

    @cached_property
    def rects(self) -> np.ndarray:
        """The rectangles that each geom may colour: the direct one, and then one for each mirror.

        Each is a left, top, right and bottom in the upright image, and so the shape is (geoms, 1 + mirrors, 4).
        """
        local_corners = self._boxes[:, _CORNERS, np.arange(3)]
        corners = local_corners @ self.geoms["mat"].transpose(0, 2, 1) + self.geoms["pos"][:, None]
        rects = [self._project(corners)]
        for mirror in np.flatnonzero(self.is_mirror):
            reflected = self._project(_reflect(corners, self.geoms[mirror]))
            left, top, right, bottom = rects[0][mirror]
            rects.append(reflected.clip([left, top] * 2, [right, bottom] * 2))
        # MuJoCo draws even the sites that robosuite hides by giving them an alpha of 0 or less.
        return np.stack(rects, axis=1) * (self.geoms["rgba"][:, 3] > 0)[:, None, None]

    def _project(self, corners: np.ndarray) -> np.ndarray:
        """Return the rectangle around each geom, given the corners of its box in the world."""
        camera = self._camera
        height, width = self.shape
        axes = np.array([np.cross(camera.forward, camera.up), camera.up, camera.forward])
        rightward, upward, depth = np.moveaxis((corners - camera.pos) @ axes.T, -1, 0)
        # These are homogeneous: pixel coordinates times the depth.
        x_scale = width / (2 * self._half_width)
        y_scale = height / (camera.frustum_top - camera.frustum_bottom)
        x = x_scale * (rightward * camera.frustum_near + (self._half_width - camera.frustum_center) * depth)
        y = y_scale * (camera.frustum_top * depth - upward * camera.frustum_near)
        is_too_near = depth < camera.frustum_near
        is_outside = np.array([x < 0, y < 0, x > width * depth, y > height * depth, is_too_near])

        pixels = np.array([x, y]) / np.maximum(depth, camera.frustum_near)
        rects = np.vstack([np.floor(pixels.min(axis=2)) - PIXEL_MARGIN, np.ceil(pixels.max(axis=2)) + PIXEL_MARGIN]).T
        whole_image = (0, 0, width, height)
        rects[is_too_near.any(axis=1)] = whole_image
        rects[is_outside.all(axis=2).any(axis=0)] = 0
        rects[~np.isin(self.geoms["type"], _SOLIDS)] = whole_image
        return np.nan_to_num(rects).clip(0, [width, height] * 2).astype(int)


def _reflect(points: np.ndarray, mirror: np.void) -> np.ndarray:
    """Return the images of points in a plane, or in the top face of a box."""
    normal = mirror["mat"][:, 2]
    heights = (points - mirror["pos"]) @ normal - (mirror["size"][2] if mirror["type"] == _BOX else 0)
    return points - 2 * heights[..., None] * normal
