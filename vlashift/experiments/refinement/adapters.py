"""Sets up an adapter and its RL method, and trains it into a folder."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from vlashift.agents.experience import Experience
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import checkpoints_of, file_digest, policy_name
from vlashift.agents.refined import attach_adapter
from vlashift.core import checkpoints
from vlashift.experiments.refinement.loop import RefinementLoop, RoundMetrics
from vlashift.experiments.results.folders import claim_folder
from vlashift.experiments.rollout.pool import open_pool
from vlashift.experiments.rollout.settings import Settings, TrainingSettings, plan_jobs

ADAPTER_KINDS = {"sac": "residual", "ppo": "residual", "grpo": "lora"}
"""The kind of adapter that each method trains."""


class AdapterTrainer:
    """Attaches a new adapter to a policy. Any mistake in the arguments shows here, before a folder is touched.

    Args:
        policy: The base as the user gave it.
        base: The same policy, loaded.
        settings: The tasks and conditions to train on. Their `episodes` are those of each validation.
        assets: A folder that holds LIBERO's assets.
        method: One of `ADAPTER_KINDS`.
        reward: "milestone" or "sparse".
    """

    def __init__(
        self, policy: Any, base: LoadedPolicy, settings: Settings, assets: str | None, method: str, reward: str
    ) -> None:
        self._is_named = isinstance(policy, str)
        self._settings = TrainingSettings(**asdict(settings))
        self._assets = assets
        self._validation_jobs = plan_jobs(self._settings, assets, base.check_task).jobs
        kept = {key: value for key, value in asdict(settings).items() if key not in ("policy", "files", "verify")}
        self._config = kept | {
            "model": ADAPTER_KINDS[method],
            "method": method,
            "reward": reward,
            "refines": policy if self._is_named else policy_name(policy),
            "base_files": {path: file_digest(path) for path in checkpoints_of(policy)},
            "refuses": any(condition.has_false_premise for condition in self._settings.conditions.values()),
        }
        torch.manual_seed(settings.seed)
        self._refined = attach_adapter(base, self._config)
        self._learner = _make_learner(method, self._refined.source)

    def train(self, folder: Path, steps: int, workers: int | None, ray: str | None) -> tuple[Any, list[RoundMetrics]]:
        """Train, or go on with the training that the folder holds.

        Args:
            folder: The adapter's folder, which the caller has locked.
            steps: The number of simulator steps to reach.
            workers: The number of processes.
            ray: The address of a Ray cluster.

        Returns:
            The refined policy with its best weights, in a form that `evaluate` takes, and a row for each round.
        """
        adapted = self._refined.source
        claim_folder(folder, self._config)
        if not checkpoints.weights_file(folder).exists():
            checkpoints.save(folder, adapted.adapter.state_dict(), self._config)
        # A base that is an object cannot be loaded again from the adapter's folder.
        policy = str(folder.resolve()) if self._is_named else self._refined
        loop = RefinementLoop(adapted, self._learner, self._validation_jobs, self._config, folder)
        if loop.steps < steps:
            # The adapter that this run scored is about to be replaced.
            shutil.rmtree(folder / "refined", ignore_errors=True)
            with open_pool(self._settings, self._assets, policy, self._refined, workers, ray) as play:
                loop.run(play, steps)
        checkpoints.load_weights(folder, adapted.adapter)
        adapted.prepare_episode(adapted.weights(), Experience())
        return policy, loop.history


def _make_learner(method: str, policy: Any) -> Any:
    """Make the RL algorithm that a method names, for a policy with an adapter."""
    # Each needs an extra that the other does not.
    if method == "grpo":
        from vlashift.experiments.refinement.grpo import Grpo

        return Grpo(policy)
    from vlashift.experiments.refinement.residual import Ppo, Sac

    return Sac(policy) if method == "sac" else Ppo(policy)
