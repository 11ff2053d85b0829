"""Play, learn and validate, in turn. Each round follows from its number, so a resumed run ends as an unbroken one."""

import json
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vlashift.core import checkpoints
from vlashift.core.cache import atomic_write
from vlashift.core.errors import VlashiftError, require_extra
from vlashift.envs.mujoco.simulator import global_seed
from vlashift.experiments.progress import progress_bar
from vlashift.experiments.rollout.pool import Play
from vlashift.experiments.rollout.records import job_of
from vlashift.experiments.rollout.runner import EpisodeResult
from vlashift.experiments.rollout.settings import Job
from vlashift.experiments.rollout.training_jobs import TrainingJob
from vlashift.rewards.milestones import RUNG_SCORES

with require_extra("refine"):
    from torch.utils.tensorboard import SummaryWriter

VALIDATE_EVERY = 6000
"""Steps. The start and the end are validated too."""
STARTS = (0, *RUNG_SCORES)
"""The milestones at which exploration may begin. Noise from the start can spoil an episode before its hard part."""

Row = dict[str, float]


class Loop:
    """`out` always holds the best adapter so far. Training plays the episodes that come after `validation`."""

    def __init__(self, policy: Any, learner: Any, validation: list[Job], config: dict[str, Any], out: Path) -> None:
        self.policy, self.learner, self.validation, self.config, self.out = policy, learner, validation, config, out
        self._is_sparse = config["reward"] == "sparse"
        self.history: list[Row] = []
        if (out / "paused.pt").exists():
            stored = torch.load(out / "paused.pt", map_location="cpu", weights_only=True)
            self.history = stored["history"]
            for part, state in zip(learner.parts, stored["states"], strict=True):
                part.load_state_dict(state)

    @property
    def steps(self) -> int:
        return int(self.history[-1]["steps"]) if self.history else 0

    def run(self, play: Play, steps: int) -> None:
        self._play = play
        with (
            SummaryWriter(str(self.out / "tensorboard"), purge_step=self.steps + 1) as board,
            progress_bar("steps", steps, self.steps) as show,
        ):
            while (before := self.steps) < steps:
                started = time.perf_counter()
                row: Row = self._round(len(self.history)) if self.history else {"steps": 0}
                row["steps_a_second"] = row["steps"] / (time.perf_counter() - started)
                row["steps"] += before
                if not 0 < row["steps"] < steps or row["steps"] // VALIDATE_EVERY > before // VALIDATE_EVERY:
                    row |= self._validate()
                self.history.append(row | {"seconds": time.perf_counter() - started})
                self._pause()
                for name, value in row.items():
                    board.add_scalar(name, value, self.steps)
                board.flush()
                show(min(self.steps, steps))

    def _round(self, number: int) -> Row:
        rng, weights = np.random.default_rng([self.config["seed"], number]), self.policy.weights()
        pairs, count = list(dict.fromkeys(job[:2] for job in self.validation)), self.learner.groups
        indices = range(number * count, (number + 1) * count)
        jobs = [Job(*pairs[index % len(pairs)], len(self.validation) + index) for index in indices]
        played = self._played(
            TrainingJob(job, weights, start, int(rng.integers(2**63)), self._is_sparse)
            for job, start in zip(jobs, rng.choice(STARTS, count).tolist(), strict=True)
            for _ in range(self.learner.group_size)
        )
        with global_seed(seed := int(rng.integers(2**32))):
            torch.manual_seed(seed)
            learned = self.learner.update(
                [[it.experience for it in counted(played) if job_of(it.record) == job] for job in jobs]
            )
        # A refusal or an invalid episode takes no step, and a run of them must end too.
        steps = sum(max(it.record["steps"], 1) for it in played)
        return {"steps": steps, "episodes": len(played)} | figures("training", played) | learned

    def _validate(self) -> Row:
        weights = self.policy.weights()
        played = self._played(TrainingJob(job, weights, None, 0, self._is_sparse) for job in self.validation)
        if not counted(played):
            raise VlashiftError(f"no validation episode counts; raise --validation: {played[-1].record['reason']}")
        row = figures("validation", played)
        if all(row["validation/return"] >= it.get("validation/return", -np.inf) for it in self.history):
            checkpoints.save(self.out, self.policy.adapter.state_dict(), self.config)
        return row

    def _played(self, orders: Iterable[TrainingJob]) -> list[EpisodeResult]:
        """In an order that does not depend on the workers."""
        with closing(self._play(list(orders))) as results:
            played = sorted(results, key=lambda it: (job_of(it.record), it.record["actions_digest"]))
        if len(errors := [it.record for it in played if it.record["outcome"] == "error"]) > len(played) / 2:
            raise VlashiftError(f"most episodes ended in an error (run again to resume): {errors[-1]['reason']}")
        return played

    def _pause(self) -> None:
        with atomic_write(self.out / "paused.pt") as scratch:
            torch.save({"history": self.history, "states": [it.state_dict() for it in self.learner.parts]}, scratch)
        with atomic_write(self.out / "history.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(row) + "\n" for row in self.history))


def counted(played: list[EpisodeResult]) -> list[EpisodeResult]:
    return [it for it in played if it.record["outcome"] not in ("error", "invalid")]


def figures(name: str, played: list[EpisodeResult]) -> Row:
    scores = np.array([it.record["score"] for it in counted(played)])
    returns = [it.experience.total for it in counted(played) if it.experience]
    columns: dict[str, Any] = {"return": returns, "score": scores, "success": scores == 1}
    columns |= {f"reached_{rung}": scores >= rung for rung in RUNG_SCORES}
    means = {f"{name}/{key}": float(np.mean(values)) for key, values in columns.items() if len(values)}
    return means | {f"{name}/left_out": len(played) - len(scores)}
