"""A training run's directory and its run.json. The directory holds all that resuming needs, so the data may move."""

import shutil
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .. import __version__
from ..errors import InputError, OutputError
from ..file_names import RUN_FILE
from ..utils.filesystem import read_versioned_json, write_atomically, write_json
from .config import TrainingConfig
from .data.case_file import PreprocessedCase
from .data.dataset import XRAY_NAME_PREFIX, DatasetEntry

FORMAT_VERSION = 3
EXAMPLE_IMAGE_NAME = "example.png"
_CASE_DIRECTORY_NAME = "pairs"
_START_MODEL_NAME = "start.pt"


class _StoredSettings(TypedDict):
    preset: str
    epochs: int | None
    min_epoch_samples: int | None
    batch_size: int | None
    learning_rate: float | None
    label_method: str | None
    seed: int
    device: str
    start_from: str | None
    exclude: list[str]


class _StoredCase(TypedDict):
    case: str
    split: str
    modality: str
    content_hash: str
    file: str
    stack_index: int | None
    patients: list[str]
    dicom_study: str
    source_case: str


class _StoredRun(TypedDict):
    format_version: int
    written_by: str
    finished: bool
    settings: _StoredSettings
    cases: list[_StoredCase]


@dataclass(frozen=True)
class TrainingRun:
    """A run's directory, with its settings as `normalise_config` gives them and its own copies of the cases."""

    directory: Path
    config: TrainingConfig
    entries: list[DatasetEntry]
    is_finished: bool = False

    @property
    def model_path(self) -> Path:
        return self.directory / "model.pt"

    @property
    def start_model_path(self) -> Path:
        return self.directory / _START_MODEL_NAME

    @property
    def checkpoint_path(self) -> Path:
        return self.directory / "checkpoint.pt"

    @property
    def history_path(self) -> Path:
        return self.directory / "history.csv"

    @property
    def test_directory(self) -> Path:
        return self.directory / "test"

    @classmethod
    def create(cls, directory: Path, config: TrainingConfig, entries: Sequence[DatasetEntry]) -> "TrainingRun":
        """Start a run in `directory`, with copies of the case files and of the model to fine-tune."""
        copied_entries = []
        for entry in entries:
            path = directory / _CASE_DIRECTORY_NAME / entry.case.path.name
            _copy_file(entry.case.path, path)
            copied_entries.append(DatasetEntry(replace(entry.case, path=path), entry.split))
        run = cls(directory, normalise_config(config), copied_entries)
        if config.start_model_path:
            _copy_file(config.start_model_path, run.start_model_path)
        run._save()
        return run

    @classmethod
    def open(cls, directory: Path) -> "TrainingRun":
        """Read a run of any released format version, or raise InputError."""
        path = directory / RUN_FILE
        if not path.exists():
            raise InputError(f"{directory} holds no training run.")
        try:
            stored = _upgrade_run(read_versioned_json(path, FORMAT_VERSION), directory)
            entries = [_decode_entry(case, directory) for case in stored["cases"]]
            return cls(directory, normalise_config(_decode_config(stored["settings"])), entries, stored["finished"])
        except (LookupError, TypeError, ValueError, OSError, zipfile.BadZipFile) as error:
            raise InputError(f"The training run in {directory} is damaged.") from error

    def get_cases(self, split: str, modality: str | None = None) -> list[PreprocessedCase]:
        """Return the cases of `split`, and if `modality` is given, only those of that modality."""
        cases = [entry.case for entry in self.entries if entry.split == split]
        return [case for case in cases if modality in (None, case.modality)]

    def mark_finished(self) -> None:
        """Record that the run is finished, and remove its checkpoint."""
        replace(self, is_finished=True)._save()
        self.checkpoint_path.unlink(missing_ok=True)

    def _save(self) -> None:
        content = _StoredRun(
            format_version=FORMAT_VERSION,
            written_by=__version__,
            finished=self.is_finished,
            settings=_encode_config(self.config),
            cases=[_encode_entry(entry) for entry in self.entries],
        )
        write_json(self.directory / RUN_FILE, content)


def normalise_config(config: TrainingConfig) -> TrainingConfig:
    """Return `config` as a run stores it: with the preset's values filled in, and without the user's paths."""
    preset = config.resolve_preset()
    return replace(
        config,
        epochs=preset.epochs,
        min_epoch_samples=preset.min_epoch_samples,
        batch_size=preset.batch_size,
        learning_rate=preset.learning_rate,
        label_method=preset.label_method,
        start_from=_START_MODEL_NAME if config.start_from else None,
        masks=None,
        xrays=None,
        lung_shapes=None,
    )


