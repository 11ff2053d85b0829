"""Stored episodes, replayed from their actions as frames or video."""

from collections.abc import Iterable

import imageio.v3 as iio
import numpy as np

from vlashift import registry
from vlashift.agents.portable.sources import find_changes
from vlashift.core.errors import SimulationError, UsageError
from vlashift.core.policy import CONTROL_RATE
from vlashift.envs import catalog
from vlashift.experiments.results.storage import StoredRun
from vlashift.experiments.rollout.records import counts, job_of
from vlashift.experiments.rollout.settings import EnvCache, Job, condition_key

IMAGE_SIZE = 256
"""The side of a replayed frame, in pixels."""


class Replayer:
    """Plays a run's stored actions again, and shows them through the front camera.

    Args:
        run: The run.
        assets: A folder that holds LIBERO's assets.
        renderer: The renderer, which need not be the run's own.
        stride: The number of steps from one frame to the next.
    """

    def __init__(self, run: StoredRun, assets: str | None = None, renderer: str = "fast", stride: int = 1) -> None:
        self._run = run
        self._stride = stride
        keys = {name: condition_key(name) for name in {record["condition"] for record in run.records}}
        # Of two spellings of one episode, the one that counts is kept.
        records = sorted(run.records, key=counts)
        self._records = {job_of(record)._replace(condition=keys[record["condition"]]): record for record in records}
        self._envs = EnvCache(run.settings, assets, renderer=renderer, cameras=["front"], image_size=IMAGE_SIZE)

    def frames(self, job: Job) -> list[np.ndarray]:
        """Replay one episode, and return its RGB frames from the reset to the last step.

        Raises:
            UsageError: If the run does not hold the episode, or its task's file has changed.
            SimulationError: If the replay ends with another score than the recorded one.
        """
        record = self._records.get(job._replace(condition=condition_key(job.condition)))
        if record is None:
            settings = self._run.settings
            raise UsageError(
                f"{self._run.folder} has no {job.describe()}; it is a run of episodes 0 to {settings.episodes - 1} "
                f"under {', '.join(settings.shifts)}"
            )
        job = job_of(record)
        digests = catalog.pack([job.task], [registry.parse_condition(job.condition)]).digests
        if changed := find_changes(self._run.task_digests, digests):
            raise UsageError(f"the content of {', '.join(changed)} has changed since the run; restore it to replay")
        actions = self._run.actions(job)
        env = registry.apply_shifts(self._envs.env(job.task), job.condition)
        obs, info = self._run.settings.reset(env, job)
        frames = [obs["image"]]
        for start in range(0, len(actions), self._stride):
            obs, _, _, _, info = env.step(actions[start : start + self._stride])
            frames.append(obs["image"])
        recorded = record["score"]
        if info["milestone"] != recorded:
            raise SimulationError(f"the replay scores {info['milestone']} and the record {recorded}; versions differ?")
        return frames

    def video(self, jobs: Iterable[Job]) -> bytes:
        """Return an MP4 of episodes side by side, in real time.

        Each episode holds its last frame until a second after the longest has ended.
        """
        clips = [self.frames(job) for job in jobs]
        frame_rate = CONTROL_RATE / self._stride
        length = max(map(len, clips)) + int(frame_rate)
        padded_clips = [clip + [clip[-1]] * (length - len(clip)) for clip in clips]
        frames = [np.hstack(panels) for panels in zip(*padded_clips, strict=True)]
        return iio.imwrite("<bytes>", frames, extension=".mp4", plugin="FFMPEG", fps=frame_rate)

    def close(self) -> None:
        """Close the environment that the replays use."""
        self._envs.close()
