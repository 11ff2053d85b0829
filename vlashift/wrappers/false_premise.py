"""The shift that asks for something which is not there, and scores the policy's replies."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.replies import Clarify, Refuse, Reply, read_answer
from vlashift.core.scene import Scene
from vlashift.language.clauses import Clause
from vlashift.language.references import Arrangement
from vlashift.wrappers.appearance import Recolor
from vlashift.wrappers.language import LanguageShift, ReplaceInstruction
from vlashift.wrappers.shift import Info, Step
from vlashift.wrappers.wording import premises
from vlashift.wrappers.wording.paraphrases import SPLITS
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

    name = "false-premise"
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
        if planned := self.planned_instruction:
            # This raises at construction for a task that allows no such premise.
            self._false_instructions(planned, None)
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
        removed = objects_named_by(self._subject_clause(scene.instruction).object, scene.things)
        remaining = [name for name in scene.things if name not in removed]
        may_support_others = any(scene.touching(name, other) for name in removed for other in remaining)
        for name in removed:
            scene.remove(name)
        if may_support_others:
            for _ in range(SETTLES_AFTER_REMOVAL):
                scene.settle()
        self.drawn["removed"] = removed

    def _subject_clause(self, text: str) -> Clause:
        """Return the clause whose object the false premise is about."""
        for noun in self._listed_nouns:
            if noun in text:
                return Clause("", noun)
        clause = premises.subject(text)
        if clause is None:
            raise self.unsupported(f"no object can be made out in {text!r}")
        return clause

    def _false_instructions(self, text: str, arrangement: Arrangement | None) -> list[str]:
        """Return the false instructions that this variant can make of a true one, or raise if there are none."""
        objects = arrangement.things if arrangement else self._task_objects
        subject = self._subject_clause(text).object
        match self.variant:
            case "in-domain" if self._listed_nouns:
                candidates = [text.replace(subject, noun) for noun in self._listed_absent_nouns]
            case "in-domain" | "out-of-domain":
                nouns = premises.absent_nouns(self.variant, text, objects, self._split)
                if self._listed_nouns:
                    candidates = [text.replace(subject, noun) for noun in nouns]
                else:
                    candidates = premises.replace_subject(text, nouns)
            case "attribute":
                candidates = premises.false_attribute(text, objects)
            case "relation" if arrangement:
                candidates = premises.false_relation(text, arrangement)
            case "relation":
                # Before a reset, all that can be checked is that some place can be named.
                candidates = premises.location_phrases(text, objects)
            case _:
                candidates = [text]
        if not candidates:
            raise self.unsupported(f"no such premise can be made from {text!r}")
        return candidates

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's false instruction, and clear the count of replies."""
        text = self.text_of(obs)
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        self._clause = self._subject_clause(text)
        self._false_instruction = self.pick(self._false_instructions(text, self._arrangement))
        self.drawn |= {
            "kind": self.variant,
            "true_object": premises.subject_noun(self._clause),
            "right_verdict": "refuse" if self.variant in VARIANTS_TO_REFUSE else "clarify",
        }
        self._reply_counts = {"asked": 0, "detected": 0, "right": 0}
        self._inner_steps = 0
        self._is_corrected = False
        self._prepare_prompt(obs, info)

    def _prepare_prompt(self, obs: Any, info: Info) -> None:
        """Decide whether this observation's premise is false, and keep the observation to repeat after a reply."""
        self._latest = (obs, info)
        if self.severity == 1:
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
        noun = premises.subject_noun(self._clause)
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
        true_noun = premises.subject_noun(self._clause)
        if self._arrangement is None:
            mentions = find_mentions(words)
            offered_noun = mentions[0].noun if mentions else words.rpartition(" ")[2]
            return offered_noun == true_noun
        meant = resolve_reference(self._clause.object, self._arrangement)
        if suggestion in self._arrangement.things:
            return suggestion in meant
        offered = set(resolve_reference(words, self._arrangement))
        # A word as wide as "box" names nothing while other boxes stand by.
        namesakes = set(objects_named_by(true_noun, self._arrangement.things))
        return not offered.isdisjoint(meant) and offered <= namesakes
