"""The lock that keeps two jobs from mixing their results in one folder."""

from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vlashift.core.errors import UsageError

LOCK_FILE = ".lock"


def lock_folder(folder: Path) -> Any:
    """Make a folder if need be, and lock it at once against other writers.

    Returns:
        A context manager, which releases the lock on leaving.

    Raises:
        UsageError: If the folder is locked already.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"another run is writing to {folder}; wait for it, or choose another --out") from None
