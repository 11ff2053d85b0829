"""Mesh simplification by half-edge collapses under a quadric error, keeping texture seams and shading.

A collapse merges a source point into a neighbouring target point. The faces that hold both vanish, and the source's
other faces stretch to the target. The faces around a point are its ring.

Each point has a quadric `Q = sum(w * outer(p, p))` over planes `p = (normal, offset)` with weights `w`. For a position
`v = (x, y, z, 1)`, the error `v @ Q @ v` is the weighted sum of its squared distances from those planes.

The libraries that can do this with texture coordinates ship no wheels, and would make a compiler a requirement.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit

from vlashift.envs.mujoco.rendering.fast.kernels.jit import Array, inlined, subroutine
from vlashift.envs.mujoco.rendering.fast.kernels.vectors import Vector, cross, dot, lerp, normalise, subtract, vector

CONVERGED_SHARE = 0.98
"""The passes at one error stop when one of them leaves at least this share of the faces."""
BOUNDARY_WEIGHT = 4
"""The plane along an open edge weighs this much times the edge's squared length."""
MAX_RING_FACES = 64
"""A point with more faces than this is never collapsed."""
SMOOTH_COSINE = 0.99
"""Two normals at one point count as the same, with no crease between them, if their cosine is above this."""
FOLD_COSINE = 0.7
"""A collapse folds a face over if the cosine between the face's old and new normals is below this."""

# A corner's attributes are its normal, and then the texture coordinates at these indices.
_U = 3
_V = 4


def simplify_mesh(points: Array, faces: Array, corners: Array, errors: Array) -> Iterator[tuple[Array, Array]]:
    """Simplify a mesh further and further. No point moves, so each result indexes the same points.

    Args:
        points: The vertex positions in metres, of shape (points, 3).
        faces: The indices of each triangle's points, of shape (faces, 3).
        corners: The normal and the texture coordinates of each corner of each face, of shape (faces, 3, 5).
        errors: The distances that the surface may stray, in metres and in rising order.

    Yields:
        The faces and the corners that are left at each error.
    """
    points = points.astype(np.float64)
    faces = faces.copy()
    corners = corners.copy()
    quadrics, weights = _build_quadrics(points, faces)
    for error in errors:
        while True:
            ring_faces, ring_starts = _find_rings(faces, len(points))
            alive = _collapse_pass(points, faces, corners, quadrics, weights, ring_faces, ring_starts, error)
            faces = faces[alive]
            corners = corners[alive]
            if alive.sum() >= CONVERGED_SHARE * len(alive):
                break
        yield faces.copy(), corners.copy()


def _find_rings(faces: Array, point_count: int) -> tuple[Array, Array]:
    """Return the faces of every point's ring, laid end to end, and the index at which each ring starts."""
    order = np.argsort(faces.ravel(), kind="stable")
    starts = np.searchsorted(faces.ravel()[order], np.arange(point_count + 1))
    return order // 3, starts


def _build_quadrics(points: Array, faces: Array) -> tuple[Array, Array]:
    """Return each point's quadric and the total weight of its planes.

    The planes are those of its faces, weighted by area, and upright ones that hold the mesh's open edges in place.
    """
    triangles = points[faces]
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    edges = np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2).astype(np.int64)
    # An edge is open if no face holds the same edge in reverse.
    is_open = ~np.isin(edges @ [len(points), 1], edges @ [1, len(points)])
    open_edges = edges[is_open]
    edge_vectors = points[open_edges[:, 1]] - points[open_edges[:, 0]]
    boundary_normals = np.cross(edge_vectors, face_normals.repeat(3, axis=0)[is_open])

    quadrics = np.zeros((len(points), 4, 4))
    weights = np.zeros(len(points))

    def add_planes(point_indices: Array, normals: Array, plane_weights: Array) -> None:
        """Add one plane for each row of `point_indices` to the quadrics of the points in that row."""
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
        planes = np.column_stack([normals, -(normals * points[point_indices[:, 0]]).sum(axis=1)])
        for column in point_indices.T:
            np.add.at(quadrics, column, plane_weights[:, None, None] * planes[:, :, None] * planes[:, None])
            np.add.at(weights, column, plane_weights)

    add_planes(faces, face_normals, np.linalg.norm(face_normals, axis=1))
    add_planes(open_edges, boundary_normals, BOUNDARY_WEIGHT * (edge_vectors**2).sum(axis=1))
    return quadrics, weights


