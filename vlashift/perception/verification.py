"""Checks whether an instruction can be carried out in what a grounder sees, and finds what to say if it cannot."""

from collections.abc import Sequence

import numpy as np

from vlashift.core.replies import Refuse, Reply
from vlashift.core.scene import MARK
from vlashift.language.grammar import there_is_no
from vlashift.language.linking import link_phrase
from vlashift.language.reader import read_in_full, read_requests
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step
from vlashift.perception.description import describe_detections, drop_doubtful, likest_scene, number_objects
from vlashift.perception.detections import Detections, Grounder, scenes_of
from vlashift.perception.grounders.tracked import for_episode
from vlashift.perception.open_vocabulary import phrases_to_find
from vlashift.perception.presence import PresenceTracker


class Verifier:
    """Checks the instructions of one episode against its frames.

    Args:
        grounder: Finds the objects in each frame.
        usual_instructions: The instructions that are given in this scene, from which a correction is offered.
    """

    def __init__(self, grounder: Grounder, usual_instructions: Sequence[str]) -> None:
        self._grounder = for_episode(grounder)
        self._usual_instructions = usual_instructions
        self._presence = PresenceTracker()
        self._needs: dict[str, dict[str, str]] = {}
        """For each instruction that has been read, the labels that it needs, with their nouns."""

    def objection(self, image: np.ndarray, instruction: str, steps: int) -> Reply | None:
        """Return the reply to an instruction that cannot be carried out, or None if it can.

        Args:
            image: The current frame from the front camera.
            instruction: What the robot is asked to do.
            steps: How many steps have been taken in the episode.
        """
        requests = read_requests(instruction)
        # What is not understood cannot be checked, and so is not let through.
        if isinstance(requests, Reply):
            return requests
        is_open_vocabulary = self._grounder.labels is None
        phrases = phrases_to_find(instruction) if is_open_vocabulary else []
        detections = self._grounder.find(image, phrases)
        self._presence.update(detections, steps)

        if is_open_vocabulary:
            self._needs[instruction] = {phrase: phrase for phrase in phrases}
        elif instruction not in self._needs:
            needs = self._read_needs(instruction, detections)
            # A reply is not kept, because a later frame may show more.
            if isinstance(needs, Reply):
                return needs
            self._needs[instruction] = needs
        absent = [noun for label, noun in self._needs[instruction].items() if label not in self._presence]
        return _refusal(absent[0]) if absent else None

    def _read_needs(self, instruction: str, detections: Detections) -> dict[str, str] | Reply:
        """Return the kinds that an instruction needs, with their nouns, or the reply if it cannot be read.

        It is read among what has been seen, and if that is unclear, again without what is doubtful. An object that is
        absent though it belongs in such a scene is refused, and any other is taken for a slip and corrected.
        """
        objects = self._presence.objects()
        usual_kinds = likest_scene(objects, detections, scenes_of(self._grounder))
        for candidates in (objects, drop_doubtful(objects, usual_kinds)):
            description = describe_detections(number_objects(candidates), detections.masks, detections.relief)
            reading = read_in_full(instruction, description, self._usual_instructions)
            if not isinstance(reading.answer, Reply):
                return _objects_in(reading.answer, description)
            if reading.absent:
                unseen = dict.fromkeys(usual_kinds - objects.keys(), np.zeros((1, 1), bool))
                if link_phrase(reading.absent, describe_detections(unseen, labels={})):
                    return _refusal(reading.absent.words)
                break
        assert isinstance(reading.answer, Reply)
        return reading.answer


def _objects_in(steps: list[Step], description: SceneDescription) -> dict[str, str]:
    """Return the noun of each object that the steps involve, and of the mark if they do, by kind."""
    names = [description.owner(name) for step in steps for name in (step.object, step.target) if name]
    return {name.split()[0]: description.noun(name) for name in names if name in description.things or name == MARK}


def _refusal(noun: str) -> Refuse:
    """Make the reply that refuses an instruction because an object is absent."""
    return Refuse(f"I can't do that: {there_is_no(noun)}.")
