"""Follows one object's mask from frame to frame, and remembers it while the hand hides it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from vlashift.perception.relief import Relief, pixels_of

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
    return pixels_of(mask).mean(axis=0)[::-1] + 0.5


class Track:
    """One object's mask over time.

    Args:
        label: The grounder's label for the object.
        mask: Its first mask. If that is empty, the track takes the largest object of its label when one appears.

    Attributes:
        relief: That of the frame which the mask comes from, if the grounder estimates one.
        first_area: The number of pixels in its first mask.
    """

    def __init__(self, label: str, mask: np.ndarray) -> None:
        self.label = label
        self.mask = mask
        self.relief: Relief | None = None
        self.first_area = np.count_nonzero(mask)

    @property
    def max_jump(self) -> float:
        """The pixels that it may move between frames: a few of its own widths. Further off stands another."""
        return max(2 * np.sqrt(np.count_nonzero(self.mask)), len(self.mask) / 5)

    def update(self, label_mask: np.ndarray, relief: Relief | None = None) -> None:
        """Follow the object into a new frame. Its mask stays as it was while the object is hidden, even in part.

        Args:
            label_mask: The frame's mask of every object that has this track's label.
            relief: The frame's relief.
        """
        candidates = split_instances(label_mask)
        if not candidates:
            return
        area = np.count_nonzero(self.mask)
        if overlapping := [mask for mask in candidates if (mask & self.mask).any()]:
            self.follow(np.logical_or.reduce(overlapping), relief)
        elif not area:
            self.follow(candidates[0], relief)
        elif large_enough := [mask for mask in candidates if np.count_nonzero(mask) > _NOISE_SHARE * area]:
            distances = [np.linalg.norm(centroid(mask) - centroid(self.mask)) for mask in large_enough]
            if min(distances) < self.max_jump:
                self.follow(large_enough[np.argmin(distances)], relief)

    def follow(self, visible: np.ndarray, relief: Relief | None) -> None:
        """Take what shows of the object as its mask, unless the object has stayed where it was and is partly hidden."""
        visible_area = np.count_nonzero(visible)
        has_shrunk = visible_area < _STILL_SHARE * np.count_nonzero(self.mask)
        is_partly_hidden = has_shrunk and np.count_nonzero(visible & self.mask) >= _STILL_SHARE * visible_area
        if not is_partly_hidden:
            self.mask = visible
            self.relief = relief


class SoleTrack(Track):
    """The track of an object that shares its label with no other, so that it is found however far it has moved."""

    def update(self, label_mask: np.ndarray, relief: Relief | None = None) -> None:
        """Follow the object into a new frame, given all that shows of it."""
        self.follow(label_mask, relief)


def follow_together(tracks: Sequence[Track], instances: Sequence[np.ndarray], relief: Relief) -> None:
    """Follow like objects into a new frame. No two take the same mask, so a hidden one does not jump to its twin.

    Args:
        tracks: The track of every object of one label, whether or not it has a role.
        instances: The frame's mask of each object of that label, largest first.
        relief: The frame's relief.
    """
    costs = np.array([[_cost_of_match(track, mask) for mask in instances] for track in tracks])
    # An object with no twin is found however far it has moved.
    if len(tracks) == np.isfinite(costs).sum() == 1:
        costs[np.isfinite(costs)] = 0
    for track_index, mask_index in zip(*linear_sum_assignment(costs.clip(max=1)), strict=True):
        if costs[track_index, mask_index] < 1:
            tracks[track_index].follow(instances[mask_index], relief)


def _cost_of_match(track: Track, mask: np.ndarray) -> float:
    """Return how unlikely a mask is to show a track's object. From 1 up, it lies too far off or is too small."""
    area = np.count_nonzero(track.mask)
    if not area:
        return 1 - mask.mean()
    # The first area counts too, or a track could dwindle to a speck by steps.
    if np.count_nonzero(mask) <= _NOISE_SHARE * max(area, track.first_area):
        return np.inf
    return float(np.linalg.norm(centroid(mask) - centroid(track.mask))) / track.max_jump
