"""Reads the files that a user names, with errors that say how to mend them."""

from pathlib import Path

from vlashift.core.errors import UsageError


def read_text(path: Path, max_bytes: int) -> str:
    """Read a user's UTF-8 file, with or without a byte-order mark.

    Args:
        path: The file.
        max_bytes: The largest size that is accepted.

    Raises:
        UsageError: If the file is too large, unreadable or not UTF-8.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise UsageError(f"{path} is over the limit of {max_bytes // 1_000_000} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
