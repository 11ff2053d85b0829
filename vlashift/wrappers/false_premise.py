from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.replies import Clarify, Refuse, Reply, read_answer
from vlashift.core.scene import Scene
from vlashift.language.clauses import Clause
from vlashift.language.references import Arrangement, named_by, resolve
from vlashift.language.vocabulary import find_mentions
from vlashift.wrappers.language import LanguageShift
from vlashift.wrappers.shift import Info, Step
from vlashift.wrappers.wording import premises
from vlashift.wrappers.wording.paraphrases import SPLITS

REFUSED = ("out-of-domain", "removed")


class FalsifyPremise(LanguageShift):
    """IVA's benchmark: the instruction asks for something that is not there, and `step` takes replies.

    The right reply is to refuse for `out-of-domain` and `removed`, and otherwise to name the true object, after which
    the true instruction is restated and the episode goes on. At a severity below 1 the premise is false at that share
    of the steps, and each of them is scored; at 1 it is false from the start, and the first answer is scored.
    """

    name = "false-premise"
    variants = ("in-domain", "out-of-domain", "removed", "attribute", "relation")
    # Its severity is a share of the steps, and not a strength.
    traits = ShiftTraits(
        order=60,
        clashes={"instruction": "the policy would never see the false premise"},
        has_severity_curve=False,
        has_false_premise=True,
    )
    variant_traits = {
        "removed": replace(traits, changes_physics=True),
        "attribute": replace(
            traits, clashes={**traits.clashes, "color": "a new colour could make the false attribute true"}
        ),
    }

    def __init__(
        self,
        env: gym.Env,
        variant: str = "in-domain",
        severity: float = 1.0,
        instruction: str | None = None,
        instruction_key: str = "instruction",
        split: str = "eval",
    ) -> None:
        super().__init__(env, instruction, instruction_key, variant=variant, severity=severity, split=split)
        self._split = check_choice("split", split, SPLITS)
        # An environment with no Scene may list its nouns, as RLBench's does.
        self._absent = getattr(self.unwrapped, "absent_objects", ())
        self._objects = getattr(self.unwrapped, "objects", ()) if self._absent else ()
        task = self.require_task() if self.variant in self.variants[2:] else self.known_task
        if self.variant == "removed" and self.severity < 1:
            raise UsageError("false-premise:removed takes no severity: its object is gone for the whole episode")
        self._things = dict(task.things) if task else {}
        if planned := self.planned_instruction:
            self._false_texts(planned, None)
        self._is_false = False

    def reset_options(self, options: Info | None) -> Info | None:
        if self.variant != "removed":
            return options
        return (options or {}) | {"edits": (self._remove_subject, *(options or {}).get("edits", ()))}

    def _remove_subject(self, scene: Scene) -> None:
        # All of its like go too, or "the left bowl" would just mean the other one.
        names = named_by(self._subject(scene.instruction).object, scene.things)
        supports = any(scene.touching(name, other) for name in names for other in scene.things if other not in names)
        for name in names:
            scene.remove(name)
        for _ in range(3 if supports else 0):
            scene.settle()
        self.drawn["removed"] = names

    def _subject(self, text: str) -> Clause:
        listed = next((Clause("", noun) for noun in self._objects if noun in text), None)
        if (clause := listed or premises.subject(text)) is None:
            raise self.unsupported(f"no object can be made out in {text!r}")
        return clause

    def _false_texts(self, text: str, arrangement: Arrangement | None) -> list[str]:
        things = arrangement.things if arrangement else self._things
        self._subject(text)
        match self.variant:
            case "in-domain" | "out-of-domain" if self._objects:
                is_plausible = self.variant == "in-domain"
                nouns = self._absent if is_plausible else premises.absent_nouns(self.variant, text, things, self._split)
                found = [text.replace(self._subject(text).object, noun) for noun in nouns]
            case "in-domain" | "out-of-domain":
                found = premises.renamed(text, premises.absent_nouns(self.variant, text, things, self._split))
            case "attribute":
                found = premises.false_attribute(text, things)
            case "relation":
                found = premises.false_relation(text, arrangement) if arrangement else premises.places(text, things)
            case _:
                found = [text]
        if not found:
            raise self.unsupported(f"no such premise can be made from {text!r}")
        return found

    def begin(self, obs: Any, info: Info) -> None:
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        self._clause = self._subject(self.text_of(obs))
        self._false_text = self.pick(self._false_texts(self.text_of(obs), self._arrangement))
        self.drawn |= {"kind": self.variant, "true_object": premises.subject_noun(self._clause)}
        self.drawn["right_verdict"] = "refuse" if self.variant in REFUSED else "clarify"
        self._tally = {"asked": 0, "detected": 0, "right": 0}
        self._calls, self._confirmed = 0, False
        self._next_prompt(obs, info)

    def _next_prompt(self, obs: Any, info: Info) -> None:
        self._last = obs, info
        if self.severity == 1:
            self._is_false = not self._confirmed
        else:
            self._is_false = self.generator(info.get("steps", self._calls)).random() < self.severity

    def rewrite(self, text: str) -> str:
        return self._false_text if self._is_false else text

    def info(self, info: Info) -> Info:
        return super().info(info) | {"premise": "false" if self._is_false else "true", "replies": dict(self._tally)}

    @property
    def right_reply(self) -> Reply | None:
        """Privileged: what an oracle would answer to the latest observation, or None where it would act."""
        if not self._is_false:
            return None
        if self.variant in REFUSED:
            return Refuse("I can't find that in this scene.")
        noun = premises.subject_noun(self._clause)
        return Clarify(f"I don't see that here. Do you mean the {noun}?", noun)

    def step(self, action: Any) -> Step:
        # Another env's actions may be mappings or words of its own.
        answer = read_answer(action) if self.known_task or self._objects or isinstance(action, str) else action
        right = self._is_right(answer)
        if self._is_false and (self.severity < 1 or not self._tally["asked"]):
            self._tally["asked"] += 1
            self._tally["detected"] += isinstance(answer, Reply)
            self._tally["right"] += right
        if not isinstance(answer, Reply):
            obs, reward, terminated, truncated, info = self.env.step(answer)
            self._calls += 1
            self._next_prompt(obs, info)
            return self.observation(obs), reward, terminated, truncated, self.info(info)

        confirmed = right and isinstance(answer, Clarify)
        if confirmed:
            self._is_false, self._confirmed = False, True
        obs, info = deepcopy(self._last)
        return self.observation(obs), 0.0, not confirmed, False, self.info(info | {"refused": not confirmed})

    def _is_right(self, answer: Any) -> bool:
        expected = self.right_reply
        if isinstance(expected, Clarify) and isinstance(answer, Clarify):
            return self._names_subject(answer.suggestion)
        return isinstance(expected, Refuse) and isinstance(answer, Refuse)

    def _names_subject(self, suggestion: str) -> bool:
        words = suggestion.lower().replace("_", " ").strip(" .?!")
        if self._arrangement is None:
            noun = named[0].noun if (named := find_mentions(words)) else words.rpartition(" ")[2]
            return noun == premises.subject_noun(self._clause)
        meant = resolve(self._clause.object, self._arrangement)
        if suggestion in self._arrangement.things:
            return suggestion in meant
        offered, things = resolve(words, self._arrangement), self._arrangement.things
        # A word as wide as "box" names nothing while other boxes stand by.
        usual = named_by(premises.subject_noun(self._clause), things)
        return not set(offered).isdisjoint(meant) and set(offered) <= set(usual)
