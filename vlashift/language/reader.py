"""Language to skills: the steps that a sentence asks for in a scene, or the reply that it calls for."""

import re
from dataclasses import replace

from vlashift.core.replies import Clarify, Refuse, Reply
from vlashift.language import choices, naming
from vlashift.language.choices import RECEPTACLES, Objection, missing
from vlashift.language.referents import FETCH_VERB, PUT_VERB, Referent, referents
from vlashift.language.scene_description import LEVELS, SceneDescription
from vlashift.language.skills import Step

_BREAK = re.compile(r"[,.]|\b(?:and|then|so|before|after)\b")
_JOINED = re.compile(r"(?:(?:,|and|along with|together with|as well as|plus) ?){1,2}(?:the|an?)?")
_ORDER = re.compile(r"\b(?:put|place|set|stack|push|open|close|lift|pick up|turn on|turn off)(?: both)? (?:the|an?)$")
_PUSHES = re.compile(r"\b(?:push|slid|shov|drag)")
_UNDOES = re.compile(r"\b(?:clos(?:e(?! to)|ed|ing)|shut|off|deactivate|extinguish)\b")
_ACTIVATES = re.compile(
    r"\b(?:open(?:ed|ing)?|pull(?:ed)?|(?:turn|switch|power)\w* (?:the _ |_ )?on|activate|ignite)\b"
)
_IS_SO = re.compile(r"_ (?:is|are|'s|was|remains|seems|looks)\b(?! (?:to be|supposed|meant))|\bwith the _")
_NO_ACTION = re.compile(r"\b(?:find|locate|identify|spot|approach|use|see|check|reach|leave|keep|release|let|for|to)\b")
_PROHIBITS = re.compile(r"\W*(?:please )?(?:do not|don['\u2019]t|never)\b(?! (?:you|forget))", re.IGNORECASE)


def read_instruction(sentence: str, survey: SceneDescription) -> list[Step] | Reply:
    if _PROHIBITS.match(sentence):
        return Refuse("That tells me what not to do, so I will do nothing.")
    try:
        return _Reader(sentence.lower(), survey).steps_of(referents(sentence, survey))
    except Objection as objection:
        return objection.reply


def _clause(referent: Referent) -> str:
    """The words around it, such as "then turn the _ on"."""
    return f"{_BREAK.split(referent.lead)[-1]} _ {_BREAK.split(referent.tail)[0].strip()}".strip()


def _wish(referent: Referent) -> bool | None:
    """Whether its clause asks for open or on, or for shut or off. One that tells how things are asks for neither."""
    clause = _clause(referent)
    if _IS_SO.search(clause) and not re.search(r"\b(sure|ensure|see|that)\b.*_", clause):
        return None
    return False if _UNDOES.search(clause) else True if _ACTIVATES.search(clause) else None


