"""NIfTI-1 and NIfTI-2 images, as one file or a .hdr/.img pair, after nifti1.h and nifti2.h.

ITK's reader refuses shear, fills a truncated file with zeros, turns NaN into 0 HU (water), and takes the voxels of
scan.nii.gz from scan.nii if both exist.
"""

import gzip
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, OutputError
from ..image.stored_grid import StoredGrid
from ..image.volume import check_dimensions, check_size
from ..utils import lazy_scipy
from ..utils.filesystem import write_atomically

# Each field's type and byte offset in NIfTI-1, and then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S3", 344), ("S3", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("12f4", 280), ("12f8", 400)),
}
# sizeof_hdr of NIfTI-1 and NIfTI-2.
_HEADER_SIZES = (348, 540)
_EXTENSION_FLAG_BYTES = 4
_SINGLE_FILE_MAGICS = (b"n+1", b"n+2")
_PAIR_MAGICS = (b"ni1", b"ni2")
_VOXEL_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
# The channel counts of DT_RGB24 and DT_RGBA32.
_COLOUR_TYPES = {128: 3, 2304: 4}
# NIFTI_UNITS_METER and NIFTI_UNITS_MICRON. Any other spatial unit is millimetres or unknown.
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_UNITS_MM = 2
_UINT8_DATATYPE = 2
_XFORM_SCANNER_ANAT = 1
# ITK accepts the axes of an sform as orthonormal within this.
_ORTHOGONALITY_TOLERANCE = 1e-4
# A gantry tilts by up to 30 degrees. A qform cannot hold that shear, so its axes deviate from the sform's.
_MIN_SHEARED_AXIS_COSINE = 0.85
_LPS_FROM_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_PAIR_NAME = re.compile(r"(.*)\.(hdr|img)(\.gz)?", re.IGNORECASE | re.DOTALL)
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class NiftiImage:
    """The content of a NIfTI file.

    Attributes:
        values: [k, j, i] or [k, j, i, channel], after scl_slope and scl_inter.
        ijk_to_lps: The 4 x 4 matrix from indices to LPS coordinates in millimetres.
        has_orientation: False for a 2D image with neither qform nor sform, whose matrix holds its spacing only.
    """

    values: np.ndarray
    ijk_to_lps: np.ndarray
    has_orientation: bool


def read_nifti(path: Path) -> NiftiImage:
    """Read a .nii file, or either file of a pair. Each may be compressed, whatever its suffix.

    Raises:
        InputError: If the header describes an image that cannot be used.
        OSError, EOFError, ValueError, zlib.error: If the file is unreadable or malformed.
    """
    header_path, header = _read_header(path)
    shape = _get_shape(header)
    ijk_to_lps = _compute_ijk_to_lps(header, shape)
    has_orientation = ijk_to_lps is not None
    if ijk_to_lps is None:
        if shape[0] > 1:
            raise InputError(
                "The file has neither qform nor sform, as in Analyze 7.5, so the patient's orientation is unknown."
            )
        spacing = np.abs(header["pixdim"][1:3]) * _get_mm_per_unit(header)
        is_valid = np.isfinite(spacing).all() and spacing.all()
        ijk_to_lps = np.diag([*spacing, 1.0, 1.0]) if is_valid else np.eye(4)
    return NiftiImage(_read_values(header_path, header, shape), ijk_to_lps, has_orientation)


def read_nifti_grid(path: Path) -> StoredGrid:
    """Read the grid of a file that has a qform or an sform. The errors are those of `read_nifti`."""
    _, header = _read_header(path)
    shape = _get_shape(header)
    ijk_to_lps = _compute_ijk_to_lps(header, shape)
    if ijk_to_lps is None:
        raise InputError("The file has neither qform nor sform, so the patient's orientation is unknown.")
    return StoredGrid(shape[:3], ijk_to_lps)


