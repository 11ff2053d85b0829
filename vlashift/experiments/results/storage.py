"""A run's folder: `run.json`, a line of `episodes.jsonl` for each episode, and each episode's actions."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np

from vlashift.agents.presets import migrate_settings
from vlashift.core.cache import atomic_write
from vlashift.core.errors import UsageError
from vlashift.experiments.results.folders import lock_folder
from vlashift.experiments.rollout.records import Record, job_of
from vlashift.experiments.rollout.settings import Job, Settings

FORMAT_VERSION = 2
OUTCOMES = ("success", "failure", "refused", "error", "invalid")
REQUIRED = ("task", "condition", "episode", "instruction", "steps", "score", "privileged", "verdict", "outcome")
"""The keys that every record has, whichever release wrote it."""
DECISIVE_PACKAGES = ("vlashift", "mujoco", "robosuite", "hf-libero")
"""Another version of one of these may change the episodes."""
OTHER_PACKAGES = ("gymnasium", "numpy", "numba", "pillow")


def package_versions() -> dict[str, str]:
    """Return the installed version of each package that a run records."""
    return {name: version(name) for name in (*DECISIVE_PACKAGES, *OTHER_PACKAGES)}


@dataclass
class StoredRun:
    """What a run's folder holds. `Run` adds the tables, which are themselves computed from this class."""

    folder: Path
    settings: Settings
    versions: dict[str, str]
    suites: dict[str, int]
    skipped: list[str]
    records: list[Record]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a run, finished or not.

        Args:
            folder: The folder that `evaluate` wrote, in this release or an earlier one.

        Returns:
            The run, with the episodes that are stored so far.
        """
        folder = Path(folder).expanduser()
        try:
            header = json.loads((folder / "run.json").read_bytes())
            stored_format = header["format_version"]
            if stored_format not in (1, FORMAT_VERSION):
                raise UsageError(f"it has format {stored_format}, and this vlashift reads 1 to {FORMAT_VERSION}")
            settings = Settings(**migrate_settings(header["settings"]))
            run = cls(folder, settings, header["versions"], header["suites"], header["skipped"], [])
        except OSError:
            raise UsageError(f"{folder} is no run: it has no run.json") from None
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"cannot read {folder / 'run.json'}: {error}") from None
        run.records = list(_read_records(folder / "episodes.jsonl"))
        return run

    def actions(self, job: tuple[str, str, int]) -> np.ndarray:
        """Load the actions that the environment carried out in one episode.

        Args:
            job: The `task`, `condition` and `episode` of the episode's record.

        Returns:
            An array with a row for each step.
        """
        job = Job(*job)
        try:
            return np.load(_actions_path(self.folder, job), allow_pickle=False)
        except (OSError, ValueError, EOFError):
            raise UsageError(f"{self.folder} holds no actions for episode {job.episode} of {job[:2]}") from None

    def differences(self, other: "StoredRun", ignoring: tuple[str, ...]) -> list[str]:
        """Compare the settings of two runs, and the versions that may change their episodes.

        Args:
            other: The other run.
            ignoring: The names of the settings that may differ.

        Returns:
            A line for each difference, such as "seed: 0 against 1".
        """
        mine = self._decisive_values()
        theirs = other._decisive_values()
        keys = [key for key in mine if key not in ignoring and mine[key] != theirs[key]]
        return [f"{key}: {mine[key]!r} against {theirs[key]!r}" for key in keys]

    def _decisive_values(self) -> dict[str, object]:
        """Return the settings and the package versions that may change a run's episodes, by name."""
        return asdict(self.settings) | {f"{name} version": self.versions.get(name) for name in DECISIVE_PACKAGES}


def _read_records(path: Path) -> Iterator[Record]:
    """Yield the record on each whole line of `episodes.jsonl`, and raise `UsageError` for a damaged one."""
    if not path.exists():
        return
    # What follows the last newline was cut off as it was written.
    whole_lines = path.read_bytes().split(b"\n")[:-1]
    for number, line in enumerate(whole_lines, 1):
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
    """Return the path of an episode's actions. A hash keeps any task or condition safe as a folder's name."""
    pair = hashlib.sha256(f"{job.task} {job.condition}".encode()).hexdigest()[:12]
    return folder / "actions" / pair / f"{job.episode:d}.npy"


def _encode_record(record: Record) -> bytes:
    """Write a record as one line of JSON."""
    return json.dumps(record).encode() + b"\n"


def append(run: StoredRun, record: Record, actions: np.ndarray) -> None:
    """Add an episode to a run and to its folder. The actions are written first, so that every record has them.

    Args:
        run: A run that is open for writing.
        record: The episode's record.
        actions: The actions that were carried out, a row for each step.
    """
    path = _actions_path(run.folder, job_of(record))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, actions)
    with (run.folder / "episodes.jsonl").open("ab") as file:
        file.write(_encode_record(record))
        file.flush()
        os.fsync(file.fileno())
    run.records.append(record)


def rewrite(run: StoredRun) -> None:
    """Replace `episodes.jsonl` and `run.json` with the run as it is now. Each file changes in one step."""
    header = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(run.settings),
        "versions": run.versions,
        "suites": run.suites,
        "skipped": run.skipped,
    }
    with atomic_write(run.folder / "episodes.jsonl") as scratch, scratch.open("wb") as file:
        file.writelines(map(_encode_record, run.records))
        file.flush()
        os.fsync(file.fileno())
    with atomic_write(run.folder / "run.json") as scratch:
        scratch.write_text(json.dumps(header, indent=2) + "\n")


@contextmanager
def open_for_writing(run: StoredRun) -> Iterator[None]:
    """Lock a run's folder, and put the episodes that it has finished into `run.records`.

    Episodes that ended in an error are left out, so that they are played again.

    Raises:
        UsageError: If the folder is in use, or holds episodes that were played with other settings.
    """
    with lock_folder(run.folder):
        if (run.folder / "run.json").exists() or (run.folder / "episodes.jsonl").exists():
            _resume(run, StoredRun.load(run.folder))
        rewrite(run)
        yield


def _resume(run: StoredRun, stored: StoredRun) -> None:
    """Give a new run the stored run's finished episodes, or raise `UsageError` if their settings differ."""
    run.records = [record for record in stored.records if record["outcome"] != "error"]
    adds_episodes = run.settings.episodes > stored.settings.episodes
    differences = stored.differences(run, ignoring=("episodes",) if adds_episodes else ())
    if differences and run.records:
        raise UsageError(
            f"{run.folder} holds a run with other settings, stored against asked ({'; '.join(differences)}); "
            "choose another --out"
        )
