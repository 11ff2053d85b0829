"""Rebuilds the scenes of the demonstrations that a recipe names."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from vlashift import registry
from vlashift.core.errors import UsageError
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.progress import show_progress
from vlashift.experiments.training.recipe import Recipe


class StagedDemonstration(NamedTuple):
    """A demonstration that is ready to be rendered.

    Attributes:
        env: Its own scene under one of the recipe's shifts, at its first state.
        demonstration: The stored episode.
        steps: The steps to render, at the recipe's stride from a random start.
        rng: A generator for this demonstration alone.
    """

    env: Any
    demonstration: Demonstration
    steps: range
    rng: np.random.Generator


def read_demonstrations(recipe: Recipe) -> list[Demonstration]:
    """Read every demonstration in the recipe's files."""
    return files.read_all(files.find_files(recipe.data))


def stage_demonstrations(recipe: Recipe, assets: str | None, **env_options: Any) -> Iterator[StagedDemonstration]:
    """Yield each valid demonstration with its environment, which can be used until the next one is taken.

    Args:
        recipe: The settings that name the files, and the shifts that the demonstrations take in turn.
        assets: The folder of LIBERO's assets, or None for the default.
        **env_options: Further arguments of `registry.make`.
    """
    # Each change of task or of arm means another MuJoCo model to build, so like ones are kept together.
    ordered = sorted(
        read_demonstrations(recipe), key=lambda demonstration: (demonstration.task, str(demonstration.condition))
    )
    indices = show_progress(range(len(ordered)), "demonstrations", len(ordered))
    invalid = []
    for task, task_indices in groupby(indices, key=lambda index: ordered[index].task):
        base_env = registry.make(task, assets=assets, renderer="fast", textures=recipe.textures, **env_options)
        with closing(base_env):
            for index in task_indices:
                demonstration = ordered[index]
                rng = np.random.default_rng([recipe.seed, index])
                length = len(demonstration.states)
                first_step = rng.integers(min(recipe.stride, length))
                env = viewing.rebuild_env(base_env, demonstration, recipe.shifts[index % len(recipe.shifts)])
                if reason := viewing.start_replay(env, demonstration):
                    invalid.append(reason)
                else:
                    yield StagedDemonstration(env, demonstration, range(first_step, length, recipe.stride), rng)
    if len(invalid) == len(ordered):
        raise UsageError(f"no demonstration is valid under these shifts: {invalid[0]}")
    if invalid:
        warnings.warn(f"of {len(ordered)} demonstrations, {viewing.describe_left_out(invalid)}", stacklevel=2)
