"""The user's cache of case files. It holds images of patients, so it is private, and it is bounded in size."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ...utils.filesystem import get_user_directory, make_private_directory

# About 2,000 CTs.
MAX_CACHE_BYTES = 2 * 10**9


def open_cache_directory() -> Path:
    """Return the cache's directory, after making it and the user directory private."""
    return make_private_directory(make_private_directory(get_user_directory()) / "pairs")


def evict_case_files(directory: Path, paths_in_use: Collection[Path]) -> None:
    """Remove the least recently used files until the cache fits MAX_CACHE_BYTES. `paths_in_use` always stay."""
    statuses: dict[Path, os.stat_result] = {}
    for path in directory.glob("*.npz"):
        with suppress(FileNotFoundError):  # Another process may be evicting too.
            statuses[path] = path.stat()
    excess_bytes = sum(status.st_size for status in statuses.values()) - MAX_CACHE_BYTES
    for path in sorted(statuses.keys() - paths_in_use, key=lambda path: statuses[path].st_mtime_ns):
        if excess_bytes <= 0:
            break
        with suppress(OSError):  # Windows cannot remove a file that another run has open.
            path.unlink()
            excess_bytes -= statuses[path].st_size
