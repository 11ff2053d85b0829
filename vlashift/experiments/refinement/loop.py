"""The loop of `refine`, which plays episodes, learns from them and validates, in turn.

Each round's random draws follow from its number, so a resumed run ends as an unbroken one would.
"""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlashift.agents.experience import SavedState
from vlashift.core.condition import BASELINE
from vlashift.core.errors import VlashiftError
from vlashift.core.storage import checkpoints
from vlashift.core.storage.cache import atomic_write
from vlashift.envs.mujoco.simulator import seed_global_rng
from vlashift.experiments.progress import progress_bar
from vlashift.experiments.refinement.choice import RoundMetrics, choose_round
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import Record, job_of
from vlashift.experiments.rollout.runner import EpisodeResult
from vlashift.experiments.rollout.settings import Job
from vlashift.experiments.rollout.training_jobs import Mode, TrainingJob
from vlashift.experiments.training.logs import ScalarLog
from vlashift.experiments.training.torch_files import explain_damage, load_state, save_state
from vlashift.rewards.milestones import MILESTONE_SCORES

VALIDATE_EVERY = 6000
"""The fewest simulator steps between validations. The start and the end are validated too."""
TRAINING_TO_VALIDATION = 3
"""Before the next validation, training takes this many times the steps of the last one."""
MAX_FAILED_ROUNDS = 3
"""A training stops after this many rounds in a row in which most episodes ended in an error."""
STATE_FILE = "paused.pt"
"""The file from which a run resumes. It holds the history and the learner's state."""
HISTORY_FILE = "history.jsonl"


