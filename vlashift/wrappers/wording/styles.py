"""Lists the paraphrases of an instruction that one variant of the paraphrase shift draws from."""

from difflib import get_close_matches

from vlashift.core.spaces import MAX_INSTRUCTION_LENGTH
from vlashift.core.task import Task
from vlashift.language.references import Arrangement
from vlashift.wrappers.wording import paraphrases
from vlashift.wrappers.wording.originals import warn_of_unmatched
from vlashift.wrappers.wording.paraphrase_file import lookup_key, read_paraphrases
from vlashift.wrappers.wording.subjects import plain_instruction
from vlashift.wrappers.wording.synonyms import parse_clauses

TEXT_STYLES = ("lexical", "structural", "indirect")
"""The styles of paraphrase that need only the text."""
SCENE_STYLES = ("reference", "generic")
"""The styles that describe an object, and so need a scene."""
PAPER_STYLES = ("s1", "s2", "s3")
"""The styles that are AbsVLA's own wordings."""
MIXED_STYLES = ("lexical", "structural", "indirect", "reference")
"""The styles that the variant "mixed" draws from."""


class Paraphraser:
    """The source of one variant's wordings. It holds nothing of an episode.

    Args:
        variant: A style, or "mixed".
        split: "train" or "eval".
        file: A file of paraphrases, which takes the place of the variant, or None.
        task: The task, or None where there is no scene.
    """

    def __init__(self, variant: str, split: str, file: str | None, task: Task | None) -> None:
        self._styles = MIXED_STYLES if variant == "mixed" else (variant,)
        self._split = split
        self._task = task
        self._file = file
        self._table: dict[str, list[str]] = {}
        if file:
            self._styles = ("file",)
            self._table = read_paraphrases(file)

    def wordings_by_style(
        self, text: str, arrangement: Arrangement | None = None, is_recoloured: bool = False
    ) -> dict[str, list[str]]:
        """Return the other wordings of a text, in each style that has any.

        Args:
            text: The instruction.
            arrangement: Where this episode's objects stand, if that is known.
            is_recoloured: Whether they have lost their usual colours.
        """
        by_style = {}
        for style in self._styles:
            wordings = self._wordings(style, text, arrangement, is_recoloured)
            if wordings := [other for other in wordings if other != text and len(other) <= MAX_INSTRUCTION_LENGTH]:
                by_style[style] = wordings
        return by_style

    def warn_of_unmatched(self, text: str) -> None:
        """Name the file's originals that match neither this instruction nor any task."""
        if self._file:
            others = self._task.other_instructions if self._task else ()
            warn_of_unmatched(self._file, self._table, [*self._file_keys(text), *others])

    def explain_lack(self, text: str) -> str:
        """Say that a text has no paraphrase, and name the file's original that comes nearest to it."""
        reason = f"{self._file or 'it'} has no other wording of {text!r}"
        if nearest := get_close_matches(lookup_key(text), self._table.keys() - {lookup_key(text)}, n=1):
            reason += f"; its nearest original is {nearest[0]!r}"
        return reason

    def _wordings(self, style: str, text: str, arrangement: Arrangement | None, is_recoloured: bool) -> list[str]:
        """Return every wording of an instruction in one style."""
        task = self._task
        if style == "file":
            keys = dict.fromkeys(map(lookup_key, self._file_keys(text)))
            return [wording for key in keys for wording in self._table.get(key, [])]
        if style in PAPER_STYLES:
            return self._paper_wordings(style, text)
        if task and text == task.instruction and not parse_clauses(text):
            text = plain_instruction(task) or text
        objects = {**(task.things if task else {}), **(arrangement.things if arrangement else {})}
        if style == "lexical":
            return paraphrases.lexical(text, self._split, objects)
        if style == "structural":
            return paraphrases.structural(text, self._split)
        if style == "indirect":
            return paraphrases.indirect(text, self._split)

        wordings = paraphrases.by_shape(text, self._split, objects)
        if style == "reference" and not is_recoloured:
            wordings += paraphrases.by_colour(text, self._split, objects)
        if style == "reference" and arrangement:
            wordings += paraphrases.by_neighbour(text, self._split, arrangement)
        return wordings

    def _file_keys(self, text: str) -> list[str]:
        """Return what a file may call a text: itself, and the task's names if the text is the task's own."""
        task = self._task
        return [text, task.id, task.short_id or task.id] if task and text == task.instruction else [text]

    def _paper_wordings(self, style: str, text: str) -> list[str]:
        """Return AbsVLA's own wording of an instruction, or none outside the paper's scene."""
        is_papers_scene = self._task is None or self._task.id.startswith("libero_goal/")
        if is_papers_scene and text in paraphrases.PAPER_WORDINGS:
            return [paraphrases.PAPER_WORDINGS[text][style]]
        return []
