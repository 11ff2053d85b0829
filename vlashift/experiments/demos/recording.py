"""`record`: new demonstrations from the expert, or stored ones under another look."""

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
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation
from vlashift.experiments.demos import files, playing, viewing
from vlashift.experiments.demos.files import Demonstration
from vlashift.experiments.progress import progress

Source = Callable[[], Iterable[Demonstration]]


@dataclass(frozen=True)
class Recorder:
    """Writes a file for each task. A finished file is kept, so the same call again resumes."""

    out: Path
    cameras: Sequence[str] = ("front", "wrist")
    image_size: int = 256
    renderer: str = "fast"
    abstract: str | None = None
    """A grounder, if the front frames are to be abstract states."""
    workers: int = 1
    assets: str | None = None

    def record(self, tasks: list[str], conditions: list[str], episodes: int, seed: int, noise: float) -> Iterator[str]:
        """`episodes` successful ones for each task and condition."""
        if any("false-premise" in condition for condition in conditions):
            raise UsageError("record true premises first, and then add false ones with --from")
        for task in tasks:
            with closing(self._env(task)) as base:
                Expert().check_task(base.task)
                for condition in conditions:
                    self._abstracted(registry.apply_shifts(base, condition))
        sources = {it: partial(playing.successes, it, conditions, episodes, seed, noise, self.assets) for it in tasks}
        settings = {"shifts": conditions, "episodes": episodes, "seed": seed, "noise": noise}
        return self._write_all(dict(sources), ["none"], settings)

    def draw_again(self, paths: Iterable[Path], conditions: list[str]) -> Iterator[str]:
        """Each stored demonstration, once under each condition."""
        conditions, by_task = [viewing.check_shifts(it) for it in conditions], dict[str, list[Demonstration]]()
        found = files.find_files(paths)
        for demonstration in (it for path in found for it in files.read(path)):
            by_task.setdefault(demonstration.task, []).append(demonstration)
        settings = {"shifts": conditions, "from": [path.name for path in found]}
        return self._write_all({task: its.copy for task, its in by_task.items()}, conditions, settings)

    def _env(self, task: str) -> Any:
        options: Any = {"cameras": self.cameras, "image_size": self.image_size, "renderer": self.renderer}
        return registry.make(task, assets=self.assets, **options)

    def _abstracted(self, env: Any) -> Any:
        return wrappers.AbstractState(env, self.abstract) if self.abstract else env

    def _write_all(self, sources: dict[str, Source], conditions: list[str], settings: dict[str, Any]) -> Iterator[str]:
        self.out.mkdir(parents=True, exist_ok=True)
        settings |= {"cameras": list(self.cameras), "image_size": self.image_size}
        settings |= {"renderer": self.renderer, "abstract": self.abstract}
        for task in [task for task in sources if self._path(task).exists()]:
            if files.settings_of(self._path(task)) != settings:
                raise UsageError(f"{self._path(task)} holds other demonstrations; choose another --out")
            del sources[task]
            yield f"Kept {self._path(task)}"
        # loky takes a built scene for a leak, and warns as it restarts the worker.
        with warnings.catch_warnings(action="ignore", category=UserWarning), ProcessPoolExecutor(self.workers) as pool:
            calls = [pool.submit(self._write, task, source, conditions, settings) for task, source in sources.items()]
            try:
                lines = list(progress((call.result() for call in calls), "tasks", len(calls)))
            finally:
                pool.shutdown(kill_workers=True)
        yield from lines

    def _path(self, task: str) -> Path:
        return self.out / f"{task}{files.SUFFIX}"

    def _write(self, task: str, source: Source, conditions: list[str], settings: dict[str, Any]) -> str:
        def seen(base: Any, stored: Demonstration, condition: str) -> tuple[Demonstration, list[Observation]]:
            env = self._abstracted(viewing.staged(base, stored, condition))
            both = registry.condition_name([stored.condition, condition])
            return replace(stored, condition=both), list(viewing.observations(env, stored))

        demonstrations = list(source())
        with closing(self._env(task)) as base:
            episodes = (seen(base, it, condition) for it in demonstrations for condition in conditions)
            count = files.write(self._path(task), task, episodes, settings)
        return f"Wrote {count} demonstrations to {self._path(task)}"