class RefinementLoop:
    """Trains an adapter, from the state that its folder holds if there is one.

    Args:
        policy: The `Refined` policy whose adapter is trained.
        learner: The method: a `Sac`, a `Ppo`, a `Grpo` or a `Dagger`.
        validation_jobs: The episodes of each validation. Training plays the same tasks and conditions, with later
            episode numbers.
        config: The adapter's checkpoint configuration, with the run's `method`, `seed`, `reward`, `shifts` and
            `unshifted`.
        folder: The adapter's folder. It always holds the best adapter so far.

    Attributes:
        history: A row for each round. The first is the validation before any training.
    """

    def __init__(
        self, policy: Any, learner: Any, validation_jobs: list[Job], config: dict[str, Any], folder: Path
    ) -> None:
        self._policy = policy
        self._learner = learner
        self._validation_jobs = validation_jobs
        self._config = config
        self._folder = folder
        self._is_sparse = config["reward"] == "sparse"
        self._failed_rounds = 0
        self.history: list[RoundMetrics] = []
        if (folder / STATE_FILE).exists():
            self._load_state()

    @property
    def steps(self) -> int:
        """The number of simulator steps that training has taken."""
        return int(self.history[-1]["steps"]) if self.history else 0

    @contextmanager
    def started(self) -> Iterator[None]:
        """Store the untrained adapter for workers to load, if no round is finished yet.

        A training that fails in its first round takes it away again, and so leaves the folder to a corrected command.
        """
        if not self.history:
            checkpoints.save(self._folder, self._policy.adapter.state_dict(), self._config)
        try:
            yield
        finally:
            if not (self._folder / STATE_FILE).exists():
                checkpoints.weights_file(self._folder).unlink(missing_ok=True)

    def run(self, play: Play, total_steps: int) -> None:
        """Train in rounds, saving the state and logging to TensorBoard after each.

        Args:
            play: Plays a list of jobs, as `open_pool` gives it.
            total_steps: The number of simulator steps to reach, counting those of earlier runs.
        """
        log = ScalarLog(self._folder, self.steps + 1)
        with progress_bar("steps", total_steps, self.steps) as show_progress:
            while self.steps < total_steps:
                started = time.perf_counter()
                row: RoundMetrics = self._train_round(play, len(self.history)) if self.history else {"steps": 0}
                row["steps_a_second"] = row["steps"] / (time.perf_counter() - started)
                row["steps"] += self.steps
                if row["steps"] >= min(self._next_validation(), total_steps):
                    row |= self._validate(play)
                self.history.append(row | {"seconds": time.perf_counter() - started})
                self._save_state()
                log.add(row, self.steps)
                show_progress(min(self.steps, total_steps))

    def _next_validation(self) -> float:
        """Return the number of steps at which a validation is due."""
        validated = [row for row in self.history if "validation/return" in row]
        if not validated:
            return 0
        last = validated[-1]
        return last["steps"] + max(VALIDATE_EVERY, TRAINING_TO_VALIDATION * last.get("validation_steps", 0))

    def _train_round(self, play: Play, round_number: int) -> RoundMetrics:
        """Play one round's episodes with exploration, and update the adapter from them."""
        rng = np.random.default_rng([self._config["seed"], round_number])
        weights = self._policy.weights()
        jobs = self._plan_round(round_number)
        scouts = []
        if self._learner.group_size > 1:
            scouts = _play_sorted(play, [TrainingJob(job, weights, Mode.SCOUT) for job in jobs], may_fail=True)
        starts = {job_of(scout.record): _where_it_failed(scout) for scout in scouts}
        mode = Mode.CORRECT if self._config["method"] == "dagger" else Mode.EXPLORE
        training_jobs = [
            TrainingJob(job, weights, mode, int(rng.integers(2**63)), self._is_sparse, starts.get(job))
            for job in jobs
            for _ in range(self._learner.group_size)
        ]
        results = _play_sorted(play, training_jobs, may_fail=self._failed_rounds + 1 < MAX_FAILED_ROUNDS)
        self._failed_rounds = self._failed_rounds + 1 if _have_failed(results, len(results)) else 0

        counted = _counted(results)
        for result in counted:
            assert result.experience
            result.experience.needs_no_help = self._needs_no_help(result.record)
        groups = [[result.experience for result in counted if job_of(result.record) == job] for job in jobs]
        update_seed = int(rng.integers(2**32))
        with seed_global_rng(update_seed):
            torch.manual_seed(update_seed)
            learner_metrics = self._learner.update(groups)
        # A refusal or an invalid episode takes no step, and a run of them must end too.
        steps = sum(max(result.record["steps"], 1) for result in [*scouts, *results])
        return {"steps": steps, "episodes": len(results)} | _summarise("training", results) | learner_metrics

    def _needs_no_help(self, record: Record) -> bool:
        """Say whether an episode is an unshifted success. A base that mostly fails there has nothing to protect."""
        is_protected = record["condition"] not in self._config["shifts"]
        return is_protected and record["outcome"] == "success" and self.history[0].get("unshifted/success", 0) > 0.5

    def _plan_round(self, round_number: int) -> list[Job]:
        """Return a new episode for each of the learner's groups, taking the pairs of task and condition in turn.

        The unshifted ones are spread evenly among the others.
        """
        pairs = list(dict.fromkeys((job.task, job.condition) for job in self._validation_jobs))
        asked = [pair for pair in pairs if pair[1] in self._config["shifts"]]
        unshifted = [pair for pair in pairs if pair not in asked]
        share = self._config["unshifted"] if unshifted else 0
        first = round_number * self._learner.groups
        jobs = []
        for index in range(first, first + self._learner.groups):
            unshifted_before = int(share * index)
            if int(share * (index + 1)) > unshifted_before:
                task, condition = unshifted[unshifted_before % len(unshifted)]
            else:
                task, condition = asked[(index - unshifted_before) % len(asked)]
            jobs.append(Job(task, condition, len(self._validation_jobs) + index))
        return jobs

    def _validate(self, play: Play) -> RoundMetrics:
        """Play the validation episodes without exploration, and save the adapter if it is the best so far."""
        weights = self._policy.weights()
        jobs = [TrainingJob(job, weights, Mode.VALIDATE, is_sparse=self._is_sparse) for job in self._validation_jobs]
        results = _play_sorted(play, jobs, may_fail=False)
        asked = [result for result in results if result.record["condition"] in self._config["shifts"]]
        if not _counted(asked):
            raise VlashiftError(f"no validation episode counts; raise --validation: {results[-1].record['reason']}")
        row = _summarise("validation", asked) | {"validation_steps": sum(each.record["steps"] for each in results)}
        if self._config["unshifted"]:
            row |= _summarise("unshifted", [result for result in results if result.record["condition"] == BASELINE])
        if choose_round([*self.history, row]) == len(self.history):
            checkpoints.save(self._folder, self._policy.adapter.state_dict(), self._config)
        return row

    def _save_state(self) -> None:
        """Store the history and the learner's state, from which the training can resume."""
        states = [part.state_dict() for part in self._learner.parts]
        save_state({"history": self.history, "states": states}, self._folder / STATE_FILE)
        with atomic_write(self._folder / HISTORY_FILE) as scratch:
            scratch.write_text("".join(json.dumps(row) + "\n" for row in self.history))

    def _load_state(self) -> None:
        """Take up the history and the learner's state that were stored last."""
        state_file = self._folder / STATE_FILE
        # The state holds the latest adapter, which cannot stand in for the best.
        with explain_damage(
            checkpoints.weights_file(self._folder), f"restore it, or delete {state_file} to train again"
        ):
            checkpoints.load_weights(self._folder, self._policy.adapter)
        with explain_damage(state_file, "delete it to train again from the start, which replaces the adapter"):
            stored = load_state(state_file)
            self.history = [row | {"steps": int(row["steps"])} for row in stored["history"]]
            # A state of 0.1.0 has no anchor, which is the last part.
            for part, state in zip(self._learner.parts, stored["states"], strict=False):
                part.load_state_dict(state)


