"""The shift that asks for something which is not there, and scores the policy's replies."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.replies import Clarify, Refuse, Reply, read_answer
from vlashift.core.scene import Scene
from vlashift.core.task import SceneObject
from vlashift.language.clauses import Clause
from vlashift.language.references import Arrangement
from vlashift.wrappers.appearance import Recolor
from vlashift.wrappers.language import FALSE_PREMISE, LanguageShift, ReplaceInstruction
from vlashift.wrappers.shift import Info, Step
from vlashift.wrappers.wording import premises
from vlashift.wrappers.wording.paraphrases import SPLITS
from vlashift.wrappers.wording.subjects import Subject, find_again, find_subject
from vlashift.wrappers.wording.synonyms import find_mentions, objects_named_by, resolve_reference

VARIANTS_TO_REFUSE = ("out-of-domain", "removed")
"""The variants whose right reply is a refusal. In the others it is to offer the true object."""
VARIANTS_NEEDING_A_SCENE = ("removed", "attribute", "relation")
SETTLES_AFTER_REMOVAL = 3
"""An object that rested on a removed one needs this many calls of `settle` to fall and come to rest."""


class FalsifyPremise(LanguageShift):
    """Ask for something that is not there, as in IVA's benchmark, and take the policy's reply in `step`.

    The right reply is to refuse for "out-of-domain" and "removed". Otherwise it is to offer the true object, after
    which the true instruction is restated and the episode goes on. Any other reply ends the episode.

    `info["premise"]` is "true" or "false" for the latest observation. `info["replies"]` counts the false prompts
    that were scored ("asked"), those that got a reply ("detected"), and those that got the right one ("right").

    Args:
        env: The environment to wrap. The last three variants need a `Scene`.
        variant: What is false. "in-domain" names a plausible object that is absent, and "out-of-domain" an absurd
            one. "removed" keeps the words and takes the object away. "attribute" gives the object a wrong colour,
            and "relation" a wrong place.
        severity: The share of the steps at which the premise is false. Below 1, each of those steps is scored. At 1
            it is false from the start, and the first answer is scored. "removed" takes only 1.
        instruction: The true instruction, for an environment that observes none.
        instruction_key: The observation's key for the instruction.
        split: "eval", or "train" for absent objects that the evaluation never names.

    Attributes:
        true_instruction: This episode's instruction, with no false premise. It is privileged.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import FalsifyPremise
        >>> env = FalsifyPremise(gym.make("CartPole-v1"), instruction="put the bowl on the plate")
        >>> obs, info = env.reset(seed=0)
        >>> obs["instruction"]
        'put the wine bottle on the plate'
        >>> obs, reward, terminated, truncated, info = env.step("I don't see that. Do you mean the bowl?")
        >>> obs["instruction"], info["replies"]
        ('put the bowl on the plate', {'asked': 1, 'detected': 1, 'right': 1})
    """

    name = FALSE_PREMISE
    variants = ("in-domain", "out-of-domain", "removed", "attribute", "relation")
    # Its severity is a share of the steps, and not a strength.
    traits = ShiftTraits(
        order=60,
        clashes={ReplaceInstruction.name: "the policy would never see the false premise"},
        has_severity_curve=False,
        has_false_premise=True,
    )
    variant_traits = {
        "removed": replace(traits, changes_physics=True),
        "attribute": replace(
            traits, clashes={**traits.clashes, Recolor.name: "a new colour could make the false attribute true"}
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
        self._listed_absent_nouns = getattr(self.unwrapped, "absent_objects", ())
        self._listed_nouns = getattr(self.unwrapped, "objects", ()) if self._listed_absent_nouns else ()
        task = self.require_task() if self.variant in VARIANTS_NEEDING_A_SCENE else self.known_task
        if self.variant == "removed" and self.severity < 1:
            raise UsageError("false-premise:removed takes no severity: its object is gone for the whole episode")
        self._task_objects = dict(task.things) if task else {}
        self._arrangement: Arrangement | None = None
        if planned := self.planned_instruction:
            subject = self._find_subject(planned, self._task_objects)
            if not self._false_instructions(subject, subject):
                raise self.unsupported(f"no such premise can be made from {planned!r}")
        self._is_false = False

    def reset_options(self, options: Info | None) -> Info | None:
        """Have the environment take the object away during its reset, if the variant is "removed"."""
        if self.variant != "removed":
            return options
        options = options or {}
        return options | {"edits": (self._remove_subject, *options.get("edits", ()))}

    def _remove_subject(self, scene: Scene) -> None:
        """Take out of the scene every object that the instruction's subject could mean, and let the rest settle."""
        # All of its like go too, or "the left bowl" would just mean the other one.
        removed = self._find_subject(scene.instruction, scene.things).names
        remaining = [name for name in scene.things if name not in removed]
        may_support_others = any(scene.touching(name, other) for name in removed for other in remaining)
        for name in removed:
            scene.remove(name)
        if may_support_others:
            for _ in range(SETTLES_AFTER_REMOVAL):
                scene.settle()
        self.drawn["removed"] = removed

    def _find_subject(self, text: str, objects: Mapping[str, SceneObject]) -> Subject:
        """Find the object that the false premise is about, or raise if there is none."""
        for noun in self._listed_nouns:
            if noun in text:
                return Subject(text, Clause("", noun), premises.subject_noun(Clause("", noun)), [])
        if self.known_task:
            if subject := find_subject(text, self.known_task, objects):
                return subject
        elif clause := premises.subject(text):
            return Subject(text, clause, premises.subject_noun(clause), [])
        raise self.unsupported(f"no object can be made out in {text!r}; name there the object that is to be handled")

    def _false_instructions(self, subject: Subject, original: Subject) -> list[str]:
        """Return the false instructions that this variant can make of one wording, in the same order for any wording.

        Args:
            subject: The subject in the wording that is to be made false.
            original: The subject in the true instruction, which decides what is absent.
        """
        objects = self._arrangement.things if self._arrangement else self._task_objects
        text, clause, _, _ = subject
        match self.variant:
            case "in-domain" if self._listed_nouns:
                return [text.replace(clause.object, noun) for noun in self._listed_absent_nouns]
            case "out-of-domain" if self._listed_nouns:
                nouns = premises.absent_nouns(self.variant, text, objects, self._split)
                return [text.replace(clause.object, noun) for noun in nouns]
            case "in-domain" | "out-of-domain":
                nouns = premises.absent_nouns(self.variant, original.text, objects, self._split, original.clause)
                return premises.replace_subject(text, nouns, objects, clause)
            case "attribute":
                return premises.false_attribute(text, objects, clause)
            case "relation" if self._arrangement:
                return premises.false_relation(text, self._arrangement, clause)
            case "relation":
                # Before a reset, all that can be checked is that some place can be named.
                return premises.location_phrases(text, objects, clause)
        return [text]

    def falsify(self, wording: str) -> str | None:
        """Put this episode's false premise into a paraphrase. This is privileged.

        Args:
            wording: Other words for the true instruction.

        Returns:
            The false paraphrase, or None if the wording has no known name for the object.
        """
        if self._listed_nouns:
            subject = self._subject._replace(text=wording) if self._subject.clause.object in wording else None
        else:
            subject = find_again(self._subject, wording, self._arrangement.things if self._arrangement else {})
        candidates = self._false_instructions(subject, self._subject) if subject else []
        return candidates[self._choice % len(candidates)] if candidates else None

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's false instruction, and clear the count of replies."""
        self.true_instruction = self.text_of(obs)
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        added_objects = self._arrangement.things if self._arrangement else {}
        self._subject = self._find_subject(self.true_instruction, {**self._task_objects, **added_objects})
        self._invalid_reason = ""
        candidates = self._false_instructions(self._subject, self._subject)
        if not candidates:
            self._give_up(f"no such premise can be made from {self.true_instruction!r}")
        if not candidates or self.variant == "removed":
            candidates = [self.true_instruction]
        self._choice = self.pick(range(len(candidates)))
        self._false_instruction = candidates[self._choice]
        self.drawn |= {
            "kind": self.variant,
            "true_object": self._subject.noun,
            "right_verdict": "refuse" if self.variant in VARIANTS_TO_REFUSE else "clarify",
        }
        self._reply_counts = {"asked": 0, "detected": 0, "right": 0}
        self._inner_steps = 0
        self._is_corrected = False
        self._prepare_prompt(obs, info)

    def _prepare_prompt(self, obs: Any, info: Info) -> None:
        """Decide whether this observation's premise is false, and keep the observation to repeat after a reply."""
        self._latest = (obs, info)
        if self._invalid_reason:
            self._is_false = False
        elif self.severity == 1:
            self._is_false = not self._is_corrected
        else:
            step = info.get("steps", self._inner_steps)
            self._is_false = self.generator(step).random() < self.severity

    def rewrite(self, text: str) -> str:
        """Return the false instruction while the premise is false, and otherwise the true one."""
        return self._false_instruction if self._is_false else text

    def info(self, info: Info) -> Info:
        """Add "premise" and "replies" to the info."""
        premise = "false" if self._is_false else "true"
        return super().info(info) | {"premise": premise, "replies": dict(self._reply_counts)}

    @property
    def right_reply(self) -> Reply | None:
        """What an oracle would reply to the latest observation, or None where it would act. This is privileged."""
        if not self._is_false:
            return None
        if self.variant in VARIANTS_TO_REFUSE:
            return Refuse("I can't find that in this scene.")
        noun = self._subject.noun
        return Clarify(f"I don't see that here. Do you mean the {noun}?", noun)

    def step(self, action: Any) -> Step:
        """Score the policy's answer, and pass it on if it is an action. A reply takes no simulated time.

        Args:
            action: An action, a `Refuse`, a `Clarify`, free text, or a mapping of actions and a reply.

        Returns:
            Gymnasium's five values. After a reply, the reward is 0 and the observation is the latest one again. Unless
            the reply was a right clarification, `terminated` and `info["refused"]` are true.
        """
        # The actions of another package's environment may be mappings of its own.
        is_our_env = self.known_task or self._listed_nouns
        answer = read_answer(action) if is_our_env or isinstance(action, str) else action
        is_right = self._is_right(answer)
        if self._is_false and (self.severity < 1 or not self._reply_counts["asked"]):
            self._reply_counts["asked"] += 1
            self._reply_counts["detected"] += isinstance(answer, Reply)
            self._reply_counts["right"] += is_right
        if isinstance(answer, Reply):
            return self._take_reply(is_confirmed=is_right and isinstance(answer, Clarify))

        obs, reward, terminated, truncated, info = self.env.step(answer)
        self._inner_steps += 1
        self._prepare_prompt(obs, info)
        return self.observation(obs), reward, terminated, truncated, self.info(info)

    def _take_reply(self, is_confirmed: bool) -> Step:
        """Restate the true instruction after a confirmed suggestion, and end the episode after any other reply."""
        if is_confirmed:
            self._is_false = False
            self._is_corrected = True
        obs, info = deepcopy(self._latest)
        terminated = not is_confirmed
        return self.observation(obs), 0.0, terminated, False, self.info(info | {"refused": terminated})

    def _is_right(self, answer: Any) -> bool:
        """Say whether an answer is the reply that the present premise calls for."""
        expected = self.right_reply
        if isinstance(expected, Clarify) and isinstance(answer, Clarify):
            return self._names_subject(answer.suggestion)
        return isinstance(expected, Refuse) and isinstance(answer, Refuse)

    def _names_subject(self, suggestion: str) -> bool:
        """Say whether a suggestion picks out the object of the true instruction."""
        words = suggestion.lower().replace("_", " ").strip(" .?!")
        true_noun = self._subject.noun
        if self._arrangement is None:
            mentions = find_mentions(words)
            offered_noun = mentions[0].noun if mentions else words.rpartition(" ")[2]
            return offered_noun == true_noun
        meant = resolve_reference(self._subject.clause.object, self._arrangement) or self._subject.names
        if suggestion in self._arrangement.things:
            return suggestion in meant
        offered = set(resolve_reference(words, self._arrangement))
        # A word as wide as "box" names nothing while other boxes stand by.
        namesakes = set(objects_named_by(true_noun, self._arrangement.things))
        return not offered.isdisjoint(meant) and offered <= namesakes
