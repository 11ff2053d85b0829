import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation

from vlashift.agents.expert.hand import obstacles_in, pose_of
from vlashift.agents.expert.planning.collision import Body
from vlashift.agents.expert.planning.grasps import find_pinches
from vlashift.agents.expert.planning.poses import UP, corners, moved, shifted
from vlashift.agents.expert.planning.reach import strain
from vlashift.agents.expert.planning.search import SLACK, cheapest
from vlashift.core.geometry import AXES, CENTRE, HALF_SIZE

seeded = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
STILL = np.eye(4)[None]
NOTHING = np.zeros((0, 5, 3))


def random_box(rng):
    axes = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    return np.array([[rng.uniform(-0.05, 0.05, 3), *axes, rng.uniform(0.005, 0.05, 3)]])


def share_a_point(first, second):
    boxes = np.concatenate([first, second])
    normals = boxes[:, AXES].reshape(6, 3)
    middles = (boxes[:, AXES] @ boxes[:, CENTRE, :, None]).ravel()
    halves = boxes[:, HALF_SIZE].ravel()
    limits = np.concatenate([middles + halves, halves - middles])
    return linprog(np.zeros(3), np.vstack([normals, -normals]), limits, bounds=(None, None)).success


@seeded
@given(seeds)
def test_clearance_is_negative_just_where_boxes_overlap(seed):
    rng = np.random.default_rng(seed)
    box, obstacle = random_box(rng), random_box(rng)
    assert (Body.rigid(box).clearance(STILL, obstacle, 1.0)[0] < 0) == share_a_point(box, obstacle)


@seeded
@given(seeds)
def test_a_slide_ends_at_first_freedom(seed):
    rng = np.random.default_rng(seed)
    box = random_box(rng)
    obstacles = np.concatenate([box, random_box(rng)])
    (free,), _ = Body.rigid(box).free_range(STILL, obstacles, UP, 0.0)
    before, after = Body.rigid(box).clearance(shifted(STILL, np.outer([free - 1e-6, free + 1e-6], UP)), obstacles, 1.0)
    assert before < 0 < after


@seeded
@given(seeds)
def test_the_lazy_search_finds_the_cheapest(seed):
    bound, first, second = np.random.default_rng(seed).exponential(20, (3, 300))
    index, cost = cheapest(bound, (first.take, 300), (second.take, 300))
    total = bound + first + second
    assert cost == pytest.approx(total[index])
    assert cost <= total.min() + SLACK


def test_a_slab_is_pinched_across_its_one_narrow_side_or_not_at_all(base):
    base.reset(seed=0)
    gripper = base.scene.geometry.gripper
    slab = np.array([[(0, 0, 0), *np.eye(3), (0.06, 0.015, 0.06)]])
    grasps = find_pinches(slab, NOTHING, gripper, is_thorough=False)
    assert len(grasps.poses) > 0
    np.testing.assert_allclose(np.abs(grasps.poses[:, 1, 0]), 1)
    np.testing.assert_allclose(grasps.widths, 0.03)
    slab[0, HALF_SIZE] = 0.06
    assert len(find_pinches(slab, NOTHING, gripper, is_thorough=True).poses) == 0


def test_shapes_fill_the_scenes_own_boxes(base):
    base.reset(seed=0)
    scene = base.scene
    for name in scene.things:
        points = corners(scene.geometry.shapes(name))
        np.testing.assert_allclose(
            [points.min(axis=0), points.max(axis=0)], [scene.box(name).low, scene.box(name).high]
        )
    hand = corners(moved(scene.geometry.gripper.shapes, pose_of(scene, "hand")))
    assert hand[:, 2].min() == pytest.approx(corners(scene.geometry.shapes("hand"))[:, 2].min(), abs=1e-3)


def test_only_a_pose_out_of_reach_strains_the_arm(base):
    base.reset(seed=0)
    scene = base.scene
    near, far = shifted(pose_of(scene, "hand"), np.array([[0.05, 0.1, 0], [0.6, 0, 0]]))
    easy, hard = strain(scene.geometry.arm(), np.array([[near], [far]]), obstacles_in(scene))
    assert easy == 0
    assert hard > 100