def _play_sorted(play: Play, jobs: list[TrainingJob], may_fail: bool) -> list[EpisodeResult]:
    """Play the jobs, and return their results in an order that does not depend on the workers.

    Raises:
        VlashiftError: As soon as most of them have ended in an error, unless they may fail.
    """
    results = []
    with closing(play(list(jobs))) as unordered:
        for result in unordered:
            results.append(result)
            if not may_fail and _have_failed(results, len(jobs)):
                raise VlashiftError(
                    f"most episodes ended in an error (run again to resume), such as "
                    f"{job_of(result.record).describe()}: {result.record['reason']}"
                )
    return sorted(results, key=lambda result: (job_of(result.record), result.record["actions_digest"]))


def _where_it_failed(scout: EpisodeResult) -> SavedState | None:
    """Return the state from which a scout's group goes on, or None for the episode's start."""
    return scout.experience.last_progress if scout.experience and scout.record["outcome"] == "failure" else None


def _have_failed(results: list[EpisodeResult], job_count: int) -> bool:
    """Say whether the errors among some results are more than half of the jobs."""
    return sum(result.record["outcome"] == "error" for result in results) > job_count / 2


def _counted(results: list[EpisodeResult]) -> list[EpisodeResult]:
    """Return the episodes that count: those that were valid, and did not end in an error."""
    return [result for result in results if result.record["outcome"] not in ("error", "invalid")]


def _summarise(prefix: str, results: list[EpisodeResult]) -> RoundMetrics:
    """Return the mean return and score, and the rates of success and of each milestone, as `PREFIX/NAME`."""
    counted = _counted(results)
    scores = np.array([result.record["score"] for result in counted])
    returns = [result.experience.total for result in counted if result.experience]
    columns: dict[str, Any] = {"return": returns, "score": scores, "success": scores == 1}
    columns |= {f"reached_{milestone}": scores >= milestone for milestone in MILESTONE_SCORES}
    means = {f"{prefix}/{name}": float(np.mean(values)) for name, values in columns.items() if len(values)}
    return means | {f"{prefix}/left_out": len(results) - len(counted)}
