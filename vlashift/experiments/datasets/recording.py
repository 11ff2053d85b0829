"""Recording: new demonstrations from the expert, or stored ones rendered again under other shifts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from vlashift import registry, wrappers
from vlashift.agents.expert import Expert
from vlashift.agents.names import grounder_checkpoints
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, VlashiftError, check_choice
from vlashift.core.policy import PUBLISHED_TEXTURES, TEXTURES
from vlashift.envs import catalog
from vlashift.envs.sensors import check_modalities, sensor_key
from vlashift.experiments.datasets import files, openvla_export, viewing
from vlashift.experiments.datasets.expert_episodes import collect_demonstrations
from vlashift.experiments.datasets.exporting import EXPORTERS, record_and_export
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.datasets.options import HDF5, RecordingOptions
from vlashift.experiments.datasets.provenance import DIGESTS, differences, digest_inputs, warn_if_unchecked
from vlashift.experiments.datasets.task_pool import run_tasks
from vlashift.experiments.datasets.writing import MATRIX_KEYS, SEGMENTATION_NAMES, write_episodes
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
        source_files: The files that the demonstrations are read from, if they are not new.
        own_conditions: The conditions that the demonstrations themselves are under.
    """

    sources: dict[str, Source]
    conditions: list[Condition]
    settings: dict[str, Any]
    source_files: list[Path]
    own_conditions: list[Condition]

    def settings_of(self, task: str) -> dict[str, Any]:
        """Return the settings of one task's file, which do not depend on the other task files."""
        other_tasks = self.sources.keys() - {task}
        digests = {name: digest for name, digest in self.settings[DIGESTS].items() if name not in other_tasks}
        return self.settings | {DIGESTS: digests}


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
        conditions = list(dict.fromkeys(map(registry.parse_condition, shifts)))
        self._check_recordable(tasks, conditions)
        sources: dict[str, Source] = {
            task: partial(collect_demonstrations, task, conditions, episodes, seed, noise, self.assets)
            for task in tasks
        }
        settings = {"shifts": list(map(str, conditions)), "episodes": episodes, "seed": seed, "noise": noise}
        # Each new demonstration has its own condition, so rendering adds no further shift.
        return self._store(_Plan(sources, [Condition()], settings, [], conditions))

    def rerender(self, paths: Iterable[Path], shifts: Sequence[ConditionLike]) -> Iterator[str]:
        """Render stored demonstrations again, once under each condition.

        Args:
            paths: Demonstration files, vlashift's or LIBERO's, or folders that hold them.
            shifts: The conditions, which must leave the stored actions true.

        Returns:
            Lines that say what was written or kept. Nothing is written until they are iterated over.
        """
        conditions = list(dict.fromkeys(map(viewing.parse_redrawing_condition, shifts)))
        source_files = files.find_files(paths)
        demonstrations = files.read_all(source_files)
        by_task: dict[str, list[Demonstration]] = {}
        for demonstration in demonstrations:
            by_task.setdefault(demonstration.task, []).append(demonstration)
        sources: dict[str, Source] = {task: of_task.copy for task, of_task in by_task.items()}
        settings = {"shifts": list(map(str, conditions)), "from": [path.name for path in source_files]}
        own_conditions = [demonstration.condition for demonstration in demonstrations]
        return self._store(_Plan(sources, conditions, settings, source_files, own_conditions))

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
        modalities = self._resolve_modalities()
        recorder = replace(self, textures=textures, modalities=modalities)
        inputs = [*map(str, plan.source_files), *grounder_checkpoints(self.abstract)]
        rendering = {
            "cameras": list(self.cameras),
            "image_size": self.image_size,
            "renderer": self.renderer,
            "abstract": self.abstract,
            "textures": textures,
            "modalities": modalities,
            DIGESTS: digest_inputs(inputs, plan.sources, plan.conditions + plan.own_conditions),
        }
        plan = replace(plan, settings=plan.settings | rendering)
        if format_name != HDF5:
            write_hdf5 = partial(recorder._write_silently, plan)
            yield record_and_export(self.out, format_name, list(plan.sources), plan.settings, write_hdf5)
            return
        yield from recorder._write_files(plan)
        if recorder._would_mislead_openvla(plan.sources):
            yield "OpenVLA's RLDS builder would lose these instructions; for that, record with --format openvla."

    def _resolve_textures(self, tasks: Iterable[str]) -> str:
        """Return the textures that were asked for, or else those of the files that are being resumed."""
        paths = [self._path(task) for task in tasks]
        resumed = [files.read_settings(path)["textures"] for path in paths if path.exists()]
        default = resumed[0] if resumed else PUBLISHED_TEXTURES
        return check_choice("textures", self.textures or default, TEXTURES)

    def _resolve_modalities(self) -> list[str]:
        """Return the modalities that were asked for, once they are known to suit the other options."""
        modalities = check_modalities(self.modalities)
        if modalities != ["rgb"] and not self.cameras:
            raise UsageError("--modalities needs a camera; leave out --cameras, or name one")
        if self.abstract and "rgb" not in modalities:
            raise UsageError("--abstract is drawn in place of colour frames; add rgb to --modalities")
        return modalities

    def _would_mislead_openvla(self, tasks: Iterable[str]) -> bool:
        """Say whether OpenVLA's builder would accept the written files, but read wrong instructions from them."""
        if "rgb" not in self.modalities or not openvla_export.has_required_cameras(self.cameras):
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
            if self._path(task).exists():
                _check_kept_file(self._path(task), plan.settings_of(task), source)
                yield f"Kept {self._path(task)}"
            else:
                missing[task] = partial(self._write_file, task, source, plan.conditions, plan.settings_of(task))
        yield from run_tasks(missing, self.workers, catalog.pack(missing, plan.conditions + plan.own_conditions))

    def _write_file(self, task: str, source: Source, conditions: list[Condition], settings: dict[str, Any]) -> str:
        """Render and write one task's valid demonstrations, in a worker process."""
        demonstrations = list(source())
        invalid = []

        def render_valid_episodes(base: Any) -> Iterator[files.Episode]:
            """Render each demonstration under each further condition, which the result adds to its own."""
            for demonstration, condition in product(demonstrations, conditions):
                env = self._add_abstraction(viewing.rebuild_env(base, demonstration, condition))
                if reason := viewing.start_replay(env, demonstration):
                    invalid.append(reason)
                    continue
                observations = [obs | self._calibration(env) for obs in viewing.observe_states(env, demonstration)]
                yield replace(demonstration, condition=demonstration.condition + condition), observations
            if len(invalid) == len(demonstrations) * len(conditions):
                raise VlashiftError(f"no demonstration of {task} is valid under these shifts: {invalid[0]}")

        with closing(self._make_env(task)) as base:
            count = write_episodes(self._path(task), task, render_valid_episodes(base), settings)
        line = f"Wrote {count} demonstrations to {self._path(task)}"
        return f"{line}, and {viewing.describe_left_out(invalid)}" if invalid else line

    def _calibration(self, env: Any) -> dict[str, Any]:
        """Return what gives the present depth and segmentation their meaning: the cameras' matrices and the names."""
        entries: dict[str, Any] = {}
        if list(self.modalities) != ["rgb"]:
            for camera in self.cameras:
                keys = [sensor_key(camera, name) for name in MATRIX_KEYS]
                entries.update(zip(keys, env.get_wrapper_attr("camera_matrices")(camera), strict=True))
        if "segmentation" in self.modalities:
            entries[SEGMENTATION_NAMES] = env.unwrapped.segmentation_names
        return entries

    def _make_env(self, task: str) -> Any:
        """Build a task's environment with this recording's cameras and renderer, and no shift."""
        return registry.make(
            task,
            assets=self.assets,
            textures=self.textures or PUBLISHED_TEXTURES,
            cameras=self.cameras,
            image_size=self.image_size,
            renderer=self.renderer,
            modalities=self.modalities,
        )

    def _add_abstraction(self, env: Any) -> Any:
        """Wrap an environment so that it shows abstract states, if those were asked for."""
        return wrappers.AbstractState(env, self.abstract) if self.abstract else env

    def _path(self, task: str) -> Path:
        """Return the path of a task's HDF5 file."""
        return self.out / f"{catalog.storage_name(task)}{files.SUFFIX}"


def _check_kept_file(path: Path, settings: dict[str, Any], source: Source) -> None:
    """Raise a `UsageError` unless a finished file is readable, and is the one that these settings would give."""
    stored = files.read_settings(path)
    found = differences(stored, settings)
    kept = [] if found else files.read_all([path])
    # Release 0.1.0 stored no digests, but a file that it drew again holds its source's own states and actions.
    if not found and DIGESTS not in stored and "from" in stored and _contents(kept) != _contents(source()):
        found = [f"{', '.join(stored['from'])} has changed"]
    if found:
        raise UsageError(
            f"{path} holds other demonstrations, stored against asked ({'; '.join(found)}); "
            "delete it to record it again, or choose another --out"
        )
    warn_if_unchecked(path, stored, settings)


def _contents(demonstrations: Iterable[Demonstration]) -> set[bytes]:
    """Return the distinct episodes among some demonstrations, as the bytes of their states and actions."""
    return {demonstration.states.tobytes() + demonstration.actions.tobytes() for demonstration in demonstrations}
