"""Shifts of the instruction alone. They wrap any environment, given its instruction or the key that holds it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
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
from vlashift.wrappers.wording.paraphrase_file import PARAPHRASE_FILE_SUFFIXES
from vlashift.wrappers.wording.styles import PAPER_STYLES, SCENE_STYLES, TEXT_STYLES, Paraphraser
from vlashift.wrappers.wording.synonyms import parse_clauses

FALSE_PREMISE = "false-premise"
"""The name of the shift whose false instructions a paraphrase has to keep false."""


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
        self._invalid_reason = ""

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

    def info(self, info: Info) -> Info:
        """Report what the shift drew, and why the episode is invalid if it could not be reworded.

        Args:
            info: The inner environment's info.

        Returns:
            A copy with those entries.
        """
        if self._invalid_reason and not info.get("invalid"):
            info = info | {"invalid": self._invalid_reason}
        return super().info(info)

    def _give_up(self, reason: str) -> None:
        """Make this episode invalid, or raise where the environment has no such outcome."""
        if self.known_task is None:
            raise self.unsupported(reason)
        self._invalid_reason = f"{self.name}: {reason}"


class Paraphrase(LanguageShift):
    """Give the same task in other words: one style or a mix, AbsVLA's own S1 to S3, or those in a file.

    An instruction keeps one wording for a whole episode. The info holds the "style" and the "original". A
    task that is given in free text is reworded from its goals. Under a false premise, the paraphrase is false too.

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
    shared_attributes = ("_paraphraser",)
    traits = ShiftTraits(order=110, file_suffixes=PARAPHRASE_FILE_SUFFIXES, category="Language")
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
        split = check_choice("split", split, paraphrases.SPLITS)
        self._paraphraser = Paraphraser(self.variant, split, file, self.known_task)
        self._source = file or self.variant
        self._arrangement: Arrangement | None = None
        self._is_recoloured = False
        self._has_false_premise = False
        self._episode_wordings: dict[str, tuple[str, str]] = {}
        if self.variant in SCENE_STYLES:
            self.require_task()
        if planned := self.planned_instruction:
            self._paraphraser.warn_of_unmatched(planned)
            if not self._paraphraser.wordings_by_style(planned):
                raise self.unsupported(self._paraphraser.explain_lack(planned))

    def begin(self, obs: Any, info: Info) -> None:
        """Note where the objects stand and whether they keep their colours, so that references to them are true."""
        self._arrangement = Arrangement.of(self.get_wrapper_attr("scene")) if self.known_task else None
        self._is_recoloured = Recolor.name in info.get("shifts", {})
        self._has_false_premise = FALSE_PREMISE in info.get("shifts", {})
        self._episode_wordings = {}
        self._invalid_reason = ""
        if self._has_false_premise:
            # An episode must be known to be invalid from its start, and its true instruction may come later.
            self._wording_of(self.env.get_wrapper_attr("true_instruction"))

    def rewrite(self, text: str) -> str:
        """Return this episode's paraphrase of the instruction."""
        style, wording = self._wording_of(text)
        self.drawn = {"style": style, "original": text}
        return wording

    def original_of(self, wording: str) -> str:
        """Undo this episode's paraphrase. This is privileged.

        Args:
            wording: An instruction that the policy sees.

        Returns:
            The instruction that it paraphrases, or `wording` itself if it is no paraphrase of this episode's.
        """
        return next((text for text, (_, drawn) in self._episode_wordings.items() if drawn == wording), wording)

    def _wording_of(self, text: str) -> tuple[str, str]:
        """Return the style and the wording that a text has in this episode."""
        if text not in self._episode_wordings:
            self._episode_wordings[text] = self._draw_wording(text) if text else ("", text)
        return self._episode_wordings[text]

    def _draw_wording(self, text: str) -> tuple[str, str]:
        """Draw a style, and a wording in that style."""
        by_style = self._paraphraser.wordings_by_style(text, self._arrangement, self._is_recoloured)
        is_false = self._has_false_premise and text != self.env.get_wrapper_attr("true_instruction")
        if is_false and not (by_style and parse_clauses(text)):
            return self._falsified_wording(text)
        if not by_style:
            self._give_up(self._paraphraser.explain_lack(text))
            return "", text
        # With a fresh generator, a text's wording does not depend on the texts that came before it.
        self.rng = self.generator()
        style, wordings = self.pick(list(by_style.items()))
        return style, self.pick(wordings)

    def _falsified_wording(self, false_text: str) -> tuple[str, str]:
        """Put a false premise that has no wordings of its own into the wording of the true instruction."""
        style, wording = self._wording_of(self.env.get_wrapper_attr("true_instruction"))
        if false_wording := self.env.get_wrapper_attr("falsify")(wording):
            return style, false_wording
        warnings.warn(
            f"some wordings of {self.name}:{self._source} have no known name for the object, so their "
            'false premises keep the original words, and their "style" is empty',
            stacklevel=1,
        )
        return "", false_text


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
        if isinstance(others, str):
            raise UsageError(f"others must be a list of instructions, such as [{others!r}]")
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
