"""The data that a `points` model learns from: clouds that are drawn from stored states, with a grounder's errors."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from vlashift.agents.learned.points import Points
from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.scene import Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.imitation import FINGER_JITTER, RawViewer, Sample, label_actions
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.restyling import augment_image, restyle
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.language.step_tracker import StepTracker, handled_in, is_step_done, plan_steps
from vlashift.perception.grounders.learned import INPUT_SIZE, Segmenter
from vlashift.perception.oracle_abstraction import OracleAbstractor
from vlashift.perception.point_cloud import LINE_OF_SIGHT, POINTS_PER_ROLE, ROLES, Lifter, describe_move, lift_features
from vlashift.perception.relief import CameraPose

DONE_FRAMES = 3
LATER_DONE_CHANCE = 0.1
"""A finished move is shown for this many frames after it ends, and from then on with this chance."""
POINTS_KEPT = 32
"""A sample keeps this many points for each role, which halves the time of a step."""
SHUT_CHANCE = 0.3
"""The chance that a sample whose actions open the fingers is shown with them shut."""

# These are the standard deviations of the augmentations, in metres, radians and shares of a size.
TURN = 0.06
SHIFT = 0.02
CAMERA_ERROR = np.array([0.005, 0.005, 0.002])
DEPTH_ERROR = 0.008
TALLNESS_ERROR = 0.2
SIZE_ERROR = 0.04


class _AbstractViewer:
    """Shows the cloud of the move under way, and at times that of the one before it."""

    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self._scene = scene
        self._rng = rng
        self._tracker = StepTracker(scene)
        self._abstractor = OracleAbstractor(scene, scene.instruction, plan_steps(scene, always_open=True), True)
        self._lifter = Lifter()
        self._frames_by_move: Counter[int] = Counter()

    def samples(self, state: np.ndarray, labels: Sample) -> Iterator[Sample]:
        """Yield the samples of the scene's present state, given the hand's state and the labels of its actions."""
        self._abstractor.update(self._scene)
        index = self._tracker.advance(len(self._abstractor.moves))
        self._frames_by_move[index] += 1
        yield self._view(index, state, is_step_done(self._scene, self._abstractor.steps[index])) | labels
        if index and (self._frames_by_move[index] <= DONE_FRAMES or self._rng.random() < LATER_DONE_CHANCE):
            # These actions belong to the next move.
            yield self._view(index - 1, state, is_done=True) | labels | {"known": np.zeros_like(labels["known"])}

    def _view(self, index: int, state: np.ndarray, is_done: bool) -> Sample:
        """Return a sample of one move, without its actions."""
        moves = self._abstractor.moves
        detections = self._abstractor.detections
        assert detections.relief
        step = self._abstractor.steps[index]
        handled = handled_in(self._scene, step)
        return {
            "image": self._lifter.lift(moves[index], detections, detections.relief.camera, state),
            "text": describe_move(moves, index),
            "state": state,
            "is_done": np.float32(is_done),
            "positions": _centres_of(self._scene, (handled, step.target or handled)),
        }


def render_abstract_samples(recipe: Recipe, assets: str | None) -> Iterator[Sample]:
    """Draw the cloud of each move that is under way in the recipe's demonstrations, and of some that have ended.

    Args:
        recipe: The settings that name the demonstrations.
        assets: The folder of LIBERO's assets, or None for the default.

    Yields:
        A cloud as `image`, with `text`, `state` and the labels that `Model.losses` describes.
    """
    for env, demonstration, steps, rng in stage_demonstrations(recipe, assets, cameras=[]):
        viewer = _AbstractViewer(env.unwrapped.scene, rng)
        for step, obs in zip(steps, viewing.observe_states(env, demonstration, steps), strict=True):
            yield from viewer.samples(obs["state"], label_actions(demonstration, step))


def render_raw_samples(recipe: Recipe, encoder: Segmenter, assets: str | None) -> Iterator[Sample]:
    """Restyle each frame of the recipe's demonstrations as a grounder's are, and lift an encoder's features from it.

    Args:
        recipe: The settings that name the demonstrations.
        encoder: The grounder whose features the points have.
        assets: The folder of LIBERO's assets, or None for the default.

    Yields:
        Samples like those of `render_abstract_samples`, whose text is the instruction or a paraphrase of it.
    """
    encoder = encoder.fused()
    stages = stage_demonstrations(recipe, assets, cameras=["front"], image_size=INPUT_SIZE)
    for env, demonstration, steps, rng in stages:
        base = env.unwrapped
        scene = base.scene
        unstyled = base.get_state()
        surface = scene.workspace.low[2]
        viewer = RawViewer(scene, scene.instruction, rng)
        for step in steps:
            base.set_state(unstyled)
            scene.show(demonstration.states[step], {})
            restyle(scene, rng)
            obs = viewing.observe_through_wrappers(env)
            (view,) = viewer.views(obs)
            image = to_channels_first(torch.from_numpy(view.image)[None])[0]
            augment_image(image, rng)
            detections, features = encoder.describe((255 * image.clamp(0, 1)).byte().permute(1, 2, 0).numpy())
            camera = CameraPose.from_matrix(scene.camera_matrices()[1], surface)
            yield label_actions(demonstration, step) | {
                "image": lift_features(detections, features, camera).astype(np.float16),
                "text": view.text,
                "state": obs["state"],
                "is_done": np.float32(False),
                "positions": _centres_of(scene, view.roles),
            }


def _centres_of(scene: Scene, names: Sequence[str]) -> np.ndarray:
    """Return the centre of each named object or area."""
    return np.array([scene.box(name).centre for name in names], np.float32)


def sample_batch(model: Points, data: dict[str, np.ndarray], size: int, rng: np.random.Generator) -> Batch:
    """Draw a random, augmented batch for `Model.losses`.

    Args:
        model: The model that the batch is for.
        data: The samples, as one array for each of their keys.
        size: The number of samples to draw.
        rng: The source of all randomness.
    """
    rows = rng.integers(len(data["text"]), size=size)
    columns = {key: values[rows] for key, values in data.items()}
    if model.encoder:
        kept = rng.permutation(ROLES * POINTS_PER_ROLE)[: ROLES * POINTS_KEPT]
        # NumPy converts half precision several times more slowly.
        columns["image"] = torch.from_numpy(columns["image"].take(kept, axis=1)).float().numpy()
        # These points have the encoder's true errors, but for those of the camera's pose.
        columns["image"][..., :3] += CAMERA_ERROR * rng.normal(size=(size, 1, 3))
    else:
        kept = rng.permutation(POINTS_PER_ROLE)[:POINTS_KEPT]
        clouds = columns["image"].reshape(size, ROLES, POINTS_PER_ROLE, -1).take(kept, axis=2)
        _add_grounder_errors(clouds, rng)
        columns["image"] = clouds.reshape(size, ROLES * POINTS_KEPT, -1)
    _move_scenes(columns, rng)
    _shut_empty_hands(columns, rng)
    columns["state"][:, 6] += rng.normal(0, FINGER_JITTER, size)
    batch = model.inputs(columns.pop("image"), columns.pop("text").tolist(), columns.pop("state"))
    return batch | {key: torch.from_numpy(values) for key, values in columns.items()}


def _add_grounder_errors(clouds: np.ndarray, rng: np.random.Generator) -> None:
    """Move the points of some true clouds in place, as a grounder's errors would. The second axis is the role."""
    size, roles, count, _ = clouds.shape
    points = clouds[..., :3]
    roughness = rng.uniform(0.3, 1.5, (size, 1, 1, 1))
    depth_errors = rng.normal(size=(size, roles, 1, 1)) + 0.7 * rng.laplace(size=(size, roles, count, 1))
    tallness = (points - points.min(2, keepdims=True))[..., 2:].clip(max=0.12)
    depth_errors = DEPTH_ERROR * depth_errors + TALLNESS_ERROR * rng.normal(size=(size, roles, 1, 1)) * tallness
    errors = depth_errors * LINE_OF_SIGHT + CAMERA_ERROR * rng.normal(size=(size, 1, 1, 3))
    errors += (
        SIZE_ERROR * rng.normal(size=(size, roles, 1, 3)) * (points - points.mean(2, keepdims=True)).clip(-0.1, 0.1)
    )
    points += roughness * errors
    clouds[..., 3] += (roughness * errors)[..., 2]