@njit(cache=True, nogil=True)
def _collapse_pass(
    points: Array,
    faces: Array,
    corners: Array,
    quadrics: Array,
    weights: Array,
    ring_faces: Array,
    ring_starts: Array,
    error: float,
) -> Array:
    """Collapse each point into its cheapest neighbour within the error, in place, and return which faces survive."""
    alive = np.ones(len(faces), np.bool_)
    gained_faces = np.zeros(len(points), np.bool_)
    for source in range(len(points)):
        ring = ring_faces[ring_starts[source] : ring_starts[source + 1]]
        # A point that gained faces in this pass is missing them from its ring.
        if gained_faces[source] or len(ring) > MAX_RING_FACES:
            continue

        target = -1
        least_cost = error**2 * weights[source]
        for face in ring:
            neighbour = faces[face, (_find_corner(faces, face, source) + 1) % 3]
            cost = _quadric_error(quadrics[source], vector(points[neighbour]))
            if (
                alive[face]
                and cost < least_cost
                and _keeps_appearance(points, faces, corners, alive, ring, source, neighbour, error)
            ):
                target = neighbour
                least_cost = cost
        if target < 0:
            continue

        for face in ring:
            if alive[face] and _find_corner(faces, face, target) < 0:
                _inherit_attributes(points, faces, corners, alive, ring, face, source, target)
        for face in ring:
            if alive[face]:
                alive[face] = _find_corner(faces, face, target) < 0
                faces[face, _find_corner(faces, face, source)] = target if alive[face] else source
        for i in range(4):
            for j in range(4):
                quadrics[target, i, j] += quadrics[source, i, j]
        weights[target] += weights[source]
        gained_faces[target] = True
    return alive


@inlined
def _find_corner(faces: Array, face: int, point: int) -> int:
    """Return which corner of a face a point is: 0, 1 or 2, or -1 if the face does not hold it."""
    if faces[face, 0] == point:
        return 0
    if faces[face, 1] == point:
        return 1
    if faces[face, 2] == point:
        return 2
    return -1


@inlined
def _quadric_error(quadric: Array, position: Vector) -> float:
    """Return `v @ quadric @ v` for `v = (*position, 1)`."""
    total = quadric[3, 3]
    for i in range(3):
        total += position[i] * (dot(vector(quadric[i]), position) + 2 * quadric[i, 3])
    return total


@subroutine
def _find_donor(faces: Array, corners: Array, alive: Array, ring: Array, face: int, source: int, target: int) -> int:
    """Return the vanishing face from which a stretched face takes its attributes at the target.

    The donor is on the same side of any texture seam as the face, and has the closest normal. The result is -1 if the
    collapse would cross a seam.
    """
    own = corners[face, _find_corner(faces, face, source)]
    donor = -1
    best_cosine = -2.0
    for candidate in ring:
        if alive[candidate] and _find_corner(faces, candidate, target) >= 0:
            other = corners[candidate, _find_corner(faces, candidate, source)]
            if other[_U] == own[_U] and other[_V] == own[_V]:
                cosine = dot(vector(other), vector(own))
                if cosine > best_cosine:
                    donor = candidate
                    best_cosine = cosine
    return donor


