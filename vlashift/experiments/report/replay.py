"""Stored episodes, replayed from their actions as frames or video."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw, ImageFont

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
LABEL_HEIGHT = 80
"""The height of the words below each frame of a video. H.264 wants a multiple of 16."""

_LETTERS_A_LINE = 42


class Moment(NamedTuple):
    """One frame of a replay, with the step, the best milestone so far and the instruction."""

    image: np.ndarray
    step: int
    stage: str
    instruction: str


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

    def moments(self, job: Job) -> list[Moment]:
        """Replay one episode, from the reset to the last step.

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
        moments = [_moment_of(obs, info)]
        for start in range(0, len(actions), self._stride):
            obs, _, _, _, info = env.step(actions[start : start + self._stride])
            moments.append(_moment_of(obs, info))
        recorded = record["score"]
        if info["milestone"] != recorded:
            raise SimulationError(f"the replay scores {info['milestone']} and the record {recorded}; versions differ?")
        return moments

    def video(self, jobs: Iterable[Job]) -> bytes:
        """Return an MP4 of episodes side by side, in real time, with their labels below them.

        Each episode holds its last frame until a second after the longest has ended.
        """
        clips = [[_label(moment, job.condition) for moment in self.moments(job)] for job in jobs]
        frame_rate = CONTROL_RATE / self._stride
        length = max(map(len, clips)) + int(frame_rate)
        padded_clips = [clip + [clip[-1]] * (length - len(clip)) for clip in clips]
        frames = [np.hstack(panels) for panels in zip(*padded_clips, strict=True)]
        return iio.imwrite("<bytes>", frames, extension=".mp4", plugin="FFMPEG", fps=frame_rate)

    def close(self) -> None:
        """Close the environment that the replays use."""
        self._envs.close()


def _moment_of(obs: dict[str, Any], info: dict[str, Any]) -> Moment:
    """Keep what a video shows of one step."""
    return Moment(obs["image"], info["steps"], info["stage"], obs["instruction"])


def _label(moment: Moment, condition: str) -> np.ndarray:
    """Return a frame with its condition, step, milestone and instruction written below it."""
    panel = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE + LABEL_HEIGHT), "white")
    panel.paste(Image.fromarray(moment.image))
    draw = ImageDraw.Draw(panel)
    font = ImageFont.load_default(size=12)
    title = condition if len(condition) <= _LETTERS_A_LINE else f"{condition[:14]}...{condition[-24:]}"
    draw.text((4, IMAGE_SIZE + 2), title, "#1f5fa8", font)
    draw.text((4, IMAGE_SIZE + 17), f"step {moment.step}, milestone: {moment.stage}", "#57606a", font)
    instruction = textwrap.fill(moment.instruction, _LETTERS_A_LINE, max_lines=3)
    draw.multiline_text((4, IMAGE_SIZE + 32), instruction, "black", font, spacing=3)
    return np.asarray(panel)
