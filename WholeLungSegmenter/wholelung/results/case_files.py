"""The subdirectory of one case: its images, and case.json, which is written last and marks it as complete.

Each image file holds the version that the case's row describes. The automatic version of a corrected image is in the
subdirectory `automatic`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, NewerFormatError
from ..file_names import (
    AUTOMATIC_DIRECTORY,
    HIDDEN_FILE,
    LABEL_FILE,
    LUNGS_FILE,
    METADATA_FILE,
    OVERLAY_FILE,
    PREDICTION_FILE,
    RADIOGRAPH_FILE,
    THICKNESS_FILE,
)
from ..image.radiograph import Radiograph
from ..image.volume import Volume
from ..io.images import read_volume
from ..io.itk import write_nrrd
from ..utils.filesystem import (
    compute_file_digest,
    copy_atomically,
    get_backup_path,
    read_versioned_json,
    remove_temporary_files,
    rename_to_backup,
    write_atomically,
    write_json,
)
from .case_images import CaseImages
from .case_record import FORMAT_VERSION, CaseRecord
from .overlay import render_overlay
from .record_schema import decode_record, encode_record

# The file of each 2D field of CaseImages.
_IMAGE_FILES = {
    "radiograph": RADIOGRAPH_FILE,
    "label": LABEL_FILE,
    "prediction": PREDICTION_FILE,
    "hidden": HIDDEN_FILE,
    "thickness": THICKNESS_FILE,
}
_ALL_IMAGE_FILES = (*_IMAGE_FILES.values(), LUNGS_FILE)


@dataclass(frozen=True)
class Measurement:
    """A row that was computed from corrected files, and the SHA-256 of those files by name."""

    record: CaseRecord
    file_digests: dict[str, str]


@dataclass(frozen=True)
class CaseMetadata:
    """The content of case.json.

    Attributes:
        record: The row as it was computed, before any correction or review decision.
        input_key: A hash of the input's origin. Empty before format 3.
        fingerprint: A hash of the input's and its mask's state.
        reference_warnings: The part of the row's message that is about the automatic 3D lungs.
        file_digests: The SHA-256 of each automatic image, by file name.
        file_states: The size and modification time of each automatic image, which spare hashing an unchanged file.
        measured_lungs: The reference measures of corrected 3D lungs, which need the CT. Its files are the lungs and
            the images that were projected from them.
        rescored: The row after all corrections.
    """

    record: CaseRecord
    input_key: str = ""
    fingerprint: str = ""
    reference_warnings: str = ""
    file_digests: dict[str, str] = field(default_factory=dict)
    file_states: dict[str, list[int]] = field(default_factory=dict)
    measured_lungs: Measurement | None = None
    rescored: Measurement | None = None


def read_case_metadata(case_directory: Path) -> CaseMetadata | None:
    """Return the content of case.json, or None if it is missing or damaged.

    Raises:
        NewerFormatError: If it comes from a newer release.
    """
    path = case_directory / METADATA_FILE

    def decode_measurement(content: Mapping[str, Any]) -> Measurement:
        # The directory may have been renamed.
        record = decode_record({**content["row"], "case": case_directory.name}, path)
        return Measurement(record, dict(content["files"]))

    try:
        content = read_versioned_json(path, FORMAT_VERSION)
        automatic = decode_measurement(content)
        return CaseMetadata(
            automatic.record,
            content.get("input_key", ""),
            content["made_from"],
            content.get("reference_warnings", ""),
            automatic.file_digests,
            dict(content.get("file_states", {})),
            **{key: decode_measurement(content[key]) for key in ("measured_lungs", "rescored") if content.get(key)},
        )
    except NewerFormatError:
        raise
    except (InputError, KeyError, TypeError, ValueError):
        return None


def write_case_metadata(case_directory: Path, metadata: CaseMetadata) -> None:
    """Write case.json."""

    def encode_measurement(measurement: Measurement | CaseMetadata) -> dict[str, Any]:
        return {"files": measurement.file_digests, "row": encode_record(measurement.record)}

    content = {
        "format_version": FORMAT_VERSION,
        "input_key": metadata.input_key,
        "made_from": metadata.fingerprint,
        **encode_measurement(metadata),
        "reference_warnings": metadata.reference_warnings,
        "file_states": metadata.file_states,
        "measured_lungs": metadata.measured_lungs and encode_measurement(metadata.measured_lungs),
        "rescored": metadata.rescored and encode_measurement(metadata.rescored),
    }
    write_json(case_directory / METADATA_FILE, content)


def write_case(
    case_directory: Path,
    metadata: CaseMetadata,
    images: CaseImages,
    corrections: Mapping[str, Path],
) -> CaseMetadata:
    """Write a case, and return `metadata` with the digests of its files.

    Args:
        case_directory: May hold an earlier result. A file that this module did not write, or that was edited since and
            is not among `corrections`, is renamed and kept.
        metadata: Its file digests and states are ignored.
        images: The automatic images.
        corrections: By file name, the corrected files that stay in use. They may be in `case_directory` already.
    """
    previous = read_case_metadata(case_directory)
    replaced_files = [name for name in _ALL_IMAGE_FILES if corrections.get(name) != case_directory / name]
    back_up_edited_files(case_directory, previous, replaced_files)
    if not previous and (case_directory / OVERLAY_FILE).is_file():
        rename_to_backup(case_directory / OVERLAY_FILE)
    remove_temporary_files(case_directory)

    automatic_paths = {}
    for name, image in _build_itk_images(images).items():
        path = case_directory / name
        (case_directory / AUTOMATIC_DIRECTORY / name).unlink(missing_ok=True)
        if image is not None:
            automatic_paths[name] = case_directory / AUTOMATIC_DIRECTORY / name if name in corrections else path
            write_nrrd(image, automatic_paths[name], compress=name != RADIOGRAPH_FILE)
        elif name not in corrections:
            path.unlink(missing_ok=True)
        if corrections.get(name, path) != path:
            copy_atomically(corrections[name], path)
    write_overlay(case_directory, metadata.record, images)
    metadata = replace(
        metadata,
        file_digests={name: compute_file_digest(path) for name, path in automatic_paths.items()},
        file_states={name: _get_file_state(path) for name, path in automatic_paths.items()},
    )
    write_case_metadata(case_directory, metadata)
    # What a killed run left has been renamed above, and is redundant if it has just been reproduced.
    for name, digest in (metadata.file_digests | compute_digests(case_directory, [OVERLAY_FILE])).items():
        get_backup_path(case_directory / name, digest).unlink(missing_ok=True)
    return metadata


def write_overlay(case_directory: Path, record: CaseRecord, images: CaseImages) -> None:
    """Render the case's overlay.png."""
    with write_atomically(case_directory / OVERLAY_FILE) as temporary_path:
        render_overlay(images, record).save(temporary_path, compress_level=1)


