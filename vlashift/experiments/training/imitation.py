"""The data that a policy learns from: frames rendered from stored states, and the expert's next actions."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from vlashift.agents.learned.model import CHUNK_LENGTH, Model
from vlashift.core.networks import Batch, resize_square
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.language.references import Arrangement
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.oracle_abstraction import OracleAbstractor
from vlashift.wrappers.wording import paraphrases

DONE_FRAMES = 3
"""For this many frames after a skill ends, it is also shown as it would look had the policy not moved on."""
ORIGINAL_WORDING_SHARE = 0.5
"""The share of raw frames that keep their instruction. The others get a paraphrase."""
FINGER_JITTER = 0.002
"""The standard deviation of the noise on a finger, in metres. Other grippers do not close quite as the Panda's does."""
COLOUR_JITTER = 0.2
"""The largest change of a raw frame's contrast. Its hue and brightness change by up to half as much."""

Sample = dict[str, Any]


class View(NamedTuple):
    """What a model is shown at one step. `roles` has the names of the object and its target."""

    image: np.ndarray
    text: str
    is_done: bool
    roles: tuple[str, str]


class RawViewer:
    """Shows the camera's frames, some with a paraphrase from among those that evaluation never uses."""

    def __init__(self, scene: Scene, instruction: str, rng: np.random.Generator) -> None:
        self._rng = rng
        self._tracker = StepTracker(scene)
        styles = [
            paraphrases.lexical(instruction, "train"),
            paraphrases.structural(instruction, "train"),
            paraphrases.indirect(instruction, "train"),
            [
                *paraphrases.by_colour(instruction, "train", scene.things),
                *paraphrases.by_shape(instruction, "train", scene.things),
                *paraphrases.by_neighbour(instruction, "train", Arrangement.of(scene)),
            ],
        ]
        self._wordings_by_style = [wordings for wordings in styles if wordings] or [[instruction]]

    def views(self, obs: Observation) -> list[View]:
        """Return the one sample of this frame: its pixels, with the instruction or a paraphrase of it."""
        # Asking for the index moves the tracker on to the step that is under way.
        self._tracker.advance(1)
        wordings = self._wordings_by_style[self._rng.integers(len(self._wordings_by_style))]
        if self._rng.random() < ORIGINAL_WORDING_SHARE:
            text = obs["instruction"]
        else:
            text = wordings[self._rng.integers(len(wordings))]
        return [View(obs["image"], text, False, self._tracker.roles)]


class _AbstractViewer:
    """Shows the abstract state of the move under way, and of any move that has just ended."""

    def __init__(self, scene: Scene, side: int) -> None:
        self._side = side
        self._tracker = StepTracker(scene)
        self._scene = scene
        self._abstractor = OracleAbstractor(scene, scene.instruction)
        self._recent_moves: list[tuple[int, tuple[str, str]]] = []

    def views(self, obs: Observation) -> list[View]:
        """Return an abstract sample of this frame for the present move, and one for any move that has just ended."""
        self._abstractor.update(self._scene)
        current_index = self._tracker.advance(len(self._abstractor.moves))
        current_move = (current_index, self._tracker.roles)
        self._recent_moves = [*self._recent_moves[-DONE_FRAMES:], current_move]
        views = []
        for move in dict.fromkeys(self._recent_moves):
            index, roles = move
            image, skill = self._abstractor.abstract_state(index)
            views.append(View(resize_square(image, self._side), skill, move != current_move, roles))
        return views


def render_samples(
    recipe: Recipe,
    side: int,
    assets: str | None,
    states_per_image: int = 1,
    label_scene: Callable[[Scene], Sample] | None = None,
) -> Iterator[Sample]:
    """Render the recipe's demonstrations as training samples.

    Args:
        recipe: The settings that name the demonstrations, and say whether the policy sees raw or abstract states.
        side: The width and height of the images, in pixels.
        assets: The folder of LIBERO's assets, or None for the default.
        states_per_image: With more than 1, `state`, `actions` and `known` have a row for each of that many steps.
        label_scene: A function that adds or replaces entries of a sample, given the scene that it shows.

    Yields:
        A model's `image`, `text` and `state`, with the labels that `Model.losses` describes.
    """
    is_raw = recipe.observe == "raw"
    # Abstract states need no colour frame.
    env_options = {"cameras": ["front"], "image_size": side} if is_raw else {"cameras": []}
    for env, demonstration, steps, rng in stage_demonstrations(recipe, assets, **env_options):
        for step, obs in zip(steps, viewing.observe_states(env, demonstration, steps), strict=True):
            scene = env.unwrapped.scene
            if step == steps[0]:
                viewer = RawViewer(scene, obs["instruction"], rng) if is_raw else _AbstractViewer(scene, side)
                states = _read_hand_states(scene, demonstration, step) if states_per_image > 1 else None
            if states is None:
                action_labels = label_actions(demonstration, step) | {"state": obs["state"]}
            else:
                action_labels = label_nearby_steps(demonstration, states, step, states_per_image)
            for view in viewer.views(obs):
                sample = action_labels | {
                    "image": view.image,
                    "text": view.text,
                    "is_done": np.float32(view.is_done),
                    "positions": np.array([scene.position(name) for name in view.roles], np.float32),
                }
                yield sample | label_scene(scene) if label_scene else sample