@subroutine
def _inherit_attributes(
    points: Array, faces: Array, corners: Array, alive: Array, ring: Array, face: int, source: int, target: int
) -> None:
    """Give the corner of a face that moves from the source to the target its new normal and texture coordinates."""
    donor = _find_donor(faces, corners, alive, ring, face, source, target)
    corner = _find_corner(faces, face, source)
    own = corners[face, corner]
    donated = corners[donor, _find_corner(faces, donor, target)]
    source_position = vector(points[source])
    move = subtract(vector(points[target]), source_position)
    edge_b = subtract(vector(points[faces[face, (corner + 1) % 3]]), source_position)
    edge_c = subtract(vector(points[faces[face, (corner + 2) % 3]]), source_position)

    # A face keeps its own normal across a crease, and where it is large: a bevel's normal would spread over all of it.
    donor_normal = vector(corners[donor, _find_corner(faces, donor, source)])
    blend = 0.0
    if dot(donor_normal, vector(own)) > SMOOTH_COSINE:
        relative_move = np.sqrt(dot(move, move) / min(dot(edge_b, edge_b), dot(edge_c, edge_c)))
        blend = min(1.0, 2 * relative_move)
    own[0], own[1], own[2] = normalise(lerp(vector(own), vector(donated), blend))
    own[_U] = donated[_U]
    own[_V] = donated[_V]


@subroutine
def _keeps_appearance(
    points: Array, faces: Array, corners: Array, alive: Array, ring: Array, source: int, target: int, error: float
) -> bool:
    """Return whether a collapse folds no face over, and leaves the texture and shading at the source much the same.

    The source's attributes are compared with those interpolated at its position in the stretched face that it lies
    most deeply inside.
    """
    old = vector(points[source])
    new = vector(points[target])
    most_inside = -np.inf
    is_kept = False
    for face in ring:
        if not alive[face] or _find_corner(faces, face, target) >= 0:
            continue
        # Corner a moves, and corners b and c stay.
        a = _find_corner(faces, face, source)
        b = (a + 1) % 3
        c = (a + 2) % 3
        point_b = vector(points[faces[face, b]])
        point_c = vector(points[faces[face, c]])
        old_normal = cross(subtract(point_b, old), subtract(point_c, old))
        new_normal = cross(subtract(point_b, new), subtract(point_c, new))
        donor = _find_donor(faces, corners, alive, ring, face, source, target)
        if donor < 0 or dot(normalise(old_normal), normalise(new_normal)) < FOLD_COSINE:
            return False

        # These are the source's barycentric coordinates in the stretched face.
        move = subtract(new, old)
        weight_a = dot(old_normal, new_normal) / dot(new_normal, new_normal)
        weight_b = dot(cross(subtract(point_c, old), move), new_normal) / dot(new_normal, new_normal)
        weight_c = 1 - weight_a - weight_b
        if min(weight_a, weight_b, weight_c) > most_inside:
            most_inside = min(weight_a, weight_b, weight_c)
            at_source = corners[face, a]
            at_a = corners[donor, _find_corner(faces, donor, target)]
            at_b = corners[face, b]
            at_c = corners[face, c]
            normal_error = 0.0
            for i in range(3):
                normal_error += (weight_a * at_a[i] + weight_b * at_b[i] + weight_c * at_c[i] - at_source[i]) ** 2
            uv_error = 0.0
            for i in range(_U, _V + 1):
                uv_error += (weight_a * at_a[i] + weight_b * at_b[i] + weight_c * at_c[i] - at_source[i]) ** 2

            # The ratio of the face's areas in space and in the texture turns the squared UV error into square metres.
            # The texture may slide by twice the error, and the normal's change times the move may be four times it.
            area = np.sqrt(dot(new_normal, new_normal))
            uv_area = abs((at_b[_U] - at_a[_U]) * (at_c[_V] - at_a[_V]) - (at_b[_V] - at_a[_V]) * (at_c[_U] - at_a[_U]))
            keeps_texture = uv_error * area <= 4 * error**2 * uv_area + 1e-20
            keeps_shading = normal_error * dot(move, move) <= 16 * error**2
            is_kept = keeps_texture and keeps_shading
    return is_kept
