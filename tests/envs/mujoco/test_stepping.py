"""The compiled pieces of a step give the same bits as the functions that robosuite calls."""

import numpy as np
import pytest
from numba import njit

from vlashift.envs.mujoco.stepping.control_laws import rotation_matrix
from vlashift.envs.mujoco.stepping.linalg import inverse, pseudo_inverse
from vlashift.envs.mujoco.stock import import_robosuite

pytestmark = pytest.mark.integration


def test_inverses_are_numbas_for_matrices_of_any_rank():
    ours = njit(lambda matrix, regular: (pseudo_inverse(matrix), inverse(regular)))
    theirs = njit(lambda matrix, regular: (np.linalg.pinv(matrix), np.linalg.inv(regular)))
    rng = np.random.default_rng(0)
    for size in rng.choice([3, 6, 7], 2000):
        factor = rng.normal(size=(size, rng.integers(1, size + 3))) * 10 ** rng.uniform(-2, 2)
        matrices = (factor @ factor.T, factor @ factor.T + np.eye(size))
        assert np.array_equal(ours(*matrices), theirs(*matrices))


def test_rotations_are_robosuites():
    ours = njit(lambda axis_angle: rotation_matrix(axis_angle))
    transforms = import_robosuite().utils.transform_utils
    rng = np.random.default_rng(0)
    axis_angles = rng.normal(size=(5000, 3)) * 10 ** rng.uniform(-8, 1, (5000, 1)) * rng.integers(2, size=(5000, 3))
    for axis_angle in axis_angles:
        assert np.array_equal(ours(axis_angle), transforms.quat2mat(transforms.axisangle2quat(axis_angle)))
