"""Follows one thing from frame to frame, and remembers it while the hand hides it."""

import numpy as np
from scipy import ndimage

GAP = 1 / 32
"""Patches this close, as a share of the image's height, are one thing."""
SPECK = 0.15
"""A patch under this share of the largest is noise."""
STILL = 0.9
"""A thing has not moved while this share of what shows lies where it was."""


def instances(mask: np.ndarray) -> list[np.ndarray]:
    """A mask for each separate thing, largest first."""
    if not mask.any():
        return []
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    window, numbers = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], np.zeros(mask.shape, np.int16)
    numbers[window] = ndimage.label(ndimage.maximum_filter(mask[window], 1 + int(GAP * len(mask))))[0] * mask[window]
    areas = np.bincount(numbers[window].ravel())[1:]
    return [numbers == 1 + index for index in np.argsort(-areas, kind="stable") if areas[index] >= SPECK * areas.max()]


def centre(mask: np.ndarray) -> np.ndarray:
    """Its (column, row)."""
    return np.argwhere(mask).mean(axis=0)[::-1] + 0.5


class Track:
    def __init__(self, label: str, mask: np.ndarray) -> None:
        """With an empty `mask`, it takes the largest thing of that label when one appears."""
        self.label, self.mask = label, mask

    def update(self, of_its_label: np.ndarray) -> None:
        if not (found := instances(of_its_label)):
            return
        area = np.count_nonzero(self.mask)
        if overlapping := [it for it in found if (it & self.mask).any()]:
            seen = np.logical_or.reduce(overlapping)
            shows = np.count_nonzero(seen)
            is_partly_hidden = shows < STILL * area and np.count_nonzero(seen & self.mask) >= STILL * shows
            self.mask = self.mask if is_partly_hidden else seen
        elif not area:
            self.mask = found[0]
        elif moved := [it for it in found if np.count_nonzero(it) > SPECK * area]:
            # Within a few of its own widths; further off stands another of its kind.
            distances = [np.linalg.norm(centre(it) - centre(self.mask)) for it in moved]
            if min(distances) < max(2 * np.sqrt(area), len(self.mask) / 5):
                self.mask = moved[np.argmin(distances)]
