"""Sorting DICOM files into CT series, radiographs and skipped files."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydicom

from ..errors import InputError
from ..image.volume import MIN_SLICES
from ..image.xray import SCOUT_KINDS
from .dicom_geometry import MODALITIES_BY_SOP_CLASS, get_directions, get_modality, get_plane
from .dicom_header import DicomHeader, parse_dicom
from .dicom_pixels import PixelData, read_pixel_cells
from .dicom_series import CtSlice, SliceReader
from .dicom_stacks import get_acquisition_values, split_series
from .dicom_values import ValueMapping
from .input_file import FileOpener, InputFile

_XRAY_MODALITIES = ("DX", "CR", "RG", "DR")
_LATERAL_VIEWS = ("LL", "RL", "LAT", "LATERAL")
_LOCALIZER_TYPES = {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW"}
_SLAB_PROJECTION = re.compile(r"(?<![A-Z])(MIPS?|MI?N[ _-]?IP|MAX[ _-]?IP|(MAX|MIN)IMUM|VRT)(?![A-Z])")
_AVERAGE_PROJECTION = re.compile(r"(?<![A-Z])(AVERAGE|AVG|AVE?IP|AIP|MEAN)(?![A-Z])")
# Ordinary reformats are averages too, but no thicker than the thickest diagnostic slice.
_MAX_SLICE_THICKNESS_MM = 10
# A scout that is rotated further about the patient, by about 1 degree, is oblique.
_MIN_SCOUT_COSINE = 0.99985
_OTHER_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".iso")


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """One CT scan. A DICOM series with several acquisitions gives several. Any identifier may be blank.

    Attributes:
        study_uid: Blank if the slices disagree, as after an anonymiser has given each file new UIDs.
        frame_uid: The Frame of Reference UID. Blank if the slices disagree.
        files: In the order of the input.
        slices: Empty if `error` is set.
        is_slab_projection: Whether it is a MIP, a MinIP or a thick average.
        error: Why the series cannot be read, or "".
    """

    series_uid: str
    patient_id: str
    study_uid: str
    frame_uid: str
    files: list[InputFile]
    slices: list[CtSlice]
    is_slab_projection: bool
    error: str


@dataclass(frozen=True, eq=False)
class DicomRadiograph:
    """A 2D image.

    Attributes:
        kind: "xray", "localizer", "capture", or "CT capture" for a scanner's screen capture.
        scout_kind: One of SCOUT_KINDS for a coronal or sagittal localizer with valid geometry, and otherwise "".
    """

    file: InputFile
    instance_uid: str
    patient_id: str
    study_uid: str
    frame_uid: str
    kind: str
    scout_kind: str


@dataclass
class DicomIndex:
    """Each indexed file is in a series, is a radiograph, or has a reason in `skip_reasons`."""

    series: list[DicomSeries] = field(default_factory=list)
    radiographs: list[DicomRadiograph] = field(default_factory=list)
    skip_reasons: dict[InputFile, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Instance:
    """What is kept of an image's header. `geometry_error` says why `slices` is empty."""

    pixel_data: PixelData
    instance_uid: str
    series_uid: str
    study_uid: str
    frame_uid: str
    patient_id: str
    series_labels: tuple[str, ...]
    modality: str
    is_localizer: bool
    is_derived: bool
    is_lateral: bool
    is_slab_projection: bool
    slices: list[CtSlice]
    geometry_error: str

    @property
    def file(self) -> InputFile:
        return self.pixel_data.file

    @property
    def directory(self) -> Path:
        return self.file.path.parent


def index_dicom(files: Iterable[InputFile]) -> DicomIndex:
    """Sort `files`, which need not be DICOM. Pixels are read only to tell duplicates from different images."""
    with FileOpener() as opener:
        builder = _IndexBuilder(opener)
        for file in files:
            builder.add_file(file)
        return builder.build_index()