def _shut_empty_hands(columns: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    """Shut the fingers, wholly or partly, in some samples whose actions open them. That is how a missed grasp looks."""
    stays_open = (columns["actions"][..., -1] < 0).all(axis=1)
    is_shut = stays_open & (rng.random(len(columns["state"])) < SHUT_CHANCE)
    columns["state"][is_shut, 6:] *= rng.uniform(-0.3, 0.9, (is_shut.sum(), 1)).clip(min=0)


def _move_scenes(columns: dict[str, np.ndarray], rng: np.random.Generator) -> None:
    """Turn each sample a little about the vertical and shift it along the table, with its hand and its actions."""
    size = len(columns["state"])
    turns = Rotation.from_rotvec(rng.normal(0, TURN, (size, 1)) * [0, 0, 1])
    matrices = turns.inv().as_matrix().astype(np.float32)
    shifts = rng.normal(0, SHIFT, (size, 1, 3)) * [1, 1, 0]
    for points in (columns["image"][..., :3], columns["positions"], columns["state"][:, None, :3]):
        points[:] = points @ matrices + shifts
    for vectors in (columns["actions"][..., :3], columns["actions"][..., 3:6]):
        vectors[:] = vectors @ matrices
    columns["state"][:, 3:6] = (turns * Rotation.from_rotvec(columns["state"][:, 3:6].astype(float))).as_rotvec()
