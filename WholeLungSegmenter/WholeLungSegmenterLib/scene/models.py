"""The list of the model files that the user has trained or opened."""

from pathlib import Path

from wholelung.api import get_user_directory, write_atomically


def getRecentModels() -> list[Path]:
    """Return the files that exist, newest first. One on a disconnected drive stays in the list."""
    return [path for path in _readModelList() if path.is_file()]


def addRecentModel(path: Path) -> None:
    """Put `path` first in the list."""
    paths = dict.fromkeys([path.absolute(), *_readModelList()])
    with write_atomically(_getModelListPath()) as temporaryPath:
        temporaryPath.write_text("".join(f"{path}\n" for path in paths), "utf-8", "surrogateescape")


def _readModelList() -> list[Path]:
    path = _getModelListPath()
    return list(map(Path, path.read_text("utf-8-sig", "surrogateescape").splitlines())) if path.exists() else []


def _getModelListPath() -> Path:
    return get_user_directory() / "models.txt"
