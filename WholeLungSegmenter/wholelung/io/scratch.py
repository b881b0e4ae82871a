"""Private temporary directories for data that ITK can read from a path only."""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import OutputError
from ..utils.filesystem import get_user_directory

_PREFIX = "wholelung-scratch-"
# No read takes this long, so an older directory was left by a killed process.
_STALE_AGE_S = 3600


@contextmanager
def open_scratch_directory() -> Iterator[Path]:
    """Yield a new directory that only its owner can read, with an ASCII path, and remove it afterwards.

    Raises:
        OutputError: If no such directory can be created.
    """
    directory = _make_scratch_directory()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _make_scratch_directory() -> Path:
    for parent in _iterate_parent_directories():
        if not str(parent).isascii():
            continue
        with suppress(OSError):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_stale_directories(parent)
            directory = parent / f"{_PREFIX}{uuid.uuid4().hex}"
            directory.mkdir(mode=0o700)
            return directory
    raise OutputError(
        f"No temporary directory can be created in {get_user_directory()}. "
        "Set WHOLELUNG_HOME to a writable directory whose path has only ASCII characters."
    )


def _iterate_parent_directories() -> Iterator[Path]:
    yield get_user_directory().absolute()
    yield Path(tempfile.gettempdir())
    # Both may contain the account name, as they do on Windows.
    yield Path(os.environ.get("PROGRAMDATA") or "/tmp")


def _remove_stale_directories(parent: Path) -> None:
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if time.time() - directory.stat().st_mtime > _STALE_AGE_S:
                shutil.rmtree(directory)
