"""An input that has been discovered and named, but not read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..image.masks import UserMask
from ..image.volume import Volume
from ..image.xray import SCOUT_KINDS
from ..io.dicom_index import DicomRadiograph, DicomSeries
from ..io.images import Scan
from ..io.input_file import InputFile
from ..io.masks import find_mask_files, read_mask
from ..utils.filesystem import compute_file_digest
from .pseudonyms import compute_short_hash


@dataclass(frozen=True, eq=False)
class InputCase:
    """A CT or a radiograph of a batch or a training run.

    Attributes:
        name: The case name, which is also the name of its results subdirectory.
        origin: Where the input is. It may identify the patient, so it is written to the user directory only.
        signature: Changes whenever the input does.
        read_scan: Reads the input, or raises InputError.
        patient_pseudonym: Empty if the patient is unknown.
        study_pseudonym: Empty unless the input belongs to a DICOM study.
        frame_pseudonym: Empty unless the input has a DICOM frame of reference.
        kind: "ct", "scout" or "scout-lateral" if a DICOM header shows which it is, and otherwise empty.
        directory: The directory of a DICOM input. Like `origin`, it may identify the patient.
        axial_length_mm: The length of a DICOM CT of axial slices along the patient, and otherwise 0.
        source: The DICOM object, or the image file with its companion files. None for an input that is no file.
        is_derived: Whether it is a projection or reformat of another series, such as a MinIP.
        is_incidental: Whether it is a 2D image among CTs. If it shows no chest, it is skipped and does not fail.
        is_in_memory: Whether it must be read on the caller's thread.
        mask_path: The user's mask for this case.
        loaded_mask: The same, for an input that is in memory.
    """

    name: str
    origin: str
    signature: str
    read_scan: Callable[[], Scan]
    patient_pseudonym: str = ""
    study_pseudonym: str = ""
    frame_pseudonym: str = ""
    kind: str = ""
    directory: Path | None = None
    axial_length_mm: float = 0
    source: DicomSeries | DicomRadiograph | tuple[InputFile, ...] | None = None
    is_derived: bool = False
    is_incidental: bool = False
    is_in_memory: bool = False
    mask_path: Path | None = None
    loaded_mask: UserMask | None = None

    @property
    def is_scout(self) -> bool:
        """Whether it is a DICOM localizer with patient coordinates."""
        return self.kind in SCOUT_KINDS.values()

    @property
    def fingerprint(self) -> str:
        """A hash that changes whenever the input or its mask does."""
        mask_files = find_mask_files(self.mask_path) if self.mask_path else []
        return compute_short_hash(repr((self.signature, [compute_file_digest(path) for path in mask_files])))

    def read_ct(self) -> Volume:
        """Read the input, and raise InputError unless it is a CT."""
        scan = self.read_scan()
        if not isinstance(scan, Volume):
            raise InputError("The input is a radiograph, but a CT is required.")
        return scan

    def read_mask(self) -> UserMask | None:
        """Return the user's mask, if the case has one."""
        try:
            return read_mask(self.mask_path) if self.mask_path else self.loaded_mask
        except InputError as error:
            raise InputError(f"The mask cannot be used. {error}") from error
