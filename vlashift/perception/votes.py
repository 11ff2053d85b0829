"""Each pixel of a movable object votes for where that object's centre is. Pixels that agree show the same object."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from vlashift.perception.relief import interpolate, pixels_of, spread_over

_VOTE_RADIUS = 1 / 64
"""Votes agree if they are this close, as a share of the image's height."""
_MIN_SEPARATION = 3 * _VOTE_RADIUS
_SEPARATION_SHARE = 0.33
"""Two centres lie at least that far apart, and at least this share of the root of their kind's area."""
_MIN_SUPPORT = 0.2
"""An object has at least this share of the votes of the best supported one of its kind."""
_CANDIDATE_CENTRES = 48
_MAX_INSTANCES = 4
_BINS = 64
_OWN_CLASS_WEIGHT = 1.5


def split_by_votes(mask: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    """Split the mask of one kind into its objects, even where they overlap.

    Args:
        mask: The mask.
        offsets: The `Relief.offsets` of its frame.

    Returns:
        A mask for each object, largest first and with noise left out.
    """
    if not mask.any():
        return []
    pixels = pixels_of(mask)
    candidates = spread_over(mask, _CANDIDATE_CENTRES)
    distances = cdist(_vote(candidates, offsets, mask.shape), _vote(pixels, offsets, mask.shape))
    separation = max(_MIN_SEPARATION, _SEPARATION_SHARE * np.sqrt(len(pixels) / mask.size))
    is_unclaimed = np.ones(len(pixels), bool)
    centres: list[int] = []
    supports: list[int] = []
    for _ in range(_MAX_INSTANCES):
        support = ((distances < _VOTE_RADIUS) & is_unclaimed).sum(axis=1)
        if support.max() <= _MIN_SUPPORT * max(supports, default=0):
            break
        centres.append(support.argmax())
        supports.append(support.max())
        is_unclaimed &= distances[centres[-1]] > separation

    owners = np.zeros(mask.shape, np.int8)
    owners[*pixels.T] = (1 + distances[centres].argmin(axis=0)) * (distances[centres].min(axis=0) < 1.5 * separation)
    return sorted((owners == 1 + index for index in range(len(centres))), key=np.count_nonzero, reverse=True)


def agree_on_classes(classes: np.ndarray, is_movable: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Give each pixel of a movable object the class that most pixels with the same vote have.

    A label on a can would otherwise count as a second, small object of another kind.

    Args:
        classes: Each pixel's class.
        is_movable: For each class, whether its pixels vote.
        offsets: The `Relief.offsets` of the frame.
    """
    pixels = pixels_of(is_movable.take(classes))
    if not len(pixels):
        return classes
    present, own = np.unique(classes[*pixels.T], return_inverse=True)
    bins = (_BINS * _vote(pixels, offsets, classes.shape)).astype(int).clip(0, _BINS - 1)
    counts = np.zeros((_BINS, _BINS, len(present)), np.float32)
    np.add.at(counts, (*bins.T, own), 1)
    scores = ndimage.gaussian_filter(counts, _VOTE_RADIUS * _BINS, axes=(0, 1))[*bins.T]
    scores[np.arange(len(own)), own] *= _OWN_CLASS_WEIGHT
    agreed = classes.copy()
    agreed[*pixels.T] = present[scores.argmax(axis=1)]
    return agreed


def _vote(pixels: np.ndarray, offsets: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (row, column) that each pixel votes for, as shares of the image's height and width."""
    return pixels / shape + np.column_stack([interpolate(grid, pixels, shape) for grid in offsets])
