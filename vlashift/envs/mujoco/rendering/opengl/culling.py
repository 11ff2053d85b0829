"""Makes MuJoCo's renderer skip the geoms that would change no pixel. On a CPU, vertices take most of its time.

A geom is skipped for either of two reasons:

- It is invisible, or out of view, or apart from all that changed since the camera's last image, whose pixels are kept.
- It is a hidden mesh. MuJoCo draws a mesh by calling a display list, and we point it at a guard: a list that draws
  the mesh's bounding box in an occlusion query, and calls the mesh's list only if a sample passed. The query meets the
  same frustum, stencil and depth as the mesh would, so it answers separately for the scene and for the reflection.
"""

from importlib import import_module
from itertools import product
from typing import Any

import mujoco
import numpy as np

from vlashift.envs.mujoco.rendering.opengl.snapshot import Snapshot

MIN_FACES = 400
"""A mesh with fewer faces is drawn sooner than it is tested."""

_BOX_FACES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
"""These are anticlockwise from outside, for corners that are numbered with x as the highest bit and z as the lowest."""


def compile_guards(model: mujoco.MjModel, context: mujoco.MjrContext, mesh_boxes: np.ndarray) -> dict[int, int]:
    """Make a guard for each large mesh. They are freed with the OpenGL context.

    Args:
        model: The model whose meshes have been uploaded.
        context: MuJoCo's rendering context. Its OpenGL context must be current.
        mesh_boxes: The result of `find_mesh_boxes`.

    Returns:
        The `dataid` that names each guard, by the `dataid` of its mesh. Both count from the context's `baseMesh`.
    """
    # PyOpenGL settles on a backend at import, which making the context has done.
    gl = import_module("OpenGL.GL")
    query = int(gl.glGenQueries(1)[0])
    guards = {}
    for mesh in np.flatnonzero(model.mesh_facenum >= MIN_FACES).tolist():
        guard = _compile_guard(gl, query, mesh_boxes[mesh], context.baseMesh + 2 * mesh)
        if guard >= context.baseMesh:
            guards[2 * mesh] = guard - context.baseMesh
    return guards


def find_changed_pixels(before: Snapshot, after: Snapshot) -> np.ndarray:
    """Return a mask of the pixels that may differ between the images of two snapshots."""
    if before.setting != after.setting or len(before.geoms) != len(after.geoms):
        return np.ones(after.shape, bool)
    has_changed = before.geoms != after.geoms
    if (has_changed & (before.is_mirror | after.is_mirror)).any():
        return np.ones(after.shape, bool)
    mask = np.zeros(after.shape, bool)
    for snapshot in (before, after):
        for left, top, right, bottom in snapshot.rects[has_changed].reshape(-1, 4).tolist():
            mask[top:bottom, left:right] = True
    return mask


def cull_geoms(scene: mujoco.MjvScene, snapshot: Snapshot, guards: dict[int, int], wanted: np.ndarray) -> None:
    """Blank out the geoms of a scene that cannot colour a wanted pixel, and point the other meshes at their guards.

    Args:
        scene: The scene to change.
        snapshot: Its snapshot.
        guards: The result of `compile_guards`, for the context that is to draw it.
        wanted: A mask of the pixels that must be right.
    """
    is_guarded = snapshot.is_mesh & snapshot.is_clear_of_camera()
    for index, (geom, rects) in enumerate(zip(scene.geoms, snapshot.rects.tolist(), strict=False)):
        is_wanted = any(wanted[top:bottom, left:right].any() for left, top, right, bottom in rects)
        # Without the first mirror, another would take its place.
        if not is_wanted and not snapshot.is_mirror[index]:
            geom.type = mujoco.mjtGeom.mjGEOM_NONE
        elif is_guarded[index]:
            geom.dataid = guards.get(geom.dataid, geom.dataid)


def _compile_guard(gl: Any, query: int, box: np.ndarray, mesh_list: int) -> int:
    """Return a new display list, which calls a mesh's list if any sample of a box would be drawn."""
    corners = list(product(*box.T.tolist()))
    guard = int(gl.glGenLists(1))
    gl.glNewList(guard, gl.GL_COMPILE)
    gl.glPushAttrib(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT | gl.GL_ENABLE_BIT)
    gl.glColorMask(False, False, False, False)
    gl.glDepthMask(False)
    # The mirror's clip plane could cut away the front of the box. The others only take time.
    for feature in (gl.GL_CLIP_PLANE0, gl.GL_LIGHTING, gl.GL_TEXTURE_2D, gl.GL_TEXTURE_CUBE_MAP, gl.GL_BLEND):
        gl.glDisable(feature)
    gl.glBeginQuery(gl.GL_SAMPLES_PASSED, query)
    gl.glBegin(gl.GL_QUADS)
    for face in _BOX_FACES:
        for corner in face:
            gl.glVertex3f(*corners[corner])
    gl.glEnd()
    gl.glEndQuery(gl.GL_SAMPLES_PASSED)
    gl.glPopAttrib()
    gl.glBeginConditionalRender(query, gl.GL_QUERY_WAIT)
    gl.glCallList(mesh_list)
    gl.glEndConditionalRender()
    gl.glEndList()
    return guard
