"""Makes numba's cache as forgiving as ours. By itself, numba fails on a damaged file and on a full disk."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching

from vlashift.core.storage.cache import store_checksum, verify_checksum


class _ForgivingCacheFile(caching.IndexDataCacheFile):
    """One function's files in numba's cache, in numba's own format. What cannot be read counts as absent."""

    def save(self, key: Any, data: Any) -> None:
        """Store compiled code, if there is room."""
        try:
            super().save(key, data)
        except OSError:
            # The index is written first, and may now point at older code.
            with suppress(OSError):
                Path(self._index_path).unlink()

    def _load_index(self) -> dict[Any, str]:
        """Read the index, or return an empty one if it is damaged."""
        try:
            return super()._load_index()
        except Exception:
            return {}

    def _load_data(self, name: str) -> Any:
        """Read compiled code, or return None if it is damaged."""
        try:
            verify_checksum(Path(self._data_path(name)))
            return super()._load_data(name)
        except Exception:
            return None

    def _save_data(self, name: str, data: Any) -> None:
        """Write compiled code with a checksum, since damaged machine code would load, and then crash."""
        super()._save_data(name, data)
        store_checksum(Path(self._data_path(name)))


def forgive_cache_faults() -> None:
    """Make the functions that numba is given from now on, robosuite's too, compile again if their cache fails."""
    vars(caching)["IndexDataCacheFile"] = _ForgivingCacheFile
