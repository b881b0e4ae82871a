"""Writing a side mask as a DICOM Segmentation (PS3.3, A.51). Only this module needs highdicom."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom import uid
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds, validate_value

from .. import __version__
from ..errors import InputError
from ..image.masks import LEFT, RIGHT
from ..utils.filesystem import write_atomically
from .dicom_geometry import get_directions, get_spacing_mm
from .dicom_header import DicomHeader

_SOFTWARE_NAME = "WholeLungSegmenter"
# Sorts after the series of a scanner.
_SERIES_NUMBER = 9001
_ANATOMICAL_STRUCTURE = Code("123037004", "SCT", "Anatomical Structure")
_LUNG = Code("39607008", "SCT", "Lung")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_SIDE_CODES = {RIGHT: Code("24028007", "SCT", "Right"), LEFT: Code("7771000", "SCT", "Left")}
# The Type 2 attributes of the Patient and General Study modules, which are copied from the source.
_IDENTITY_KEYWORDS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_OPTIONAL_IDENTITY_KEYWORDS = ("IssuerOfPatientID", "StudyDescription")
_MAX_LONG_STRING_LENGTH = 64


@dataclass(frozen=True, eq=False)
class SourceFrame:
    """A frame to which a plane of the mask refers. `frame_number` counts from 1, and is 0 in a single-frame image."""

    header: DicomHeader
    frame_number: int = 0


@dataclass(frozen=True)
class SegmentationSource:
    """How a mask was made.

    Attributes:
        description: The series description.
        algorithm: The model or the labeller, with its version.
        is_automatic: False if a person edited or supplied the mask.
    """

    description: str
    algorithm: str
    is_automatic: bool


def write_dicom_seg(path: Path, sides: np.ndarray, frames: Sequence[SourceFrame], source: SegmentationSource) -> None:
    """Write a binary segmentation with the right lung as segment 1 and the left lung as segment 2, atomically.

    Args:
        path: The file.
        sides: A uint8 side mask, shape [frame, row, column].
        frames: The source of each of its planes. They belong to one series.
        source: How the mask was made.

    Raises:
        InputError: If the frames lack an attribute that a reference to them needs.
        OutputError: If the file cannot be written.
    """
    header = frames[0].header
    has_plane = len(frames) > 1 or _has_plane(header)
    # highdicom takes each segment's pixels from the value that equals its number, unless segments overlap.
    has_overlap = sides.max() > LEFT
    segmentation = highdicom.seg.Segmentation(
        source_images=[
            _build_placeholder(index, frame.header, sides.shape, has_plane) for index, frame in enumerate(frames)
        ],
        pixel_array=np.stack([sides & side > 0 for side in _SIDE_CODES], axis=-1) if has_overlap else sides,
        segmentation_type="BINARY",
        segment_descriptions=[_describe_segment(side, source) for side in _SIDE_CODES],
        series_instance_uid=uid.generate_uid(None),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=uid.generate_uid(None),
        instance_number=1,
        manufacturer=_SOFTWARE_NAME,
        manufacturer_model_name=_SOFTWARE_NAME,
        software_versions=__version__,
        device_serial_number="0",
        content_label="LUNGS",
        content_description="Research software, not a medical device",
        series_description=source.description,
    )
    _copy_identity(header, segmentation)
    _replace_placeholders(segmentation, frames)
    with write_atomically(path) as temporary_path:
        segmentation.save_as(temporary_path, enforce_file_format=True)


def _has_plane(header: DicomHeader) -> bool:
    """Return whether a radiograph has a position in a frame of reference, as a scout does."""
    has_position = len(header.get_numbers("ImagePositionPatient")) == 3 and get_directions(header) is not None
    return bool(has_position and header.get_text("FrameOfReferenceUID") and get_spacing_mm(header, "PixelSpacing"))


def _get_uid(header: DicomHeader, keyword: str) -> str:
    if not (value := header.get_text(keyword)):
        raise InputError(f"The source has no {keyword}, so a DICOM SEG cannot refer to it. Export it as nifti.")
    return value


def _set_unvalidated(dataset: pydicom.Dataset, keyword: str, value: str) -> None:
    """An identifier must equal the source's even if it is invalid, and pydicom's warning would quote it."""
    representation = pydicom.datadict.dictionary_VR(keyword)
    dataset.add(pydicom.DataElement(keyword, representation, value, validation_mode=pydicom.config.IGNORE))


def _build_placeholder(index: int, header: DicomHeader, shape: tuple[int, ...], has_plane: bool) -> pydicom.Dataset:
    """Return a single-frame image with a frame's geometry and no identity. Its instance UID ends in `index`.

    highdicom refuses sources that lack a Type 2 attribute or hold a malformed value, which archives often do, and
    cannot refer to a subset of the frames of an enhanced image.
    """
    dataset = pydicom.Dataset()
    for keyword in _IDENTITY_KEYWORDS:
        setattr(dataset, keyword, None)
    dataset.SOPClassUID = uid.CTImageStorage if has_plane else uid.DigitalXRayImageStorageForPresentation
    dataset.SOPInstanceUID = f"2.25.{index}"
    dataset.StudyInstanceUID = "2.25.0"
    dataset.SeriesInstanceUID = "2.25.0"
    dataset.Modality = "CT" if has_plane else "DX"
    dataset.Rows, dataset.Columns = shape[1:]
    if has_plane:
        dataset.FrameOfReferenceUID = "2.25.0"
        numbers = {
            keyword: header.get_numbers(keyword) for keyword in ("ImagePositionPatient", "ImageOrientationPatient")
        }
        numbers["PixelSpacing"] = list(get_spacing_mm(header, "PixelSpacing") or ())[::-1]
        numbers["SliceThickness"] = [abs(header.get_number("SliceThickness") or 1.0)]
        for keyword, values in numbers.items():
            setattr(dataset, keyword, list(map(format_number_as_ds, values)))
    return dataset


def _describe_segment(side: int, source: SegmentationSource) -> highdicom.seg.SegmentDescription:
    description = highdicom.seg.SegmentDescription(
        segment_number=side,
        segment_label=f"{_SIDE_CODES[side].meaning} lung",
        segmented_property_category=_ANATOMICAL_STRUCTURE,
        segmented_property_type=_LUNG,
        algorithm_type="AUTOMATIC" if source.is_automatic else "SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            _SOFTWARE_NAME, _ARTIFICIAL_INTELLIGENCE, source.algorithm[-_MAX_LONG_STRING_LENGTH:]
        ),
    )
    modifier = highdicom.sr.CodedConcept.from_code(_SIDE_CODES[side])
    description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    return description


def _copy_identity(header: DicomHeader, segmentation: pydicom.Dataset) -> None:
    """Copy the patient, the study and the frame of reference. A malformed date, time or sex is left empty."""
    segmentation.SpecificCharacterSet = "ISO_IR 192"
    for keyword in (*_IDENTITY_KEYWORDS, *filter(header.get_text, _OPTIONAL_IDENTITY_KEYWORDS)):
        value = header.get_text(keyword)
        representation = pydicom.datadict.dictionary_VR(keyword)
        with suppress(ValueError):
            if representation in ("DA", "TM"):
                validate_value(representation, value, pydicom.config.RAISE)
            if keyword != "PatientSex" or value in ("M", "F", "O"):
                _set_unvalidated(segmentation, keyword, value)
    _set_unvalidated(segmentation, "StudyInstanceUID", _get_uid(header, "StudyInstanceUID"))
    if "FrameOfReferenceUID" in segmentation:
        _set_unvalidated(segmentation, "FrameOfReferenceUID", _get_uid(header, "FrameOfReferenceUID"))
    else:
        orientation = header.get_codes("PatientOrientation")
        segmentation.PatientOrientation = orientation if len(orientation) == 2 else None
    if header.get_text("LossyImageCompression") == "01":
        segmentation.LossyImageCompression = "01"


def _replace_placeholders(segmentation: pydicom.Dataset, frames: Sequence[SourceFrame]) -> None:
    """Make every reference to a placeholder refer to its frame."""

    def build_reference(frame: SourceFrame) -> pydicom.Dataset:
        reference = pydicom.Dataset()
        _set_unvalidated(reference, "ReferencedSOPClassUID", _get_uid(frame.header, "SOPClassUID"))
        _set_unvalidated(reference, "ReferencedSOPInstanceUID", _get_uid(frame.header, "SOPInstanceUID"))
        return reference

    instances = {_get_uid(frame.header, "SOPInstanceUID"): frame for frame in frames}
    if len(instances) < len(frames) and not frames[0].frame_number:
        raise InputError(
            "Slices of the source share a SOPInstanceUID, so a DICOM SEG cannot refer to them. Export it as nifti."
        )
    (series,) = segmentation.ReferencedSeriesSequence
    _set_unvalidated(series, "SeriesInstanceUID", _get_uid(frames[0].header, "SeriesInstanceUID"))
    series.ReferencedInstanceSequence = list(map(build_reference, instances.values()))
    segmentation.SourceImageSequence = list(map(build_reference, instances.values()))
    # The segments of one plane share their items, so each is looked up before any is changed.
    items = [
        item
        for group in segmentation.PerFrameFunctionalGroupsSequence
        for derivation in group.DerivationImageSequence
        for item in derivation.SourceImageSequence
    ]
    item_frames = [frames[int(item.ReferencedSOPInstanceUID.rpartition(".")[2])] for item in items]
    for item, frame in zip(items, item_frames, strict=True):
        item.update(build_reference(frame))
        if frame.frame_number:
            item.ReferencedFrameNumber = frame.frame_number
