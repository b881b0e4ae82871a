"""Atomic writes, the user directory and directory locks."""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import FileInUseError, InputError, OutputError, check_format_version

_LOCK_FILE_NAME = ".lock"
_TEMPORARY_PREFIX = ".tmp-"
# Windows reports a sharing violation as EACCES, and an SMB client on Linux or macOS as any of these.
_IN_USE_ERRNOS = (errno.EACCES, errno.EPERM, errno.EBUSY)
# On Windows, a reader such as the panel or a virus scanner blocks a rename for as long as it has the file open.
_RENAME_RETRY_DELAYS_S = (0.01, 0.05, 0.25)


def get_user_directory() -> Path:
    """Return the directory of the training cache, the input registry and the model list."""
    return Path(os.environ.get("WHOLELUNG_HOME") or Path.home() / ".wholelung")


def make_private_directory(directory: Path) -> Path:
    """Create `directory` if it is missing, restrict it to its owner, and return it."""
    check_writable(directory)
    with suppress(PermissionError):  # Some network and removable filesystems have no permissions.
        directory.chmod(0o700)
    return directory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` once the block has written it.

    Raises:
        OutputError: If the file cannot be written. An existing `path` is then unchanged.
        FileInUseError: If the cause is that another program has `path` open.
    """
    temporary_path = _get_temporary_path(path.parent, path.suffix)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        _rename_file(temporary_path, path, reported_path=path)
    except (OSError, RuntimeError) as error:  # SimpleITK and torch report a full disk as RuntimeError.
        cause = getattr(error, "strerror", None) or "the disk may be full"
        raise OutputError(f"{path} cannot be written: {cause}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def copy_atomically(source: Path, destination: Path) -> None:
    """Copy a file's content, or raise OutputError."""
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


def remove_temporary_files(directory: Path) -> None:
    """Remove what a killed process left of its atomic writes in `directory`."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}{'[0-9a-f]' * 8}*"):
        path.unlink()


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_backup_path(path: Path, digest: str) -> Path:
    """Return the name under which `rename_to_backup` keeps the content of `path` that has this digest."""
    return path.with_name(f"kept-{digest[:8]}-{path.name}")


def rename_to_backup(path: Path) -> Path:
    """Rename a file that would otherwise be overwritten, and return its new path. Raises as `write_atomically` does."""
    try:
        return _rename_file(path, get_backup_path(path, compute_file_digest(path)), reported_path=path)
    except OSError as error:
        raise OutputError(f"{path} cannot be renamed: {error.strerror}.") from error


def write_json(path: Path, content: object) -> None:
    """Write `content` atomically as strict JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")


def read_versioned_json(path: Path, max_version: int) -> dict[str, Any]:
    """Return the JSON object in `path`.

    Raises:
        InputError: If the file is missing or damaged, or its `format_version` exceeds `max_version`.
    """
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged.") from error
    check_format_version(path, version, max_version)
    return content


def check_writable(directory: Path) -> None:
    """Create `directory` if it is missing, and raise OutputError unless a file can be created in it."""
    # On Windows, tempfile retries almost indefinitely in an unwritable directory (CPython issue 66305).
    probe_path = _get_temporary_path(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        probe_path.touch()
        probe_path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"The directory {directory} cannot be written: {error.strerror}.") from error


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, creating it if necessary. A new directory that stays empty is removed.

    Raises:
        OutputError: If the directory is unwritable, or locked already.
    """
    is_new = not os.path.lexists(directory)
    check_writable(directory)
    lock = _acquire_lock(directory)
    if lock is None:
        raise OutputError(f"Another run is writing to {directory}. Wait for it, or choose another directory.")
    try:
        remove_temporary_files(directory)
        yield
    finally:
        lock.close()
        if is_new and list(directory.glob("*")) == [directory / _LOCK_FILE_NAME]:
            shutil.rmtree(directory, ignore_errors=True)


def is_directory_locked(directory: Path) -> bool:
    """Return whether any process holds the lock of `directory`."""
    if not (directory / _LOCK_FILE_NAME).exists():
        return False
    try:
        lock = _acquire_lock(directory)
    except OutputError:  # The directory has just been removed.
        return False
    if lock:
        lock.close()
    return lock is None


def _rename_file(source: Path, destination: Path, reported_path: Path) -> Path:
    """Replace `destination` with `source`. If either stays in use, raise a FileInUseError about `reported_path`."""
    for delay_s in (0, *_RENAME_RETRY_DELAYS_S):
        time.sleep(delay_s)
        try:
            return source.replace(destination)
        except OSError as error:
            if error.errno not in _IN_USE_ERRNOS or not reported_path.is_file():
                raise
    raise FileInUseError(f"{reported_path} cannot be replaced: it is open in another program, or read-only.")


def _get_temporary_path(directory: Path, suffix: str = "") -> Path:
    return directory / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}{suffix}"


def _acquire_lock(directory: Path) -> sqlite3.Connection | None:
    """Return an open exclusive transaction, or None if another one exists.

    This is the standard library's only portable lock that ends with its process. `filelock` comes only with torch,
    and reports are written without torch.
    """
    path = directory / _LOCK_FILE_NAME
    try:
        if path.is_file() and path.stat().st_size:  # A lock file is always empty, and SQLite refuses a damaged one.
            path.write_bytes(b"")
        lock = sqlite3.connect(path, timeout=0)
    except (OSError, sqlite3.Error) as error:
        raise OutputError(f"The lock file {path} cannot be opened: {error}.") from error
    try:
        lock.execute("PRAGMA journal_mode=OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        lock.close()
        return None
    return lock
