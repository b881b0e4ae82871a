"""A model file's name and specification, read without torch, so that up-to-date results can be found quickly."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

from .spec import ModelSpec


def format_model_name(path: Path, digest: str) -> str:
    """Return the name of the model in `path`, whose content has the SHA-256 `digest`."""
    return f"{path.stem}-{digest[:10]}"


def peek_model_spec(path: Path) -> ModelSpec | None:
    """Return the specification in a model file, or None if that fails. Only `load_model` validates the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as file:
                return ModelSpec(**_PlainValueUnpickler(file).load()["spec"])
    except Exception:  # Unpickling has no single error type.
        return None


class _PlainValueUnpickler(pickle.Unpickler):
    """Imports and calls nothing that the file names. Tensors and all other objects become empty dictionaries."""

    def find_class(self, module_name: str, global_name: str) -> Any:
        return lambda *_: {}

    def persistent_load(self, storage_id: object) -> None:
        return None
