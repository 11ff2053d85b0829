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
from vlashift.wrappers.appearance import Recolor
from vlashift.wrappers.layout import SpreadObjects
from vlashift.wrappers.shift import Info, Shift
from vlashift.wrappers.wording import paraphrases
from vlashift.wrappers.wording.paraphrase_file import PARAPHRASE_FILE_SUFFIXES, lookup_key, read_paraphrases

TEXT_STYLES = {"lexical": paraphrases.lexical, "structural": paraphrases.structural, "indirect": paraphrases.indirect}
"""The styles of paraphrase that need only the text, each with the function that lists its wordings."""
SCENE_STYLES = ("reference", "generic")
"""The styles that describe an object, and so need a scene."""
PAPER_STYLES = ("s1", "s2", "s3")
"""The styles that are AbsVLA's own wordings."""
MIXED_STYLES = ("lexical", "structural", "indirect", "reference")
"""The styles that the variant "mixed" draws from."""


class LanguageShift(Shift):
    """The base class of shifts that rewrite the instruction, in any environment. A subclass overrides `rewrite`.

    Args:
        env: The environment to wrap.
        instruction: The instruction of an environment that observes none, or None. It is added to the observation,
            and an observation that is not a dict moves to the key "observation".
        instruction_key: The observation's key for the instruction.
        **arguments: The subclass's own arguments, as for `Shift`.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import LanguageShift
        >>> class Shout(LanguageShift):
        ...     name = "shout"
        ...
        ...     def __init__(self, env, instruction=None, instruction_key="instruction"):
        ...         super().__init__(env, instruction, instruction_key)
        ...
        ...     def rewrite(self, text):
        ...         return text.upper()
        >>> obs, info = Shout(gym.make("CartPole-v1"), instruction="lift the pole").reset(seed=0)
        >>> obs["instruction"], obs["observation"].shape
        ('LIFT THE POLE', (4,))
    """

    def __init__(self, env: gym.Env, instruction: str | None, instruction_key: str, **arguments: Any) -> None:
        super().__init__(env, instruction=instruction, instruction_key=instruction_key, **arguments)
        space = env.observation_space
        self._given_instruction = instruction
        self._instruction_key = instruction_key
        self._observes_dict = isinstance(space, spaces.Dict)
        subspaces = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
        if instruction is None and not isinstance(subspaces.get(instruction_key), spaces.Text):
            raise UsageError(
                f"{self.name} finds no text under {instruction_key!r} among {list(subspaces)}; "
                "pass instruction_key or instruction"
            )
        self.observation_space = spaces.Dict(subspaces | {instruction_key: Instruction()})

    @property
    def planned_instruction(self) -> str | None:
        """What the inner environment will ask for, or None if that is not known before a reset."""
        if self._given_instruction:
            return self._given_instruction
        return self.env.get_wrapper_attr("instruction") if self.known_task else None

    def text_of(self, obs: Any) -> str:
        """Find the instruction as it is before this shift.

        Args:
            obs: The inner environment's observation.

        Returns:
            The instruction that the constructor was given, or else the observed one.
        """
        return obs[self._instruction_key] if self._given_instruction is None else self._given_instruction

    def observation(self, obs: Any) -> Any:
        """Apply `rewrite` to one observation.

        Args:
            obs: The inner environment's observation.

        Returns:
            A new dict that holds the rewritten instruction.
        """
        entries = obs if self._observes_dict else {"observation": obs}
        return entries | {self._instruction_key: self.rewrite(self.text_of(obs))}

    def rewrite(self, text: str) -> str:
        """Rewrite the instruction. This hook runs at every step, so draw what lasts for an episode in `begin`.

        Args:
            text: The instruction as it is before this shift.

        Returns:
            The instruction that the policy sees, of up to 1,024 characters.
        """
        raise NotImplementedError


