"""Stored episodes, played again as video."""

from collections.abc import Iterable

import imageio.v3 as iio
import numpy as np

from vlashift import registry
from vlashift.core.errors import SimulationError, UsageError
from vlashift.core.policy import CONTROL_RATE
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.records import job_of
from vlashift.experiments.rollout.settings import EnvCache, Job

SIDE = 256


class Replayer:
    """Shows the front camera, at every `stride`-th step."""

    def __init__(self, run: StoredRun, assets: str | None = None, renderer: str = "fast", stride: int = 1) -> None:
        self._run, self._stride = run, stride
        self._records = {job_of(record): record for record in run.records}
        self._stage = EnvCache(run.settings, assets, renderer=renderer, cameras=["front"], image_size=SIDE)

    def frames(self, job: Job) -> list[np.ndarray]:
        if job not in self._records:
            raise UsageError(f"{self._run.folder} has no episode {job.episode} of {job.task} under {job.condition}")
        actions, settings = self._run.actions(job), self._run.settings
        env = registry.apply_shifts(self._stage.env(job.task), job.condition)
        obs, info = settings.reset(env, job)
        frames = [obs["image"]]
        for start in range(0, len(actions), self._stride):
            obs, _, _, _, info = env.step(actions[start : start + self._stride])
            frames.append(obs["image"])
        if info["milestone"] != (recorded := self._records[job]["score"]):
            raise SimulationError(f"the replay scores {info['milestone']} and the record {recorded}; versions differ?")
        return frames

    def video(self, jobs: Iterable[Job]) -> bytes:
        """An MP4 of the episodes side by side. The shorter ones hold their last frame."""
        clips = [self.frames(job) for job in jobs]
        rate = CONTROL_RATE / self._stride
        length = max(map(len, clips)) + int(rate)
        frames = [np.hstack([clip[min(index, len(clip) - 1)] for clip in clips]) for index in range(length)]
        return iio.imwrite("<bytes>", frames, extension=".mp4", plugin="FFMPEG", fps=rate)

    def close(self) -> None:
        self._stage.close()
