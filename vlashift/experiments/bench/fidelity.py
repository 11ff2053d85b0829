"""How close the fast renderer is to MuJoCo's own, on frames from the middle of an episode."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vlashift import registry
from vlashift.experiments.bench.shared import reach_and_grasp

COUNT = 3
"""Moments for each task."""
TASKS = (  # each arena, and each kind of furniture
    "libero_spatial/4", "libero_object/1", "libero_goal/8", "libero_10/0", "libero_10/2", "libero_10/5", "libero_10/6",
    "libero_10/9", "libero_90/27", "libero_90/41", "libero_90/60", "libero_90/86",
    "robosuite/Lift", "robosuite/Stack", "robosuite/PickPlaceCan", "robosuite/Door",
)  # fmt: skip
PICTURED = ("libero_goal/8", "libero_10/0", "libero_10/9")
SMALLEST_OBJECT = 100
STEPS_APART = 12


class Match(NamedTuple):
    psnr: float
    lowest_iou: float
    depth_error: float
    """The median, in metres."""
    images: tuple[np.ndarray, np.ndarray]


def matches(task: str, moments: int, shifts: str = "none", assets: str | None = None) -> Iterator[Match]:
    with (
        closing(registry.make(task, shifts, assets, renderer="mujoco", chunk=None)) as exact,
        closing(registry.make(task, shifts, assets, renderer="fast", chunk=None)) as fast,
    ):
        for env in (exact, fast):
            env.reset(seed=0)
        actions = []
        for action in reach_and_grasp(fast.unwrapped, moments * STEPS_APART, seed=0):
            obs, _, succeeded, _, _ = fast.step(action)
            actions.append(action)
            # A chunk stops at success, so that is the last moment which the two can share.
            if len(actions) == STEPS_APART or succeeded:
                truth, actions = exact.step(np.array(actions))[0], []
                for camera, key in fast.unwrapped.image_keys.items():
                    yield _match(truth[key], obs[key], exact.unwrapped.scene, fast.unwrapped.scene, camera)
            if succeeded:
                return


def _match(truth: np.ndarray, image: np.ndarray, exact: Any, fast: Any, camera: str) -> Match:
    masks = zip(exact.masks(camera).values(), fast.masks(camera).values(), strict=True)
    return Match(
        psnr=10 * np.log10(255**2 / np.mean((truth.astype(float) - image) ** 2)),
        lowest_iou=min(((a & b).sum() / (a | b).sum() for a, b in masks if a.sum() > SMALLEST_OBJECT), default=1.0),
        depth_error=float(np.median(np.abs(exact.depth(camera) - fast.depth(camera)))),
        images=(truth, image),
    )


def _row(title: str, found: list[Match]) -> str:
    psnr, iou, depth = np.array([match[:3] for match in found]).T
    colours = f"{np.median(psnr):>13.1f}{psnr.min():>13.1f}"
    return f"{title:<24}{len(found):>7}{colours}{iou.min():>12.4f}{1000 * depth.max():>16.4f}"


def measure(moments: int, out: Path, assets: str | None) -> Iterator[str]:
    yield f"{'task':<24}{'frames':>7}{'median PSNR':>13}{'lowest PSNR':>13}{'lowest IoU':>12}{'depth error, mm':>16}"
    found = {}
    for task in TASKS:
        found[task] = list(matches(task, moments, assets=assets))
        yield _row(task, found[task])
    yield _row("all", [match for its in found.values() for match in its])
    columns = [np.vstack(match.images) for task in PICTURED for match in found[task][2 * (moments // 2) :][:2]]
    Image.fromarray(np.hstack(columns)).save(out / "renderers.png")
    yield f"\nWrote {out / 'renderers.png'}: MuJoCo's frames above, the fast renderer's below."
