"""Export of the cases of a results directory."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cases.input_case import InputCase
from ..errors import InputError, OutputError, WholeLungError
from ..options import EXPORT_FORMATS, check_choice
from ..results.case_record import CaseRecord
from ..results.decisions import EXCLUDED
from ..results.directory import is_results_directory, read_results
from ..results.sources import SourceFinder
from ..utils.dependencies import require_highdicom
from ..utils.filesystem import check_writable
from ..utils.progress import Event, LogEvent, ProgressCallback, ProgressTracker, ignore_progress
from .formats import export_dicom_seg, export_nifti
from .loaded_sources import LoadedSources
from .masks import read_case_mask

logger = logging.getLogger(__name__)

# For each of `EXPORT_FORMATS`, what follows the case name in a file's name, and the function that writes the file.
_FORMATS = {"dicom-seg": ("_seg.dcm", export_dicom_seg), "nifti": ("_seg.nii.gz", export_nifti)}


@dataclass(frozen=True)
class ExportedCase:
    """The outcome for one case: the file that was written, or None with the cause in `error`."""

    case: str
    path: Path | None
    error: str = ""


def export_results(
    results_directory: Path,
    output_directory: Path,
    file_format: str = "dicom-seg",
    *,
    overwrite: bool = False,
    loaded_paths: Sequence[Path] = (),
    progress: ProgressCallback = ignore_progress,
) -> list[ExportedCase]:
    """Write a file for each successful case that the review has not excluded. A case that fails raises nothing.

    Args:
        results_directory: A batch's output.
        output_directory: Outside any results directory, because an export identifies the patient.
        file_format: One of `EXPORT_FORMATS`.
        overwrite: Whether to replace existing files. Otherwise their cases fail.
        loaded_paths: Files in which a source is looked for if the input registry does not lead to it.
        progress: Receives an event for each case.

    Raises:
        WholeLungError: If the format or a directory cannot be used, or there is no case to export.
    """
    check_choice("format", file_format, EXPORT_FORMATS)
    if file_format == "dicom-seg":
        require_highdicom()
    successful = [record for record in read_results(results_directory) if record.is_ok]
    records = [record for record in successful if record.review_status != EXCLUDED]
    if not records:
        raise InputError(f"{results_directory} has no successful case that the review has not excluded.")
    _check_outside_results(output_directory, results_directory)
    check_writable(output_directory)
    suffix, write_file = _FORMATS[file_format]
    for record in successful:
        if record.review_status == EXCLUDED:
            earlier_path = output_directory / f"{record.case}{suffix}"
            warning = f" Its earlier export, {earlier_path}, still exists." if earlier_path.exists() else ""
            progress(LogEvent(f"{record.case}: excluded by review.{warning}"))

    finder = SourceFinder(results_directory)
    loaded_sources = LoadedSources(results_directory, loaded_paths)

    def find_source(record: CaseRecord) -> InputCase:
        try:
            return finder.find_case(record)
        except InputError:
            if case := loaded_sources.find_case(record):
                return case
            raise

    def export_case(record: CaseRecord, path: Path) -> str:
        if os.path.lexists(path) and not overwrite:
            raise OutputError(f"{path} exists. Choose another directory, or set overwrite.")
        mask = read_case_mask(results_directory, record)
        write_file(path, results_directory, record, find_source(record), mask)
        return mask.warning

    tracker = ProgressTracker(len(records))
    exported_cases = []
    for done, record in enumerate(records, start=1):
        path = output_directory / f"{record.case}{suffix}"
        try:
            message = f"exported. {export_case(record, path)}".strip()
            exported_cases.append(ExportedCase(record.case, path))
        except Exception as error:  # One source that exposes a bug must not end the export.
            cause = _describe_error(error, record)
            message = f"failed. {cause}"
            exported_cases.append(ExportedCase(record.case, None, cause))
        progress(Event(f"{record.case}: {message}", done, len(records), tracker.estimate_seconds_left(done)))
    return exported_cases


def format_export_summary(exported_cases: list[ExportedCase]) -> str:
    """Return a sentence that counts the exported cases."""
    return f"{sum(not case.error for case in exported_cases)} of {len(exported_cases)} cases were exported."


def _describe_error(error: Exception, record: CaseRecord) -> str:
    if isinstance(error, WholeLungError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this scan."
    logger.error("Unexpected error in case %s", record.case, exc_info=error)
    return f"Unexpected {type(error).__name__}. The log has the traceback."


def _check_outside_results(output_directory: Path, results_directory: Path) -> None:
    real_path = output_directory.resolve()
    for directory in (real_path, *real_path.parents):
        if directory == results_directory.resolve() or is_results_directory(directory):
            raise OutputError(
                f"An export identifies the patient, so it must not go into the results directory {directory}. "
                "Choose an output directory outside it."
            )
