"""Saving the review of a batch: decisions and corrections. docs/review.md describes them.

Each function saves into the case's subdirectory and returns its new row. `read_results` sees the change at once, and
results.csv does after `update_results_table`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import FileInUseError, InputError, OutdatedTableError, OutputError
from ..file_names import TABLE_FILE
from ..image.masks import UserMask
from ..image.volume import Volume
from ..utils.filesystem import lock_directory
from .case_files import CaseMetadata
from .case_record import CaseRecord
from .corrections import restore_automatic_files, write_corrected_label, write_corrected_lungs
from .decisions import write_decision
from .directory import ResultsDirectory, read_case_record, require_case_metadata
from .sources import find_source_case, is_source_scan
from .table import TABLE_IN_USE_MESSAGE, is_table_pending, replace_table_row

# Exists while results.csv lacks a change that was saved when the directory was in use.
_OUTDATED_TABLE_MARKER = ".results.outdated"


def save_decision(results_directory: Path, case_name: str, status: str, reason: str = "") -> CaseRecord:
    """Accept or exclude a case. This works while a batch is running.

    Args:
        results_directory: Holds the case.
        case_name: A successful case.
        status: "accepted", "excluded", or "" to clear the decision.
        reason: Required for an exclusion.

    Raises:
        InputError: If an argument is invalid.
        OutputError: If the directory is unwritable.
    """
    metadata = require_case_metadata(results_directory, case_name)
    write_decision(results_directory / case_name, metadata.record.content_hash, status, reason)
    return read_case_record(results_directory, case_name)


def save_label_correction(results_directory: Path, case_name: str, label: np.ndarray) -> CaseRecord:
    """Replace a case's label with a side mask on the grid of `read_case_images`, shape [row, column].

    Raises:
        InputError: If an argument is invalid.
        OutputError: If the directory is unwritable or in use.
    """
    return _change_case(results_directory, case_name, partial(write_corrected_label, label=label))


def save_lungs_correction(
    results_directory: Path, case_name: str, lungs: UserMask, ct: Volume | None = None
) -> CaseRecord:
    """Replace a CT's 3D lungs, and with them its label and reference measures.

    Args:
        results_directory: Holds the case.
        case_name: A successful CT.
        lungs: A 3D mask on any grid in the CT's patient coordinates.
        ct: The case's input. By default it is read from its source.

    Raises:
        InputError: If an argument is invalid, or the source has moved.
        OutputError: If the directory is unwritable or in use.
    """
    record = require_case_metadata(results_directory, case_name).record
    if record.modality != "ct":
        raise InputError(f"Only a CT has 3D lungs, but the modality of {case_name} is {record.modality!r}.")
    if not lungs.is_3d:
        raise InputError(f"lungs must be a 3D mask, got the shape {lungs.volume.grid.shape}.")
    if ct is not None and not is_source_scan(results_directory, record, ct):
        raise InputError(f"ct must be the image from which {case_name} was computed, in the same position.")
    source_ct = ct or find_source_case(results_directory, record).read_ct()
    return _change_case(results_directory, case_name, partial(write_corrected_lungs, lungs=lungs, ct=source_ct))


def reset_correction(results_directory: Path, case_name: str) -> CaseRecord:
    """Restore a case's automatic label and 3D lungs. The corrected files are renamed and kept.

    Raises:
        InputError: If the case does not exist, or another program has overwritten an automatic file.
        OutputError: If the directory is unwritable or in use.
    """
    return _change_case(results_directory, case_name, restore_automatic_files)


def update_results_table(results_directory: Path, changed_record: CaseRecord | None = None) -> None:
    """Write every saved decision and correction into results.csv.

    Args:
        results_directory: A batch's output.
        changed_record: The row that has just been saved. With it, the other cases' files need not be read.

    Raises:
        OutdatedTableError: If the directory is in use, or results.csv cannot be replaced. The next call catches up.
    """
    marker_path = results_directory / _OUTDATED_TABLE_MARKER
    try:
        with lock_directory(results_directory):
            if marker_path.exists() or not (changed_record and replace_table_row(results_directory, changed_record)):
                marker_path.unlink(missing_ok=True)
                directory = ResultsDirectory(results_directory)
                directory.rescore_edited_cases()
                directory.write_table()
        if is_table_pending(results_directory):
            raise FileInUseError(TABLE_IN_USE_MESSAGE)
    except OutputError as error:
        with suppress(OSError):
            marker_path.touch()
        raise OutdatedTableError(
            f"The review is saved, but {TABLE_FILE} does not show it yet. {error} "
            "The next decision or batch updates it."
        ) from error


def _change_case(
    results_directory: Path, case_name: str, write_change: Callable[[Path, CaseMetadata], object]
) -> CaseRecord:
    with lock_directory(results_directory):
        write_change(results_directory / case_name, require_case_metadata(results_directory, case_name))
    return read_case_record(results_directory, case_name)
