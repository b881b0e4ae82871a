"""The stored values of a DICOM image, in any transfer syntax."""

import struct
from dataclasses import dataclass

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from ..errors import InputError
from ..image.volume import check_size
from .dicom_codestream import check_codestreams
from .dicom_header import DicomHeader, ParsedDicom
from .input_file import FileOpener, InputFile, translate_read_errors
from .itk import read_image
from .scratch import open_scratch_directory

_UNDEFINED_LENGTH = 0xFFFFFFFF
# The second is GE's private syntax, which has a little endian header.
_BIG_ENDIAN_SYNTAXES = (uid.ExplicitVRBigEndian, "1.2.840.113619.5.2")
# RLE, JPEG, JPEG-LS, JPEG 2000 and High-Throughput JPEG 2000.
_GDCM_SYNTAXES = (
    uid.RLELossless,
    *(f"1.2.840.10008.1.2.4.{number}" for number in (50, 51, 53, 55, 57, 70, 80, 81, 90, 91, 92, 93, 201, 202, 203)),
)


@dataclass(frozen=True)
class PixelData:
    """Where the Pixel Data of a file is, and how it is encoded.

    Attributes:
        offset: The byte offset of the value, or None if the file has none.
        length: The length field of the element, which is undefined for compressed data.
        shape: [frame, row, column].
        The others are the attributes of the Image Pixel module (PS3.3, C.7.6.3).
    """

    file: InputFile
    transfer_syntax: str
    offset: int | None
    length: int
    shape: tuple[int, int, int]
    samples_per_pixel: int
    photometric_interpretation: str
    is_planar: bool
    bits_allocated: int
    bits_stored: int
    high_bit: int
    is_signed: bool

    @classmethod
    def from_header(cls, file: InputFile, parsed: ParsedDicom, header: DicomHeader) -> "PixelData":
        """Describe the pixel data of `file`, without reading it."""
        bits_allocated = header.get_integer("BitsAllocated", 16)
        bits_stored = header.get_integer("BitsStored")
        if not 0 < bits_stored <= bits_allocated:
            bits_stored = bits_allocated
        frame_count = max(header.get_integer("NumberOfFrames"), 1)
        return cls(
            file=file,
            transfer_syntax=parsed.transfer_syntax,
            offset=parsed.pixel_offset,
            length=parsed.pixel_length,
            shape=(frame_count, header.get_integer("Rows"), header.get_integer("Columns")),
            samples_per_pixel=header.get_integer("SamplesPerPixel") or 1,
            photometric_interpretation=header.get_codes("PhotometricInterpretation")[0],
            is_planar=header.get_integer("PlanarConfiguration") == 1,
            bits_allocated=bits_allocated,
            bits_stored=bits_stored,
            high_bit=header.get_integer("HighBit", bits_stored - 1),
            is_signed=header.get_integer("PixelRepresentation") == 1,
        )

    @property
    def cell_type(self) -> np.dtype:
        """The integer type of one sample, in native byte order."""
        return np.dtype(f"{'i' if self.is_signed else 'u'}{self.bits_allocated // 8}")


def read_pixel_cells(pixel_data: PixelData, opener: FileOpener) -> np.ndarray:
    """Return the pixel cells as [frame, row, column]. A colour image gives its luma or a last axis of RGB.

    Raises:
        InputError: If the file is unreadable, truncated, too large or in an unsupported encoding.
    """
    check_size(pixel_data.shape)
    if pixel_data.bits_allocated not in (8, 16, 32) or pixel_data.samples_per_pixel not in (1, 3):
        raise InputError(
            f"BitsAllocated is {pixel_data.bits_allocated} and SamplesPerPixel is {pixel_data.samples_per_pixel}, "
            "but they must be 8, 16 or 32, and 1 or 3."
        )
    if pixel_data.offset is None:
        raise InputError("A DICOM file has no PixelData. It is truncated, or was exported without its image.")
    is_compressed = pixel_data.length == _UNDEFINED_LENGTH
    if is_compressed and pixel_data.transfer_syntax not in _GDCM_SYNTAXES:
        raise InputError(
            f"The DICOM transfer syntax '{uid.UID(pixel_data.transfer_syntax).name}' cannot be decoded. "
            "Export the image uncompressed."
        )
    with translate_read_errors("a valid DICOM image"):
        with opener.open_file(pixel_data.file) as stream:
            if pixel_data.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                content = pydicom.dcmread(stream, force=True).PixelData
            else:
                stream.seek(pixel_data.offset)
                content = stream.read(-1 if is_compressed else pixel_data.length)
        return _decode_compressed(content, pixel_data) if is_compressed else _decode_native(content, pixel_data)