def get_new_run_directory(parent: Path) -> Path:
    """Return a subdirectory of `parent` that is named for the current time."""
    return parent / time.strftime("run-%Y%m%d-%H%M%S")


def find_unfinished_run(directory: Path) -> Path | None:
    """Return `directory` if it holds an unfinished run, or else the latest such subdirectory."""
    for candidate in (directory, *sorted(directory.glob("run-*"), reverse=True)):
        with suppress(InputError):
            if not TrainingRun.open(candidate).is_finished:
                return candidate
    return None


def open_existing_run(directory: Path) -> TrainingRun | None:
    """Return the unfinished run in `directory`, or None if a new run can start there.

    Raises:
        OutputError: If a new run would overwrite a finished run or one of its files.
    """
    if (directory / RUN_FILE).exists():
        run = TrainingRun.open(directory)
        if not run.is_finished:
            return run
    else:
        run = TrainingRun(directory, TrainingConfig(), [])
        if not any(map(Path.exists, (run.model_path, run.checkpoint_path, run.history_path, run.test_directory))):
            return None
    raise OutputError(f"{directory} holds an earlier run, which is never overwritten. Choose a new directory.")


def _copy_file(source: Path, destination: Path) -> None:
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _upgrade_run(content: Any, directory: Path) -> _StoredRun:
    if content["format_version"] >= 3:
        return content
    settings = content["settings"]
    defaults: dict[str, Any] = {
        "modality": "ct",
        "stack_index": None,
        "patients": [],
        "dicom_study": "",
        "source_case": "",
    }
    cases = [defaults | case | {"file": case["pair"]} for case in content["cases"]]
    if settings.get("xrays"):  # Format 2 listed its X-rays, without their names, in their own single file.
        with np.load(directory / _CASE_DIRECTORY_NAME / "xrays.npz") as archive:
            xrays = zip(archive["split"].tolist(), archive["content_hash"].tolist(), strict=True)
        for index, (split, content_hash) in enumerate(xrays):
            identity = {"case": f"{XRAY_NAME_PREFIX}{index}", "split": split, "content_hash": content_hash}
            cases.append(defaults | identity | {"modality": "xray", "file": "xrays.npz", "stack_index": index})
    return content | {"settings": settings | {"min_epoch_samples": settings.get("least_epoch_samples")}, "cases": cases}


def _encode_config(config: TrainingConfig) -> _StoredSettings:
    return _StoredSettings(
        preset=config.preset,
        epochs=config.epochs,
        min_epoch_samples=config.min_epoch_samples,
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        label_method=config.label_method,
        seed=config.seed,
        device=config.device,
        start_from=config.start_from,
        exclude=list(config.exclude),
    )


def _decode_config(stored: _StoredSettings) -> TrainingConfig:
    return TrainingConfig(
        preset=stored["preset"],
        epochs=stored["epochs"],
        min_epoch_samples=stored["min_epoch_samples"],
        batch_size=stored["batch_size"],
        learning_rate=stored["learning_rate"],
        label_method=stored["label_method"],
        seed=stored["seed"],
        device=stored["device"],
        start_from=stored["start_from"],
        exclude=tuple(stored["exclude"]),
    )


def _encode_entry(entry: DatasetEntry) -> _StoredCase:
    case = entry.case
    return _StoredCase(
        case=case.name,
        split=entry.split,
        modality=case.modality,
        content_hash=case.content_hash,
        file=case.path.name,
        stack_index=case.stack_index,
        patients=list(case.patient_pseudonyms),
        dicom_study=case.study_pseudonym,
        source_case=case.source_name,
    )


def _decode_entry(stored: _StoredCase, directory: Path) -> DatasetEntry:
    case = PreprocessedCase(
        name=stored["case"],
        modality=stored["modality"],
        path=directory / _CASE_DIRECTORY_NAME / stored["file"],
        content_hash=stored["content_hash"],
        patient_pseudonyms=tuple(stored["patients"]),
        study_pseudonym=stored["dicom_study"],
        source_name=stored["source_case"],
        stack_index=stored["stack_index"],
    )
    return DatasetEntry(case, stored["split"])
