"""The only access to ITK's readers and writers, which need a lock and ASCII paths.

NRRD keeps its errors in one global list, so two files that fail at once crash the process. Reading DICOM on several
threads is known to crash intermittently too (https://github.com/SimpleITK/SimpleITK/issues/805).

SimpleITK aborts on a path that is not UTF-8, and on Windows opens no path outside ASCII. Such a file is therefore
accessed through a scratch directory, on every platform.
"""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError
from ..utils.filesystem import write_atomically
from .scratch import open_scratch_directory

_ITK_LOCK = threading.Lock()
_DETACHED_HEADER_SUFFIXES = (".nhdr", ".mhd")
_MAX_HEADER_BYTES = 1 << 20
_DATA_FILE_FIELD = re.compile(rb"^(?:data ?file:|ElementDataFile *=)[ \t]*(.*?)[ \t\r]*$", re.MULTILINE | re.IGNORECASE)
_METAIMAGE_DIMENSION_FIELD = re.compile(rb"^\s*NDims\s*[=:]\s*(\S*)", re.MULTILINE)
# A printf pattern followed by its first index, last index and step.
_NUMBERED_FILES = re.compile(r"(.*)%\d*d(\S*)( +-?\d+){3,4}")


def read_header(path: Path, image_io: str = "") -> sitk.ImageFileReader:
    """Return a reader that holds the size and geometry of `path`. ITK raises RuntimeError for a malformed file."""
    if image_io == "MetaImageIO":
        _check_metaimage_dimensions(path)
    reader = sitk.ImageFileReader()
    with _open_ascii_alias(path) as alias, _ITK_LOCK:
        reader.SetFileName(str(alias))
        reader.SetImageIO(image_io)
        reader.ReadImageInformation()
    return reader


def read_image(path: Path, image_io: str) -> sitk.Image:
    """Read `path` with the ITK class `image_io`. ITK raises RuntimeError for a malformed file."""
    with _open_ascii_alias(path) as alias, _ITK_LOCK:
        return sitk.ReadImage(str(alias), imageIO=image_io)


def write_nrrd(image: sitk.Image, path: Path, *, compress: bool = False) -> None:
    """Write `image` atomically, or raise OutputError."""
    with write_atomically(path) as temporary_path:
        if str(temporary_path.absolute()).isascii():
            _write_verified(image, temporary_path, compress)
            return
        with open_scratch_directory() as directory:
            _write_verified(image, directory / "image.nrrd", compress)
            shutil.copyfile(directory / "image.nrrd", temporary_path)


def find_data_files(path: Path) -> list[Path]:
    """Return the files that a detached NRRD or MetaImage header refers to. They need not exist."""
    if path.suffix.lower() not in _DETACHED_HEADER_SUFFIXES:
        return []
    header = _read_header_bytes(path)
    field = _DATA_FILE_FIELD.search(header)
    if not field or field[1].upper() == b"LOCAL":
        return []
    if field[1].split()[:1] == [b"LIST"]:
        return [path.parent / _decode_file_name(line.strip()) for line in header[field.end() :].strip().splitlines()]
    name = _decode_file_name(field[1])
    pattern = _NUMBERED_FILES.fullmatch(name)
    if pattern:
        return sorted(path.parent.glob(f"{pattern[1]}*{pattern[2]}"))
    return [path.parent / name]


def _check_metaimage_dimensions(path: Path) -> None:
    """MetaIO indexes fixed arrays by NDims, and crashes if it is out of range."""
    field = _METAIMAGE_DIMENSION_FIELD.search(_read_header_bytes(path))
    if field and field[1] not in (b"2", b"3", b"4", b"5"):
        raise InputError(f"The MetaImage header is truncated or damaged: NDims must be 2 to 5, got {field[1][:9]!r}.")


def _read_header_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_HEADER_BYTES)


def _decode_file_name(name: bytes) -> str:
    try:
        return os.fsdecode(name)
    except UnicodeDecodeError:  # Windows accepts only UTF-8 here, and its programs write their ANSI code page.
        return name.decode("cp1252", errors="replace")


def _write_verified(image: sitk.Image, path: Path, compress: bool) -> None:
    with _ITK_LOCK:
        sitk.WriteImage(image, path, compress, compressionLevel=1)
        sitk.ReadImage(path)  # ITK's writer does not notice a disk that fills during its last block.


@contextmanager
def _open_ascii_alias(path: Path) -> Iterator[Path]:
    """Yield a path with only ASCII characters from which ITK reads the same image."""
    data_files = find_data_files(path)
    if all(str(file.absolute()).isascii() for file in (path, *data_files)):
        yield path
        return
    with open_scratch_directory() as directory:
        alias = directory / f"image{path.suffix.lower() if path.suffix.isascii() else ''}"
        if len(data_files) == 1:
            _link_file(data_files[0], directory / "voxels")
            header = _read_header_bytes(path)
            field = _DATA_FILE_FIELD.search(header)
            assert field
            alias.write_bytes(header[: field.start(1)] + b"voxels" + header[field.end(1) :])
        else:
            _link_file(path, alias)
            for data_file in data_files:
                if not data_file.name.isascii() or data_file.parent != path.parent:
                    raise InputError("The header's data files must lie beside it, and have ASCII names.")
                _link_file(data_file, directory / data_file.name)
        yield alias


def _link_file(source: Path, link: Path) -> None:
    try:
        link.symlink_to(source.absolute())
    except OSError:  # On Windows, a symbolic link needs a privilege.
        shutil.copyfile(source, link)
