"""Finds the contacts that `mj_collision` would, in the same order, while testing far fewer pairs of geoms.

MuJoCo searches the whole scene at every substep, which is half of its work. Here each body has an odometer, which no
point of it outruns. Two geoms that were a gap apart cannot touch before their bodies have travelled that far, and are
not looked at until then. The few pairs whose bounding boxes overlap go to MuJoCo, as the explicit pairs of a second
`mjModel` that collides nothing else. So MuJoCo still computes every contact.
"""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from vlashift.envs.mujoco.stepping.native import lean_subroutine, mujoco_function

TIE = 1e-11
"""Whether two boxes overlap is a matter of rounding if their gap is within this, in metres."""
PLANE_TIE = 1e-5
"""The same for a plane, which MuJoCo treats as a box of 1e10 metres. That is exact only for the plane z = 0."""

_PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
_MIN_SOLMIX = mujoco.mjMINVAL
_mj_collision = mujoco_function("mj_collision")


class Geoms(NamedTuple):
    """Views of MuJoCo's arrays whose names are these after `geom_`."""

    xpos: np.ndarray
    xmat: np.ndarray
    bodyid: np.ndarray
    type: np.ndarray
    aabb: np.ndarray
    rbound: np.ndarray
    margin: np.ndarray
    gap: np.ndarray
    priority: np.ndarray
    condim: np.ndarray
    solmix: np.ndarray
    solref: np.ndarray
    solimp: np.ndarray
    friction: np.ndarray


class ExplicitPairs(NamedTuple):
    """The second model's arrays whose names are these after `pair_`."""

    geom1: np.ndarray
    geom2: np.ndarray
    dim: np.ndarray
    margin: np.ndarray
    gap: np.ndarray
    solref: np.ndarray
    solreffriction: np.ndarray
    solimp: np.ndarray
    friction: np.ndarray


class PairSearch(NamedTuple):
    """The pairs of geoms that may collide, and how soon. None of this changes a result, only how long it takes.

    Attributes:
        geoms: The scene's geoms.
        explicit: The pairs that are handed to MuJoCo.
        explicit_count: A view of the second model's `npair`.
        struct: The second model.
        pairs: The ids of each pair's geoms, in the order of MuJoCo's contacts, which groups them by their two bodies.
        group_starts: Where each group starts in `pairs`, and then where the last one ends.
        pair_due: For each pair, the sum of its bodies' odometers at which it may first touch.
        group_due: The least of those in each group.
        odometers: How far any point of each body may have travelled, in metres.
        solid_geoms: The ids of the geoms that are in any pair.
        last_poses: The position and rotation matrix that each of those had at the last search.
    """

    geoms: Geoms
    explicit: ExplicitPairs
    explicit_count: np.ndarray
    struct: np.ndarray
    pairs: np.ndarray
    group_starts: np.ndarray
    pair_due: np.ndarray
    group_due: np.ndarray
    odometers: np.ndarray
    solid_geoms: np.ndarray
    last_poses: np.ndarray


@lean_subroutine
def collide(search: PairSearch, model: int, data: int) -> None:
    """Do what `mj_collision` does, given the addresses of the `mjModel` and the `mjData`."""
    _advance_odometers(search)
    if _list_overlapping_pairs(search):
        _mj_collision(search.struct, data)
    else:
        _mj_collision(model, data)


@lean_subroutine
def _advance_odometers(search: PairSearch) -> None:
    """Add to each body's odometer the furthest that a point of its geoms can have moved since the last search."""
    geoms = search.geoms
    body = -1
    furthest = 0.0
    for row, geom in enumerate(search.solid_geoms):
        shift = 0.0
        turn = 0.0
        for i in range(3):
            shift += (geoms.xpos[geom, i] - search.last_poses[row, i]) ** 2
            search.last_poses[row, i] = geoms.xpos[geom, i]
        for i in range(9):
            turn += (geoms.xmat[geom, i] - search.last_poses[row, 3 + i]) ** 2
            search.last_poses[row, 3 + i] = geoms.xmat[geom, i]
        # A plane has no radius, and only an edit to the model can turn one.
        radius = geoms.rbound[geom] or 1e3
        moved = math.sqrt(shift) + math.sqrt(turn / 2) * radius
        # A body's geoms have consecutive ids.
        if geoms.bodyid[geom] != body:
            body = geoms.bodyid[geom]
            furthest = 0.0
        if moved > furthest:
            search.odometers[body] += moved - furthest
            furthest = moved


