"""A run's folder: run.json, a line of episodes.jsonl for each episode, and each episode's actions."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from vlashift.agents.presets import migrate_settings
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError
from vlashift.experiments.results.folders import lock_folder
from vlashift.experiments.rollout.settings import Job, Settings

FORMAT_VERSION = 2
OUTCOMES = ("success", "failure", "refused", "error", "invalid")
REQUIRED = ("task", "condition", "episode", "instruction", "steps", "score", "privileged", "verdict", "outcome")
DECISIVE_PACKAGES = ("vlashift", "mujoco", "robosuite", "hf-libero")
"""Another version of one of these may change the episodes."""
OTHER_PACKAGES = ("gymnasium", "numpy", "numba", "pillow")

Record = dict[str, Any]


def job_of(record: Record) -> Job:
    return Job(record["task"], record["condition"], record["episode"])


def package_versions() -> dict[str, str]:
    return {name: version(name) for name in (*DECISIVE_PACKAGES, *OTHER_PACKAGES)}


@dataclass
class Run:
    """A run as it is stored. `str(run)` is its table."""

    folder: Path
    settings: Settings
    versions: dict[str, str]
    suites: dict[str, int]
    """The version of each suite that the tasks came from."""
    skipped: list[str]
    records: list[Record]

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {len(self.records)} episodes)"

    def __str__(self) -> str:
        from vlashift.experiments.results.terminal import run_as_text

        return run_as_text(self)

    def summary(self) -> Any:
        """A pandas DataFrame with a row for each condition."""
        from vlashift.experiments.results.summary import by_condition, episode_table

        return by_condition(episode_table(self))

    def actions(self, job: Job) -> np.ndarray:
        """The actions that the environment carried out, one row a step."""
        try:
            return np.load(_actions_path(self.folder, job), allow_pickle=False)
        except (OSError, ValueError, EOFError):
            raise UsageError(f"{self.folder} holds no actions for episode {job.episode} of {job[:2]}") from None

    def differences(self, other: "Run", ignoring: tuple[str, ...]) -> list[str]:
        mine, theirs = (
            asdict(run.settings) | {f"{name} version": run.versions.get(name) for name in DECISIVE_PACKAGES}
            for run in (self, other)
        )
        keys = [key for key in mine if key not in ignoring and mine[key] != theirs[key]]
        return [f"{key}: {mine[key]!r} against {theirs[key]!r}" for key in keys]


def load_run(folder: str | Path) -> Run:
    """Read a run, finished or not."""
    folder = Path(folder).expanduser()
    try:
        header = json.loads((folder / "run.json").read_bytes())
        if header["format_version"] not in (1, FORMAT_VERSION):
            raise UsageError(f"it has format {header['format_version']}, and this vlashift reads 1 to {FORMAT_VERSION}")
        settings = Settings(**migrate_settings(header["settings"]))
        run = Run(folder, settings, header["versions"], header["suites"], header["skipped"], [])
    except OSError:
        raise UsageError(f"{folder} is no run: it has no run.json") from None
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read {folder / 'run.json'}: {error}") from None
    run.records = list(_read_records(folder / "episodes.jsonl"))
    return run


def _read_records(path: Path) -> Iterator[Record]:
    # What follows the last newline was cut off as it was written.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else (), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if record["outcome"] not in OUTCOMES or not record.keys() >= set(REQUIRED):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{path}, line {number} is no episode's record; delete it to run that one again") from None
        yield record


def _actions_path(folder: Path, job: Job) -> Path:
    pair = hashlib.sha256(f"{job.task} {job.condition}".encode()).hexdigest()[:12]
    return folder / "actions" / pair / f"{job.episode:d}.npy"


def _line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


def append(run: Run, record: Record, actions: np.ndarray) -> None:
    """The actions go first, so that every record has them."""
    path = _actions_path(run.folder, job_of(record))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, actions)
    with (run.folder / "episodes.jsonl").open("ab") as file:
        file.write(_line(record))
        file.flush()
        os.fsync(file.fileno())
    run.records.append(record)


def rewrite(run: Run) -> None:
    header = {"format_version": FORMAT_VERSION, "settings": asdict(run.settings)}
    header |= {"versions": run.versions, "suites": run.suites, "skipped": run.skipped}
    with atomic_write(run.folder / "episodes.jsonl") as scratch, scratch.open("wb") as file:
        file.writelines(map(_line, run.records))
        file.flush()
        os.fsync(file.fileno())
    with atomic_write(run.folder / "run.json") as scratch:
        scratch.write_text(json.dumps(header, indent=2) + "\n")


@contextmanager
def open_for_writing(run: Run) -> Iterator[None]:
    """Hold the run's folder, and take up the episodes that it has finished. Those that ended in an error run again."""
    with lock_folder(run.folder):
        if (run.folder / "run.json").exists() or (run.folder / "episodes.jsonl").exists():
            _resume(run, load_run(run.folder))
        rewrite(run)
        yield


def _resume(run: Run, stored: Run) -> None:
    run.records = [record for record in stored.records if record["outcome"] != "error"]
    differences = stored.differences(run, ignoring=("episodes",) * (run.settings.episodes > stored.settings.episodes))
    if differences and run.records:
        raise UsageError(
            f"{run.folder} holds a run with other settings, stored against asked ({'; '.join(differences)}); "
            "choose another --out"
        )
