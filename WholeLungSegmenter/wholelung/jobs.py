"""The requests that `wholelung.worker` runs. Creating one does not import torch; calling it does the work."""

import functools
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .cases.builders import build_failed_case
from .cases.input_case import InputCase
from .cases.pseudonyms import compute_short_hash
from .errors import InputError
from .export.writer import ExportedCase, export_results
from .io.images import Scan
from .results.batch import BatchOptions, run_batch
from .results.case_record import CaseRecord
from .training.config import TrainingConfig
from .training.data.dataset import DatasetEntry, prepare_dataset
from .utils.filesystem import write_atomically
from .utils.progress import ProgressCallback


@dataclass(frozen=True)
class BatchRequest:
    """Segment `inputs` into a results directory."""

    inputs: Sequence[str | Path | InputCase]
    output_directory: Path
    options: BatchOptions

    def __call__(self, progress: ProgressCallback) -> list[CaseRecord]:
        return run_batch(self.inputs, self.output_directory, self.options, progress)


@dataclass(frozen=True)
class ExportRequest:
    """Export the masks of a results directory. See `export_results`."""

    results_directory: Path
    output_directory: Path
    file_format: str
    overwrite: bool = False
    loaded_paths: Sequence[Path] = ()

    def __call__(self, progress: ProgressCallback) -> list[ExportedCase]:
        return export_results(
            self.results_directory,
            self.output_directory,
            self.file_format,
            overwrite=self.overwrite,
            loaded_paths=self.loaded_paths,
            progress=progress,
        )


@dataclass(frozen=True)
class PreprocessingRequest:
    """Preprocess and split training data, for review."""

    data: str | Path | list[InputCase]
    config: TrainingConfig

    def __call__(self, progress: ProgressCallback) -> list[DatasetEntry]:
        return prepare_dataset(self.data, self.config, progress)


@dataclass(frozen=True)
class TrainingRequest:
    """Train a model. The result is the model's path."""

    data: str | Path | list[InputCase]
    run_directory: Path
    config: TrainingConfig

    def __call__(self, progress: ProgressCallback) -> Path:
        from .training.engine import train_model

        return train_model(self.data, self.run_directory, self.config, progress)


@dataclass(frozen=True)
class ResumeRequest:
    """Resume an unfinished training run. The result is the model's path."""

    run_directory: Path
    device: str

    def __call__(self, progress: ProgressCallback) -> Path:
        from .training.engine import resume_training

        return resume_training(self.run_directory, self.device, progress)


def export_case(case: InputCase, job_directory: Path) -> InputCase:
    """Write an in-memory case's image into a job's private directory, and return the case that reads it from there."""
    try:
        scan = case.read_scan()
    except InputError as error:
        return build_failed_case(case.name, case.origin, str(error))
    path = job_directory / f"{compute_short_hash(case.origin)}.pickle"
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        pickle.dump(scan, file, pickle.HIGHEST_PROTOCOL)
    return replace(case, read_scan=functools.partial(_read_exported_scan, path), is_in_memory=False)


def _read_exported_scan(path: Path) -> Scan:
    with path.open("rb") as file:
        return pickle.load(file)
