"""Turns a sentence's requests into steps in a scene."""

from collections.abc import Iterable

from vlashift.core.replies import Refuse
from vlashift.language import choices
from vlashift.language.choices import Objection
from vlashift.language.linking import link_phrase
from vlashift.language.requests import Phrase, Request
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step

_AT_ODDS = Refuse("Those steps seem to be at odds with each other. Please give them one at a time.")


def plan_requests(requests: Iterable[Request], description: SceneDescription) -> list[Step]:
    """Return the steps that carry out some requests. A drawer or a door that is shut is opened before it is filled.

    Args:
        requests: The requests, in order.
        description: The scene.

    Raises:
        Absence: If a phrase fits no object.
        Objection: If the requests cannot be carried out for another reason.
    """
    plan = _Plan(description)
    for request in requests:
        if request.target:
            plan.add_move(request, request.target, request.relation or "to")
        elif request.skill == "lift":
            plan.add_lift(request)
        else:
            plan.add_operation(request)
    return plan.steps


class _Plan:
    """The steps so far, and the state of the scene's joints after them."""

    def __init__(self, description: SceneDescription) -> None:
        self._description = description
        self._active = set(description.active)
        self.steps: list[Step] = []

    def add_lift(self, request: Request) -> None:
        """Add the steps that lift a request's objects."""
        for name in choices.choose_moved(request.object, self._description, taken=()):
            self._add(Step("lift", name))

    def add_operation(self, request: Request) -> None:
        """Add the step that opens, closes or switches a request's object."""
        owner = choices.choose_jointed(request.object, request.skill, self._description)
        likely = self._active if request.skill == "close" else ()
        self._add(Step(request.skill, choices.choose_part(owner, request.object, self._description, likely)))

    def add_move(self, request: Request, target: Phrase, spoken_relation: str) -> None:
        """Add the steps that put or push a request's objects to a target, and that open it first if it is shut."""
        description = self._description
        names = self._choose_moved(request.object, target)
        holder = choices.choose_holder(target, spoken_relation, description, names)
        place, relation = choices.choose_place(holder, target, spoken_relation, description, self._active)
        opening_part = place if description.has_drawers(holder) else holder
        can_be_shut = description.joint_skills(holder) == ("open", "close")
        if relation == "in" and can_be_shut and opening_part not in self._active:
            if Step("close", opening_part) in self.steps:
                raise Objection(_AT_ODDS)
            self._add(Step("open", opening_part))

        stays_on_table = choices.is_beside(relation) or holder == description.mark
        can_push_there = stays_on_table or (request.skill == "push" and spoken_relation == "to" and relation != "in")
        for name in names:
            # A plate is too flat to pick up.
            prefers_push = request.skill == "push" or description.noun(name) == "plate"
            step = Step("push" if prefers_push and can_push_there else "put", name, place, relation)
            # A second target for one object is most often a correction that was misread.
            if any(other.object == name and other.target not in (None, place) for other in self.steps):
                raise Objection(_AT_ODDS)
            if not any(other.object == name and other.target for other in self.steps):
                self._add(step)

    def _choose_moved(self, phrase: Phrase, target: Phrase) -> list[str]:
        """Return the objects to move. Of a stack that the last step made, only the lower one is moved."""
        holders = link_phrase(target, self._description)
        names = choices.choose_moved(phrase, self._description, taken=holders if len(holders) == 1 else ())
        last = self.steps[-1] if self.steps else None
        if last and last.target and last.object in names and last.target in names:
            return [last.target]
        return names

    def _add(self, step: Step) -> None:
        """Note what a step opens or shuts, and append it unless it is a repeat."""
        if step.skill in ("open", "turn_on"):
            self._active.add(step.object)
        elif step.skill in ("close", "turn_off"):
            self._active.discard(step.object)
        if step not in self.steps:
            self.steps.append(step)
