"""Demonstrations for OpenVLA's RLDS builder, which takes each episode's instruction from its file's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from vlashift.core.errors import UsageError
from vlashift.experiments.datasets import files

MARKER = "SCENE"
"""The builder drops every word of a name up to the last that holds this."""
MAX_NAME_BYTES = 255


def instruction_in(name: str) -> str:
    """Return the instruction that the builder reads from a file's name.

    >>> instruction_in("KITCHEN_SCENE3_turn_on_the_stove_demo.hdf5")
    'turn on the stove'
    """
    words = name.removesuffix(files.SUFFIX).split("_")
    last_marker = max((index for index, word in enumerate(words) if MARKER in word), default=-1)
    return " ".join(words[last_marker + 1 :])


def is_named_rightly(path: Path) -> bool:
    """Say whether the builder would give every episode of one of our files its true instruction."""
    return all(instructions == [instruction_in(path.name)] for instructions in files.instructions_in(path))


def file_name(number: int, instruction: str) -> str:
    """Return a name that the builder reads as this instruction. The number keeps like instructions apart."""
    name = "_".join([f"{MARKER}{number}", *instruction.split(" ")]) + files.SUFFIX
    if "/" in name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES or instruction_in(name) != instruction:
        raise UsageError(
            f"OpenVLA's builder reads the instruction from a file's name, which cannot hold {instruction!r}; "
            f"leave out '/', '_' and '{MARKER}', and keep it under 230 bytes, or use --format lerobot"
        )
    return name


def export(sources: Iterable[Path], root: Path) -> int:
    """Write a file for each task and instruction to a new folder, and return how many episodes they hold."""
    count = 0
    number = 0
    for source in sources:
        task = files.read(source)[0].task
        indices = defaultdict(set)
        for index, instructions in enumerate(files.instructions_in(source)):
            for instruction in instructions:
                indices[instruction].add(index)
        for instruction, chosen in indices.items():
            number += 1
            episodes = files.read_episodes(source, chosen)
            parts = (part for episode in episodes for part in _stretches(episode, instruction))
            count += files.write(root / file_name(number, instruction), task, parts, files.settings_of(source))
    return count


def _stretches(episode: files.Episode, instruction: str) -> Iterator[files.Episode]:
    """Cut out each run of steps that has this instruction, with the actions that the expert wanted."""
    demonstration, observations = episode
    for text, run in groupby(range(len(observations)), key=lambda step: observations[step]["instruction"]):
        if text == instruction:
            steps = list(run)
            actions = demonstration.expert_actions[steps]
            part = replace(demonstration, states=demonstration.states[steps], actions=actions, expert_actions=actions)
            yield part, [observations[step] for step in steps]
