"""Reads a sentence as the steps that it asks for in a scene, or as the reply that it calls for."""

import re
from dataclasses import replace

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.language import choices
from vlashift.language.choices import RECEPTACLES, Objection, missing_object
from vlashift.language.naming import PLAUSIBLE_SCORE, SURE_SCORE, TIE_MARGIN, names_absent_object
from vlashift.language.qualifiers import apply_qualifiers
from vlashift.language.referents import FETCH_VERB, PUT_VERB, Referent, match_phrases
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step

_PROHIBITION = re.compile(r"\W*(?:please )?(?:do not|don['\u2019]t|never)\b(?! (?:you|forget))", re.IGNORECASE)
"""Matches the start of "don't touch the stove", but not that of "don't forget the bowl"."""
_CLAUSE_BOUNDARY = re.compile(r"[,.]|\b(?:and|then|so|before|after)\b")
"""Matches what parts two clauses, such as the "then" of "open the drawer then lift the bowl"."""
_CONJUNCTION = re.compile(r"(?:(?:,|and|along with|together with|as well as|plus) ?){1,2}(?:the|an?)?")
"""Matches the words between two objects of one verb, as in "the soup and the butter"."""
_PLAIN_COMMAND = re.compile(
    r"\b(?:put|place|set|stack|push|open|close|lift|pick up|turn on|turn off)(?: both)? (?:the|an?)$"
)
"""Matches the words before a phrase that must name an object, such as "pick up the"."""
_PURPOSE = re.compile(r"\b(to \w+|for|with) \w+$")
"""Matches the words before a phrase that may only give a purpose, as in "heat the stove for the meal"."""
_PUSH_VERB = re.compile(r"\b(?:push|slid|shov|drag)")
"""Matches the stem of a verb that moves an object along the table, as in "slide the plate"."""

# The patterns below are matched against one clause, in which "_" stands for the noun phrase.
_ACTIVATION = re.compile(
    r"\b(?:open(?:ed|ing)?|pull(?:ed)?|(?:turn|switch|power)\w* (?:the _ |_ )?on|activate|ignite)\b"
)
"""Matches a request to open or turn on, such as "switch the _ on"."""
_DEACTIVATION = re.compile(r"\b(?:clos(?:e(?! to)|ed|ing)|shut|off|deactivate|extinguish)\b")
"""Matches a request to close or turn off, such as "shut the _", but not "close to the _"."""
_STATEMENT = re.compile(r"_ (?:is|are|'s|was|remains|seems|looks)\b(?! (?:to be|supposed|meant))|\bwith the _")
"""Matches a clause that tells a state, such as "the _ is still off", but not "the _ is to be opened"."""
_ENSURE = re.compile(r"\b(sure|ensure|see|that)\b.*_")
"""Matches the words that turn a statement into a request, as in "make sure the _ is off"."""
_NO_OPERATION = re.compile(
    r"\b(?:find|locate|identify|spot|approach|use|see|check|reach|leave|keep|release|let|for|to)\b"
)
"""Matches a word whose object is left as it is, as in "first find the _"."""


def read_instruction(sentence: str, description: SceneDescription) -> list[Step] | Reply:
    """Read an instruction against a scene.

    Args:
        sentence: Any English text.
        description: The scene.

    Returns:
        The steps in order, or a `Clarify` or `Refuse` if the instruction cannot be carried out as it stands.
    """
    if _PROHIBITION.match(sentence):
        return Refuse("That tells me what not to do, so I will do nothing.")
    try:
        return _Reader(sentence.lower(), description).read(find_referents(sentence, description))
    except Objection as objection:
        return objection.reply


def find_referents(sentence: str, description: SceneDescription) -> list[Referent]:
    """Return what each noun phrase may refer to, once qualifiers such as "next to the plate" have been applied.

    Args:
        sentence: Any English text.
        description: The scene.
    """
    return apply_qualifiers(match_phrases(sentence, description), description)


def _clause_around(referent: Referent) -> str:
    """Return a referent's clause with "_" in its place, such as "turn the _ on"."""
    before = _CLAUSE_BOUNDARY.split(referent.text_before)[-1]
    after = _CLAUSE_BOUNDARY.split(referent.text_after)[0].strip()
    return f"{before} _ {after}".strip()


def _requested_state(referent: Referent) -> bool | None:
    """Return True if a referent's clause asks for open or on, False for shut or off, and None for neither."""
    clause = _clause_around(referent)
    if _STATEMENT.search(clause) and not _ENSURE.search(clause):
        return None
    if _DEACTIVATION.search(clause):
        return False
    if _ACTIVATION.search(clause):
        return True
    return None


