"""Shifts of the instruction alone. They wrap any environment, given its instruction or the key that holds it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.spaces import Instruction
from vlashift.language.references import Arrangement
from vlashift.wrappers.shift import Info, Shift
from vlashift.wrappers.wording import paraphrases
from vlashift.wrappers.wording.paraphrase_file import SUFFIXES, key_of, read_paraphrases


class LanguageShift(Shift):
    """Rewrites `obs[instruction_key]`. For an env that observes no text, pass `instruction`: it is added under that
    key, and an observation that is not a dict moves to the key "observation"."""

    def __init__(self, env: gym.Env, instruction: str | None, instruction_key: str, **arguments: Any) -> None:
        super().__init__(env, instruction=instruction, instruction_key=instruction_key, **arguments)
        space = env.observation_space
        self._given, self._key, self._is_dict = instruction, instruction_key, isinstance(space, spaces.Dict)
        entries = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
        if instruction is None and not isinstance(entries.get(instruction_key), spaces.Text):
            raise UsageError(
                f"{self.name} finds no text under {instruction_key!r} among {list(entries)}; "
                "pass instruction_key or instruction"
            )
        self.observation_space = spaces.Dict(entries | {instruction_key: Instruction()})

    @property
    def planned_instruction(self) -> str | None:
        """What the env below will ask for, where that is known before a reset."""
        return self._given or (self.env.get_wrapper_attr("instruction") if self.known_task else None)

    def text_of(self, obs: Any) -> str:
        return obs[self._key] if self._given is None else self._given

    def observation(self, obs: Any) -> Any:
        return (obs if self._is_dict else {"observation": obs}) | {self._key: self.rewrite(self.text_of(obs))}

    def rewrite(self, text: str) -> str:
        raise NotImplementedError


class Paraphrase(LanguageShift):
    """The same task in other words: one style or a mix, AbsVLA's own S1 to S3, or those in a CSV or JSON file."""

    name = "paraphrase"
    variants = ("mixed", "lexical", "structural", "indirect", "reference", "generic", "s1", "s2", "s3")
    traits = ShiftTraits(order=110, file_suffixes=SUFFIXES)
    _paper_traits = replace(
        traits, clashes={"layout": "the paper's wordings are true of the stock layout only"}, has_fixed_wordings=True
    )
    variant_traits = {
        "s1": _paper_traits,
        "s2": replace(_paper_traits, clashes={"color": "the bowl would no longer be gray", **_paper_traits.clashes}),
        "s3": _paper_traits,
    }

    def __init__(
        self,
        env: gym.Env,
        variant: str = "mixed",
        split: str = "eval",
        file: str | None = None,
        instruction: str | None = None,
        instruction_key: str = "instruction",
    ) -> None:
        super().__init__(env, instruction, instruction_key, variant=variant, split=split, file=file)
        self._split, self._file = check_choice("split", split, paraphrases.SPLITS), file
        self._table = read_paraphrases(file) if file else {}
        self._arrangement: Arrangement | None = None
        self._recoloured = False
        if self.variant in ("reference", "generic"):
            self.require_task()
        if planned := self.planned_instruction:
            self._choices(planned)

    def begin(self, obs: Any, info: Info) -> None:
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        self._recoloured = "color" in info.get("shifts", {})
        self._chosen = lru_cache(self._choose)

    def rewrite(self, text: str) -> str:
        style, wording = self._chosen(text)
        self.drawn = {"style": style, "original": text}
        return wording

    def _choose(self, text: str) -> tuple[str, str]:
        if not text:
            return "", text
        # A fresh generator, so that a text gets one wording however often it comes up in the episode.
        self.rng = self.generator()
        style, found = self.pick(list(self._choices(text).items()))
        return style, self.pick(found)

    def _choices(self, text: str) -> dict[str, list[str]]:
        styles = ["file"] if self._file else self.variants[1:5] if self.variant == "mixed" else [self.variant]
        found = {style: [it for it in self._wordings(style, text) if it != text] for style in styles}
        if not any(found.values()):
            raise self.unsupported(f"{self._file or 'it'} has no other wording of {text!r}")
        return {style: sentences for style, sentences in found.items() if sentences}

    def _wordings(self, style: str, text: str) -> list[str]:
        task, split = self.known_task, self._split
        if style == "file":
            keys = [text, task.id, task.short_id] if task and text == task.instruction else [text]
            return [wording for key in keys for wording in self._table.get(key_of(key), [])]
        if style in ("s1", "s2", "s3"):
            in_its_scene = task is None or task.id.startswith("libero_goal/")
            return (
                [paraphrases.PAPER_WORDINGS[text][style]] if text in paraphrases.PAPER_WORDINGS and in_its_scene else []
            )
        if style not in ("reference", "generic"):
            return getattr(paraphrases, style)(text, split)
        if task is None:
            return []
        things = {**task.things, **(self._arrangement.things if self._arrangement else {})}
        found = paraphrases.by_shape(text, split, things)
        if style == "reference":
            found += [] if self._recoloured else paraphrases.by_colour(text, split, things)
            found += paraphrases.by_neighbour(text, split, self._arrangement) if self._arrangement else []
        return found


class ReplaceInstruction(LanguageShift):
    """A control: no instruction, or another task's. A policy that still succeeds does not read its prompt."""

    name = "instruction"
    variants = ("empty", "swapped")
    traits = ShiftTraits(order=120, control_for="its prompt")

    def __init__(
        self,
        env: gym.Env,
        variant: str = "empty",
        others: Sequence[str] = (),
        instruction: str | None = None,
        instruction_key: str = "instruction",
    ) -> None:
        super().__init__(env, instruction, instruction_key, variant=variant, others=list(others))
        task = self.known_task
        # "Open the drawer and put the bowl in it" would still ask for an open drawer.
        self._others = list(others) or [
            it for it in (task.other_instructions if task else ()) if task and task.instruction not in it
        ]
        if self.variant == "swapped" and not self._others:
            raise self.unsupported("no other instruction is known for its scene; pass some as `others`")

    def begin(self, obs: Any, info: Info) -> None:
        self.drawn = {"instruction": self.pick(self._others) if self.variant == "swapped" else ""}

    def rewrite(self, text: str) -> str:
        return self.drawn["instruction"]
