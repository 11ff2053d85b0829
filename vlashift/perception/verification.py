"""Checks whether an instruction can be carried out in what a grounder sees, and finds what to say if it cannot."""

from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

import numpy as np

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.core.scene import MARK
from vlashift.language.clauses import parse_clauses, subject, subject_noun
from vlashift.language.grammar import there_is_no
from vlashift.language.naming import SURE_SCORE
from vlashift.language.reader import find_referents, read_instruction
from vlashift.language.scene_description import SceneDescription
from vlashift.language.similarity import phrase_similarity
from vlashift.language.skills import Step
from vlashift.language.vocabulary import TRAINING_NOUNS, kinds_of
from vlashift.perception.detections import Detections, Grounder, kind_of
from vlashift.perception.planning import describe_detections
from vlashift.perception.presence import PresenceTracker


class Verifier:
    """Checks the instructions of one episode against its frames.

    Args:
        grounder: Finds the objects in each frame.
        usual_instructions: The instructions that are given in this scene, from which a correction is offered.
    """

    def __init__(self, grounder: Grounder, usual_instructions: Sequence[str]) -> None:
        self._grounder = grounder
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
        clauses = parse_clauses(instruction)
        phrases = [phrase for clause in clauses for phrase in (clause.object, clause.target) if phrase]
        detections = self._grounder.find(image, phrases)
        self._presence.update(detections, steps)

        if self._grounder.labels is None:
            self._needs[instruction] = {phrase: phrase.removeprefix("the ") for phrase in phrases}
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

        It is read among all that the grounder knows, seen or not, so that a missing bowl is not taken for the plate.
        """
        kinds = sorted(set(map(kind_of, detections.masks)) - {MARK})
        description = describe_detections({kind: self._presence.mask_of(kind) for kind in kinds}, detections.masks)
        steps = read_instruction(instruction, description)
        referents = [referent for referent in find_referents(instruction, description) if not referent.is_pronoun]
        if isinstance(steps, Reply):
            for referent in referents:
                if not referent.scores and (reply := self._reply_about(referent.words, instruction, description)):
                    return reply
            return steps

        needs = _objects_in(steps, description)
        for name in needs:
            # The reader makes the best of a vague word. Here it must be a likely synonym: a banana is no bowl.
            best = max(referents, key=lambda referent: referent.scores.get(name, 0))
            if 0 < best.scores.get(name, 0) < SURE_SCORE:
                return self._reply_about(best.words, instruction, description) or _refusal(best.words)
        return needs

    def _reply_about(self, words: str, instruction: str, description: SceneDescription) -> Reply | None:
        """Refuse a phrase for what could not stand on a table, and else offer a correction if there is one."""
        similarities = {group: phrase_similarity(words, nouns) for group, nouns in TRAINING_NOUNS.items()}
        if similarities["absurd"] == max(similarities.values()):
            return _refusal(words)
        if noun := self._find_correction(words, instruction.lower(), description):
            return Clarify(f"I don't see any {words} here. Do you mean the {noun}?", noun)
        return None

    def _find_correction(self, words: str, instruction: str, description: SceneDescription) -> str | None:
        """Return the noun that would make an instruction a usual one in place of `words`, or None."""
        closeness: dict[str, float] = {}
        for usual in get_close_matches(instruction, self._usual_instructions, len(self._usual_instructions), cutoff=0):
            clause = subject(usual)
            steps = read_instruction(usual, description)
            if not clause or isinstance(steps, Reply):
                continue
            corrected = instruction.replace(words, clause.object.removeprefix("the "))
            if read_instruction(corrected, description) != steps:
                continue
            if all(name in self._presence for name in _objects_in(steps, description)):
                noun = subject_noun(clause, kinds=kinds_of(description.things))
                closeness[noun] = max(closeness.get(noun, 0), SequenceMatcher(None, corrected, usual).ratio())
        # "Open the stove" can be read as turning it on, but "open the drawer" is nearer to what is usually said.
        return max(closeness, key=closeness.__getitem__, default=None)


def _objects_in(steps: list[Step], description: SceneDescription) -> dict[str, str]:
    """Return the noun of each object that the steps involve, and of the mark if they do, by name."""
    names = [description.owner(name) for step in steps for name in (step.object, step.target) if name]
    return {name: description.noun(name) for name in names if name in description.things or name == MARK}


def _refusal(noun: str) -> Refuse:
    """Make the reply that refuses an instruction because an object is absent."""
    return Refuse(f"I can't do that: {there_is_no(noun)}.")
