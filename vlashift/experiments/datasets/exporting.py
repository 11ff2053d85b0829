"""Recording into the formats that other projects' trainers read. Each is converted from vlashift's HDF5 files."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vlashift.core.errors import UsageError
from vlashift.core.storage.cache import atomic_write
from vlashift.core.storage.files import read_json
from vlashift.experiments.datasets import files, lerobot_export, openvla_export
from vlashift.experiments.datasets.provenance import differences, warn_if_unchecked
from vlashift.experiments.results.folders import lock_folder

EXPORTERS = {"lerobot": lerobot_export.export, "openvla": openvla_export.export}
"""The function that converts HDF5 files to each format."""
MANIFEST_FILE = "vlashift.json"
"""The file in an export's folder that says what it was recorded with."""
MAX_MANIFEST_BYTES = 100_000_000


def record_and_export(
    out: Path, format_name: str, tasks: list[str], settings: dict[str, Any], write_hdf5: Callable[[Path], list[Path]]
) -> str:
    """Record into a folder beside `out`, convert there, and move the result into place.

    Args:
        out: The export's folder. If it holds this very export already, it is kept.
        format_name: A key of `EXPORTERS`.
        tasks: The ids of the tasks to record.
        settings: What they are recorded with, `cameras` among them.
        write_hdf5: A function that records the tasks into the folder that it is given, and returns their files.

    Returns:
        A line that says what was written or kept.

    Raises:
        UsageError: If `out` holds other files, or the format needs other cameras.
    """
    _check_requirements(format_name, settings["cameras"], settings["modalities"])
    request = {"format_version": files.FORMAT_VERSION, "format": format_name, "tasks": tasks} | settings
    destination = out.resolve()
    if (destination / MANIFEST_FILE).exists():
        _check_export(out, request)
        return f"Kept {out}"
    if destination.exists() and any(destination.iterdir()):
        raise UsageError(f"{out} holds other files; choose a new or empty --out")

    staging = destination.with_name(f"{destination.name}.unfinished")
    converted = staging / format_name
    with lock_folder(staging):
        hdf5_files = write_hdf5(staging)
        # An interrupted export may have left a part of its conversion.
        shutil.rmtree(converted, ignore_errors=True)
        count = EXPORTERS[format_name](hdf5_files, converted)
        written = sorted(path for path in converted.rglob("*") if path.is_file())
        sizes = {str(path.relative_to(converted)): path.stat().st_size for path in written}
        with atomic_write(converted / MANIFEST_FILE) as scratch:
            scratch.write_text(json.dumps(request | {"sizes": sizes}, indent=2) + "\n")
        converted.replace(destination)
    shutil.rmtree(staging)
    return f"Wrote {count} demonstrations to {out}"


def _check_export(out: Path, request: dict[str, Any]) -> None:
    """Raise a `UsageError` unless a finished export is the one that is asked for, and is still whole."""
    way_out = f"delete {out} to export again, or choose another --out"
    try:
        stored = read_json(out / MANIFEST_FILE, MAX_MANIFEST_BYTES)
        found = differences({"modalities": ["rgb"]} | stored, request)
        sizes = dict(stored.get("sizes", {}))
    except (ValueError, TypeError, AttributeError):
        raise UsageError(f"{out / MANIFEST_FILE} is damaged; {way_out}") from None
    if found:
        raise UsageError(f"{out} holds another export, stored against asked ({'; '.join(found)}); {way_out}")
    for name, size in sizes.items():
        if not (out / name).is_file() or (out / name).stat().st_size != size:
            raise UsageError(f"{out / name} is missing or has changed; {way_out}")
    warn_if_unchecked(out, stored, request)


def _check_requirements(format_name: str, cameras: list[str], modalities: list[str]) -> None:
    """Fail before anything is recorded, if the conversion would lack a package or a camera."""
    if modalities != ["rgb"]:
        raise UsageError(f"--format {format_name} holds colour frames alone; for --modalities, use --format hdf5")
    if format_name == "lerobot":
        lerobot_export.import_dataset_class()
    elif not openvla_export.has_required_cameras(cameras):
        raise UsageError("OpenVLA's RLDS builder reads both cameras; leave out --cameras")