def extract_stored_values(cells: np.ndarray, pixel_data: PixelData) -> np.ndarray:
    """Return `cells` without the bits outside BitsStored, which may hold an overlay, and with the sign extended."""
    unused_bit_count = pixel_data.bits_allocated - pixel_data.bits_stored
    if not unused_bit_count:
        return cells
    # Writers often leave HighBit at the top of the cell while they align the value to its bottom.
    low_bit = pixel_data.high_bit + 1 - pixel_data.bits_stored
    if 0 < low_bit <= unused_bit_count and not (cells & ((1 << low_bit) - 1)).any():
        return np.asarray((cells << (unused_bit_count - low_bit)) >> unused_bit_count)
    if pixel_data.is_signed:
        return np.asarray((cells << unused_bit_count) >> unused_bit_count)
    return np.asarray(cells & ((1 << pixel_data.bits_stored) - 1))


def _decode_native(content: bytes, pixel_data: PixelData) -> np.ndarray:
    is_big_endian = pixel_data.transfer_syntax in _BIG_ENDIAN_SYNTAXES
    frame_count, row_count, column_count = pixel_data.shape
    is_subsampled = pixel_data.samples_per_pixel == 3 and pixel_data.photometric_interpretation.endswith("_422")
    cell_count = frame_count * row_count * column_count * (2 if is_subsampled else pixel_data.samples_per_pixel)
    if len(content) < cell_count * pixel_data.cell_type.itemsize:
        raise EOFError
    cells = np.frombuffer(content, pixel_data.cell_type.newbyteorder(">" if is_big_endian else "<"), cell_count)
    cells = cells.astype(pixel_data.cell_type, copy=False)
    if pixel_data.samples_per_pixel == 1:
        return cells.reshape(pixel_data.shape)
    if is_subsampled:  # Each pair of pixels is stored as Y, Y, Cb, Cr.
        return cells.reshape(-1, 4)[:, :2].reshape(pixel_data.shape)
    if pixel_data.is_planar:
        channels = np.moveaxis(cells.reshape(frame_count, 3, row_count, column_count), 1, -1)
    else:
        channels = cells.reshape(*pixel_data.shape, 3)
    return channels[..., 0] if pixel_data.photometric_interpretation.startswith("YBR") else channels


def _decode_compressed(content: bytes, pixel_data: PixelData) -> np.ndarray:
    """Decode with GDCM, from a file that holds the pixel data alone.

    GDCM refuses or aborts on many irregularities in other attributes, and would rescale and invert the values.
    """
    end = check_codestreams(
        content, pixel_data.transfer_syntax, pixel_data.shape, pixel_data.samples_per_pixel, pixel_data.bits_allocated
    )
    with open_scratch_directory() as directory:
        path = directory / "pixels.dcm"
        path.write_bytes(_encode_minimal_header(pixel_data) + content[:end])
        cells = sitk.GetArrayFromImage(read_image(path, "GDCMImageIO"))
    channel_shape = (3,) if pixel_data.samples_per_pixel == 3 else ()
    return np.asarray(cells.reshape(*pixel_data.shape, *channel_shape).astype(pixel_data.cell_type, copy=False))


def _encode_minimal_header(pixel_data: PixelData) -> bytes:
    """Return a Secondary Capture file up to the value of Pixel Data, in explicit VR little endian."""

    def encode_element(group: int, element: int, representation: bytes, value: str | int) -> bytes:
        encoded = value.encode() if isinstance(value, str) else struct.pack("<H", value)
        if len(encoded) % 2:
            encoded += b"\0" if representation == b"UI" else b" "
        return struct.pack("<HH2sH", group, element, representation, len(encoded)) + encoded

    is_colour = pixel_data.samples_per_pixel == 3
    photometric_interpretation = pixel_data.photometric_interpretation
    if photometric_interpretation not in ("YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"):
        photometric_interpretation = "RGB"
    sop_class = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    meta = encode_element(2, 0x02, b"UI", sop_class) + encode_element(2, 0x10, b"UI", pixel_data.transfer_syntax)
    return b"".join(
        [
            bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(meta)) + meta,
            encode_element(0x08, 0x0016, b"UI", sop_class),
            encode_element(0x28, 0x0002, b"US", pixel_data.samples_per_pixel),
            encode_element(0x28, 0x0004, b"CS", photometric_interpretation if is_colour else "MONOCHROME2"),
            encode_element(0x28, 0x0006, b"US", 0) if is_colour else b"",
            encode_element(0x28, 0x0008, b"IS", str(pixel_data.shape[0])),
            encode_element(0x28, 0x0010, b"US", pixel_data.shape[1]),
            encode_element(0x28, 0x0011, b"US", pixel_data.shape[2]),
            encode_element(0x28, 0x0100, b"US", pixel_data.bits_allocated),
            encode_element(0x28, 0x0101, b"US", pixel_data.bits_stored),
            encode_element(0x28, 0x0102, b"US", pixel_data.bits_stored - 1),
            encode_element(0x28, 0x0103, b"US", int(pixel_data.is_signed)),
            struct.pack("<HH2sHI", 0x7FE0, 0x0010, b"OB", 0, _UNDEFINED_LENGTH),
        ]
    )
