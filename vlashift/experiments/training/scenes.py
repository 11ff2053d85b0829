"""Goes through the demonstrations that a recipe names."""

from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, groupby
from typing import Any

import numpy as np

from vlashift import registry
from vlashift.experiments.datasets import files, viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.progress import show_progress
from vlashift.experiments.training.recipe import Recipe


def demonstrations(recipe: Recipe) -> list[Demonstration]:
    return [it for path in files.find_files(recipe.data) for it in files.read(path)]


def staged_demonstrations(
    recipe: Recipe, assets: str | None, **options: Any
) -> Iterator[tuple[Any, Demonstration, range, np.random.Generator]]:
    """Each one's environment, the steps to draw, and a generator of its own."""
    # Another task, or another arm, is another model to build.
    found = sorted(demonstrations(recipe), key=lambda it: (it.task, str(it.condition)))
    numbered = show_progress(enumerate(zip(found, cycle(recipe.shifts))), "demonstrations", len(found))
    for task, its in groupby(numbered, key=lambda it: it[1][0].task):
        with closing(registry.make(task, assets=assets, renderer="fast", textures=recipe.textures, **options)) as base:
            for number, (demonstration, condition) in its:
                rng, length = np.random.default_rng([recipe.seed, number]), len(demonstration.states)
                steps = range(rng.integers(min(recipe.stride, length)), length, recipe.stride)
                yield viewing.rebuild_env(base, demonstration, condition), demonstration, steps, rng
