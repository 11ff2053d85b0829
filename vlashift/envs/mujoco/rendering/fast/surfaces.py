"""What each drawn triangle looks like: its light and its texture coordinates, as planes over the image."""

from typing import Any

from vlashift.envs.mujoco.rendering.fast.compiled import Array, Vector, cross, dot, helper, inlined, plus, transformed
from vlashift.envs.mujoco.rendering.fast.items import CUBE, GIVEN, PROJECTED
from vlashift.envs.mujoco.rendering.fast.lanes import (
    WIDTH,
    Lanes,
    floats,
    gather,
    largest,
    load,
    ramp,
    spread,
    store,
    where,
)
from vlashift.envs.mujoco.rendering.fast.lighting import lit
from vlashift.envs.mujoco.rendering.fast.meshes import Mesh
from vlashift.envs.mujoco.rendering.fast.projection import level_for, to_world
from vlashift.envs.mujoco.rendering.fast.raster import Target

# The rows of the table of surfaces. A plane takes three: it gives its value over depth, from (column, row, 1).
NEARNESS, RED, GREEN, BLUE, U, V = range(0, 18, 3)
SHEET, REPEATS, MIRRORS, OPACITY, ROWS = range(18, 23)


@inlined
def _triple(array: Array, index: Lanes, offset: int) -> Vector:
    return gather(array, index, offset), gather(array, index, offset + 1), gather(array, index, offset + 2)


@inlined
def _scaled(item: Any, point: Vector) -> Vector:
    return point[0] * item.texture_scale[0], point[1] * item.texture_scale[1], point[2] * item.texture_scale[2]


@inlined
def _cube_face(toward: Vector) -> Lanes:
    x, y, z = abs(toward[0]), abs(toward[1]), abs(toward[2])
    sides = where(toward[0] < 0, 1, 0), where(toward[1] < 0, 3, 2), where(toward[2] < 0, 5, 4)
    return where(x >= max(y, z), sides[0], where(y >= z, sides[1], sides[2]))


@helper
def _coordinates(item: Any, point: Vector, corners: Array, corner: Lanes, cube_face: Lanes) -> tuple[Lanes, Lanes]:
    if item.texture < 0:
        return spread(0.0), spread(0.0)
    if item.mapping == GIVEN:
        return gather(corners, corner, 3), gather(corners, corner, 4)
    x, y, z = _scaled(item, point)
    if item.mapping == PROJECTED:
        return 0.5 * x - 0.5, -0.5 * y - 0.5
    sign, on_x, on_y = floats(1 - 2 * (cube_face & 1)), cube_face < 2, cube_face >> 1 == 1
    across, down = where(on_x, -1 * sign * z, where(on_y, x, sign * x)), where(on_y, sign * z, -1 * y)
    out = max(sign * where(on_x, x, where(on_y, y, z)), 1e-9)
    return 0.5 + 0.5 * across / out, 0.5 + 0.5 * down / out


@inlined
def _store_plane(surfaces: Array, row: int, slot: int, basis: Any, a: Lanes, b: Lanes, c: Lanes) -> None:
    plane = plus(plus(plus((0.0, 0.0, 0.0), basis[0], a), basis[1], b - a), basis[2], c - a)
    for term in range(3):
        store(surfaces[row + term], slot, plane[term])


@helper
def prepare(items: Array, view: Any, lights: Array, mesh: Mesh, target: Target, first: int, count: int) -> None:
    """Fill in the surfaces of the slots from `first` to `count`, a run of one item's triangles at a time."""
    slot = first
    while slot < count:
        item = items[target.items[slot]]
        is_its = (load(target.items, slot) == target.items[slot]) & (ramp() < count - slot)
        faces = where(is_its, load(target.faces, slot), target.faces[slot])
        _prepare_run(item, view, lights, mesh, faces, target.surfaces, slot)
        slot += min(largest(where(is_its, ramp(), 0)) + 1, WIDTH)


@inlined
def _prepare_run(item: Any, view: Any, lights: Array, mesh: Mesh, faces: Lanes, surfaces: Array, slot: int) -> None:
    points, start, corners = (
        _triple(mesh.faces, 3 * faces, 0),
        3 * level_for(item, view, mesh.levels).first_point,
        15 * faces,
    )
    pa, pb, pc = (
        _triple(mesh.points, 3 * points[0], start),
        _triple(mesh.points, 3 * points[1], start),
        _triple(mesh.points, 3 * points[2], start),
    )
    wa, wb, wc = to_world(item, pa), to_world(item, pb), to_world(item, pc)
    a = transformed(view.projection, wa)
    # Measured from one corner, so that small triangles keep their precision.
    ab, ac = plus(transformed(view.projection, wb), a, -1.0), plus(transformed(view.projection, wc), a, -1.0)
    origin, scale = (0.0, 0.0, 0.0), 1 / dot(a, cross(ab, ac))
    basis = plus(origin, cross(ab, ac), scale), plus(origin, cross(ac, a), scale), plus(origin, cross(a, ab), scale)
    _store_plane(surfaces, NEARNESS, slot, basis, spread(1.0), spread(1.0), spread(1.0))

    normal = _triple(mesh.corners, corners, 0)
    la = lit(item, view, lights, wa, normal)
    lb = lit(item, view, lights, wb, _triple(mesh.corners, corners, 5))
    lc = lit(item, view, lights, wc, _triple(mesh.corners, corners, 10))
    for channel in range(3):
        _store_plane(surfaces, RED + 3 * channel, slot, basis, la[channel], lb[channel], lc[channel])

    cube_face = _cube_face(_scaled(item, plus(plus(pa, pb, 1.0), pc, 1.0))) * int(item.mapping == CUBE)
    ua, va = _coordinates(item, pa, mesh.corners, corners, cube_face)
    ub, vb = _coordinates(item, pb, mesh.corners, corners + 5, cube_face)
    uc, vc = _coordinates(item, pc, mesh.corners, corners + 10, cube_face)
    _store_plane(surfaces, U, slot, basis, ua, ub, uc)
    _store_plane(surfaces, V, slot, basis, va, vb, vc)
    store(surfaces[SHEET], slot, floats(6 * (item.texture + 1) + cube_face))
    store(surfaces[REPEATS], slot, spread(0.0 if item.mapping == CUBE else 1.0))
    store(surfaces[MIRRORS], slot, where(normal[2] > 0.9, 1.0 if item.reflectance else 0.0, 0.0))
    # MuJoCo draws what is transparent twice over.
    store(surfaces[OPACITY], slot, spread(1 - (1 - min(item.rgba[3], 1.0)) ** 2))
