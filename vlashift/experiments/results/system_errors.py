"""Words for the errors of the operating system, such as a full disk."""

import errno
import os
from pathlib import Path

from vlashift.core.storage.cache import DISK_FULL_ERRORS

_WAYS_OUT = {
    **dict.fromkeys(DISK_FULL_ERRORS, "free some space and run the same command again, or choose another --out"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "change its permissions, or choose another path"),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "a file is where a folder is needed, so choose another path"),
    **dict.fromkeys((errno.EMFILE, errno.ENFILE), "use fewer --workers, or raise `ulimit -n`"),
    errno.EISDIR: "a folder is where a file is needed, so move it or choose another path",
    errno.ENOENT: "check the path",
    errno.ENOMEM: "use fewer --workers, or a machine with more memory",
}


def describe_os_error(error: OSError, out: str | Path | None) -> str:
    """Return one line that names the file, the cause and the way out.

    Args:
        error: The error.
        out: Where the command writes. It is named if the disk is full and the error names no file.
    """
    if not error.errno or error.errno < 0:
        return " ".join(str(error).split())
    is_full = error.errno in DISK_FULL_ERRORS
    path = error.filename or (out if is_full else None)
    reason = os.strerror(error.errno)
    if path:
        reason = f"cannot {'write to' if is_full else 'use'} {path}: {reason}"
    return f"{reason}; {_WAYS_OUT.get(error.errno, 'mend that, and run the same command again')}"
