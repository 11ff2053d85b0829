"""Demonstrations for OpenVLA's RLDS builder, which takes each episode's instruction from its file's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from vlashift.core.errors import UsageError
from vlashift.experiments.datasets import files
from vlashift.experiments.datasets.writing import write_episodes

MARKER = "SCENE"
"""The builder drops every word of a name up to the last one that holds this."""
MAX_NAME_BYTES = 255
"""Common file systems allow no longer name."""


def has_required_cameras(cameras: Iterable[str]) -> bool:
    """Say whether these cameras include the two that the builder reads."""
    return {"front", "wrist"} <= set(cameras)


def instruction_from_name(name: str) -> str:
    """Return the instruction that the builder reads from a file's name.

    Example:
        >>> instruction_from_name("KITCHEN_SCENE3_turn_on_the_stove_demo.hdf5")
        'turn on the stove'
    """
    words = name.removesuffix(files.SUFFIX).split("_")
    last_marker = max((index for index, word in enumerate(words) if MARKER in word), default=-1)
    return " ".join(words[last_marker + 1 :])


def name_matches_instructions(path: Path) -> bool:
    """Say whether the builder would give every episode its true instruction, in a file that vlashift wrote."""
    expected = [instruction_from_name(path.name)]
    return all(instructions == expected for instructions in files.read_instructions(path))


def file_name(number: int, instruction: str) -> str:
    """Return a file name from which the builder reads an instruction.

    Args:
        number: A number that keeps apart the files of equal or similar instructions.
        instruction: The instruction.

    Raises:
        UsageError: If no file name can hold the instruction.
    """
    name = f"{MARKER}{number}_{instruction.replace(' ', '_')}{files.SUFFIX}"
    is_legal = "/" not in name and "\0" not in name and len(name.encode()) <= MAX_NAME_BYTES
    if not is_legal or instruction_from_name(name) != instruction:
        raise UsageError(
            f"OpenVLA's builder reads the instruction from a file's name, which cannot hold {instruction!r}; "
            f"leave out '/', '_' and '{MARKER}', and keep it under 230 bytes, or use --format lerobot"
        )
    return name


def export(sources: Iterable[Path], root: Path) -> int:
    """Write a file for each task and instruction. An episode is cut wherever its instruction changes.

    Args:
        sources: HDF5 files that vlashift wrote.
        root: The new folder to write to.

    Returns:
        The number of episodes that the new files hold.
    """
    episode_count = 0
    file_count = 0
    for source in sources:
        task = files.read(source)[0].task
        settings = files.read_settings(source)
        for instruction, indices in _episodes_by_instruction(source).items():
            file_count += 1
            path = root / file_name(file_count, instruction)
            episodes = files.read_episodes(source, indices)
            segments = (segment for episode in episodes for segment in _cut_segments(episode, instruction))
            episode_count += write_episodes(path, task, segments, settings)
    return episode_count


def _episodes_by_instruction(path: Path) -> dict[str, set[int]]:
    """Return each instruction in a file, with the indices of the episodes that have it at some step."""
    indices = defaultdict(set)
    for index, instructions in enumerate(files.read_instructions(path)):
        for instruction in instructions:
            indices[instruction].add(index)
    return indices


def _cut_segments(episode: files.Episode, instruction: str) -> Iterator[files.Episode]:
    """Cut out each run of steps that has this instruction, with the actions that the expert chose."""
    demonstration, observations = episode
    runs = groupby(range(len(observations)), key=lambda step: observations[step]["instruction"])
    for run_instruction, run in runs:
        if run_instruction != instruction:
            continue
        steps = list(run)
        actions = demonstration.expert_actions[steps]
        segment = replace(demonstration, states=demonstration.states[steps], actions=actions, expert_actions=actions)
        yield segment, [observations[step] for step in steps]
