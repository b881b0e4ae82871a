"""Consistency checks of compressed pixel data. GDCM sizes its buffers from the DICOM header, and trusts the data."""

import struct

from pydicom import uid

from ..errors import InputError

_ITEM_TAG = b"\xfe\xff\x00\xe0"
_SEQUENCE_DELIMITER_TAG = b"\xfe\xff\xdd\xe0"
_ITEM_HEADER_BYTES = 8
_RLE_HEADER_BYTES = 64
_JPEG_START = b"\xff\xd8"
# The start-of-frame markers of ITU-T T.81, and that of JPEG-LS.
_JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_JPEG_SCAN_MARKER = 0xDA
# The SOC and SIZ markers of ITU-T T.800.
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_JP2_SIGNATURE = b"\x00\x00\x00\x0cjP"


def check_codestreams(
    content: bytes, transfer_syntax: str, shape: tuple[int, int, int], samples_per_pixel: int, bits_allocated: int
) -> int:
    """Check that encapsulated pixel data is complete and agrees with its DICOM header.

    Args:
        content: The file from the value of Pixel Data onwards.
        transfer_syntax: The UID of an RLE, JPEG, JPEG-LS or JPEG 2000 syntax.
        shape: [frame, row, column], from the header.
        samples_per_pixel: From the header.
        bits_allocated: From the header.

    Returns:
        The length of the value in bytes, with its delimiter.

    Raises:
        InputError: If a frame's size differs from the header's.
        ValueError, IndexError, struct.error: If the data is truncated or malformed.
    """
    fragments, end = _split_fragments(content)
    if transfer_syntax == uid.RLELossless:
        if samples_per_pixel > 1 and bits_allocated > 8:  # GDCM returns wrong values.
            raise InputError(f"An RLE colour image of {bits_allocated} bits cannot be decoded. Decompress it.")
        frames = fragments
        for frame in frames:
            _check_rle_header(frame, samples_per_pixel * bits_allocated // 8)
    else:
        frames = _join_fragments(fragments, shape[0])
        for frame in frames:
            *frame_shape, precision = _parse_jpeg(frame) if frame.startswith(_JPEG_START) else _parse_jpeg_2000(frame)
            expected_shape = [*shape[1:], samples_per_pixel]
            if frame_shape != expected_shape or not 2 <= precision <= bits_allocated:
                raise InputError(
                    f"A DICOM file is damaged: its compressed image has shape {frame_shape} and {precision} bits, "
                    f"but its header states {expected_shape} and {bits_allocated}."
                )
    if len(frames) != shape[0]:
        raise InputError(f"A DICOM file is damaged: it has {len(frames)} frames, but NumberOfFrames is {shape[0]}.")
    return end


def _split_fragments(content: bytes) -> tuple[list[bytes], int]:
    """Return the items after the Basic Offset Table, and the offset after the delimiter (PS3.5, A.4)."""
    items: list[bytes] = []
    offset = 0
    while True:
        tag, length = struct.unpack_from("<4sI", content, offset)
        offset += _ITEM_HEADER_BYTES
        if tag == _SEQUENCE_DELIMITER_TAG:
            return items[1:], offset
        if tag != _ITEM_TAG:
            raise ValueError(f"Expected an item tag before offset {offset}.")
        items.append(content[offset : offset + length])
        offset += length


def _join_fragments(fragments: list[bytes], frame_count: int) -> list[bytes]:
    frames: list[list[bytes]] = []
    for fragment in fragments:
        is_frame_start = fragment.startswith((_JPEG_START + b"\xff", _JPEG_2000_START, _JP2_SIGNATURE))
        if not frames or (is_frame_start and frame_count > 1):
            frames.append([])
        frames[-1].append(fragment)
    return [b"".join(frame) for frame in frames]


def _check_rle_header(frame: bytes, segment_count: int) -> None:
    stated_count, *offsets = struct.unpack_from("<16I", frame)
    bounds = [*offsets[:segment_count], len(frame)]
    if stated_count != segment_count or bounds[0] != _RLE_HEADER_BYTES or bounds != sorted(set(bounds)):
        raise ValueError(f"The RLE header has {stated_count} segments at {offsets}, expected {segment_count}.")


def _parse_jpeg(frame: bytes) -> tuple[int, int, int, int]:
    """Return the rows, columns, components and precision of a JPEG or JPEG-LS frame."""
    frame_headers = []
    offset = len(_JPEG_START)
    while True:
        prefix, marker, length = struct.unpack_from(">BBH", frame, offset)
        if prefix != 0xFF:
            raise ValueError(f"Expected a JPEG marker at offset {offset}.")
        if marker == _JPEG_SCAN_MARKER:
            break
        if marker in _JPEG_FRAME_MARKERS:
            frame_headers.append(struct.unpack_from(">BHHB", frame, offset + 4))
        offset += 1 if marker == 0xFF else 2 + length  # A marker may follow fill bytes.
    ((precision, row_count, column_count, component_count),) = frame_headers
    return row_count, column_count, component_count, precision


def _parse_jpeg_2000(frame: bytes) -> tuple[int, int, int, int]:
    """Return the rows, columns, components and precision of a JPEG 2000 frame."""
    start = frame.index(_JPEG_2000_START)
    right, bottom, left, top = struct.unpack_from(">4I", frame, start + 8)
    component_count, depth_field = struct.unpack_from(">HB", frame, start + 40)
    return bottom - top, right - left, component_count, (depth_field & 0x7F) + 1