class Paraphrase(LanguageShift):
    """Give the same task in other words: one style or a mix, AbsVLA's own S1 to S3, or those in a file.

    An instruction keeps one wording for a whole episode. The info holds the "style" and the "original".

    Args:
        env: The environment to wrap.
        variant: The style. "lexical" uses synonyms, "structural" another sentence form, and "indirect" a wish
            for the result. "reference" and "generic" describe an object, and need a `Scene`. "mixed" draws one of
            the first four. "s1", "s2" and "s3" are AbsVLA's wordings of its two tasks.
        split: "eval", or "train" for wordings that the evaluation never uses.
        file: A CSV, TSV or JSON file of paraphrases, which takes the place of the variant.
        instruction: The instruction of an environment that observes none.
        instruction_key: The observation's key for the instruction.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import Paraphrase
        >>> env = Paraphrase(gym.make("CartPole-v1"), "indirect", instruction="put the bowl on the plate")
        >>> obs, info = env.reset(seed=0)
        >>> obs["instruction"]
        'I was hoping to see the bowl placed on the plate'
    """

    name = "paraphrase"
    variants = ("mixed", *TEXT_STYLES, *SCENE_STYLES, *PAPER_STYLES)
    traits = ShiftTraits(order=110, file_suffixes=PARAPHRASE_FILE_SUFFIXES)
    _paper_traits = replace(
        traits,
        clashes={SpreadObjects.name: "the paper's wordings are true of the stock layout only"},
        has_fixed_wordings=True,
    )
    variant_traits = {
        "s1": _paper_traits,
        "s2": replace(
            _paper_traits, clashes={Recolor.name: "the bowl would no longer be gray", **_paper_traits.clashes}
        ),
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
        self._split = check_choice("split", split, paraphrases.SPLITS)
        self._file = file
        self._file_paraphrases = read_paraphrases(file) if file else {}
        self._arrangement: Arrangement | None = None
        self._is_recoloured = False
        if self.variant in SCENE_STYLES:
            self.require_task()
        if planned := self.planned_instruction:
            # This raises at construction for an instruction that has no other wording.
            self._wordings_by_style(planned)

    def begin(self, obs: Any, info: Info) -> None:
        """Note where the objects stand and whether they keep their colours, so that references to them are true."""
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        self._is_recoloured = Recolor.name in info.get("shifts", {})
        self._episode_wording = lru_cache(self._draw_wording)

    def rewrite(self, text: str) -> str:
        """Return this episode's paraphrase of the instruction."""
        style, wording = self._episode_wording(text)
        self.drawn = {"style": style, "original": text}
        return wording

    def _draw_wording(self, text: str) -> tuple[str, str]:
        """Draw a style, and a wording in that style."""
        if not text:
            return "", text
        # With a fresh generator, a text gets one wording however often it comes up in the episode.
        self.rng = self.generator()
        style, wordings = self.pick(list(self._wordings_by_style(text).items()))
        return style, self.pick(wordings)

    def _styles(self) -> Sequence[str]:
        """Return the styles of wording that this variant draws from."""
        if self._file:
            return ["file"]
        return MIXED_STYLES if self.variant == "mixed" else [self.variant]

    def _wordings_by_style(self, text: str) -> dict[str, list[str]]:
        """Return the other wordings of a text in each style that has any, or raise if none has."""
        by_style = {}
        for style in self._styles():
            if wordings := [wording for wording in self._wordings(style, text) if wording != text]:
                by_style[style] = wordings
        if not by_style:
            raise self.unsupported(f"{self._file or 'it'} has no other wording of {text!r}")
        return by_style

    def _wordings(self, style: str, text: str) -> list[str]:
        """Return every wording of an instruction in one style."""
        if style == "file":
            return self._file_wordings(text)
        if style in PAPER_STYLES:
            return self._paper_wordings(style, text)
        if style in SCENE_STYLES:
            return self._scene_wordings(style, text)
        return TEXT_STYLES[style](text, self._split)

    def _file_wordings(self, text: str) -> list[str]:
        """Return the file's rows for a text, and those for the task's id if the text is the task's own."""
        task = self.known_task
        keys = [text, task.id, task.short_id] if task and text == task.instruction else [text]
        return [wording for key in keys for wording in self._file_paraphrases.get(lookup_key(key), [])]

    def _paper_wordings(self, style: str, text: str) -> list[str]:
        """Return AbsVLA's own wording of an instruction, or none outside the paper's scene."""
        task = self.known_task
        is_papers_scene = task is None or task.id.startswith("libero_goal/")
        if is_papers_scene and text in paraphrases.PAPER_WORDINGS:
            return [paraphrases.PAPER_WORDINGS[text][style]]
        return []

    def _scene_wordings(self, style: str, text: str) -> list[str]:
        """Return the wordings that name an object by its shape, and for "reference" also by colour or neighbour."""
        task = self.known_task
        if task is None:
            return []
        objects = dict(task.things)
        if self._arrangement:
            objects.update(self._arrangement.things)
        wordings = paraphrases.by_shape(text, self._split, objects)
        if style == "reference" and not self._is_recoloured:
            wordings += paraphrases.by_colour(text, self._split, objects)
        if style == "reference" and self._arrangement:
            wordings += paraphrases.by_neighbour(text, self._split, self._arrangement)
        return wordings


class ReplaceInstruction(LanguageShift):
    """A control: give no instruction, or another task's. A policy that still succeeds does not read its prompt.

    Args:
        env: The environment to wrap.
        variant: "empty" for no instruction, or "swapped" for another task's.
        others: The instructions that "swapped" draws from. The default is the task's `other_instructions`.
        instruction: The instruction of an environment that observes none.
        instruction_key: The observation's key for the instruction.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import ReplaceInstruction
        >>> env = gym.make("CartPole-v1")
        >>> env = ReplaceInstruction(env, "swapped", others=["open the door"], instruction="lift the pole")
        >>> obs, info = env.reset(seed=0)
        >>> obs["instruction"]
        'open the door'
    """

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
        self._others = list(others)
        task = self.known_task
        if task and not self._others:
            # "Open the drawer and put the bowl in it" would still ask for an open drawer.
            self._others = [other for other in task.other_instructions if task.instruction not in other]
        if self.variant == "swapped" and not self._others:
            raise self.unsupported("no other instruction is known for its scene; pass some as `others`")

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's replacement."""
        self.drawn = {"instruction": self.pick(self._others) if self.variant == "swapped" else ""}

    def rewrite(self, text: str) -> str:
        """Return this episode's replacement, whatever the instruction."""
        return self.drawn["instruction"]