def has_all_files(case_directory: Path, metadata: CaseMetadata) -> bool:
    """Return whether every file that was written for the case still exists."""
    return all((case_directory / name).is_file() for name in (*metadata.file_digests, OVERLAY_FILE))


def read_case_images(results_directory: Path, record: CaseRecord) -> CaseImages:
    """Read the 2D images of a successful case, with its corrections.

    Raises:
        InputError: If the radiograph, the prediction or a label that was scored is missing or damaged.
    """
    required_fields = {"radiograph", "prediction"} | (set() if record.dsc is None else {"label"})
    volumes = {}
    for field_name, name in _IMAGE_FILES.items():
        path = results_directory / record.case / name
        if field_name in required_fields or path.exists():
            volumes[field_name] = read_case_file(path)
    volume = volumes.pop("radiograph")
    radiograph = Radiograph(volume.voxels.squeeze(), volume.grid, record.has_scale)
    arrays: dict[str, Any] = {
        field_name: volume.resample_nearest(radiograph.slab).squeeze().astype(np.uint16)
        for field_name, volume in volumes.items()
    }
    return CaseImages(radiograph, **arrays)


def read_case_lungs(results_directory: Path, record: CaseRecord) -> Volume:
    """Read a CT's 3D side mask (1 right, 2 left), with its correction. It covers a box around the lungs.

    Raises:
        InputError: If lungs.nrrd is missing or damaged.
    """
    path = results_directory / record.case / LUNGS_FILE
    if not path.exists():
        raise InputError(f"{path} does not exist. Only a CT has 3D lungs, and running the batch again restores them.")
    return read_case_file(path)


def read_case_file(path: Path) -> Volume:
    """Read one image file of a case, or raise InputError."""
    try:
        return read_volume(path, is_mask=True)
    except InputError as error:
        raise InputError(f"{path} is missing or damaged.") from error


def find_changed_files(case_directory: Path, metadata: CaseMetadata, file_names: Iterable[str]) -> dict[str, str]:
    """Return the digest of each of `file_names` that exists and is not the automatic version."""
    names = [
        name for name in file_names if _get_file_state(case_directory / name) != metadata.file_states.get(name, [])
    ]
    digests = compute_digests(case_directory, names)
    return {name: digest for name, digest in digests.items() if digest != metadata.file_digests.get(name)}


def back_up_edited_files(case_directory: Path, metadata: CaseMetadata | None, file_names: Iterable[str]) -> None:
    """Rename those of `file_names` that are neither automatic nor projected from the corrected 3D lungs."""
    if metadata:
        digests = find_changed_files(case_directory, metadata, file_names)
    else:
        digests = compute_digests(case_directory, file_names)
    for name, digest in digests.items():
        if not (metadata and is_projected_file(metadata, name, digest)):
            rename_to_backup(case_directory / name)


def is_projected_file(metadata: CaseMetadata, file_name: str, digest: str) -> bool:
    """Return whether a file with this digest was projected from the corrected 3D lungs."""
    projected_digests = metadata.measured_lungs.file_digests if metadata.measured_lungs else {}
    return file_name != LUNGS_FILE and projected_digests.get(file_name) == digest


def compute_digests(case_directory: Path, file_names: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of each of `file_names` that exists."""
    paths = (case_directory / name for name in file_names)
    return {path.name: compute_file_digest(path) for path in paths if path.is_file()}


def _build_itk_images(images: CaseImages) -> dict[str, sitk.Image | None]:
    itk_images = {LUNGS_FILE: images.lungs.to_image() if images.lungs else None}
    for field_name, name in _IMAGE_FILES.items():
        pixels = images.radiograph.pixels if name == RADIOGRAPH_FILE else getattr(images, field_name)
        itk_images[name] = None if pixels is None else images.radiograph.image_of(pixels)
    return itk_images


def _get_file_state(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
