"""Recording: new demonstrations from the expert, or stored ones rendered again under other shifts."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from loky import ProcessPoolExecutor

from vlashift import registry, wrappers
from vlashift.agents.expert import Expert
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.policy import PUBLISHED_TEXTURES, TEXTURES
from vlashift.experiments.datasets import files, openvla_export, viewing
from vlashift.experiments.datasets.expert_episodes import collect_demonstrations
from vlashift.experiments.datasets.exporting import EXPORTERS, record_and_export
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.datasets.options import HDF5, RecordingOptions
from vlashift.experiments.datasets.writing import write_episodes
from vlashift.experiments.progress import show_progress
from vlashift.registry import ConditionLike

Source = Callable[[], Iterable[Demonstration]]
"""A function that gives one task's demonstrations. It is called in a worker process."""


@dataclass(frozen=True)
class _Plan:
    """What is to be written.

    Attributes:
        sources: The source of each task's demonstrations.
        conditions: Each demonstration is rendered once under each of these, on top of its own shifts.
        settings: What the files store about their making. A file is kept only if its own settings are the same.
    """

    sources: dict[str, Source]
    conditions: list[Condition]
    settings: dict[str, Any]


class Recorder(RecordingOptions):
    """Writes a file of demonstrations for each task, and then any export. It takes `RecordingOptions`' arguments.

    Finished files are kept, so making the same call again resumes it.
    """

    def record(
        self, tasks: list[str], shifts: Sequence[ConditionLike], episodes: int, seed: int, noise: float
    ) -> Iterator[str]:
        """Record new demonstrations by the expert.

        Args:
            tasks: The ids of the tasks.
            shifts: The conditions to play under. None may have a false premise.
            episodes: The number of successful episodes for each task and condition.
            seed: The seed from which every episode follows.
            noise: The size of the pushes that the expert recovers from, from 0 to 1.

        Returns:
            Lines that say what was written or kept. Nothing is written until they are iterated over.
        """
        conditions = [registry.parse_condition(condition) for condition in shifts]
        self._check_recordable(tasks, conditions)
        sources: dict[str, Source] = {
            task: partial(collect_demonstrations, task, conditions, episodes, seed, noise, self.assets)
            for task in tasks
        }
        settings = {"shifts": list(map(str, conditions)), "episodes": episodes, "seed": seed, "noise": noise}
        # Each new demonstration has its own condition, so rendering adds no further shift.
        return self._store(_Plan(sources, [Condition()], settings))

    def rerender(self, paths: Iterable[Path], shifts: Sequence[ConditionLike]) -> Iterator[str]:
        """Render stored demonstrations again, once under each condition.

        Args:
            paths: Demonstration files, vlashift's or LIBERO's, or folders that hold them.
            shifts: The conditions, which must leave the stored actions true.

        Returns:
            Lines that say what was written or kept. Nothing is written until they are iterated over.
        """
        conditions = [viewing.parse_redrawing_condition(condition) for condition in shifts]
        source_files = files.find_files(paths)
        by_task: dict[str, list[Demonstration]] = {}
        for path in source_files:
            for demonstration in files.read(path):
                by_task.setdefault(demonstration.task, []).append(demonstration)
        if not by_task:
            raise UsageError(f"{source_files[0]} holds no demonstration")
        sources: dict[str, Source] = {task: demonstrations.copy for task, demonstrations in by_task.items()}
        settings = {"shifts": list(map(str, conditions)), "from": [path.name for path in source_files]}
        return self._store(_Plan(sources, conditions, settings))

    def _check_recordable(self, tasks: list[str], conditions: list[Condition]) -> None:
        """Fail before any worker starts, if the expert, a shift or the grounder does not suit one of the tasks."""
        if any(condition.has_false_premise for condition in conditions):
            raise UsageError("record true premises first, and then add false ones with --from")
        for task in tasks:
            with closing(self._make_env(task)) as base:
                Expert().check_task(base.task)
                for condition in conditions:
                    self._add_abstraction(registry.apply_shifts(base, condition, split="train"))

    def _store(self, plan: _Plan) -> Iterator[str]:
        """Resolve the options, and carry out a plan in the chosen format."""
        format_name = check_choice("format", self.format, [HDF5, *EXPORTERS])
        textures = self._resolve_textures(plan.sources)
        recorder = replace(self, textures=textures)
        rendering = {
            "cameras": list(self.cameras),
            "image_size": self.image_size,
            "renderer": self.renderer,
            "abstract": self.abstract,
            "textures": textures,
        }
        plan = replace(plan, settings=plan.settings | rendering)
        if format_name != HDF5:
            write_hdf5 = partial(recorder._write_silently, plan)
            yield record_and_export(self.out, format_name, list(plan.sources), plan.settings, write_hdf5)
            return
        yield from recorder._write_files(plan)
        if self._would_mislead_openvla(plan.sources):
            yield "OpenVLA's RLDS builder would lose these instructions; for that, record with --format openvla."

    def _resolve_textures(self, tasks: Iterable[str]) -> str:
        """Return the textures that were asked for, or else those of the files that are being resumed."""
        paths = [self._path(task) for task in tasks]
        resumed = [files.read_settings(path)["textures"] for path in paths if path.exists()]
        default = resumed[0] if resumed else PUBLISHED_TEXTURES
        return check_choice("textures", self.textures or default, TEXTURES)

    def _would_mislead_openvla(self, tasks: Iterable[str]) -> bool:
        """Say whether OpenVLA's builder would accept the written files, but read wrong instructions from them."""
        if not openvla_export.has_required_cameras(self.cameras):
            return False
        return not all(openvla_export.name_matches_instructions(self._path(task)) for task in tasks)

    def _write_silently(self, plan: _Plan, folder: Path) -> list[Path]:
        """Write a plan's files to another folder than `out`, and return their paths."""
        recorder = replace(self, out=folder)
        list(recorder._write_files(plan))
        return [recorder._path(task) for task in plan.sources]

    def _write_files(self, plan: _Plan) -> Iterator[str]:
        """Write the missing files in worker processes, and yield a line for each file that is kept or written."""
        self.out.mkdir(parents=True, exist_ok=True)
        missing = {}
        for task, source in plan.sources.items():
            path = self._path(task)
            if not path.exists():
                missing[task] = source
            elif files.read_settings(path) == plan.settings:
                yield f"Kept {path}"
            else:
                raise UsageError(f"{path} holds other demonstrations; choose another --out")
        # loky takes a built scene for a leak, and warns as it restarts the worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning), ProcessPoolExecutor(self.workers) as pool:
            futures = [
                pool.submit(self._write_file, task, source, plan.conditions, plan.settings)
                for task, source in missing.items()
            ]
            try:
                lines = list(show_progress((future.result() for future in futures), "tasks", len(futures)))
            finally:
                pool.shutdown(kill_workers=True)
        yield from lines

    def _write_file(self, task: str, source: Source, conditions: list[Condition], settings: dict[str, Any]) -> str:
        """Render and write one task's demonstrations, in a worker process."""
        demonstrations = list(source())
        with closing(self._make_env(task)) as base:
            episodes = (
                self._render_episode(base, demonstration, condition)
                for demonstration in demonstrations
                for condition in conditions
            )
            count = write_episodes(self._path(task), task, episodes, settings)
        return f"Wrote {count} demonstrations to {self._path(task)}"

    def _render_episode(self, base: Any, demonstration: Demonstration, condition: Condition) -> files.Episode:
        """Render a demonstration under a further condition, which the result adds to its own."""
        env = self._add_abstraction(viewing.rebuild_env(base, demonstration, condition))
        shifted = replace(demonstration, condition=demonstration.condition + condition)
        return shifted, list(viewing.replay_observations(env, demonstration))

    def _make_env(self, task: str) -> Any:
        """Build a task's environment with this recording's cameras and renderer, and no shift."""
        return registry.make(
            task,
            assets=self.assets,
            textures=self.textures or PUBLISHED_TEXTURES,
            cameras=self.cameras,
            image_size=self.image_size,
            renderer=self.renderer,
        )

    def _add_abstraction(self, env: Any) -> Any:
        """Wrap an environment so that it shows abstract states, if those were asked for."""
        return wrappers.AbstractState(env, self.abstract) if self.abstract else env

    def _path(self, task: str) -> Path:
        """Return the path of a task's HDF5 file."""
        return self.out / f"{task}{files.SUFFIX}"