@lean_subroutine
def _list_overlapping_pairs(search: PairSearch) -> bool:
    """Fill the explicit pairs. Return False if only MuJoCo's own search can say which pairs it would test."""
    geoms = search.geoms
    count = 0
    for group in range(len(search.group_due)):
        start = search.group_starts[group]
        travelled = search.odometers[geoms.bodyid[search.pairs[start, 0]]]
        travelled += search.odometers[geoms.bodyid[search.pairs[start, 1]]]
        if travelled < search.group_due[group]:
            continue
        soonest = np.inf
        for pair in range(start, search.group_starts[group + 1]):
            if travelled >= search.pair_due[pair]:
                first = search.pairs[pair, 0]
                second = search.pairs[pair, 1]
                gap = _least_gap(geoms, first, second)
                is_rough = geoms.type[first] == _PLANE and (geoms.xpos[first, 2] != 0 or geoms.xmat[first, 8] != 1)
                if abs(gap) < (PLANE_TIE if is_rough else TIE) or count == len(search.explicit.dim):
                    return False
                if gap < 0:
                    _write_pair(search.explicit, count, geoms, first, second)
                    count += 1
                search.pair_due[pair] = travelled + gap - PLANE_TIE
            soonest = min(soonest, search.pair_due[pair])
        search.group_due[group] = soonest
    search.explicit_count[0] = count
    return True


@lean_subroutine
def _least_gap(geoms: Geoms, first: int, second: int) -> float:
    """Return a distance that two geoms are at least apart, beyond their margin. It is negative if they may touch."""
    margin = max(geoms.margin[first], geoms.margin[second])
    if geoms.type[first] == _PLANE:
        centre, reach = _project_box(geoms, second, first, 2)
        return centre - reach - margin
    distance = 0.0
    for i in range(3):
        distance += (geoms.xpos[first, i] - geoms.xpos[second, i]) ** 2
    radii = geoms.rbound[first] + geoms.rbound[second]
    gap = math.sqrt(distance) - radii
    if gap - margin < radii:
        for geom, other in ((first, second), (second, first)):
            for axis in range(3):
                centre, reach = _project_box(geoms, other, geom, axis)
                gap = max(gap, abs(centre - geoms.aabb[geom, axis]) - reach - geoms.aabb[geom, 3 + axis])
    return gap - margin


@lean_subroutine
def _project_box(geoms: Geoms, geom: int, frame: int, axis: int) -> tuple[float, float]:
    """Return the centre and the half length of a geom's bounding box, along one axis of the geom `frame`."""
    centre = 0.0
    reach = 0.0
    for i in range(3):
        cosine = 0.0
        for j in range(3):
            cosine += geoms.xmat[geom, 3 * j + i] * geoms.xmat[frame, 3 * j + axis]
        centre += (geoms.xpos[geom, i] - geoms.xpos[frame, i]) * geoms.xmat[frame, 3 * i + axis]
        centre += geoms.aabb[geom, i] * cosine
        reach += geoms.aabb[geom, 3 + i] * abs(cosine)
    return centre, reach


@lean_subroutine
def _write_pair(explicit: ExplicitPairs, row: int, geoms: Geoms, first: int, second: int) -> None:
    """Write an explicit pair, with the parameters that MuJoCo's rules give to the contacts of its geoms."""
    explicit.geom1[row] = first
    explicit.geom2[row] = second
    explicit.margin[row] = max(geoms.margin[first], geoms.margin[second])
    explicit.gap[row] = max(geoms.gap[first], geoms.gap[second])
    # A geom of higher priority decides alone, which is what mixing it with itself gives.
    if geoms.priority[first] > geoms.priority[second]:
        second = first
    elif geoms.priority[first] < geoms.priority[second]:
        first = second
    explicit.dim[row] = max(geoms.condim[first], geoms.condim[second])
    for i in range(5):
        # The five coefficients are two of sliding, one of spinning and two of rolling.
        kind = (0, 0, 1, 2, 2)[i]
        explicit.friction[row, i] = max(geoms.friction[first, kind], geoms.friction[second, kind])

    weight = geoms.solmix[first] if geoms.solmix[first] >= _MIN_SOLMIX else 0.0
    other_weight = geoms.solmix[second] if geoms.solmix[second] >= _MIN_SOLMIX else 0.0
    mix = weight / (weight + other_weight) if weight or other_weight else 0.5
    for i in range(explicit.solimp.shape[1]):
        explicit.solimp[row, i] = mix * geoms.solimp[first, i] + (1 - mix) * geoms.solimp[second, i]
    for i in range(explicit.solref.shape[1]):
        if geoms.solref[first, 0] > 0 and geoms.solref[second, 0] > 0:
            explicit.solref[row, i] = mix * geoms.solref[first, i] + (1 - mix) * geoms.solref[second, i]
        else:
            explicit.solref[row, i] = min(geoms.solref[first, i], geoms.solref[second, i])
