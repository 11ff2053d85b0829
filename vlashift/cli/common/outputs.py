"""Chooses the files and folders that commands write to."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlashift.core.errors import check_choice

_AMOUNTS = ("episodes", "steps", "workers", "ray", "assets", "out", "dry_run", "timeout")
"""The options that say how much of a command runs, where, and how patiently."""


def default_folder(options: dict[str, Any]) -> Path:
    """Name a folder in `runs/` after a command's options, so that the same command finds it again and resumes.

    The name must be the same in every release.
    """
    from vlashift.agents.names import policy_name

    decisive = sorted((name, value) for name, value in options.items() if name not in _AMOUNTS)
    digest = hashlib.sha256(repr(decisive).encode()).hexdigest()[:8]
    label = re.sub(r"\W+", "-", policy_name(options["policy"]))[-40:].strip("-")
    return Path("runs", f"{label}-{digest}")


def output_file(out: Path, usual_name: str, kind: str, suffixes: Sequence[str]) -> Path:
    """Return the file to write, and make its folder.

    Args:
        out: What the user gave as `--out`. With no suffix, it is a folder.
        usual_name: The file's name inside such a folder.
        kind: What an error calls the suffix, such as "video format".
        suffixes: The suffixes that can be written.
    """
    path = out if out.suffix else out / usual_name
    check_choice(kind, path.suffix, suffixes)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