def write_nifti_mask(path: Path, grid: StoredGrid, planes: Iterable[np.ndarray]) -> None:
    """Write the uint8 [j, i] planes of `grid` atomically as compressed NIfTI-1, or raise OutputError.

    ITK's writer cannot store shear. Here the sform holds it, and such a file has no qform, which would contradict it.
    """
    if max(grid.shape) > np.iinfo(np.int16).max:
        raise OutputError(f"NIfTI-1 allows at most {np.iinfo(np.int16).max} voxels along an axis, got {grid.shape}.")
    ijk_to_ras = (_LPS_FROM_RAS @ grid.ijk_to_lps)[:3]
    spacing_mm = np.linalg.norm(ijk_to_ras[:, :3], axis=0)
    handedness = np.sign(np.linalg.det(ijk_to_ras[:, :3]))
    rotation = ijk_to_ras[:, :3] / spacing_mm * [1, 1, handedness]
    content = bytearray(_HEADER_SIZES[0] + _EXTENSION_FLAG_BYTES)
    header = np.frombuffer(content, _build_header_type(0, "<"), count=1)
    header["sizeof_hdr"] = _HEADER_SIZES[0]
    header["magic"] = _SINGLE_FILE_MAGICS[0]
    header["dim"] = (3, *grid.shape[::-1], 1, 1, 1, 1)
    header["datatype"] = _UINT8_DATATYPE
    header["bitpix"] = 8
    header["pixdim"] = (handedness, *spacing_mm, 1, 1, 1, 1)
    header["vox_offset"] = len(content)
    header["scl_slope"] = 1
    header["xyzt_units"] = _UNITS_MM
    header["sform_code"] = _XFORM_SCANNER_ANAT
    header["srow"] = ijk_to_ras.ravel()
    if np.allclose(rotation.T @ rotation, np.eye(3), atol=_ORTHOGONALITY_TOLERANCE):
        header["qform_code"] = _XFORM_SCANNER_ANAT
        header["quatern"] = lazy_scipy.transform.Rotation.from_matrix(rotation).as_quat(canonical=True)[:3]
        header["qoffset"] = ijk_to_ras[:, 3]
    with write_atomically(path) as temporary_path, gzip.open(temporary_path, "wb", compresslevel=1) as file:
        file.write(content)
        for plane in planes:
            file.write(plane.tobytes())


def find_pair_file(path: Path, extension: str) -> Path | None:
    """Return the existing "hdr" or "img" file of the pair that `path` belongs to, or None."""
    name = _PAIR_NAME.fullmatch(path.name)
    if not name:
        return None
    if name[2].lower() == extension:
        return path
    compression_suffixes = (name[3] or "", "", ".gz", ".GZ")
    for compression, spelling in itertools.product(compression_suffixes, (extension, extension.upper())):
        candidate = path.with_name(f"{name[1]}.{spelling}{compression}")
        if candidate.is_file():
            return candidate
    return None


def _open_decompressed(path: Path) -> io.BufferedIOBase:
    with path.open("rb") as file:
        # An uncompressed .img file has no header, so its first voxel may equal the magic number.
        is_compressed = file.read(2) == _GZIP_MAGIC and path.suffix.lower() != ".img"
    return gzip.open(path) if is_compressed else path.open("rb")


def _read_header(path: Path) -> tuple[Path, np.void]:
    """Return the file that holds the header of `path`, and that header."""
    header_path = find_pair_file(path, "hdr") or path
    with _open_decompressed(header_path) as file:
        return header_path, _parse_header(file.read(max(_HEADER_SIZES)))


