"""Follows one object's mask from frame to frame, and remembers it while the hand hides it."""

import numpy as np
from scipy import ndimage

_MERGE_GAP = 1 / 32
"""Patches this close, as a share of the image's height, are one object."""
_NOISE_SHARE = 0.15
"""A patch under this share of the largest one, or of the tracked object, is noise."""
_STILL_SHARE = 0.9
"""An object has not moved while this share of what shows of it lies where it was."""


def split_instances(mask: np.ndarray) -> list[np.ndarray]:
    """Split a boolean mask into one mask for each separate object, largest first and with noise left out."""
    if not mask.any():
        return []
    # Only the bounding box is labelled, which is quicker than the whole image.
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    dilated = ndimage.maximum_filter(mask[window], 1 + int(_MERGE_GAP * len(mask)))
    components = np.zeros(mask.shape, np.int16)
    components[window] = ndimage.label(dilated)[0] * mask[window]

    areas = np.bincount(components[window].ravel())[1:]
    largest_first = np.argsort(-areas, kind="stable")
    return [components == 1 + index for index in largest_first if areas[index] >= _NOISE_SHARE * areas.max()]


def centroid(mask: np.ndarray) -> np.ndarray:
    """Return the mean (column, row) of a mask, in pixels from the image's top left corner."""
    return np.argwhere(mask).mean(axis=0)[::-1] + 0.5


class Track:
    """One object's mask over time.

    Args:
        label: The grounder's label for the object.
        mask: Its first mask. If that is empty, the track takes the largest object of its label when one appears.
    """

    def __init__(self, label: str, mask: np.ndarray) -> None:
        self.label = label
        self.mask = mask

    def update(self, label_mask: np.ndarray) -> None:
        """Follow the object into a new frame. Its mask stays as it was while the object is hidden, even in part.

        Args:
            label_mask: The frame's mask of every object that has this track's label.
        """
        candidates = split_instances(label_mask)
        if not candidates:
            return
        area = np.count_nonzero(self.mask)
        if overlapping := [mask for mask in candidates if (mask & self.mask).any()]:
            self._follow(np.logical_or.reduce(overlapping))
        elif not area:
            self.mask = candidates[0]
        elif large_enough := [mask for mask in candidates if np.count_nonzero(mask) > _NOISE_SHARE * area]:
            # An object moves a few of its own widths at most. Further off stands another of its kind.
            max_jump = max(2 * np.sqrt(area), len(self.mask) / 5)
            distances = [np.linalg.norm(centroid(mask) - centroid(self.mask)) for mask in large_enough]
            if min(distances) < max_jump:
                self.mask = large_enough[np.argmin(distances)]

    def _follow(self, visible: np.ndarray) -> None:
        """Take what shows of the object as its mask, unless the object has stayed where it was and is partly hidden."""
        visible_area = np.count_nonzero(visible)
        has_shrunk = visible_area < _STILL_SHARE * np.count_nonzero(self.mask)
        is_partly_hidden = has_shrunk and np.count_nonzero(visible & self.mask) >= _STILL_SHARE * visible_area
        if not is_partly_hidden:
            self.mask = visible


class SoleTrack(Track):
    """The track of an object that shares its label with no other, so that it is found however far it has moved."""

    def update(self, label_mask: np.ndarray) -> None:
        """Follow the object into a new frame, given all that shows of it."""
        self._follow(label_mask)
