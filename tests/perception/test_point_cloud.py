"""The abstract state in three dimensions, and the camera's pose that it rests on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PUSH, shifted
from vlashift import registry
from vlashift.perception.calibration import Calibration
from vlashift.perception.detections import Detections
from vlashift.perception.oracle_abstraction import OracleAbstractor
from vlashift.perception.planning import Move
from vlashift.perception.point_cloud import POINTS_PER_ROLE, Lifter, describe_move
from vlashift.perception.relief import CameraPose, Relief
from vlashift.perception.tracking import Track

SHAPE = (256, 256)
CAMERA = CameraPose(x=-0.2, y=0, distance=1.1, azimuth=0.3, pitch=-0.7, roll=0.02, surface=0.9)
RESTING = (0, 0, 0.93)
PLATE = (0, 0.2, 0.9)
FAR_HAND = (-0.2, 0, 1.2)


def true_cloud(env, condition):
    obs, _ = shifted(env, condition).reset(seed=0)
    abstractor = OracleAbstractor(env.scene, env.scene.instruction, has_relief=True)
    abstractor.update(env.scene)
    detections = abstractor.detections
    cloud = Lifter().lift(abstractor.moves[0], detections, detections.relief.camera, obs["state"])
    return cloud.reshape(3, POINTS_PER_ROLE, -1)


@given(st.floats(-0.7, 0.7), st.floats(0, 0.3), st.integers(60, 255), st.integers(0, 255))
def test_a_lifted_pixel_projects_onto_itself(azimuth, height, row, column):
    camera = CAMERA._replace(azimuth=azimuth)
    point = camera.unproject(np.array([[row, column]]), np.array([height]), SHAPE)
    assert point[0, 2] == pytest.approx(camera.surface + height)
    np.testing.assert_allclose(camera.project(point, SHAPE), [[column + 0.5, row + 0.5]], atol=1e-6)


@pytest.mark.parametrize("condition", ["layout", "layout+camera@1"])
def test_each_roles_points_lie_on_its_object_wherever_the_camera_stands(base, condition):
    cloud = true_cloud(base, condition)
    for points, name in zip(cloud[:2, :, :3], ["akita_black_bowl_1", "plate_1"], strict=True):
        assert max(map(base.scene.box(name).distance, points)) < 0.01
    np.testing.assert_array_equal(cloud[..., 4:].mean(axis=1), np.eye(3))


def test_a_place_beside_a_landmark_is_where_the_task_has_it():
    with registry.make(PUSH, renderer="fast", cameras=[]) as env:
        centre = true_cloud(env, "layout")[1, :, :3].mean(axis=0)
        assert np.linalg.norm(centre - env.scene.box(env.scene.goals[0].target).centre) < 0.025


def square_at(place, half=8):
    column, row = CAMERA.project(np.array([place]), SHAPE)[0].astype(int)
    mask = np.zeros(SHAPE, bool)
    mask[row - half : row + half, column - half : column + half] = True
    return mask


class Watched:
    """A bowl that starts at the middle of the table, and a plate, as a lifter follows them."""

    def __init__(self):
        self.move = Move("put bowl", Track("bowl", square_at(RESTING)), Track("plate", square_at(PLATE)), None)
        self.lifter = Lifter()
        self.see(RESTING, 0.03, FAR_HAND, gap=0.08)

    def see(self, place, estimate, hand, gap):
        """Return the mean point and height of each role, when the bowl shows at a place or, with None, nowhere."""
        relief = Relief(CAMERA, np.full((1, 1), estimate))
        if place:
            self.move.object.follow(square_at(place), relief)
        self.move.target.relief = Relief(CAMERA, np.zeros((1, 1)))
        detections = Detections({"bowl": self.move.object.mask}, np.zeros((2, 2)), relief)
        cloud = self.lifter.lift(self.move, detections, CAMERA, np.array([*hand, np.pi, 0, 0, gap / 2, -gap / 2]))
        return cloud.reshape(3, POINTS_PER_ROLE, -1)[..., :4].mean(axis=1)

    def height(self, *sight, gap):
        return round(float(self.see(*sight, gap)[0, 3]), 3)


def test_an_object_keeps_its_height_by_the_hand_and_takes_the_hands_once_it_is_carried():
    bowl = Watched()
    assert bowl.height(RESTING, 0.1, (0, 0, 0.95), gap=0.08) == 0.03
    assert bowl.height((0, 0, 1.1), 0.05, (0, 0, 1.115), gap=0.01) == 0.2
    assert bowl.height((0, 0, 1.1), 0.05, (0, 0, 1.115), gap=0.08) == 0.2
    assert bowl.height((0, 0.1, 0.95), 0.05, (0, -0.2, 1.2), gap=0.01) == 0.05


def test_an_object_that_only_seemed_to_be_carried_gets_its_own_height_back():
    bowl = Watched()
    assert bowl.height((0, 0, 0.98), 0.03, (0, 0, 1.0), gap=0.01) == 0.085
    assert bowl.height(RESTING, 0.1, (0, 0, 1.0), gap=0.08) == 0.03


def test_an_object_that_is_lost_between_the_fingers_goes_with_them_until_they_open():
    bowl = Watched()
    grasped = bowl.see(RESTING, 0.03, (0, 0, 0.94), gap=0.03)[0, :3]
    np.testing.assert_allclose(bowl.see(None, 0, (0.1, 0.1, 1.04), gap=0.03)[0, :3], grasped + 0.1, atol=1e-5)
    np.testing.assert_allclose(bowl.see(None, 0, (0.1, 0.1, 1.04), gap=0.08)[0, :3], grasped, atol=1e-5)


@pytest.mark.parametrize("mask", [square_at((0, 0.21, 0.9), half=4), square_at((0, -0.2, 0.9))], ids=["part", "other"])
def test_a_target_stays_where_it_showed_whole(mask):
    bowl = Watched()
    bowl.move.target.mask = mask
    np.testing.assert_allclose(bowl.see(RESTING, 0.03, FAR_HAND, gap=0.08)[1, :3], PLATE, atol=0.006)


def test_the_words_say_when_a_later_move_shares_the_target():
    can, box, basket = (Track(label, np.ones((4, 4), bool)) for label in ("can", "box", "basket"))
    moves = [Move("put", can, basket, None), Move("put", box, basket, None), Move("put", can, basket, "left")]
    assert [describe_move(moves, index) for index in range(3)] == ["put sharing", "put", "put"]


def test_the_hand_corrects_a_grounders_estimate_of_the_camera_even_if_it_is_once_misplaced():
    estimate = Relief(CAMERA._replace(x=-0.18, y=0.015, azimuth=0.32), np.zeros((1, 1)))
    calibration = Calibration()
    path = np.linspace([-0.2, 0, 1.15], [0.05, 0.1, 0.93], 10)
    for step, hand in enumerate(path):
        pixels = CAMERA.project(hand[None] + [0, 0, 0.004], SHAPE) + 60 * (step == 7)
        detections = Detections({"bowl": np.zeros(SHAPE, bool)}, pixels.repeat(2, axis=0), estimate)
        camera = calibration.update(detections, np.array([*hand, np.pi, 0, 0, 0, 0]))
    before, after = (
        np.linalg.norm(pose.project(path[-1:], SHAPE) - CAMERA.project(path[-1:], SHAPE))
        for pose in (estimate.camera, camera)
    )
    assert after < 1 and before > 5
