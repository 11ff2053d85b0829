"""DAgger (Ross, Gordon and Bagnell, 2011): imitation of the expert, from the states that the policy itself reaches."""

import shutil
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlashift.agents.experience import Correction, Experience
from vlashift.agents.refined.corrected import CorrectedResidual
from vlashift.agents.refined.examples import unpack_example
from vlashift.agents.refined.lora import Lora
from vlashift.agents.remote.codec import pack, unpack
from vlashift.core.errors import VlashiftError
from vlashift.envs import catalog
from vlashift.experiments.datasets import files
from vlashift.experiments.datasets.writing import write_episodes
from vlashift.experiments.rollout.settings import Job, Settings
from vlashift.experiments.training.muon import Muon
from vlashift.experiments.training.torch_files import explain_damage, load_state, save_state

CORRECTIONS_FOLDER = "corrections"
BATCH_SIZES = {True: 64, False: 16}
PASSES = {True: 32, False: 4}
"""For a small model and a large one, the size of a batch, and how many examples are drawn for each new one."""
LEARNING_RATES = {True: 1e-3, False: 3e-4}
"""A large model's batches are small and few, and at the higher rate their noise costs it unshifted successes."""
AVERAGED_SHARE = 0.5
"""The weights that play are the mean over this last share of a round's updates, which stands in for a falling rate."""
MAX_GRADIENT_NORM = 1.0

Example = tuple[bytes, np.ndarray]
"""What a policy's loss needs of an observation, packed, and the actions to learn for it."""


class Corrections:
    """All the examples so far, each with its next actions. A folder for each round holds them too.

    Args:
        folder: Where the rounds' folders go.
        settings: The training's settings.
        chunk_length: The number of actions that an example is labelled with.
    """

    def __init__(self, folder: Path, settings: Settings, chunk_length: int) -> None:
        self._folder = folder
        self._settings = settings
        self._chunk_length = chunk_length
        self._rounds = 0
        self._examples: list[Example] = []

    def __len__(self) -> int:
        return len(self._examples)

    def add_round(self, examples: list[Example], corrections: Sequence[tuple[Job, Correction]]) -> None:
        """Take in one round's examples and store them, with its corrections as demonstrations."""
        folder = self._round_folder(self._rounds)
        # A round that was killed is played again.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        save_state(torch.frombuffer(bytearray(pack({"examples": examples})), dtype=torch.uint8), folder / "examples.pt")
        recorded = {"cameras": [], "textures": self._settings.textures}
        for task, of_task in groupby(sorted(corrections, key=lambda item: item[0].task), key=lambda item: item[0].task):
            episodes = [(self._as_demonstration(job, each), each.observations) for job, each in of_task]
            write_episodes(folder / f"{catalog.storage_name(task)}{files.SUFFIX}", task, episodes, recorded)
        self._examples += examples
        self._rounds += 1

    def sample(self, size: int) -> tuple[list[dict[str, Any]], np.ndarray, np.ndarray]:
        """Draw a batch with torch's generator, in the form that `Trainable.loss` takes."""
        chosen = [self._examples[row] for row in torch.randint(len(self), (size,)).tolist()]
        lengths = np.array([len(actions) for _, actions in chosen])
        steps = np.arange(self._chunk_length)
        padded = np.array([actions[steps.clip(max=len(actions) - 1)] for _, actions in chosen])
        return [unpack_example(packed) for packed, _ in chosen], padded, steps < lengths[:, None]

    def state_dict(self) -> dict[str, int]:
        """Return the number of rounds, whose folders hold the rest."""
        return {"rounds": self._rounds}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Read the examples of the rounds that were finished."""
        self._rounds = state["rounds"]
        for number in range(self._rounds):
            path = self._round_folder(number) / "examples.pt"
            with explain_damage(path, "restore it, or start anew in another --out"):
                self._examples += unpack(load_state(path).numpy().tobytes())["examples"]

    def _round_folder(self, number: int) -> Path:
        """Return the folder of a round."""
        return self._folder / f"round-{number:04d}"

    def _as_demonstration(self, job: Job, correction: Correction) -> files.Demonstration:
        """Turn one of the expert's turns into a demonstration, which begins and may end in the middle of the task."""
        actions = np.array(correction.actions)
        return files.Demonstration(
            task=job.task,
            condition=self._settings.conditions[job.condition],
            seed=correction.seed,
            states=np.array(correction.states),
            actions=actions,
            expert_actions=actions,
            fixtures=correction.fixtures,
            is_fresh=bool(catalog.load_task(job.task).start_states),
        )


class Dagger:
    """The learner that trains a policy's adapter on all the corrections so far.

    Args:
        policy: The policy whose adapter is trained in place.
        settings: The training's settings.
        folder: The adapter's folder.

    Attributes:
        groups: The number of episodes that are played for each update.
        group_size: Each is played once.
        parts: Everything whose `state_dict` a resumed run needs.
    """

    groups = 16
    group_size = 1

    def __init__(self, policy: Lora | CorrectedResidual, settings: Settings, folder: Path) -> None:
        self._policy = policy
        self._adapter = policy.adapter
        self._is_small = policy.is_small
        self._corrections = Corrections(folder / CORRECTIONS_FOLDER, settings, policy.chunk_length)
        self._optimizer = Muon(self._adapter.parameters(), LEARNING_RATES[self._is_small])
        self.parts: list[Any] = [self._adapter, self._optimizer, self._corrections]

    def update(self, groups: Sequence[Sequence[Experience]]) -> dict[str, float]:
        """Add some episodes' corrections, and learn. Return the number of `examples`, and the mean `loss`."""
        known_before = len(self._corrections)
        episodes = [episode for group in groups for episode in group]
        self._corrections.add_round(
            [example for episode in episodes for example in self._label(episode)],
            [(Job(*episode.job), each) for episode in episodes for each in episode.corrections],
        )
        size = BATCH_SIZES[self._is_small]
        count = -(-PASSES[self._is_small] * (len(self._corrections) - known_before) // size)
        if not count:
            return {"examples": known_before}

        averaged = deepcopy(self._adapter.state_dict())
        first_averaged = int((1 - AVERAGED_SHARE) * count)
        losses = []
        for step in range(count):
            losses.append(self._learn(size))
            for name, weight in self._adapter.state_dict().items() if step >= first_averaged else ():
                averaged[name].lerp_(weight, 1 / (1 + step - first_averaged))
        self._adapter.load_state_dict(averaged)
        return {"examples": len(self._corrections), "loss": float(np.mean(losses))}

    def _label(self, episode: Experience) -> Iterator[Example]:
        """Yield an episode's examples, each with the expert's next actions.

        Where its base needs no help, a residual gets the base's own instead. It sees too little to match the expert.
        """
        policy = self._policy
        for correction in episode.corrections:
            for step, packed in correction.examples.items():
                if episode.needs_no_help and isinstance(policy, CorrectedResidual):
                    yield packed, policy.base_actions(unpack_example(packed))
                else:
                    yield packed, np.array(correction.actions[step : step + policy.chunk_length], np.float32)

    def _learn(self, size: int) -> float:
        """Take one step on a batch, and return its loss."""
        loss = self._policy.loss(*self._corrections.sample(size))
        # A layer that the loss does not reach keeps a gradient of zero.
        weights = list(self._adapter.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights, materialize_grads=True), strict=True):
            weight.grad = gradient
        if not torch.isfinite(torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)):
            raise VlashiftError("the policy's loss has no finite gradient on the expert's actions")
        self._optimizer.step()
        return loss.item()
