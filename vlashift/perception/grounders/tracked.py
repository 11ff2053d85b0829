"""Runs a slow open-vocabulary grounder once for each phrase, and then follows its masks by colour and outline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, signal

from vlashift.perception.detections import Detections, Grounder
from vlashift.perception.tracking import split_instances

_LEVELS = 32
"""Each channel of a colour is rounded to this many levels."""
_CONTRAST_EDGES = (8, 24, 60)
"""The edges of the classes for how much the brightness varies round a pixel, out of 255."""
_CLASSES = (_LEVELS, _LEVELS, _LEVELS, len(_CONTRAST_EDGES) + 1)
_REACH = 1 / 6
"""An object is sought this far from where it was last seen, as a share of the image's height."""
_FAR_PENALTY = 0.25
"""A match at the full reach loses this share of its score, so that an object that has not moved stays."""
_MIN_MATCH = 0.35
"""An object is out of sight when its best match is under this share of that in its first frame."""


def for_episode(grounder: Grounder) -> Grounder:
    """Return a grounder for the frames of one episode, in order. One with fixed labels is quick, and serves as is."""
    return TrackedGrounder(grounder) if grounder.labels is None else grounder


class TrackedGrounder:
    """An open-vocabulary grounder for one episode. What it misses when it is first asked, it never finds.

    Args:
        grounder: Finds each phrase in the frame in which it is first asked for, and the fingertips in every frame.
    """

    labels = None

    def __init__(self, grounder: Grounder) -> None:
        self._grounder = grounder
        self._outlines: dict[str, list[_Outline]] = {}

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask for each phrase, which is empty where its objects are absent or out of sight."""
        new_phrases = [phrase for phrase in phrases if phrase not in self._outlines]
        found = self._grounder.find(image, new_phrases)
        colours = _classify_pixels(image)
        nothing = np.zeros(colours.shape, bool)
        masks = {phrase: found.masks.get(phrase, nothing) for phrase in new_phrases}
        for phrase in phrases:
            if phrase in masks:
                self._outlines[phrase] = [_Outline(mask, colours) for mask in split_instances(masks[phrase])]
            else:
                followed = [outline.follow(colours) for outline in self._outlines[phrase]]
                masks[phrase] = np.logical_or.reduce([nothing, *followed])
        return replace(found, masks=masks)


def _classify_pixels(image: np.ndarray) -> np.ndarray:
    """Return a class for each pixel, by its colour and its contrast. That tells a patterned grey from the hand's."""
    contrast = ndimage.morphological_gradient(image[..., 1], size=3)
    levels = np.moveaxis(image // (256 // _LEVELS), -1, 0)
    return np.ravel_multi_index((*levels, np.digitize(contrast, _CONTRAST_EDGES)), _CLASSES)


class _Outline:
    """One object's first mask, which is slid to wherever it covers most of the colours that are that object's own."""

    def __init__(self, mask: np.ndarray, colours: np.ndarray) -> None:
        pixels = np.argwhere(mask)
        self._corner = pixels.min(axis=0)
        bottom, right = pixels.max(axis=0) + 1
        self._shape = mask[self._corner[0] : bottom, self._corner[1] : right]
        inside = np.bincount(colours[mask], minlength=np.prod(_CLASSES))
        everywhere = np.bincount(colours.ravel(), minlength=np.prod(_CLASSES))
        ownership = inside / np.maximum(everywhere, 1)
        self._weights = ownership / ownership[colours[mask]].sum()

    def follow(self, colours: np.ndarray) -> np.ndarray:
        """Return the object's mask in a new frame of rounded colours, which is empty if it is out of sight."""
        reach = int(_REACH * len(colours))
        margin = reach + max(self._shape.shape)
        weights = np.pad(self._weights[colours], margin)
        top, left = self._corner + margin - reach
        height, width = self._shape.shape
        window = weights[top : top + height + 2 * reach, left : left + width + 2 * reach]
        matches = signal.correlate(window, self._shape.astype(float), "valid", "fft")
        distances = np.hypot(*(np.indices(matches.shape) - reach)) / reach
        best = np.unravel_index((matches * (1 - _FAR_PENALTY * distances)).argmax(), matches.shape)

        mask = np.zeros(weights.shape, bool)
        if matches[best] >= _MIN_MATCH:
            self._corner = self._corner + best - reach
            top, left = self._corner + margin
            mask[top : top + height, left : left + width] = self._shape
        return mask[margin:-margin, margin:-margin]