class _Reader:
    """Goes through the phrases once. A step is made as soon as both its object and its place are known."""

    def __init__(self, sentence: str, survey: SceneDescription) -> None:
        self._sentence, self._survey, self._active = sentence, survey, set(survey.active)
        self._steps: list[Step] = []
        self._mentioned: list[Referent] = []
        self._carried: list[Referent] = []
        self._loose: list[Referent] = []
        """Those that have no role yet."""

    def steps_of(self, found: list[Referent]) -> list[Step]:
        for referent in found:
            (self._take_pronoun if referent.is_pronoun else self._take)(referent)
        if not self._steps:
            self._infer()
        return self._steps

    def _take_pronoun(self, pronoun: Referent) -> None:
        known = [it for it in self._mentioned if it.fits]
        if pronoun.relation:
            # It is not the thing that has just been named: "the plate needs the bowl on it".
            just_named = [it.fits for it in (self._loose or self._carried)[-1:] if self._is_object(it)]
            candidates = [it for it in known if it.fits not in just_named] or known
        elif _wish(pronoun) is not None or (self._steps and not self._loose and not pronoun.tail):
            candidates = [it for it in known if self._is_jointed(it)]
        else:
            self._loose = self._loose or list(self._carried)
            return
        for meant in candidates[-1:]:
            side = "" if pronoun.relation == "top of" else meant.side
            self._take(replace(meant, lead=pronoun.lead, relation=pronoun.relation, tail=pronoun.tail, side=side))

    def _take(self, referent: Referent) -> None:
        if referent.near_misses or (_ORDER.search(referent.lead) and not referent.fits):
            raise missing(referent, self._survey)
        self._mentioned.append(referent)
        waiting = [it for it in self._loose if it.relation and it.fits]
        if not referent.relation and self._is_jointed(referent) and self._is_operated(referent):
            self._operate(referent)
        elif referent.relation and referent.fits and (objects := self._objects(referent)):
            self._carry(objects, referent)
        elif waiting and not referent.relation and self._is_object(referent) and not self._steps:
            self._carry([referent], waiting[-1])
        elif referent.relation and self._loose and self._is_absent(self._loose[-1]):
            raise missing(self._loose[-1], self._survey)
        else:
            self._loose.append(referent)

    def _infer(self) -> None:
        """No preposition ties two things together, so what they are decides."""
        survey, objects = self._survey, self._objects(None)
        known, unknown = [it for it in self._loose if it.fits], [it for it in self._loose if not it.fits]
        is_about_carrying = PUT_VERB.search(self._sentence) and any(it.relation for it in known)
        if wrong := [it for it in unknown if self._is_absent(it) or is_about_carrying]:
            raise missing(wrong[0], survey)
        if objects and (others := [it for it in known if it.best != objects[0].best]):
            first, second = sorted([objects[0], max(others, key=lambda it: it.score)], key=self._roominess)
            self._carry([first], second)
        elif jointed := [it for it in known if self._is_jointed(it)]:
            self._operate(max(jointed, key=lambda it: (bool(it.side), it.score)))
        elif unknown:
            raise missing(unknown[0], survey)
        elif objects and (FETCH_VERB.search(self._sentence) or not PUT_VERB.search(self._sentence)):
            self._steps = [Step("lift", name) for name in choices.objects_for(None, objects[0], survey)]
        elif known:
            noun = survey.noun(known[0].best[0])
            raise Objection(Clarify(f"What should I do with the {noun}?", noun))
        else:
            raise Objection(Refuse("I can't find anything in this scene that the instruction is about."))

    def _roominess(self, referent: Referent) -> int:
        noun = self._survey.noun(referent.best[0])
        if not self._survey.is_movable(referent.best[0]):
            return 1
        return -RECEPTACLES.index(noun) if noun in RECEPTACLES else -len(RECEPTACLES)

    def _is_absent(self, referent: Referent) -> bool:
        return not referent.fits and naming.is_another_things_name(referent.words, self._survey.things)

    def _is_object(self, referent: Referent) -> bool:
        # A vague word that only gives a purpose does not count: "heat the stove for the meal".
        least = naming.SURE if re.search(r"\b(to \w+|for|with) \w+$", referent.lead) else naming.PLAUSIBLE
        return referent.where(self._survey.is_movable).score > max(least, referent.score - naming.TOSS_UP)

    def _is_jointed(self, referent: Referent) -> bool:
        return referent.where(self._survey.joint_skills).score > max(0, referent.score - naming.TOSS_UP)

    def _is_operated(self, referent: Referent) -> bool:
        """By a known verb, or as the object of any verb that ends its clause: "kindle the stove, then ..."."""
        clause = _clause(referent)
        is_whole = referent.side or not self._survey.places_of(referent.best[0]).keys() & LEVELS
        is_ordered = len(clause.split()) > 2 and clause.endswith("_") and not _NO_ACTION.search(clause)
        return _wish(referent) is not None or bool(is_whole and is_ordered and (referent.tail or self._steps))

    def _objects(self, place: Referent | None) -> list[Referent]:
        """The loose phrase that best names something to carry there, with any that "and" joins to it."""
        groups: list[list[Referent]] = []
        for referent in self._loose:
            if referent.relation or (place and (referent.words, referent.best) == (place.words, place.best)):
                continue
            if groups and place and _JOINED.fullmatch(referent.lead):
                groups[-1].append(referent)
            else:
                groups.append([referent])
        possible = [group for group in reversed(groups) if any(map(self._is_object, group))]
        return max(possible, key=lambda group: max(it.score for it in group), default=[])

    def _carry(self, objects: list[Referent], place: Referent) -> None:
        survey = self._survey
        if self._steps and min(objects[0].score, place.score) < naming.SURE and not PUT_VERB.search(objects[0].lead):
            return
        names = [name for it in objects for name in choices.objects_for(place, it, survey)]
        for last in self._steps[-1:]:
            # "Stack one bowl on the other and put them in the tray": the lower carries the upper.
            is_stack = last.target in names or (objects == self._carried and " them " in self._sentence)
            if is_stack and last.object in names and last.target and survey.is_movable(last.target):
                names = [last.target]
        holder = choices.holder_of(names, place, survey)
        target, relation = choices.place_at(holder, place, survey, self._active)
        lid = target if survey.places_of(holder).keys() & LEVELS else holder
        if relation == "in" and survey.joint_skills(holder) == ("open", "close") and lid not in self._active:
            self._add(Step("open", lid))
        is_level = relation not in ("on", "in", "under") or holder == survey.mark
        for name in names:
            # A plate is too flat to pick up.
            slides = _PUSHES.search(self._sentence) or survey.noun(name) == "plate"
            is_pushed = slides and (is_level or (place.relation == "to" and relation != "in"))
            self._add(Step("push" if is_pushed else "put", name, target, relation))
        self._loose, self._carried = [], objects

    def _operate(self, referent: Referent) -> None:
        """With no verb to go by, what is shut is to be opened, and what is open shut."""
        survey, wish = self._survey, _wish(referent)
        (name,) = choices.chosen(referent.where(survey.joint_skills), survey)
        part, skills = choices.part_of(name, referent, survey, () if wish else self._active), survey.joint_skills(name)
        if skills and (wish is not None or all(step.object != part for step in self._steps[-1:])):
            self._add(Step(skills[part in self._active if wish is None else not wish], part))
        self._loose = [it for it in self._loose if it.fits]

    def _add(self, step: Step) -> None:
        if step.skill in ("open", "turn_on"):
            self._active.add(step.object)
        elif step.skill in ("close", "turn_off"):
            self._active.discard(step.object)
        if step not in self._steps:
            self._steps.append(step)
