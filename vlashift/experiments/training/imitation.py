"""What a policy learns from: frames drawn from stored states, and the expert's next actions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from vlashift.agents.learned.model import CHUNK, Model
from vlashift.core.networks import Batch, resize_square
from vlashift.core.policy import Observation
from vlashift.core.scene import Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import staged_demonstrations
from vlashift.language.references import Arrangement
from vlashift.language.step_tracker import StepTracker
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.grounders.oracle import Oracle
from vlashift.wrappers.wording import paraphrases

DONE_FRAMES = 3
"""For this many frames after a skill ends, it is also shown as it would look had the policy not moved on."""
FINGER_JITTER = 0.002
"""Metres. Other grippers do not close quite as the Panda's does."""
COLOUR_JITTER = 0.2

Sample = dict[str, Any]


def samples(recipe: Recipe, side: int, assets: str | None) -> Iterator[Sample]:
    # The oracle takes its masks from the simulator, so abstract states need no colour frame.
    is_raw = recipe.observe == "raw"
    options = {"cameras": ["front"], "image_size": side} if is_raw else {"cameras": []}
    for env, demonstration, steps, rng in staged_demonstrations(recipe, assets, **options):
        for step, obs in zip(steps, viewing.replay_observations(env, demonstration, steps), strict=True):
            scene = env.unwrapped.scene
            if step == steps[0]:
                progress = StepTracker(scene)
                viewer = _RawViews(scene, obs, rng) if is_raw else _AbstractViews(scene, obs, side)
            views = viewer.of(obs, progress)
            labels = _chunk(demonstration, step) | {"state": obs["state"]}
            for image, text, is_done, names in views:
                positions = np.array([scene.position(name) for name in names], np.float32)
                yield labels | {"image": image, "text": text, "is_done": np.float32(is_done), "positions": positions}


def _chunk(demonstration: Demonstration, step: int) -> Sample:
    wanted, taken = (it[step : step + CHUNK] for it in (demonstration.expert_actions, demonstration.actions))
    # After a push, the expert's actions answer to something that this frame could not foretell.
    is_known = np.append(True, np.logical_and.accumulate((wanted == taken).all(axis=1))[:-1])
    missing = (0, CHUNK - len(wanted))
    return {"actions": np.pad(wanted, (missing, (0, 0))).astype("f4"), "known": np.pad(is_known, missing).astype("f4")}


View = tuple[np.ndarray, str, bool, tuple[str, str]]
"""An image, its text, whether its skill is over, and the names of the object and its target."""


class _RawViews:
    """Half of the frames get another wording, from those that evaluation never uses."""

    def __init__(self, scene: Scene, obs: Observation, rng: np.random.Generator) -> None:
        text, self._rng = obs["instruction"], rng
        styles = [style(text, "train") for style in (paraphrases.lexical, paraphrases.structural, paraphrases.indirect)]
        references = [style(text, "train", scene.things) for style in (paraphrases.by_colour, paraphrases.by_shape)]
        references.append(paraphrases.by_neighbour(text, "train", Arrangement.of(scene)))
        self._styles = [style for style in (*styles, [it for its in references for it in its]) if style]

    def of(self, obs: Observation, progress: StepTracker) -> list[View]:
        progress.index_among(1)
        style = self._styles[self._rng.integers(len(self._styles))]
        text = obs["instruction"] if self._rng.random() < 0.5 else style[self._rng.integers(len(style))]
        return [(obs["image"], text, False, progress.roles)]


class _AbstractViews:
    def __init__(self, scene: Scene, obs: Observation, side: int) -> None:
        self._abstractor, self._side = Abstractor(Oracle(scene), scene.instruction), side
        self._frame, self._recent = np.zeros((256, 256, 3), np.uint8), list[tuple[int, tuple[str, str]]]()

    def of(self, obs: Observation, progress: StepTracker) -> list[View]:
        self._abstractor.look(self._frame)
        now = progress.index_among(len(self._abstractor.moves)), progress.roles
        self._recent = [*self._recent[-DONE_FRAMES:], now]
        views = []
        for index, roles in dict.fromkeys(self._recent):
            image, skill = self._abstractor.state(index)
            views.append((resize_square(image, self._side), skill, (index, roles) != now, roles))
        return views


def batch_of(model: Model, data: dict[str, np.ndarray], size: int, is_raw: bool, rng: np.random.Generator) -> Batch:
    rows = {
        key: values[chosen] for chosen in [rng.integers(len(data["text"]), size=size)] for key, values in data.items()
    }
    rows["state"][:, 6] += rng.normal(0, FINGER_JITTER, size)
    batch = model.inputs(rows.pop("image"), rows.pop("text").tolist(), rows.pop("state"))
    if is_raw:
        # About what OpenVLA's training does to brightness, contrast and hue.
        gain, tint, lift = (rng.uniform(-COLOUR_JITTER, COLOUR_JITTER, (size, it, 1, 1)) for it in (1, 3, 1))
        batch["planes"].mul_(torch.from_numpy(1 + gain + tint / 2).float()).add_(torch.from_numpy(lift / 2).float())
    return batch | {key: torch.from_numpy(values) for key, values in rows.items()}
