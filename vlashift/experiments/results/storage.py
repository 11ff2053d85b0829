"""A run's folder: `run.json`, a line of `episodes.jsonl` for each episode, and each episode's actions."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from tokenize import TokenError
from types import UnionType
from typing import Any, Self, get_args, get_origin

import numpy as np

from vlashift.agents.presets import migrate_settings
from vlashift.core.errors import UsageError
from vlashift.core.storage.cache import atomic_write
from vlashift.experiments.results.system_errors import describe_os_error
from vlashift.experiments.rollout.records import Record, job_of
from vlashift.experiments.rollout.settings import Job, Settings

FORMAT_VERSION = 2
OUTCOMES = ("success", "failure", "refused", "error", "invalid")
REQUIRED = ("task", "condition", "episode", "instruction", "steps", "score", "privileged", "verdict", "outcome")
"""The keys that every record has, whichever release wrote it."""
DECISIVE_PACKAGES = ("vlashift", "mujoco", "robosuite", "hf-libero")
"""Another version of one of these may change the episodes."""
OTHER_PACKAGES = ("gymnasium", "numpy", "numba", "pillow")
_LATER_KEYS = ("policy_digests", "task_digests", "notes")
"""The keys of `run.json` that an earlier release did not write."""
_RECORD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("task", "condition", "instruction", "verdict", "stage", "reason"), str),
    **dict.fromkeys(("episode", "steps", "chunk_length"), int),
    **dict.fromkeys(("score", "out_of_range"), float | int),
    "shifts": dict,
    "replies": dict[str, int] | None,
}
"""The types of the keys that the tables compute with."""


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
    policy_digests: dict[str, str] = field(default_factory=dict)
    task_digests: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a run, finished or not.

        Args:
            folder: The folder that `evaluate` wrote, in this release or an earlier one.

        Returns:
            The run, with the episodes that are stored so far.
        """
        folder = Path(folder).expanduser()
        path = folder / "run.json"
        try:
            header = json.loads(path.read_bytes())
            stored_format = header["format_version"]
            if stored_format not in (1, FORMAT_VERSION):
                raise UsageError(f"it has format {stored_format}, and this vlashift reads 1 to {FORMAT_VERSION}")
            settings = Settings(**migrate_settings(header["settings"]))
            run = cls(folder, settings, header["versions"], header["suites"], header["skipped"], [])
            vars(run).update({key: header[key] for key in _LATER_KEYS if key in header})
            _check_fields(settings)
            _check_fields(run)
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"{folder} is no run: it has no run.json") from None
        except OSError as error:
            raise UsageError(describe_os_error(error, None)) from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"cannot read {path}: {reason}; restore it, or run again with another --out") from None
        # An episode that was played again after an error has a later line.
        run.records = list({job_of(record): record for record in _read_records(folder / "episodes.jsonl")}.values())
        return run

    def actions(self, job: tuple[str, str, int]) -> np.ndarray:
        """Load the actions that the environment carried out in one episode.

        Args:
            job: The `task`, `condition` and `episode` of the episode's record.

        Returns:
            An array with a row for each step.
        """
        job = Job(*job)
        path = _actions_path(self.folder, job)
        with suppress(OSError, ValueError, EOFError, SyntaxError, TokenError):
            actions = np.load(path, allow_pickle=False)
            if isinstance(actions, np.ndarray) and actions.ndim == 2 and actions.dtype.kind == "f":
                return actions
        raise UsageError(
            f"{self.folder} holds no actions for {job.describe()}: {path} is missing or damaged; delete that episode's "
            "line from episodes.jsonl to run it again"
        )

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


def _has_type(value: Any, annotation: Any) -> bool:
    """Say whether a value from JSON has a type, which may be a union, a list or a dict."""
    arguments = get_args(annotation)
    if isinstance(annotation, UnionType):
        return any(_has_type(value, member) for member in arguments)
    if not isinstance(value, get_origin(annotation) or annotation):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not arguments or all(_has_type(item, arguments[-1]) for item in items)


def _check_fields(stored: Any) -> None:
    """Raise `ValueError` if a field of a dataclass that was read from `run.json` has another type than it declares."""
    for declared in fields(stored):
        if not _has_type(getattr(stored, declared.name), declared.type):
            raise ValueError(f"its {declared.name!r} has the wrong type")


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
            if not all(_has_type(record[key], kind) for key, kind in _RECORD_TYPES.items() if key in record):
                raise ValueError
        except (ValueError, KeyError, TypeError, RecursionError):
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
    } | {key: getattr(run, key) for key in _LATER_KEYS}
    with atomic_write(run.folder / "episodes.jsonl") as scratch, scratch.open("wb") as file:
        file.writelines(map(_encode_record, run.records))
        file.flush()
        os.fsync(file.fileno())
    with atomic_write(run.folder / "run.json") as scratch, scratch.open("wb") as file:
        file.write(json.dumps(header, indent=2).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def holds_run(folder: Path) -> bool:
    """Say whether a folder holds a run, or episodes that have lost their `run.json`."""
    episodes = folder / "episodes.jsonl"
    return (folder / "run.json").exists() or (episodes.exists() and episodes.stat().st_size > 0)


def stored_settings(folder: Path) -> Settings | None:
    """Return the settings of the run in a folder, if it holds one."""
    return StoredRun.load(folder).settings if holds_run(folder) else None
