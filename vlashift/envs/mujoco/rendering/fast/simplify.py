"""Mesh simplification by half-edge collapses under a quadric error, keeping texture seams and shading.

The libraries that can do this with texture coordinates ship no wheels, and would make a compiler a requirement.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit

from vlashift.envs.mujoco.rendering.fast.compiled import Array, cross, dot, inlined, kernel, plus, unit, vector


def simplified(points: Array, faces: Array, corners: Array, errors: Array) -> Iterator[tuple[Array, Array]]:
    """The faces and their corners (normal, then texture coordinates) left at each of the rising errors, in metres."""
    points, faces, corners = points.astype(np.float64), faces.copy(), corners.copy()
    quadrics, weights = _quadrics(points, faces)
    for error in errors:
        while True:
            order = np.argsort(faces.ravel(), kind="stable")
            starts = np.searchsorted(faces.ravel()[order], np.arange(len(points) + 1))
            alive = _collapse(points, faces, corners, quadrics, weights, order // 3, starts, error)
            faces, corners = faces[alive], corners[alive]
            if alive.sum() >= 0.98 * len(alive):
                break
        yield faces.copy(), corners.copy()


def _quadrics(points: Array, faces: Array) -> tuple[Array, Array]:
    """For each point, the area-weighted planes of its faces, and planes that hold the mesh's open edges in place."""
    triangles = points[faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    edges = np.stack([faces, np.roll(faces, -1, axis=1)], axis=-1).reshape(-1, 2).astype(np.int64)
    is_open = ~np.isin(edges @ [len(points), 1], edges @ [1, len(points)])
    along = points[edges[is_open, 1]] - points[edges[is_open, 0]]
    fences = np.cross(along, normals.repeat(3, axis=0)[is_open])

    quadrics, weights = np.zeros((len(points), 4, 4)), np.zeros(len(points))
    for members, directions, weight in (
        (faces, normals, np.linalg.norm(normals, axis=1)),
        (edges[is_open], fences, 4 * (along**2).sum(axis=1)),
    ):
        directions = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30)
        planes = np.column_stack([directions, -(directions * points[members[:, 0]]).sum(axis=1)])
        for column in members.T:
            np.add.at(quadrics, column, weight[:, None, None] * planes[:, :, None] * planes[:, None])
            np.add.at(weights, column, weight)
    return quadrics, weights


@njit(cache=True)
def _collapse(
    points: Array, faces: Array, corners: Array, quadrics: Array, weights: Array, around: Array, starts: Array,
    error: float,
) -> Array:  # fmt: skip
    """One pass, in which each point may merge into a neighbour. Returns which faces survive."""
    alive, grown = np.ones(len(faces), np.bool_), np.zeros(len(points), np.bool_)
    for point in range(len(points)):
        ring = around[starts[point] : starts[point + 1]]
        # A point that has just gained faces is missing them from its ring.
        if grown[point] or len(ring) > 64:
            continue
        best, least = -1, error**2 * weights[point]
        for face in ring:
            other = faces[face, (_corner(faces, face, point) + 1) % 3]
            cost = _distance(quadrics[point], vector(points[other]))
            if alive[face] and cost < least and _is_unseen(points, faces, corners, alive, ring, point, other, error):
                best, least = other, cost
        if best < 0:
            continue
        for face in ring:
            if alive[face] and _corner(faces, face, best) < 0:
                _inherit(points, faces, corners, alive, ring, face, point, best)
        for face in ring:
            if alive[face]:
                alive[face] = _corner(faces, face, best) < 0
                faces[face, _corner(faces, face, point)] = best if alive[face] else point
        for i in range(4):
            for j in range(4):
                quadrics[best, i, j] += quadrics[point, i, j]
        weights[best] += weights[point]
        grown[best] = True
    return alive


@inlined
def _corner(faces: Array, face: int, point: int) -> int:
    return 0 if faces[face, 0] == point else 1 if faces[face, 1] == point else 2 if faces[face, 2] == point else -1