def is_slab_projection(dataset: pydicom.Dataset) -> bool:
    """Return whether a CT image is a MIP, a MinIP or a thick average."""
    return _is_slab_projection(DicomHeader(dataset).split_frames()[0])


class _IndexBuilder:
    def __init__(self, opener: FileOpener) -> None:
        self._opener = opener
        self._slice_reader = SliceReader(opener)
        self._index = DicomIndex()
        self._cross_sections: list[_Instance] = []
        self._radiographs_by_uid: defaultdict[str, list[tuple[_Instance, str]]] = defaultdict(list)

    def add_file(self, file: InputFile) -> None:
        try:
            instance = _read_instance(file, self._opener)
        except Exception as error:  # pydicom has no error type for a damaged header.
            cause = getattr(error, "strerror", None)
            instance = f"unreadable ({cause})" if cause else "damaged DICOM"
        if isinstance(instance, str):
            self._index.skip_reasons[file] = instance
        elif instance.modality in _XRAY_MODALITIES:
            self._add_radiograph(instance, "xray")
        elif instance.is_localizer:
            self._add_radiograph(instance, "localizer")
        else:
            self._cross_sections.append(instance)

    def build_index(self) -> DicomIndex:
        short_series = [
            instances for instances in _group_series(self._cross_sections) if not self._add_stacks(instances)
        ]
        complete_studies = {_get_study_key(series) for series in self._index.series}
        for instances in short_series:
            self._add_short_series(instances, _get_study_key(instances[0]) in complete_studies)
        for instance_uid, radiographs in self._radiographs_by_uid.items():
            self._add_distinct_radiographs(radiographs, may_be_copies=bool(instance_uid) and len(radiographs) > 1)
        return self._index

    def _add_radiograph(self, instance: _Instance, kind: str) -> None:
        if instance.is_lateral and not (kind == "localizer" and _get_scout_kind(instance)):
            self._index.skip_reasons[instance.file] = "lateral radiograph"
        elif instance.pixel_data.shape[0] > 1 and kind.endswith("capture"):
            self._index.skip_reasons[instance.file] = "multi-frame screen capture"
        else:
            self._radiographs_by_uid[instance.instance_uid].append((instance, kind))

    def _add_distinct_radiographs(self, radiographs: list[tuple[_Instance, str]], may_be_copies: bool) -> None:
        """Add radiographs that share a UID. Some anonymisers give one to all images, so their pixels decide."""
        digests = set()
        for instance, kind in radiographs:
            if may_be_copies:
                try:
                    digest = hashlib.sha256(read_pixel_cells(instance.pixel_data, self._opener).tobytes()).hexdigest()
                except InputError:
                    digest = str(instance.file.path)
                if digest in digests:
                    self._index.skip_reasons[instance.file] = "duplicate"
                    continue
                digests.add(digest)
            self._index.radiographs.append(
                DicomRadiograph(
                    file=instance.file,
                    instance_uid=instance.instance_uid,
                    patient_id=instance.patient_id,
                    study_uid=instance.study_uid,
                    frame_uid=instance.frame_uid,
                    kind=kind,
                    scout_kind=_get_scout_kind(instance) if kind == "localizer" else "",
                )
            )

    def _add_stacks(self, instances: list[_Instance]) -> bool:
        """Add the stacks of a series, and return whether it has any."""
        instances_by_slice = {ct_slice: instance for instance in instances for ct_slice in instance.slices}
        if len(instances_by_slice) < MIN_SLICES:
            return False
        stacks, reasons = split_series(list(instances_by_slice), self._slice_reader)
        if not stacks:
            return False
        used_instances: set[_Instance] = set()
        for stack in stacks:
            stack_instances = {instances_by_slice[ct_slice] for ct_slice in stack}
            self._add_series([instance for instance in instances if instance in stack_instances], stack)
            used_instances |= stack_instances
        for instance in instances:
            if instance not in used_instances:
                reason = reasons[instance.slices[0]] if instance.slices else "slice without valid geometry"
                self._index.skip_reasons[instance.file] = reason
        return True

    def _add_short_series(self, instances: list[_Instance], has_complete_study: bool) -> None:
        """Add a series without a stack: captures, bolus tracking, or a CT that is incomplete or has no geometry."""
        first = instances[0]
        frame_count = sum(instance.pixel_data.shape[0] for instance in instances)
        positioned_count = sum(len(instance.slices) for instance in instances)
        is_ct_like = all(instance.pixel_data.bits_allocated > 8 for instance in instances)
        if first.modality == "CT" and is_ct_like and frame_count - positioned_count >= MIN_SLICES:
            self._add_series(instances, [], next(item.geometry_error for item in instances if item.geometry_error))
        elif first.modality != "CT" or not positioned_count:
            for instance in instances:
                self._add_radiograph(instance, "CT capture" if instance.modality == "CT" else "capture")
        elif frame_count <= 2 and all(map(_is_upright, instances)):  # A localizer that lost its ImageType.
            for instance in instances:
                self._add_radiograph(instance, "localizer")
        elif has_complete_study:
            for instance in instances:
                self._index.skip_reasons[instance.file] = f"series of under {MIN_SLICES} positions"
        else:
            error = (
                f"The DICOM series has {frame_count} slice(s), but a CT volume has at least {MIN_SLICES} of one size "
                "and orientation at different positions. Name the directory that holds the whole series."
            )
            self._add_series(instances, [], error)

    def _add_series(self, instances: list[_Instance], slices: list[CtSlice], error: str = "") -> None:
        first = instances[0]
        self._index.series.append(
            DicomSeries(
                series_uid=first.series_uid,
                patient_id=first.patient_id,
                study_uid=_get_common_value(instance.study_uid for instance in instances),
                frame_uid=_get_common_value(instance.frame_uid for instance in instances),
                files=[instance.file for instance in instances],
                slices=slices,
                is_slab_projection=first.is_slab_projection,
                error=error,
            )
        )