class _Reader:
    """Goes through a sentence's referents once, and makes a step as soon as its object and destination are known."""

    def __init__(self, sentence: str, description: SceneDescription) -> None:
        self._sentence = sentence
        self._description = description
        self._steps: list[Step] = []
        self._active = set(description.active)
        """The names of the parts that are open or on, after the steps so far."""
        self._mentioned: list[Referent] = []
        """Every referent so far, for a pronoun to refer back to."""
        self._pending: list[Referent] = []
        """The referents that have no role yet."""
        self._last_moved: list[Referent] = []
        """The objects of the latest move."""

    def read(self, referents: list[Referent]) -> list[Step]:
        """Return the steps that the referents ask for, or raise an `Objection`."""
        for referent in referents:
            if referent.is_pronoun:
                self._read_pronoun(referent)
            else:
                self._read_noun(referent)
        if not self._steps:
            self._infer_steps()
        return self._steps

    def _read_pronoun(self, pronoun: Referent) -> None:
        """Read a pronoun as the latest earlier referent that suits its role."""
        known = [referent for referent in self._mentioned if referent.scores]
        if pronoun.relation:
            # A destination is not the object that has just been named: "the plate needs the bowl on it".
            latest = (self._pending or self._last_moved)[-1:]
            excluded = [referent.scores for referent in latest if self._is_movable(referent)]
            antecedents = [referent for referent in known if referent.scores not in excluded] or known
        elif _requested_state(pronoun) is not None or (self._steps and not self._pending and not pronoun.text_after):
            # It has a joint in "put the bowl in the drawer and close it", even if the last verb is unknown.
            antecedents = [referent for referent in known if self._has_joint(referent)]
        else:
            # It is the object at hand in "take the bowl and put it on the plate".
            if not self._pending:
                self._pending = list(self._last_moved)
            return

        if antecedents:
            spelled_out = replace(
                antecedents[-1],
                text_before=pronoun.text_before,
                relation=pronoun.relation,
                text_after=pronoun.text_after,
                side="" if pronoun.relation == "top of" else antecedents[-1].side,
            )
            self._read_noun(spelled_out)

    def _read_noun(self, referent: Referent) -> None:
        """Make a step if this referent completes one, and else keep the referent for later."""
        if referent.near_misses or (_PLAIN_COMMAND.search(referent.text_before) and not referent.scores):
            raise missing_object(referent, self._description)
        self._mentioned.append(referent)
        pending_destinations = [other for other in self._pending if other.relation and other.scores]

        if not referent.relation and self._has_joint(referent) and self._is_operated(referent):
            # It is operated, as in "open the drawer".
            self._add_operation(referent)
        elif referent.relation and referent.scores and (objects := self._pending_objects(referent)):
            # It is the destination of an earlier object, as in "put the bowl on the plate".
            self._add_move(objects, referent)
        elif pending_destinations and not referent.relation and self._is_movable(referent) and not self._steps:
            # It is the object of an earlier destination, as in "on the plate, put the bowl".
            self._add_move([referent], pending_destinations[-1])
        elif referent.relation and self._pending and self._is_absent(self._pending[-1]):
            raise missing_object(self._pending[-1], self._description)
        else:
            self._pending.append(referent)

    def _infer_steps(self) -> None:
        """Make steps from what the objects are, where no preposition ties them: "the bowl lacks the cheese"."""
        description = self._description
        objects = self._pending_objects(None)
        known = [referent for referent in self._pending if referent.scores]
        unknown = [referent for referent in self._pending if not referent.scores]
        is_about_moving = PUT_VERB.search(self._sentence) and any(referent.relation for referent in known)
        if absent := [referent for referent in unknown if self._is_absent(referent) or is_about_moving]:
            raise missing_object(absent[0], description)

        if objects and (others := [referent for referent in known if referent.best_names != objects[0].best_names]):
            partner = max(others, key=lambda referent: referent.best_score)
            smaller, larger = sorted([objects[0], partner], key=self._capacity_rank)
            self._add_move([smaller], larger)
        elif jointed := [referent for referent in known if self._has_joint(referent)]:
            self._add_operation(max(jointed, key=lambda referent: (bool(referent.side), referent.best_score)))
        elif unknown:
            raise missing_object(unknown[0], description)
        elif objects and (FETCH_VERB.search(self._sentence) or not PUT_VERB.search(self._sentence)):
            self._steps = [Step("lift", name) for name in choices.choose_objects(objects[0], None, description)]
        elif known:
            noun = description.noun(known[0].best_names[0])
            raise Objection(Clarify(f"What should I do with the {noun}?", noun))
        else:
            raise Objection(Refuse("I can't find anything in this scene that the instruction is about."))

    def _capacity_rank(self, referent: Referent) -> int:
        """Rank a referent by how much it holds: furniture highest, then receptacles, then all other objects."""
        name = referent.best_names[0]
        if not self._description.is_movable(name):
            return 1
        noun = self._description.noun(name)
        return -RECEPTACLES.index(noun) if noun in RECEPTACLES else -len(RECEPTACLES)

    def _is_absent(self, referent: Referent) -> bool:
        """Return whether a referent names a known kind of object that the scene lacks."""
        return not referent.scores and names_absent_object(referent.words, self._description.things)

    def _is_movable(self, referent: Referent) -> bool:
        """Return whether a referent fits a movable object about as well as it fits any."""
        # A vague word that only gives a purpose does not count: "heat the stove for the meal".
        threshold = SURE_SCORE if _PURPOSE.search(referent.text_before) else PLAUSIBLE_SCORE
        movable = referent.filtered(self._description.is_movable)
        return movable.best_score > max(threshold, referent.best_score - TIE_MARGIN)

    def _has_joint(self, referent: Referent) -> bool:
        """Return whether a referent fits an object that opens or switches about as well as it fits any."""
        jointed = referent.filtered(self._description.joint_skills)
        return jointed.best_score > max(0, referent.best_score - TIE_MARGIN)

    def _is_operated(self, referent: Referent) -> bool:
        """Return whether a known verb operates a referent, or an unknown one as in "kindle the stove, then ..."."""
        if _requested_state(referent) is not None:
            return True
        clause = _clause_around(referent)
        names_one_joint = referent.side or not self._description.has_drawers(referent.best_names[0])
        is_object_of_verb = len(clause.split()) > 2 and clause.endswith("_") and not _NO_OPERATION.search(clause)
        return bool(names_one_joint and is_object_of_verb and (referent.text_after or self._steps))

    def _pending_objects(self, destination: Referent | None) -> list[Referent]:
        """Return the pending referent that best names an object to move, with any that "and" joins to it."""
        groups: list[list[Referent]] = []
        for referent in self._pending:
            repeats_destination = (
                destination and referent.words == destination.words and referent.best_names == destination.best_names
            )
            if referent.relation or repeats_destination:
                continue
            if groups and destination and _CONJUNCTION.fullmatch(referent.text_before):
                groups[-1].append(referent)
            else:
                groups.append([referent])
        # Reversed, so that the latest group wins a tie.
        movable_groups = [group for group in reversed(groups) if any(map(self._is_movable, group))]
        return max(movable_groups, key=lambda group: max(referent.best_score for referent in group), default=[])

    def _add_move(self, objects: list[Referent], destination: Referent) -> None:
        """Add the steps that put or push objects to a destination, and that open it first if it is shut."""
        description = self._description
        is_vague = min(objects[0].best_score, destination.best_score) < SURE_SCORE
        # Once there is a step, vague words with no verb of moving are only a remark.
        if self._steps and is_vague and not PUT_VERB.search(objects[0].text_before):
            return

        names = self._names_to_move(objects, destination)
        holder = choices.choose_holder(names, destination, description)
        target, relation = choices.choose_place(holder, destination, description, self._active)
        opening_part = target if description.has_drawers(holder) else holder
        can_be_shut = description.joint_skills(holder) == ("open", "close")
        if relation == "in" and can_be_shut and opening_part not in self._active:
            self._add_step(Step("open", opening_part))

        stays_on_table = relation not in ("on", "in", "under") or holder == description.mark
        can_push_there = stays_on_table or (destination.relation == "to" and relation != "in")
        for name in names:
            # A plate is too flat to pick up.
            prefers_push = _PUSH_VERB.search(self._sentence) or description.noun(name) == "plate"
            self._add_step(Step("push" if prefers_push and can_push_there else "put", name, target, relation))
        self._pending = []
        self._last_moved = objects

    def _names_to_move(self, objects: list[Referent], destination: Referent) -> list[str]:
        """Return the names of the objects to move. Of a stack that the last step made, only the lower one is moved."""
        description = self._description
        names = [name for referent in objects for name in choices.choose_objects(referent, destination, description)]
        if not self._steps:
            return names
        # In "stack one bowl on the other and put them in the tray", the lower bowl carries the upper.
        last = self._steps[-1]
        means_both = last.target in names or (objects == self._last_moved and " them " in self._sentence)
        if means_both and last.object in names and last.target and description.is_movable(last.target):
            return [last.target]
        return names

    def _add_operation(self, referent: Referent) -> None:
        """Add the step that opens, closes or switches a referent. With no verb to go by, its state is reversed."""
        description = self._description
        wants_active = _requested_state(referent)
        (name,) = choices.choose_best(referent.filtered(description.joint_skills), description)
        part = choices.choose_part(name, referent, description, likely=() if wants_active else self._active)
        skills = description.joint_skills(name)

        was_just_operated = bool(self._steps) and self._steps[-1].object == part
        if wants_active is None and not was_just_operated:
            wants_active = part not in self._active
        if skills and wants_active is not None:
            activate, deactivate = skills
            self._add_step(Step(activate if wants_active else deactivate, part))
        self._pending = [other for other in self._pending if other.scores]

    def _add_step(self, step: Step) -> None:
        """Note what a step opens or shuts, and append it unless it is a repeat."""
        if step.skill in ("open", "turn_on"):
            self._active.add(step.object)
        elif step.skill in ("close", "turn_off"):
            self._active.discard(step.object)
        if step not in self._steps:
            self._steps.append(step)