def sample_batch(model: Model, data: dict[str, np.ndarray], size: int, is_raw: bool, rng: np.random.Generator) -> Batch:
    """Draw a random, augmented batch for `Model.losses`.

    Args:
        model: The model that the batch is for.
        data: The samples, as one array for each of their keys.
        size: The number of samples to draw.
        is_raw: Whether the images are a camera's frames, whose colours are then jittered.
        rng: The source of all randomness.
    """
    columns = draw_samples(data, size, rng)
    batch = model.inputs(columns.pop("image"), columns.pop("text").tolist(), columns.pop("state"))
    if is_raw:
        _jitter_colours(batch["images"], rng)
    return batch | {key: torch.from_numpy(values) for key, values in columns.items()}


def draw_samples(data: dict[str, np.ndarray], size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw random samples, with noise on the fingers. Where an image has several states, each gets its own labels."""
    rows = rng.integers(len(data["state"]), size=size)
    columns = {key: values[rows] for key, values in data.items()}
    if data["state"].ndim == 3:
        columns |= {key: np.concatenate(columns[key]) for key in ("state", "actions", "known")}
        columns |= {key: columns[key].repeat(data["state"].shape[1], axis=0) for key in ("is_done", "positions")}
    columns["state"][:, 6] += rng.normal(0, FINGER_JITTER, len(columns["state"]))
    return columns


def label_actions(demonstration: Demonstration, step: int) -> Sample:
    """Return the expert's next chunk of `actions`, padded with zeros, and which of them are `known`."""
    expert_actions = demonstration.expert_actions[step : step + CHUNK_LENGTH]
    taken_actions = demonstration.actions[step : step + CHUNK_LENGTH]
    # After a push, the expert's actions answer to something that this frame could not foretell.
    is_undisturbed = np.logical_and.accumulate((expert_actions == taken_actions).all(axis=1))
    is_known = np.append(True, is_undisturbed[:-1])
    padding = (0, CHUNK_LENGTH - len(expert_actions))
    return {
        "actions": np.pad(expert_actions, (padding, (0, 0))).astype(np.float32),
        "known": np.pad(is_known, padding).astype(np.float32),
    }


def _read_hand_states(scene: Any, demonstration: Demonstration, step: int) -> np.ndarray:
    """Return the hand's state at every step of a demonstration, and then show the given step again."""
    states = []
    for state in demonstration.states:
        scene.show(state, {})
        states.append(scene.simulator.observed_state())
    scene.show(demonstration.states[step], {})
    return np.array(states, np.float32)


def label_nearby_steps(demonstration: Demonstration, states: np.ndarray, step: int, count: int) -> Sample:
    """Return the `state`, `actions` and `known` of some steps around one, which all go with that step's image.

    A VLM's pass over the image costs far more than its head does, and the scene changes little in a few steps.
    """
    steps = (step + np.arange(count) - count // 2).clip(0, len(states) - 1)
    labels = [label_actions(demonstration, each) for each in steps]
    return {key: np.array([each[key] for each in labels]) for key in labels[0]} | {"state": states[steps]}


def _jitter_colours(images: torch.Tensor, rng: np.random.Generator) -> None:
    """Change the contrast, hue and brightness of NCHW images in place, about as much as OpenVLA's training does."""
    gain = rng.uniform(-COLOUR_JITTER, COLOUR_JITTER, (len(images), 1, 1, 1))
    tint = rng.uniform(-COLOUR_JITTER, COLOUR_JITTER, (len(images), 3, 1, 1))
    lift = rng.uniform(-COLOUR_JITTER, COLOUR_JITTER, (len(images), 1, 1, 1))
    images.mul_(torch.from_numpy(1 + gain + tint / 2).float())
    images.add_(torch.from_numpy(lift / 2).float())
