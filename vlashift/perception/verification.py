"""Whether an instruction can be carried out in what a grounder sees, and what to say if not."""

from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

import numpy as np

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.core.scene import MARK
from vlashift.language.clauses import parse_clauses
from vlashift.language.naming import SURE
from vlashift.language.reader import read_instruction
from vlashift.language.referents import referents
from vlashift.language.scene_description import SceneDescription
from vlashift.language.similarity import phrase_similarity
from vlashift.language.skills import Step
from vlashift.language.vocabulary import KINDS
from vlashift.perception.detections import Detections, Grounder
from vlashift.perception.planning import describe_detections
from vlashift.perception.presence import Presence
from vlashift.wrappers.wording import premises


class Verifier:
    """One episode. `usual` are the instructions that are given in this scene, from which a correction is offered."""

    def __init__(self, grounder: Grounder, usual: Sequence[str]) -> None:
        self._grounder, self._usual, self._presence = grounder, usual, Presence()
        self._needed: dict[str, dict[str, str] | Reply] = {}

    def objection(self, image: np.ndarray, instruction: str, steps: int) -> Reply | None:
        """`steps` have been taken in the episode so far."""
        phrases = [it for clause in parse_clauses(instruction) for it in (clause.object, clause.target) if it]
        sighting = self._grounder.find(image, phrases)
        self._presence.update(sighting, steps)
        if self._grounder.labels is None:
            self._needed[instruction] = {it: it.removeprefix("the ") for it in phrases}
        elif not isinstance(self._needed.get(instruction), dict):
            self._needed[instruction] = self._read(instruction, sighting)
        if isinstance(needed := self._needed[instruction], Reply):
            return needed
        gone = [noun for kind, noun in needed.items() if kind not in self._presence]
        return _refusal(gone[0]) if gone else None

    def _read(self, instruction: str, sighting: Detections) -> dict[str, str] | Reply:
        """The kinds that it needs, with their nouns.

        It is read among all that the grounder knows, seen or not, so that a missing bowl is not taken for the plate.
        """
        kinds = sorted(KINDS.keys() & sighting.masks.keys())
        survey = describe_detections({kind: self._presence.mask_of(kind) for kind in kinds}, sighting.masks)
        steps, phrases = (
            read_instruction(instruction, survey),
            [it for it in referents(instruction, survey) if not it.is_pronoun],
        )
        if isinstance(steps, Reply):
            replies = (self._about(it.words, instruction, survey) for it in phrases if not it.fits)
            return next(filter(None, replies), steps)
        needed = _things_in(steps, survey)
        for name in needed:
            # The reader makes the best of a vague word. Here it must be a likely synonym: a banana is no bowl.
            best = max(phrases, key=lambda it: it.fits.get(name, 0))
            if 0 < best.fits.get(name, 0) < SURE:
                return self._about(best.words, instruction, survey) or _refusal(best.words)
        return needed

    def _about(self, words: str, instruction: str, survey: SceneDescription) -> Reply | None:
        """Refuses what could not stand on a table, and else offers what would make the instruction a usual one."""
        likenesses = {kind: phrase_similarity(words, nouns) for kind, nouns in premises.TRAINING_NOUNS.items()}
        if likenesses["absurd"] == max(likenesses.values()):
            return _refusal(words)
        offers: dict[str, float] = {}
        for usual in get_close_matches(instruction.lower(), self._usual, len(self._usual), cutoff=0):
            clause, steps = premises.subject(usual), read_instruction(usual, survey)
            if not clause or isinstance(steps, Reply):
                continue
            mended = instruction.lower().replace(words, clause.object.removeprefix("the "))
            if read_instruction(mended, survey) == steps and all(
                it in self._presence for it in _things_in(steps, survey)
            ):
                noun = premises.subject_noun(clause)
                offers[noun] = max(offers.get(noun, 0), SequenceMatcher(None, mended, usual).ratio())
        if not offers:
            return None
        # "Open the stove" can be read as turning it on, but "open the drawer" is nearer to what is usually said.
        noun = max(offers, key=offers.__getitem__)
        return Clarify(f"I don't see any {words} here. Do you mean the {noun}?", noun)


def _things_in(steps: list[Step], survey: SceneDescription) -> dict[str, str]:
    names = [survey.owner(name) for step in steps for name in (step.object, step.target) if name]
    return {name: survey.noun(name) for name in names if name in survey.things or name == MARK}


def _refusal(noun: str) -> Refuse:
    return Refuse(f"I can't do that: there is no {noun} here.")
