"""A case's corrections. A file is corrected if it differs from its automatic version, whichever program changed it.

The caller of a function that writes holds the results directory's lock.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..file_names import AUTOMATIC_DIRECTORY, HIDDEN_FILE, LABEL_FILE, LUNGS_FILE, PREDICTION_FILE, RADIOGRAPH_FILE
from ..image.masks import UserMask
from ..image.radiograph import Radiograph
from ..image.volume import Volume
from ..io.itk import read_image, write_nrrd
from ..pipeline import label_volume
from ..utils.filesystem import copy_atomically
from .case_files import (
    CaseMetadata,
    Measurement,
    back_up_edited_files,
    compute_digests,
    find_changed_files,
    is_projected_file,
    read_case_images,
    write_case_metadata,
    write_overlay,
)
from .case_images import CaseImages
from .case_record import CaseRecord, replace_reference, rescore_record

_CORRECTABLE_FILES = (LUNGS_FILE, LABEL_FILE, PREDICTION_FILE)
_REFERENCE_FILES = (LUNGS_FILE, LABEL_FILE, HIDDEN_FILE)
_UNMEASURED_LUNGS_WARNING = f"The edited {LUNGS_FILE} is not measured yet. Run the batch again."


def find_corrected_files(case_directory: Path, metadata: CaseMetadata) -> list[str]:
    """Return the names of the files that the user has changed. A label projected from corrected lungs is not one."""
    return _select_corrected_files(metadata, find_changed_files(case_directory, metadata, _CORRECTABLE_FILES))


def has_unmeasured_lungs(case_directory: Path, metadata: CaseMetadata) -> bool:
    """Return whether lungs.nrrd has been changed since it was last measured in its CT."""
    digest = find_changed_files(case_directory, metadata, [LUNGS_FILE]).get(LUNGS_FILE)
    measured = metadata.measured_lungs
    return digest is not None and not (measured and measured.file_digests.get(LUNGS_FILE) == digest)


def rescore_case(case_directory: Path, metadata: CaseMetadata) -> Measurement | None:
    """Return the row of a corrected case, or None if no file is corrected. A stored row is reused while it is valid.

    Raises:
        InputError: If an image is missing or damaged.
    """
    digests = find_changed_files(case_directory, metadata, _CORRECTABLE_FILES)
    if not digests:
        return None
    if metadata.rescored and metadata.rescored.file_digests == digests:
        return metadata.rescored
    record = metadata.record
    corrected = " ".join(Path(name).stem for name in _select_corrected_files(metadata, digests)) or "label"
    warning = _format_correction_note(corrected)
    if has_unmeasured_lungs(case_directory, metadata):
        warning = _UNMEASURED_LUNGS_WARNING
    elif LUNGS_FILE in digests and metadata.measured_lungs:
        record = metadata.measured_lungs.record
    record = rescore_record(
        record,
        read_case_images(case_directory.parent, record),
        is_label_edited=LABEL_FILE in digests,
        is_prediction_edited=PREDICTION_FILE in digests,
    )
    return Measurement(replace(record, corrected=corrected, message=f"{warning} {record.message}".strip()), digests)


def get_case_warnings(record: CaseRecord) -> str:
    """Return a row's message without the note that says which files are corrected."""
    note = _format_correction_note(record.corrected) if record.corrected else ""
    return record.message.removeprefix(note).strip()


def get_corrected_record(metadata: CaseMetadata) -> CaseRecord:
    """Return the row of a case whose `metadata` comes from `update_scores`."""
    return (metadata.rescored or metadata).record


def update_scores(case_directory: Path, metadata: CaseMetadata) -> CaseMetadata:
    """Rescore a case, and store its row and overlay if they have changed."""
    rescored = rescore_case(case_directory, metadata)
    if rescored != metadata.rescored:
        metadata = replace(metadata, rescored=rescored)
        record = get_corrected_record(metadata)
        write_overlay(case_directory, record, read_case_images(case_directory.parent, record))
        write_case_metadata(case_directory, metadata)
    return metadata


def write_corrected_label(case_directory: Path, metadata: CaseMetadata, label: np.ndarray) -> CaseMetadata:
    """Replace the label with a side mask on the grid of `read_case_images`, shape [row, column], and rescore.

    Raises:
        InputError: If `label` has another shape or other values, or is empty.
    """
    radiograph = read_case_images(case_directory.parent, metadata.record).radiograph
    if label.shape != radiograph.pixels.shape:
        raise InputError(f"label must have the radiograph's shape {radiograph.pixels.shape}, got {label.shape}.")
    if not label.any() or not np.isin(label, range(4)).all():
        raise InputError(
            f"label must mark a lung with 1 (right), 2 (left) or 3 (both), got the values {np.unique(label)[:9]}."
        )
    _save_automatic_files(case_directory, metadata, [LABEL_FILE])
    _write_mask(case_directory / LABEL_FILE, label, radiograph)
    return update_scores(case_directory, metadata)


