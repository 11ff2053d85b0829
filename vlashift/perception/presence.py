"""Tells a thing that is hidden from one that has gone."""

from typing import NamedTuple

import numpy as np

from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.tracking import centre, instances

LEAST_AREA = 40 / 256**2
"""A smaller share of the image is a speck."""
ARM_WIDTH = 0.2
"""As a share of the image's height, to either side of the line from the hand to the top of the image."""
IN_THE_OPEN, BEHIND_THE_ARM = 12, 80
"""For this many steps, something that was seen may go unseen."""


class _Seen(NamedTuple):
    mask: np.ndarray
    until: int
    """The last step at which it still counts as there."""


class Presence:
    """Holds the kinds that are there."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}
        self._last_shown: dict[str, int] = {}

    def update(self, sighting: Detections, steps: int) -> None:
        self._steps, self._masks = steps, {}
        for kind in set(map(kind_of, sighting.masks)):
            whole = sighting.whole(kind)
            self._masks[kind] = largest = next(iter(instances(whole)), whole)
            if largest.mean() >= LEAST_AREA:
                self._seen[kind], self._last_shown[kind] = _Seen(largest, steps + IN_THE_OPEN), steps
        for kind, (mask, _) in self._seen.items():
            if (shown := self._last_shown[kind]) == steps:
                continue
            covered = sum((mask & it).sum() for other, it in self._masks.items() if other != kind) > mask.sum() / 2
            if covered or (steps - shown < BEHIND_THE_ARM and _is_behind_the_arm(mask, sighting.fingertips)):
                self._seen[kind] = _Seen(mask, steps + IN_THE_OPEN)

    def __contains__(self, kind: str) -> bool:
        return kind in self._seen and self._steps <= self._seen[kind].until

    def mask_of(self, kind: str) -> np.ndarray:
        """Where it was last seen."""
        return self._seen[kind].mask if kind in self else np.zeros_like(self._masks[kind])


def _is_behind_the_arm(mask: np.ndarray, fingertips: np.ndarray) -> bool:
    if not np.isfinite(fingertips).all():
        return True
    arm = np.linspace(fingertips.mean(axis=0), (mask.shape[1] / 2, 0), 10)
    return bool(np.linalg.norm(arm - centre(mask), axis=1).min() < ARM_WIDTH * len(mask))
