"""`record`: new demonstrations from the expert, or stored ones under another look."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from loky import ProcessPoolExecutor

from vlashift import registry, wrappers
from vlashift.agents.expert import Expert
from vlashift.core.condition import Condition
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.policy import PUBLISHED, TEXTURES
from vlashift.experiments.datasets import expert_episodes, files, lerobot_export, openvla_export, viewing
from vlashift.experiments.datasets.files import Demonstration
from vlashift.experiments.datasets.options import HDF5, RecordingOptions
from vlashift.experiments.progress import show_progress
from vlashift.experiments.results.folders import lock_folder
from vlashift.registry import ConditionLike

Source = Callable[[], Iterable[Demonstration]]

EXPORTS = {"lerobot": lerobot_export.export, "openvla": openvla_export.export}
"""The formats that other projects' trainers read. Each is made from our HDF5 files."""
EXPORT_RECORD = "vlashift.json"
"""The file in an export's folder that says what `record` was asked for."""


class Recorder(RecordingOptions):
    """Writes a file for each task, and then any export. Finished files are kept, so the same call again resumes."""

    def record(
        self, tasks: list[str], shifts: Sequence[ConditionLike], episodes: int, seed: int, noise: float
    ) -> Iterator[str]:
        """`episodes` successful ones for each task and condition."""
        conditions = [registry.parse_condition(condition) for condition in shifts]
        if any(condition.has_false_premise for condition in conditions):
            raise UsageError("record true premises first, and then add false ones with --from")
        for task in tasks:
            with closing(self._env(task)) as base:
                Expert().check_task(base.task)
                for condition in conditions:
                    self._abstracted(registry.apply_shifts(base, condition, split="train"))
        sources = {
            it: partial(expert_episodes.collect_demonstrations, it, conditions, episodes, seed, noise, self.assets)
            for it in tasks
        }
        settings = {"shifts": list(map(str, conditions)), "episodes": episodes, "seed": seed, "noise": noise}
        return self._store(dict(sources), [Condition()], settings)

    def draw_again(self, paths: Iterable[Path], shifts: Sequence[ConditionLike]) -> Iterator[str]:
        """Each stored demonstration, once under each condition."""
        conditions, by_task = [viewing.parse_redrawing_condition(it) for it in shifts], dict[str, list[Demonstration]]()
        found = files.find_files(paths)
        for demonstration in (it for path in found for it in files.read(path)):
            by_task.setdefault(demonstration.task, []).append(demonstration)
        if not by_task:
            raise UsageError(f"{found[0]} holds no demonstration")
        settings = {"shifts": list(map(str, conditions)), "from": [path.name for path in found]}
        return self._store({task: its.copy for task, its in by_task.items()}, conditions, settings)

    def _env(self, task: str) -> Any:
        options: Any = {"cameras": self.cameras, "image_size": self.image_size, "renderer": self.renderer}
        return registry.make(task, assets=self.assets, textures=self.textures or PUBLISHED, **options)

    def _abstracted(self, env: Any) -> Any:
        return wrappers.AbstractState(env, self.abstract) if self.abstract else env

    def _store(
        self, sources: dict[str, Source], conditions: list[Condition], settings: dict[str, Any]
    ) -> Iterator[str]:
        format_ = check_choice("format", self.format, [HDF5, *EXPORTS])
        begun = [files.settings_of(self._path(task))["textures"] for task in sources if self._path(task).exists()]
        textures = check_choice("textures", self.textures or next(iter(begun), PUBLISHED), TEXTURES)
        settings |= {"cameras": list(self.cameras), "image_size": self.image_size}
        settings |= {"renderer": self.renderer, "abstract": self.abstract, "textures": textures}
        recorder = replace(self, textures=textures, format=format_)
        if format_ != HDF5:
            yield recorder._export(sources, conditions, settings)
            return
        paths = [self._path(task) for task in sources]
        yield from recorder._write_all(sources, conditions, settings)
        if {"front", "wrist"} <= set(self.cameras) and not all(map(openvla_export.is_named_rightly, paths)):
            yield "OpenVLA's RLDS builder would lose these instructions; for that, record with --format openvla."

    def _export(self, sources: dict[str, Source], conditions: list[Condition], settings: dict[str, Any]) -> str:
        """Record into a folder beside `out`, convert there, and move the result into place."""
        if self.format == "lerobot":
            lerobot_export.dataset_class()
        elif not {"front", "wrist"} <= set(self.cameras):
            raise UsageError("OpenVLA's RLDS builder reads both cameras; leave out --cameras")
        asked = {"format_version": files.FORMAT_VERSION, "format": self.format, "tasks": list(sources)} | settings
        text = json.dumps(asked, indent=2) + "\n"
        out = self.out.resolve()
        if (out / EXPORT_RECORD).is_file() and (out / EXPORT_RECORD).read_text() == text:
            return f"Kept {self.out}"
        if out.exists() and any(out.iterdir()):
            raise UsageError(f"{self.out} holds other files; choose a new or empty --out")

        parts = replace(self, out=out.with_name(f"{out.name}.unfinished"))
        paths = [parts._path(task) for task in sources]
        converted = parts.out / self.format
        with lock_folder(parts.out):
            list(parts._write_all(sources, conditions, settings))
            shutil.rmtree(converted, ignore_errors=True)
            count = EXPORTS[self.format](paths, converted)
            (converted / EXPORT_RECORD).write_text(text)
            converted.replace(out)
        shutil.rmtree(parts.out)
        return f"Wrote {count} demonstrations to {self.out}"

    def _write_all(
        self, sources: dict[str, Source], conditions: list[Condition], settings: dict[str, Any]
    ) -> Iterator[str]:
        self.out.mkdir(parents=True, exist_ok=True)
        for task in [task for task in sources if self._path(task).exists()]:
            if files.settings_of(self._path(task)) != settings:
                raise UsageError(f"{self._path(task)} holds other demonstrations; choose another --out")
            del sources[task]
            yield f"Kept {self._path(task)}"
        # loky takes a built scene for a leak, and warns as it restarts the worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning), ProcessPoolExecutor(self.workers) as pool:
            calls = [pool.submit(self._write, task, source, conditions, settings) for task, source in sources.items()]
            try:
                lines = list(show_progress((call.result() for call in calls), "tasks", len(calls)))
            finally:
                pool.shutdown(kill_workers=True)
        yield from lines

    def _path(self, task: str) -> Path:
        return self.out / f"{task}{files.SUFFIX}"

    def _write(self, task: str, source: Source, conditions: list[Condition], settings: dict[str, Any]) -> str:
        def seen(base: Any, stored: Demonstration, condition: Condition) -> files.Episode:
            env = self._abstracted(viewing.rebuild_env(base, stored, condition))
            both = stored.condition + condition
            return replace(stored, condition=both), list(viewing.replay_observations(env, stored))

        demonstrations = list(source())
        with closing(self._env(task)) as base:
            episodes = (seen(base, it, condition) for it in demonstrations for condition in conditions)
            count = files.write(self._path(task), task, episodes, settings)
        return f"Wrote {count} demonstrations to {self._path(task)}"
