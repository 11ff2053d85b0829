"""Measures how close the fast renderer is to MuJoCo's own, on frames from the middle of an episode.

`count` is the number of moments in each task. Each moment gives a frame from both cameras.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from vlashift import registry
from vlashift.envs.mujoco.scene import MujocoScene
from vlashift.experiments.bench.shared import reach_and_grasp
from vlashift.experiments.bench.surface_error import CLOSE_ENOUGH, surface_error

COUNT = 3
TASKS = (
    "libero_spatial/4", "libero_object/1", "libero_goal/8", "libero_10/0", "libero_10/2", "libero_10/5", "libero_10/6",
    "libero_10/9", "libero_90/27", "libero_90/41", "libero_90/60", "libero_90/86",
    "robosuite/Lift", "robosuite/Stack", "robosuite/PickPlaceCan", "robosuite/Door",
)  # fmt: skip
"""Between them, these have each arena and each kind of furniture."""
PICTURED_TASKS = ("libero_goal/8", "libero_10/0", "libero_10/9")
SMALL_OBJECT_PIXELS = 100
"""An object must cover more pixels than this for its IoU to count."""
STEPS_BETWEEN_MOMENTS = 12
CAMERA_COUNT = 2


class FrameComparison(NamedTuple):
    """How well the two renderers agree on one frame.

    Attributes:
        psnr: The peak signal-to-noise ratio of the colours, in decibels.
        lowest_iou: The lowest intersection over union of an object's two masks.
        depth_error: The median difference in depth, in metres.
        surface_error: How far a pixel of the observed depth lies from its geom at most, in metres.
        images: MuJoCo's frame, and the fast renderer's.
    """

    psnr: float
    lowest_iou: float
    depth_error: float
    surface_error: float
    images: tuple[np.ndarray, np.ndarray]


def measure(moments: int, out: Path, assets: str | None) -> Iterator[str]:
    """Yield a table with a row for each task, and save a picture of both renderers' frames.

    Args:
        moments: The count.
        out: The folder for the picture.
        assets: A folder that holds LIBERO's assets.
    """
    colour_headings = f"{'task':<24}{'frames':>7}{'median PSNR':>13}{'lowest PSNR':>13}"
    yield f"{colour_headings}{'lowest IoU':>12}{'depth error, mm':>17}{'off surface, mm':>17}"
    by_task = {}
    for task in TASKS:
        by_task[task] = list(compare_renderers(task, moments, assets=assets))
        yield _format_row(task, by_task[task])
    yield _format_row("all", [frame for frames in by_task.values() for frame in frames])

    middle = CAMERA_COUNT * (moments // 2)
    pictured = [frame for task in PICTURED_TASKS for frame in by_task[task][middle : middle + CAMERA_COUNT]]
    path = out / "renderers.png"
    Image.fromarray(np.hstack([np.vstack(frame.images) for frame in pictured])).save(path)
    yield f"\nWrote {path}: MuJoCo's frames above, the fast renderer's below."


def compare_renderers(
    task: str, moments: int, shifts: str = "none", assets: str | None = None
) -> Iterator[FrameComparison]:
    """Play the same actions under both renderers, and yield a comparison for each moment and camera.

    Args:
        task: The task's id or short name.
        moments: The number of moments. There are fewer if the task succeeds first.
        shifts: The condition.
        assets: A folder that holds LIBERO's assets.
    """
    with (
        closing(registry.make(task, shifts, assets, renderer="mujoco", chunk=None)) as exact,
        closing(registry.make(task, shifts, assets, renderer="fast", chunk=None)) as fast,
    ):
        exact.reset(seed=0)
        fast.reset(seed=0)
        chunk = []
        for action in reach_and_grasp(fast.unwrapped, moments * STEPS_BETWEEN_MOMENTS, seed=0):
            fast_obs, _, succeeded, _, _ = fast.step(action)
            chunk.append(action)
            # A chunk stops at success, so that is the last moment which the two can share.
            if len(chunk) == STEPS_BETWEEN_MOMENTS or succeeded:
                exact_obs = exact.step(np.array(chunk))[0]
                chunk = []
                for camera, key in fast.unwrapped.image_keys.items():
                    yield _compare(exact_obs[key], fast_obs[key], exact.unwrapped.scene, fast.unwrapped.scene, camera)
            if succeeded:
                return


def _compare(
    exact_image: np.ndarray, fast_image: np.ndarray, exact_scene: MujocoScene, fast_scene: MujocoScene, camera: str
) -> FrameComparison:
    """Compare the colours, masks and depth that one camera gives under the two renderers."""
    mask_pairs = zip(exact_scene.masks(camera).values(), fast_scene.masks(camera).values(), strict=True)
    ious = [
        (exact & fast).sum() / (exact | fast).sum() for exact, fast in mask_pairs if exact.sum() > SMALL_OBJECT_PIXELS
    ]
    mean_squared_error = np.mean((exact_image.astype(float) - fast_image) ** 2)
    exact_ids, exact_depth = exact_scene.cameras.labels(camera)
    depth_errors = np.abs(exact_depth - fast_scene.depth(camera))
    _, observed_ids, observed_depth = fast_scene.cameras.image_with_labels(camera)
    is_doubtful = (observed_ids != exact_ids) | (np.abs(observed_depth - exact_depth) > CLOSE_ENOUGH)
    doubtful_ids = np.where(is_doubtful, observed_ids, -1)
    return FrameComparison(
        psnr=10 * np.log10(255**2 / mean_squared_error),
        lowest_iou=min(ious, default=1.0),
        depth_error=float(np.median(depth_errors)),
        surface_error=surface_error(
            fast_scene.simulator.model, fast_scene.cameras, camera, doubtful_ids, observed_depth
        ),
        images=(exact_image, fast_image),
    )


def _format_row(title: str, frames: list[FrameComparison]) -> str:
    """Summarise one group of frames as a row: the PSNR, the lowest mask IoU and the largest errors of depth."""
    psnr, iou, depth_error, off_surface = np.array([frame[:-1] for frame in frames]).T
    psnr_cells = f"{np.median(psnr):>13.1f}{psnr.min():>13.1f}"
    depth_cells = f"{1000 * depth_error.max():>17.4f}{1000 * off_surface.max():>17.1f}"
    return f"{title:<24}{len(frames):>7}{psnr_cells}{iou.min():>12.4f}{depth_cells}"
