"""Access to DICOM attributes that treats a blank or malformed value as absent.

Values are parsed from their bytes. pydicom's conversion is slower than reading the pixels, raises on a malformed
number, and quotes an invalid identifier in its warnings.
"""

import functools
import io
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue

from ..errors import InputError
from .input_file import translate_read_errors

_PIXEL_DATA_TAG = 0x7FE00010
_PREAMBLE_BYTES = 128
# A file without a preamble starts with group 0002 or 0008, the latter in either byte order.
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
# The prefixes in which the header is looked for. Parsing from memory avoids a system call for each element.
_HEADER_PREFIX_BYTES = (1 << 15, 1 << 20, 1 << 28)
_BINARY_TYPES = {"US": "u2", "SS": "i2", "UL": "u4", "SL": "i4", "FL": "f4", "FD": "f8", "OW": "u2"}
# The functional group macros of an enhanced image that hold attributes in use here.
_FRAME_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CTImageFrameTypeSequence",
    "CTAcquisitionTypeSequence",
    "CTGeometrySequence",
    "CardiacSynchronizationSequence",
    "RespiratorySynchronizationSequence",
)


class DicomHeader:
    """The attributes of a data set, by keyword. No method raises for a malformed value."""

    def __init__(self, *datasets: pydicom.Dataset) -> None:
        """Combine `datasets`. A later one overrides the attributes of an earlier one."""
        self._datasets = datasets
        self._elements: dict[int, Any] = {int(tag): element for dataset in datasets for tag, element in dataset.items()}

    def get_text(self, keyword: str) -> str:
        """Return a value without its padding, or "". Several values are separated by backslashes."""
        tag = _get_tag(keyword)
        value = self._elements[tag].value if tag in self._elements else None
        if isinstance(value, bytes) and not value.isascii():
            with suppress(Exception):  # pydicom applies the Specific Character Set, which may be malformed.
                value = self._convert_value(tag)
        if isinstance(value, bytes):
            value = value.decode("latin-1")
        elif isinstance(value, MultiValue | list):
            value = "\\".join(map(str, value))
        return "" if value is None else str(value).strip(" \0")

    def get_codes(self, keyword: str) -> list[str]:
        """Return the values of a code string in upper case."""
        return [code.strip() for code in self.get_text(keyword).upper().split("\\")]

    def get_numbers(self, keyword: str) -> list[float]:
        """Return the values of a numeric attribute, or an empty list unless all are finite numbers."""
        element = self._elements.get(_get_tag(keyword))
        if element is None:
            return []
        representation = element.VR if element.VR not in (None, "UN") else dictionary_VR(element.tag)
        try:
            if isinstance(element.value, bytes) and representation[:2] in _BINARY_TYPES:
                byte_order = "<" if getattr(element, "is_little_endian", True) else ">"
                numbers = np.frombuffer(element.value, byte_order + _BINARY_TYPES[representation[:2]]).tolist()
            else:
                # Some exporters write the decimal comma of their locale.
                numbers = [float(text) for text in self.get_text(keyword).replace(",", ".").split("\\")]
        except ValueError:
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def get_number(self, keyword: str) -> float | None:
        """Return the first value of a numeric attribute, or None."""
        numbers = self.get_numbers(keyword)
        return numbers[0] if numbers else None

    def get_integer(self, keyword: str, default: int = 0) -> int:
        """Return the first value of an integer attribute, or `default`."""
        number = self.get_number(keyword)
        return default if number is None else int(number)

    def get_items(self, keyword: str) -> list[pydicom.Dataset]:
        """Return the items of a sequence, or an empty list."""
        tag = _get_tag(keyword)
        if tag in self._elements:
            with suppress(Exception):  # pydicom has no error type for a malformed sequence.
                return [item for item in self._convert_value(tag) if isinstance(item, pydicom.Dataset)]
        return []

    def split_frames(self) -> list["DicomHeader"]:
        """Return a header for each frame of an enhanced image, with its functional groups flattened, or else one."""
        shared_macros = [
            macro for group in self.get_items("SharedFunctionalGroupsSequence") for macro in _get_macros(group)
        ]
        frame_groups = self.get_items("PerFrameFunctionalGroupsSequence")
        if not frame_groups:
            return [DicomHeader(*self._datasets, *shared_macros) if shared_macros else self]
        return [DicomHeader(*self._datasets, *shared_macros, *_get_macros(group)) for group in frame_groups]

    def _convert_value(self, tag: int) -> Any:
        return next(dataset for dataset in reversed(self._datasets) if tag in dataset)[tag].value


@dataclass(frozen=True, eq=False)
class ParsedDicom:
    """A DICOM file up to its pixel data.

    Attributes:
        dataset: The attributes before Pixel Data.
        transfer_syntax: Its UID, or "" if the file has no meta information.
        pixel_offset: The byte offset of the value of Pixel Data, or None if the file has none.
        pixel_length: The length field of Pixel Data, in bytes.
    """

    dataset: pydicom.FileDataset
    transfer_syntax: str
    pixel_offset: int | None
    pixel_length: int


def parse_dicom(stream: IO[bytes]) -> ParsedDicom | None:
    """Parse `stream` up to its pixel data, or return None if it is not DICOM. pydicom may raise any exception."""
    content = b""
    for prefix_size in _HEADER_PREFIX_BYTES:
        content += stream.read(prefix_size - len(content))
        if content[_PREAMBLE_BYTES : _PREAMBLE_BYTES + 4] != b"DICM" and content[:2] not in _FIRST_GROUPS:
            return None
        is_whole_file = len(content) < prefix_size
        try:
            parsed, has_stopped = _parse_prefix(content)
        except Exception:
            if is_whole_file:
                raise
            continue
        if has_stopped or is_whole_file:
            return parsed
    raise InputError(f"The DICOM header is damaged, or longer than {_HEADER_PREFIX_BYTES[-1]:,} bytes.")


def read_dicom_header(path: Path) -> pydicom.Dataset:
    """Return the attributes of the DICOM file `path` without its pixel data, or raise InputError."""
    with translate_read_errors("a DICOM file"), path.open("rb") as stream:
        parsed = parse_dicom(stream)
    if parsed is None:
        raise InputError("The file is not a DICOM file.")
    return parsed.dataset


def _parse_prefix(content: bytes) -> tuple[ParsedDicom, bool]:
    """Return what `content` holds, and whether the header ended within it."""
    buffer = io.BytesIO(content)
    pixel_offset = None
    pixel_length = 0
    has_stopped = False

    def is_header_end(tag: int, _representation: str | None, length: int) -> bool:
        nonlocal pixel_offset, pixel_length, has_stopped
        tag = int(tag)
        if tag == _PIXEL_DATA_TAG:
            pixel_offset = buffer.tell()
            pixel_length = length
        has_stopped = tag in (_PIXEL_DATA_TAG, 0)  # An interrupted copy is filled with zeros.
        return has_stopped

    dataset = read_partial(buffer, is_header_end, force=True)
    transfer_syntax = DicomHeader(dataset.file_meta).get_text("TransferSyntaxUID")
    is_zero_filled = list(dataset.keys())[:2] == [0]
    return ParsedDicom(dataset, transfer_syntax, pixel_offset, pixel_length), has_stopped or is_zero_filled


@functools.cache
def _get_tag(keyword: str) -> int:
    tag = tag_for_keyword(keyword)
    assert tag is not None, keyword
    return tag


def _get_macros(functional_group: pydicom.Dataset) -> list[pydicom.Dataset]:
    header = DicomHeader(functional_group)
    return [item for keyword in _FRAME_MACROS for item in header.get_items(keyword)[:1]]
