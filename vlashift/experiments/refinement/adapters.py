"""Sets up an adapter and its method, and trains it into a folder."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from vlashift.agents.experience import Experience
from vlashift.agents.expert import Expert
from vlashift.agents.loaded import LoadedPolicy
from vlashift.agents.names import GENERATION, checkpoints_of, grounder_checkpoints, policy_name, script_of
from vlashift.agents.refined import attach_adapter
from vlashift.agents.refined.corrected import CorrectedResidual
from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError
from vlashift.core.policy import HAND_MOTION
from vlashift.core.storage import checkpoints
from vlashift.envs import catalog
from vlashift.experiments.datasets.provenance import DIGESTS, digest_inputs
from vlashift.experiments.refinement.choice import RoundMetrics
from vlashift.experiments.refinement.loop import RefinementLoop
from vlashift.experiments.rollout.pool import open_pool
from vlashift.experiments.rollout.settings import Settings, TrainingSettings, plan_jobs
from vlashift.experiments.training.claims import claim_folder, stored_recipe

ADAPTER_KINDS = {"sac": "residual", "ppo": "residual", "grpo": "lora", "dagger": "lora", "dsrl": "residual"}
"""The kind of adapter that each method trains. With a grounder, DAgger trains a residual too."""
_STORED_SETTINGS = (
    "tasks", "shifts", "episodes", "seed", "max_steps", "renderer", "cameras", "image_size", "preset", "privileged",
    "control", "textures", "actions_per_query", "python",
)  # fmt: skip
"""The settings that an adapter's checkpoint holds."""


class AdapterTrainer:
    """Attaches a new adapter to a policy. Any mistake in the arguments shows here, before a folder is touched.

    Args:
        policy: The base as the user gave it.
        base: The same policy, loaded.
        settings: The tasks and conditions to train on. Their `episodes` are those of each validation.
        assets: A folder that holds LIBERO's assets.
        options: The `method` and the kind of `model`, as in `ADAPTER_KINDS`; the `reward`, "milestone" or "sparse";
            the share of the episodes that are `unshifted`; and any `grounder` and `offset_scale` of a residual.
        folder: The adapter's folder.
    """

    def __init__(
        self,
        policy: Any,
        base: LoadedPolicy,
        settings: Settings,
        assets: str | None,
        options: dict[str, Any],
        folder: Path,
    ) -> None:
        method = options["method"]
        self._folder = folder
        self._is_named = isinstance(policy, str)
        shifts = [*settings.shifts, BASELINE] if options["unshifted"] else settings.shifts
        self._settings = TrainingSettings(**asdict(replace(settings, shifts=shifts)))
        if method == "dagger":
            _check_correctable(self._settings)
        self._assets = assets
        self._validation_jobs = plan_jobs(self._settings, assets, base.check_task).jobs
        frozen_files = [*checkpoints_of(policy), *grounder_checkpoints(options.get("grounder"))]
        policy_files = filter(None, [script_of(policy), *frozen_files])
        self._digests = digest_inputs(policy_files, settings.tasks, self._settings.conditions.values())
        self._config = {key: getattr(settings, key) for key in _STORED_SETTINGS} | {
            **options,
            "refines": str(policy) if self._is_named else policy_name(policy),
            "base_files": {path: self._digests[path] for path in frozen_files},
            "refuses": any(condition.has_false_premise for condition in self._settings.conditions.values()),
            **GENERATION,
        }
        torch.manual_seed(settings.seed)
        self._refined = attach_adapter(base, self._config)
        self._learner = _make_learner(method, self._refined.source, self._settings, folder)

    def claim(self) -> None:
        """Claim the folder, which the caller has locked, and take up the state that it holds.

        Raises:
            UsageError: If it holds another training, or a damaged file.
        """
        folder = self._folder
        is_checked_by_digest = DIGESTS in stored_recipe(folder)
        recipe = {"grounder": None, "offset_scale": None} | self._config | {DIGESTS: self._digests}
        claim_folder(folder, recipe, ["base_files"] if is_checked_by_digest else [])
        self._loop = RefinementLoop(self._refined.source, self._learner, self._validation_jobs, self._config, folder)

    def train(self, steps: int, workers: int | None, ray: str | None) -> tuple[Any, list[RoundMetrics]]:
        """Train, or go on with the training that the folder holds, once it is claimed.

        Args:
            steps: The number of simulator steps to reach.
            workers: The number of processes.
            ray: The address of a Ray cluster.

        Returns:
            The refined policy with its best weights, in a form that `evaluate` takes, and a row for each round.
        """
        folder = self._folder
        adapted = self._refined.source
        # A base that is an object cannot be loaded again from the adapter's folder.
        policy = str(folder.resolve()) if self._is_named else self._refined
        loop = self._loop
        if loop.steps < steps:
            # The adapter that this run scored is about to be replaced.
            shutil.rmtree(folder / "refined", ignore_errors=True)
            # This residual's examples hold the base's answers, which are needed in the middle of the expert's turn.
            shares_model = self._refined.shares_model and not isinstance(adapted, CorrectedResidual)
            loaded = replace(self._refined, shares_model=shares_model)
            with loop.started(), open_pool(self._settings, self._assets, policy, loaded, workers, ray) as play:
                loop.run(play, steps)
        checkpoints.load_weights(folder, adapted.adapter)
        adapted.attach(Experience())
        return policy, loop.history


def _check_correctable(settings: Settings) -> None:
    """Raise `UsageError` unless the expert can correct a policy under some settings."""
    if settings.control != HAND_MOTION:
        raise UsageError(f"the expert corrects only under {HAND_MOTION} control; use --method sac or ppo")
    if any(condition.has_false_premise for condition in settings.conditions.values()):
        raise UsageError(
            "dagger teaches actions, and no reply to a false premise; use --method sac or ppo, or grpo for iva-vlm"
        )
    for task in settings.tasks:
        Expert().check_task(catalog.load_task(task))


def _make_learner(method: str, policy: Any, settings: Settings, folder: Path) -> Any:
    """Make the algorithm that a method names, for a policy with an adapter."""
    # Each needs an extra that the others do not.
    if method == "dagger":
        from vlashift.experiments.refinement.dagger import Dagger

        return Dagger(policy, settings, folder)
    if method == "grpo":
        from vlashift.experiments.refinement.grpo import Grpo

        return Grpo(policy)
    from vlashift.experiments.refinement.residual import Ppo, Sac

    return Ppo(policy) if method == "ppo" else Sac(policy)