def _build_header_type(version_index: int, byte_order: str) -> np.dtype:
    formats, offsets = zip(*(layouts[version_index] for layouts in _FIELDS.values()), strict=True)
    size = _HEADER_SIZES[version_index]
    record_type = np.dtype({"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})
    return record_type.newbyteorder(byte_order)  # type: ignore[arg-type]


def _parse_header(content: bytes) -> np.void:
    """Return the `_FIELDS` as a record. sizeof_hdr gives the version and the byte order."""
    for (version_index, size), byte_order in itertools.product(enumerate(_HEADER_SIZES), ("<", ">")):
        if np.frombuffer(content, f"{byte_order}i4", count=1)[0] != size:
            continue
        header: np.void = np.frombuffer(content, _build_header_type(version_index, byte_order), count=1)[0]
        return header
    raise ValueError(f"sizeof_hdr is none of {_HEADER_SIZES}.")


def _get_shape(header: np.void) -> tuple[int, ...]:
    """Return [k, j, i], with a fourth size if the voxels are vectors."""
    dimension_count = int(header["dim"][0])
    sizes = [int(size) for size in header["dim"][1 : dimension_count + 1]]
    if not 1 <= dimension_count <= 7 or min(sizes[:2]) < 1 or min(sizes) < 0:
        raise ValueError(f"dim is {header['dim']}.")
    # Some writers leave an unused size at 0.
    sizes = [max(size, 1) for size in sizes] + [1] * (7 - dimension_count)
    if max(sizes[3], *sizes[5:]) > 1:
        check_dimensions(3 + sum(size > 1 for size in sizes[3:]))
    shape = (sizes[2], sizes[1], sizes[0]) + ((sizes[4],) if sizes[4] > 1 else ())
    check_size(shape)
    return shape


def _get_mm_per_unit(header: np.void) -> float:
    return _MM_PER_UNIT.get(int(header["xyzt_units"]) & 0x07, 1.0)


def _compute_ijk_to_lps(header: np.void, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the scanner's geometry, or None if the header has none."""
    if header["magic"] not in _SINGLE_FILE_MAGICS + _PAIR_MAGICS:  # Analyze 7.5 has other fields at these offsets.
        return None
    forms = {}
    if header["qform_code"] > 0:
        forms["qform"] = _compute_qform(header)
    if header["sform_code"] > 0:
        forms["sform"] = header["srow"].astype(float).reshape(3, 4)
    if not forms:
        return None
    for form in forms.values():
        if shape[0] == 1 and not np.nan_to_num(form[:, 2]).any():  # A 2D image needs no slice axis.
            normal = np.cross(form[:, 0], form[:, 1])
            form[:, 2] = normal / (np.linalg.norm(normal) or 1)
    valid_forms = [form for form in forms.values() if np.isfinite(form).all() and np.linalg.det(form[:, :3])]
    if not valid_forms:
        raise InputError(f"The spacing or axis directions in the NIfTI header's {' and '.join(forms)} are not valid.")
    ijk_to_ras = np.eye(4)
    ijk_to_ras[:3] = valid_forms[0] if len(valid_forms) == 1 else _select_form(header, forms["qform"], forms["sform"])
    ijk_to_ras[:3] *= _get_mm_per_unit(header)
    return np.asarray(_LPS_FROM_RAS @ ijk_to_ras)


def _compute_qform(header: np.void) -> np.ndarray:
    """Return the 3 x 4 matrix of method 2 in nifti1.h."""
    vector_part = header["quatern"].astype(float)
    if not np.isfinite(vector_part).all():
        return np.full((3, 4), np.nan)
    squared_scalar_part = 1 - vector_part @ vector_part
    # The square root would amplify the float32 rounding of a 180 degree rotation.
    scalar_part = np.sqrt(squared_scalar_part) if squared_scalar_part > 1e-7 else 0
    rotation = lazy_scipy.transform.Rotation.from_quat([*vector_part, scalar_part]).as_matrix()
    spacing = np.abs(header["pixdim"][1:4].astype(float))
    if header["pixdim"][0] < 0:
        spacing[2] *= -1
    return np.column_stack([rotation * spacing, header["qoffset"]])


def _select_form(header: np.void, qform: np.ndarray, sform: np.ndarray) -> np.ndarray:
    """Return the sform, unless it maps to another space, such as a template's, where sizes are not the patient's."""
    if header["sform_code"] == _XFORM_SCANNER_ANAT:
        return sform
    qform_spacing = np.linalg.norm(qform[:, :3], axis=0)
    sform_spacing = np.linalg.norm(sform[:, :3], axis=0)
    cosines = (qform[:, :3] * sform[:, :3]).sum(axis=0) / (qform_spacing * sform_spacing)
    is_same_space = np.allclose(qform[:, 3], sform[:, 3], atol=0.01) and np.allclose(
        qform_spacing, sform_spacing, 0.001
    )
    if is_same_space and cosines.min() > _MIN_SHEARED_AXIS_COSINE:
        return sform
    if header["dim"][3] > 1 and np.linalg.det(qform[:, :3]) * np.linalg.det(sform[:, :3]) < 0:
        raise InputError(
            "The NIfTI header's qform and sform are mirror images, so the patient's right and left are ambiguous. "
            "Set the code of the wrong one to 0."
        )
    return qform


def _read_values(header_path: Path, header: np.void, shape: tuple[int, ...]) -> np.ndarray:
    datatype = int(header["datatype"])
    if datatype in _COLOUR_TYPES:
        stored = np.empty((*shape[:3], _COLOUR_TYPES[datatype]), np.uint8)
        _read_into(stored, header_path, header)
        return stored
    if datatype not in _VOXEL_TYPES:
        raise InputError(f"The NIfTI datatype is {datatype}, but it must be an integer, float32, float64 or RGB type.")
    voxel_type = np.dtype(_VOXEL_TYPES[datatype]).newbyteorder(header.dtype["datatype"].byteorder)
    stored = np.empty((*shape[3:], *shape[:3]), voxel_type)
    _read_into(stored, header_path, header)
    values = stored.astype(voxel_type.newbyteorder("="), copy=False)
    slope = float(header["scl_slope"])
    intercept = float(header["scl_inter"]) if np.isfinite(header["scl_inter"]) else 0.0
    if slope and np.isfinite(slope) and (slope, intercept) != (1, 0):
        values = np.multiply(values, slope, dtype=np.float32)
        values += intercept
    return np.moveaxis(values, 0, -1) if len(shape) == 4 else values


def _read_into(stored: np.ndarray, header_path: Path, header: np.void) -> None:
    if not 0 <= header["vox_offset"] < 2**40:
        raise InputError(f"The NIfTI header is damaged: vox_offset is {header['vox_offset']}.")
    offset = int(header["vox_offset"])
    data_path = find_pair_file(header_path, "img")
    if data_path is None:
        if header["magic"] not in _SINGLE_FILE_MAGICS and _PAIR_NAME.fullmatch(header_path.name):
            raise InputError("The .img file that holds the voxels of this .hdr file is missing.")
        data_path = header_path
        offset = max(offset, header.dtype.itemsize + _EXTENSION_FLAG_BYTES)
    buffer = stored.reshape(-1).view(np.uint8).data
    with _open_decompressed(data_path) as file:
        file.seek(offset)
        for start in range(0, len(buffer), _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES]
            if file.readinto(chunk) < len(chunk):
                raise EOFError
        file.read(1)  # gzip checks its CRC at the end.