def _read_instance(file: InputFile, opener: FileOpener) -> _Instance | str:
    """Return the image in `file`, or the reason to skip the file."""
    with opener.open_file(file) as stream:
        parsed = parse_dicom(stream)
    if parsed is None:
        is_archive = file.path.suffix.lower() in _OTHER_ARCHIVE_SUFFIXES
        return "archive that must be extracted first" if is_archive else "not an image"
    header = DicomHeader(parsed.dataset)
    modality = get_modality(header)
    pixel_data = PixelData.from_header(file, parsed, header)
    if not all(pixel_data.shape):
        meta_header = DicomHeader(parsed.dataset.file_meta)
        sop_class = header.get_text("SOPClassUID") or meta_header.get_text("MediaStorageSOPClassUID")
        is_damaged = not sop_class or sop_class in MODALITIES_BY_SOP_CLASS
        return "damaged DICOM" if is_damaged else "DICOM without an image"
    if modality not in ("CT", "OT", *_XRAY_MODALITIES):
        # The value is logged, so it must not be arbitrary text.
        return f"{modality if re.fullmatch('[A-Z]{2,8}', modality) else 'unknown modality'}, not CT"

    frames = header.split_frames()
    slices = []
    geometry_error = ""
    try:
        slices = [_build_slice(frame, pixel_data, frame_index) for frame_index, frame in enumerate(frames)]
        if len(slices) < pixel_data.shape[0]:
            raise InputError(f"The DICOM file has {pixel_data.shape[0]} frames, but positions for {len(slices)}.")
    except InputError as error:
        slices = []
        geometry_error = str(error)
    return _Instance(
        pixel_data=pixel_data,
        instance_uid=header.get_text("SOPInstanceUID"),
        series_uid=header.get_text("SeriesInstanceUID"),
        study_uid=header.get_text("StudyInstanceUID"),
        frame_uid=header.get_text("FrameOfReferenceUID"),
        patient_id=header.get_text("PatientID"),
        series_labels=tuple(map(header.get_text, ("PatientName", "SeriesNumber", "SeriesDescription"))),
        modality=modality,
        is_localizer=not _LOCALIZER_TYPES.isdisjoint(header.get_codes("ImageType")),
        is_derived=header.get_codes("ImageType")[0] == "DERIVED",
        is_lateral=_is_lateral(frames[0], modality),
        is_slab_projection=_is_slab_projection(frames[0]),
        slices=slices,
        geometry_error=geometry_error,
    )


