"""Image files of any format but DICOM: NRRD, MetaImage, NIfTI and raster images."""

import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..image.stored_grid import StoredGrid
from ..image.volume import Volume, check_dimensions, check_size, get_ijk_to_lps
from ..image.xray import XRay, convert_to_3d, is_single_slice
from .input_file import FileOpener, InputFile, translate_read_errors
from .itk import find_data_files, read_header, read_image
from .nifti import find_pair_file, read_nifti, read_nifti_grid
from .raster import is_raster_file, read_raster_image
from .scratch import open_scratch_directory

Scan = Volume | XRay

_NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr.gz", ".hdr")
_SUFFIXES = (".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", *_NIFTI_SUFFIXES)
_FORMAT_NAME = "an NRRD, NIfTI or MetaImage image"
# The theoretical limit of deflate.
_MAX_COMPRESSION_RATIO = 1032


def get_image_suffix(path: Path) -> str:
    """Return the suffix that makes `path` an image file, such as ".nii.gz", or ""."""
    raster_suffix = path.suffix if is_raster_file(path) else ""
    return next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), raster_suffix)


def get_image_stem(path: Path) -> str:
    """Return the file name without its image suffix. A name that is not UTF-8 is decoded as Windows-1252."""
    suffix = get_image_suffix(path)
    encoded_stem = os.fsencode(path.name[: -len(suffix)] if suffix else path.stem)
    try:
        return encoded_stem.decode()
    except UnicodeDecodeError:
        return encoded_stem.decode("cp1252", errors="replace")


def find_companion_files(path: Path) -> list[Path]:
    """Return the other files that hold the voxels of the header file `path`. They need not exist."""
    with suppress(OSError, ValueError, NotImplementedError):  # Reading the image reports the cause.
        image_path = find_pair_file(path, "img")
        return [image_path] if image_path else find_data_files(path)
    return []


def convert_image_to_scan(image: sitk.Image) -> Scan:
    """Return a single-slice image as a radiograph, and any other as a volume."""
    return XRay.from_image(image) if is_single_slice(image.GetSize()) else Volume.from_image(image)


def read_scan(path: Path) -> Scan:
    """Read an image file as a radiograph if it has one slice, and otherwise as a volume, or raise InputError."""
    if is_raster_file(path):
        return read_raster_image(path)
    with translate_read_errors(_FORMAT_NAME):
        if not _is_nifti(path):
            return convert_image_to_scan(_read_itk_image(path))
        image = read_nifti(path)
        if not is_single_slice(image.values.shape[:3]):
            return Volume.from_array(image.values, image.ijk_to_lps)
        # dcm2niix gives a radiograph no orientation, and stores its bottom row first.
        upright_to_lps = image.ijk_to_lps * [1, 1 if image.has_orientation else -1, 1, 1]
        return XRay.from_array(image.values, image.ijk_to_lps, upright_to_lps=upright_to_lps)


def read_archived_scan(files: Sequence[InputFile]) -> Scan:
    """Read the image file `files[0]` of a ZIP archive, given its companion files after it, or raise InputError."""
    with open_image_files(files) as path:
        return read_scan(path)


@contextmanager
def open_image_files(files: Sequence[InputFile]) -> Iterator[Path]:
    """Yield the path of the image file `files[0]`. An archive's member is extracted with its companion files."""
    if not files[0].member:
        yield files[0].path
        return
    with open_scratch_directory() as directory, translate_read_errors("a ZIP archive"), FileOpener() as opener:
        for file in files:
            with opener.open_file(file) as source, (directory / file.path.name).open("wb") as destination:
                shutil.copyfileobj(source, destination)
        yield directory / files[0].path.name


def read_stored_grid(path: Path) -> StoredGrid:
    """Read the grid of a 3D NRRD, MetaImage or NIfTI file from its header, or raise InputError."""
    with translate_read_errors(_FORMAT_NAME):
        if _is_nifti(path):
            return read_nifti_grid(path)
        reader = read_header(path, _get_image_io(path))
        return StoredGrid(reader.GetSize()[2::-1], get_ijk_to_lps(reader))


def read_volume(path: Path, *, is_mask: bool = False) -> Volume:
    """Read an NRRD, MetaImage or NIfTI file, or raise InputError. See `Volume.from_array` for `is_mask`."""
    values, ijk_to_lps, _ = read_image_array(path)
    return Volume.from_array(values, ijk_to_lps, is_mask=is_mask)


def read_image_array(path: Path) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Read an NRRD, MetaImage or NIfTI file as it is stored, or raise InputError.

    Returns:
        The values as [k, j, i] or [k, j, i, channel], their 4 x 4 index-to-LPS matrix, and the key-value pairs.
    """
    with translate_read_errors(_FORMAT_NAME):
        if _is_nifti(path):
            nifti_image = read_nifti(path)
            return nifti_image.values, nifti_image.ijk_to_lps, {}
        image = _read_itk_image(path)
        # SimpleITK aborts on a key that is not UTF-8.
        metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}
        image = convert_to_3d(image)
        check_dimensions(image.GetDimension())
        return sitk.GetArrayFromImage(image), get_ijk_to_lps(image), metadata


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((*_NIFTI_SUFFIXES, ".img", ".img.gz"))


def _get_image_io(path: Path) -> str:
    return "MetaImageIO" if get_image_suffix(path).startswith(".mh") else "NrrdImageIO"


def _read_itk_image(path: Path) -> sitk.Image:
    path.open("rb").close()  # ITK would not say that permission is missing.
    data_files = find_data_files(path)
    if not all(file.is_file() for file in data_files):
        raise InputError(f"The data file that holds the voxels of this {path.suffix} header is missing.")
    image_io = _get_image_io(path)
    reader = read_header(path, image_io)
    shape = (*reader.GetSize(), reader.GetNumberOfComponents())
    check_size(shape if shape[-1] > 1 else shape[:-1])
    # ITK allocates and clears the stated size before it reads.
    if math.prod(shape) > _MAX_COMPRESSION_RATIO * sum(file.stat().st_size for file in (path, *data_files)):
        raise EOFError
    return read_image(path, image_io)