def write_corrected_lungs(
    case_directory: Path, metadata: CaseMetadata, lungs: UserMask, ct: Volume, *, keeps_label: bool = False
) -> CaseMetadata:
    """Replace the 3D lungs, recompute the label, the hidden lung and the reference measures from them, and rescore.

    Args:
        case_directory: The case of `ct`.
        metadata: Its case.json.
        lungs: A 3D mask on any grid in the CT's patient coordinates.
        ct: The case's input.
        keeps_label: Whether a corrected label stays in use. If not, it is renamed and kept.

    Raises:
        InputError: If `lungs` does not lie on the CT's lungs. Nothing is written then.
    """
    record = metadata.record
    result = label_volume(ct, user_mask=lungs, view=record.view)
    images = CaseImages.from_result(result)
    assert images.lungs
    masks = {HIDDEN_FILE: images.hidden} if keeps_label else {HIDDEN_FILE: images.hidden, LABEL_FILE: images.label}
    _save_automatic_files(case_directory, metadata, _REFERENCE_FILES)
    # The lungs come first, so that the next batch finishes what a killed process has left.
    write_nrrd(images.lungs.to_image(), case_directory / LUNGS_FILE, compress=True)
    back_up_edited_files(case_directory, metadata, masks)
    for name, mask in masks.items():
        if mask is not None:
            _write_mask(case_directory / name, mask, images.radiograph)
    other_warnings = record.message.replace(metadata.reference_warnings, "").strip()
    message = " ".join([*result.doubts, other_warnings]).strip()
    record = replace(replace_reference(record, result.examination), message=message)
    measured_lungs = Measurement(record, compute_digests(case_directory, [LUNGS_FILE, *masks]))
    return update_scores(case_directory, replace(metadata, measured_lungs=measured_lungs, rescored=None))


def restore_automatic_files(case_directory: Path, metadata: CaseMetadata) -> CaseMetadata:
    """Undo the corrections of the label and the 3D lungs. The corrected files are renamed and kept.

    Raises:
        InputError: If another program has overwritten an automatic file.
    """
    automatic_directory = case_directory / AUTOMATIC_DIRECTORY
    changed_files = list(find_changed_files(case_directory, metadata, _REFERENCE_FILES))
    automatic_digests = compute_digests(automatic_directory, changed_files)
    for name in changed_files:
        if automatic_digests.get(name) != metadata.file_digests.get(name):
            raise InputError(
                f"{case_directory / name} was edited in another program, which overwrote the automatic version. "
                "Delete the file and run the batch again to restore it."
            )
    back_up_edited_files(case_directory, metadata, changed_files)
    for name in automatic_digests:
        copy_atomically(automatic_directory / name, case_directory / name)
    return update_scores(case_directory, replace(metadata, measured_lungs=None))


def _format_correction_note(corrected: str) -> str:
    return f"The metrics are recomputed from the edited {' and '.join(f'{stem}.nrrd' for stem in corrected.split())}."


def _select_corrected_files(metadata: CaseMetadata, digests: dict[str, str]) -> list[str]:
    return [name for name, digest in digests.items() if not is_projected_file(metadata, name, digest)]


def _save_automatic_files(case_directory: Path, metadata: CaseMetadata, file_names: Iterable[str]) -> None:
    """Copy the files that are about to be corrected for the first time."""
    for name, digest in compute_digests(case_directory, file_names).items():
        if digest == metadata.file_digests.get(name):
            copy_atomically(case_directory / name, case_directory / AUTOMATIC_DIRECTORY / name)


def _write_mask(path: Path, mask: np.ndarray, radiograph: Radiograph) -> None:
    """Write a [row, column] mask in the axis order of radiograph.nrrd, which for an X-ray is that of its input."""
    reference_image = read_image(path.with_name(RADIOGRAPH_FILE), "NrrdImageIO")
    image = radiograph.image_of(mask.astype(np.uint8))
    write_nrrd(sitk.Resample(image, reference_image, interpolator=sitk.sitkNearestNeighbor), path, compress=True)