def _build_slice(frame: DicomHeader, pixel_data: PixelData, frame_index: int) -> CtSlice:
    position_mm, steps_mm = get_plane(frame)
    return CtSlice(
        pixel_data=pixel_data,
        frame_index=frame_index,
        mapping=ValueMapping.from_header(frame, pixel_data),
        position_mm=position_mm,
        steps_mm=steps_mm,
        instance_number=frame.get_integer("InstanceNumber"),
        acquisition_values=get_acquisition_values(frame),
    )


def _is_lateral(header: DicomHeader, modality: str) -> bool:
    directions = get_directions(header) if modality == "CT" else None
    if directions is not None:  # Neither axis of a sagittal plane runs from right to left.
        return bool(np.abs(directions[:, 0]).max() < 0.5)
    return header.get_codes("ViewPosition")[0] in _LATERAL_VIEWS


def _get_scout_kind(instance: _Instance) -> str:
    """A derived image that does not declare itself a localizer is a reformatted slice."""
    if len(instance.slices) != 1 or instance.modality != "CT" or (instance.is_derived and not instance.is_localizer):
        return ""
    normal = np.cross(*instance.slices[0].steps_mm)
    is_lateral, is_frontal, _ = np.abs(normal) > _MIN_SCOUT_COSINE * np.linalg.norm(normal)
    return SCOUT_KINDS["frontal" if is_frontal else "lateral"] if is_frontal or is_lateral else ""


def _get_common_value(values: Iterable[str]) -> str:
    distinct_values = set(values)
    return distinct_values.pop() if len(distinct_values) == 1 else ""


def _is_upright(instance: _Instance) -> bool:
    """Return whether the image is coronal or sagittal."""
    return bool(instance.slices) and np.abs(np.cross(*instance.slices[0].steps_mm)).argmax() != 2


def _is_slab_projection(header: DicomHeader) -> bool:
    keywords = ["ImageType", "FrameType", "VolumeBasedCalculationTechnique"]
    # The description of an original series may name the protocol's other reconstructions.
    if header.get_codes("ImageType")[0] != "ORIGINAL":
        keywords += ["SeriesDescription", "DerivationDescription"]
    text = " ".join(map(header.get_text, keywords)).upper()
    if _SLAB_PROJECTION.search(text):
        return True
    thickness_mm = header.get_number("SliceThickness") or 0
    return thickness_mm > _MAX_SLICE_THICKNESS_MM and bool(_AVERAGE_PROJECTION.search(text))


def _group_series(instances: list[_Instance]) -> list[list[_Instance]]:
    """Group by series. Anonymisers blank the UIDs, give all patients the same, or give each file new ones."""
    groups = defaultdict(list)
    for instance in instances:
        series_key = instance.series_uid or (instance.directory, instance.series_labels)
        groups[series_key, instance.modality, instance.patient_id, instance.study_uid].append(instance)
    series = []
    single_slices = defaultdict(list)
    for group in groups.values():
        first = group[0]
        if len(group) == 1 and len(first.slices) == 1:
            single_slices[first.directory, first.series_labels, first.modality, first.patient_id].append(first)
        else:
            series.append(group)
    for group in single_slices.values():
        series += [group] if len(group) >= MIN_SLICES else [[instance] for instance in group]
    return series


def _get_study_key(item: DicomSeries | _Instance) -> tuple[str, str | Path]:
    file = item.files[0] if isinstance(item, DicomSeries) else item.file
    return item.patient_id, item.study_uid or file.path.parent