@inlined
def _distance(quadric: Array, at: tuple[float, float, float]) -> float:
    total = quadric[3, 3]
    for i in range(3):
        total += at[i] * (dot(vector(quadric[i]), at) + 2 * quadric[i, 3])
    return total


@kernel
def _donor(faces: Array, corners: Array, alive: Array, ring: Array, face: int, point: int, other: int) -> int:
    """The vanishing face on the same side of any seam as this one; -1 if the collapse would cross a seam."""
    own, donor, closest = corners[face, _corner(faces, face, point)], -1, -2.0
    for vanishing in ring:
        if alive[vanishing] and _corner(faces, vanishing, other) >= 0:
            its = corners[vanishing, _corner(faces, vanishing, point)]
            if its[3] == own[3] and its[4] == own[4] and dot(vector(its), vector(own)) > closest:
                donor, closest = vanishing, dot(vector(its), vector(own))
    return donor


@kernel
def _inherit(
    points: Array, faces: Array, corners: Array, alive: Array, ring: Array, face: int, point: int, other: int
) -> None:
    donor, corner = _donor(faces, corners, alive, ring, face, point, other), _corner(faces, face, point)
    own, given = corners[face, corner], corners[donor, _corner(faces, donor, other)]
    moved = plus(vector(points[other]), vector(points[point]), -1)
    to_b = plus(vector(points[faces[face, (corner + 1) % 3]]), vector(points[point]), -1)
    to_c = plus(vector(points[faces[face, (corner + 2) % 3]]), vector(points[point]), -1)
    # A face keeps its own normal across a crease, and where it is large: a bevel's would spread over all of it.
    smooth = dot(vector(corners[donor, _corner(faces, donor, point)]), vector(own)) > 0.99
    share = smooth * min(1.0, 2 * np.sqrt(dot(moved, moved) / min(dot(to_b, to_b), dot(to_c, to_c))))
    own[0], own[1], own[2] = unit(plus(vector(own), plus(vector(given), vector(own), -1), share))
    own[3], own[4] = given[3], given[4]


@kernel
def _is_unseen(
    points: Array, faces: Array, corners: Array, alive: Array, ring: Array, point: int, other: int, error: float
) -> bool:
    """Whether no face would fold over, and the texture and shading at the lost point would stay much the same."""
    old, new = vector(points[point]), vector(points[other])
    most_inside, unseen = -np.inf, False
    for face in ring:
        if not alive[face] or _corner(faces, face, other) >= 0:
            continue
        a = _corner(faces, face, point)
        b, c = (a + 1) % 3, (a + 2) % 3
        pb, pc = vector(points[faces[face, b]]), vector(points[faces[face, c]])
        before, after = cross(plus(pb, old, -1), plus(pc, old, -1)), cross(plus(pb, new, -1), plus(pc, new, -1))
        donor = _donor(faces, corners, alive, ring, face, point, other)
        if donor < 0 or dot(unit(before), unit(after)) < 0.7:
            return False
        wa = dot(before, after) / dot(after, after)
        wb = dot(cross(plus(pc, old, -1), plus(new, old, -1)), after) / dot(after, after)
        wc = 1 - wa - wb
        if min(wa, wb, wc) > most_inside:
            most_inside = min(wa, wb, wc)
            own, given, cb, cc = (
                corners[face, a],
                corners[donor, _corner(faces, donor, other)],
                corners[face, b],
                corners[face, c],
            )
            shading = slide = 0.0
            for i in range(3):
                shading += (wa * given[i] + wb * cb[i] + wc * cc[i] - own[i]) ** 2
            for i in range(3, 5):
                slide += (wa * given[i] + wb * cb[i] + wc * cc[i] - own[i]) ** 2
            texture_area = abs((cb[3] - given[3]) * (cc[4] - given[4]) - (cb[4] - given[4]) * (cc[3] - given[3]))
            edge = plus(new, old, -1)
            unseen = slide * np.sqrt(dot(after, after)) <= 4 * error**2 * texture_area + 1e-20
            unseen = unseen and shading * dot(edge, edge) <= 16 * error**2
    return unseen
