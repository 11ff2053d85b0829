"""AbsVLA's abstract state: a primitive skill, and an image that shows roles in place of appearances."""

import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.scene import MARK
from vlashift.perception.detections import Detections, Grounder, scenes_of
from vlashift.perception.grounders import ensure_relief
from vlashift.perception.grounders.tracked import for_episode
from vlashift.perception.open_vocabulary import phrases_to_find, plan_from_phrases
from vlashift.perception.planning import Move, plan_from_detections
from vlashift.perception.table_view import mask_beside
from vlashift.perception.tracking import Track, follow_together

_OTHERS_BRIGHTNESS = 96
"""The blue of the objects that have no role, out of 255."""
_FINGERTIP_RADIUS = 1 / 64
"""The radius of a fingertip's dot, as a share of the image's height."""
_FADE_DEPTHS = (0.5, 2.0)
"""The depths, in metres, between which a mask fades."""
_FADE_GAINS = (1, 0.25)
"""A mask's share of full brightness at those two depths."""


def draw_abstract_image(
    object_mask: np.ndarray,
    target_mask: np.ndarray,
    others_mask: np.ndarray,
    fingertips: np.ndarray,
    depth: np.ndarray | None = None,
) -> np.ndarray:
    """Draw the roles on black. The object, the target and the rest each have a channel, so none hides another.

    Args:
        object_mask: The handled object, which is drawn in red. All masks are boolean, of shape (height, width).
        target_mask: Its target, which is drawn in green.
        others_mask: All other objects, which are drawn in dim blue.
        fingertips: Rows of (column, row) in pixels, which are drawn as bright blue dots. Rows with NaN are skipped.
        depth: Each pixel's depth in metres. If it is given, the masks fade with distance.

    Returns:
        An RGB image, as uint8 of shape (height, width, 3).
    """
    channels = [object_mask * np.uint8(255), target_mask * np.uint8(255), others_mask * np.uint8(_OTHERS_BRIGHTNESS)]
    image = np.stack(channels, axis=-1)
    if depth is not None:
        image = (image * np.interp(depth, _FADE_DEPTHS, _FADE_GAINS)[..., None]).astype(np.uint8)

    blue = Image.fromarray(image[..., 2])
    radius = _FINGERTIP_RADIUS * len(image)
    for tip in fingertips[np.isfinite(fingertips).all(axis=1)]:
        ImageDraw.Draw(blue).ellipse([*(tip - radius), *(tip + radius)], fill=255)
    image[..., 2] = blue
    return image


def draw_move(
    move: Move | None, detections: Detections, shape: tuple[int, ...], depth: np.ndarray | None, fingertips: bool
) -> tuple[np.ndarray, str]:
    """Return the abstract image and the skill of a move. With no move, no object has a role and the skill is "".

    Args:
        move: The move, whose tracks are up to date.
        detections: What was found in the latest frame.
        shape: The frame's height and width.
        depth: Each pixel's depth in metres, or None for masks that do not fade with distance.
        fingertips: Whether to draw the fingertips.
    """
    empty_mask = np.zeros(shape, bool)
    object_mask = move.object.mask if move else empty_mask
    target_mask = move.target.mask if move and move.target else empty_mask
    if move and move.side and target_mask.any():
        target_mask = mask_beside(target_mask, move.side)

    masks = [mask for label, mask in detections.masks.items() if label != MARK]
    others_mask = np.logical_or.reduce([empty_mask, *masks]) & ~(object_mask | target_mask)
    tips = detections.fingertips[:2] if fingertips else np.empty((0, 2))
    return draw_abstract_image(object_mask, target_mask, others_mask, tips, depth), move.skill if move else ""


class Abstractor:
    """Turns the frames of one episode into abstract states for one instruction.

    Args:
        grounder: Finds the objects and fingertips in each frame.
        instruction: What the robot is asked to do.
        has_relief: Whether every frame must have a relief, as a point cloud needs.

    Attributes:
        moves: The plan. It is empty before the first frame, and while the instruction cannot be read.
        detections: What the grounder found in the latest frame.
    """

    def __init__(self, grounder: Grounder, instruction: str, has_relief: bool = False) -> None:
        self._grounder = for_episode(grounder)
        self._has_relief = has_relief
        self.instruction = instruction
        self.moves: list[Move] = []
        self._tracks: dict[str, list[Track]] = {}
        self.detections: Detections

    def update(self, image: np.ndarray) -> None:
        """Track the objects into a new front-camera frame. Call it with every frame; the first decides the moves."""
        is_open_vocabulary = self._grounder.labels is None
        self.detections = self._grounder.find(image, phrases_to_find(self.instruction) if is_open_vocabulary else ())
        if self._has_relief:
            self.detections = ensure_relief(self.detections, image)
        self._empty_mask = np.zeros(image.shape[:2], bool)
        if not self.moves:
            if is_open_vocabulary:
                self.moves = plan_from_phrases(self.instruction, self.detections)
            else:
                self.moves = plan_from_detections(self.instruction, self.detections, scenes_of(self._grounder))
            self._start_tracks()
        relief = self.detections.relief
        for label, tracks in self._tracks.items():
            if relief and self.detections.has_votes_for(label):
                follow_together(tracks, self.detections.instances_of(label), relief)
            else:
                for track in tracks:
                    track.update(self.detections.masks.get(label, self._empty_mask), relief)

    def abstract_state(
        self, index: int, depth: np.ndarray | None = None, fingertips: bool = True
    ) -> tuple[np.ndarray, str]:
        """Return the abstract image and the skill of one move, in the latest frame.

        With no moves, no object has a role and the skill is "".

        Args:
            index: The index of the move in `moves`.
            depth: Each pixel's depth in metres. If it is given, the masks fade with distance.
            fingertips: Whether to draw the fingertips.
        """
        move = self.moves[index] if self.moves else None
        return draw_move(move, self.detections, self._empty_mask.shape, depth, fingertips)

    def _start_tracks(self) -> None:
        """Sort the moves' tracks by their labels, and add one for each like object that has no role."""
        for track in dict.fromkeys(track for move in self.moves for track in (move.object, move.target) if track):
            self._tracks.setdefault(track.label, []).append(track)
        for label, tracks in self._tracks.items():
            if self.detections.has_votes_for(label) and all(track.mask.any() for track in tracks):
                taken = np.logical_or.reduce([track.mask for track in tracks])
                tracks += [Track(label, mask) for mask in self.detections.instances_of(label) if not mask[taken].any()]
