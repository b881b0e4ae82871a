"""An InputCase for each kind of input. Each is picklable, so that a child process can read it."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pydicom

from ..errors import InputError
from ..io.dicom_header import DicomHeader
from ..io.dicom_index import DicomRadiograph, DicomSeries
from ..io.dicom_radiograph import read_dicom_radiograph
from ..io.dicom_series import read_series
from ..io.images import Scan, get_image_stem, read_archived_scan, read_scan
from ..io.input_file import InputFile
from .input_case import InputCase
from .pseudonyms import compute_frame_pseudonym, compute_patient_pseudonym, compute_short_hash, compute_study_pseudonym

# The two forms of origin that `build_series_case` writes.
_SERIES_ORIGIN = re.compile(
    r"(?P<directory>.*) \(series [^()]*\)|(?P<first_file>.*) \(scan from frame \d+\)", re.DOTALL
)


def build_file_case(files: Sequence[InputFile], is_incidental: bool = False) -> InputCase:
    """Return the case of the image file `files[0]`, given its companion files after it."""
    path = files[0].path
    read = functools.partial(read_archived_scan, files) if files[0].member else functools.partial(read_scan, path)
    return InputCase(
        get_image_stem(path),
        str(path),
        _compute_signature(files),
        read,
        source=tuple(files),
        is_incidental=is_incidental,
    )


def build_failed_case(name: str, origin: str, cause: str) -> InputCase:
    """Return a case that raises InputError with the message `cause` when it is read."""
    return InputCase(name, origin, cause, functools.partial(_raise_input_error, cause))


def build_series_case(series: DicomSeries, is_uid_unique: bool) -> InputCase:
    """Return the case of a CT scan.

    Args:
        series: The scan.
        is_uid_unique: Whether it is the only scan with its series UID in its directory. If not, or if the UID is
            blank, its first slice identifies it.
    """
    first_path = series.files[0].path
    if series.series_uid and is_uid_unique:
        origin = f"{first_path.parent} (series {series.series_uid})"
        identity = series.series_uid
    else:
        frame_indices = [ct_slice.frame_index for ct_slice in series.slices if ct_slice.file == series.files[0]]
        origin = f"{first_path} (scan from frame {min(frame_indices, default=0) + 1})"
        identity = origin
    read: Callable[[], Scan]
    if series.error:
        read = functools.partial(_raise_input_error, series.error)
    else:
        read = functools.partial(read_series, series.slices)
    return InputCase(
        name=f"dicom-{compute_short_hash(identity)}",
        origin=origin,
        signature=_compute_signature(series.files),
        read_scan=read,
        patient_pseudonym=compute_patient_pseudonym(series.patient_id),
        study_pseudonym=compute_study_pseudonym(series.patient_id, series.study_uid),
        frame_pseudonym=compute_frame_pseudonym(series.patient_id, series.frame_uid),
        kind="" if series.error else "ct",
        directory=first_path.parent,
        axial_length_mm=_measure_axial_length_mm(series),
        source=series,
        is_derived=series.is_slab_projection,
    )


def build_radiograph_case(radiograph: DicomRadiograph, is_incidental: bool) -> InputCase:
    """Return the case of a DICOM X-ray, localizer or secondary capture."""
    origin = str(radiograph.file.path)
    return InputCase(
        name=f"dicom-{compute_short_hash(radiograph.instance_uid or origin)}",
        origin=origin,
        signature=_compute_signature([radiograph.file]),
        read_scan=functools.partial(read_dicom_radiograph, radiograph.file),
        patient_pseudonym=compute_patient_pseudonym(radiograph.patient_id),
        study_pseudonym=compute_study_pseudonym(radiograph.patient_id, radiograph.study_uid),
        frame_pseudonym=compute_frame_pseudonym(radiograph.patient_id, radiograph.frame_uid),
        kind=radiograph.scout_kind,
        directory=radiograph.file.path.parent,
        source=radiograph,
        is_incidental=is_incidental,
    )


def get_origin_path(origin: str) -> Path:
    """Return the file or directory in which discovery finds the case of this origin. It may lie in a ZIP archive."""
    if match := _SERIES_ORIGIN.fullmatch(origin):
        return Path(match["directory"]) if match["directory"] else Path(match["first_file"]).parent
    return Path(origin)


def compute_dicom_pseudonyms(dataset: pydicom.Dataset) -> tuple[str, str, str]:
    """Return the patient, study and frame pseudonyms that the case of the DICOM file with this header has."""
    header = DicomHeader(dataset)
    patient_id = header.get_text("PatientID")
    return (
        compute_patient_pseudonym(patient_id),
        compute_study_pseudonym(patient_id, header.get_text("StudyInstanceUID")),
        compute_frame_pseudonym(patient_id, header.get_text("FrameOfReferenceUID")),
    )


def _measure_axial_length_mm(series: DicomSeries) -> float:
    """The slices of a coronal or sagittal reformat have one superior coordinate, so its length is 0."""
    return float(np.ptp([ct_slice.position_mm[2] for ct_slice in series.slices] or [0]))


def _raise_input_error(cause: str) -> Scan:
    raise InputError(cause)


def _compute_signature(files: Iterable[InputFile]) -> str:
    return repr([_get_file_state(path) for path in sorted({file.disk_path for file in files})])


def _get_file_state(path: Path) -> tuple[object, ...]:
    try:
        status = path.stat()
    except (OSError, ValueError):  # Reading the case reports the cause.
        return (str(path),)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
