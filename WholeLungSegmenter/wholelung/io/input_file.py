"""A file on disk or a member of a ZIP archive, and the errors of reading one."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..errors import InputError, WholeLungError

MAX_ARCHIVE_MEMBERS = 500_000
# The uncompressed size of one member. It bounds what a small archive can make us decompress.
MAX_MEMBER_BYTES = 2**32
_ZIP_ENCRYPTED_FLAG = 0x1


@dataclass(frozen=True)
class InputFile:
    """A readable file.

    Attributes:
        disk_path: The file itself, or its archive.
        member: Its name within the archive, or "" for a file on disk.
    """

    disk_path: Path
    member: str = ""

    @property
    def path(self) -> Path:
        """The path that the file would have if its archive were a directory."""
        if not self.member:
            return self.disk_path
        return self.disk_path / self.member.replace("\\", "/").lstrip("/")


class FileOpener(ExitStack):
    """Opens input files, and keeps their archives open until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[Path, zipfile.ZipFile] = {}

    def open_file(self, file: InputFile) -> IO[bytes]:
        """Return a seekable binary stream, which the caller closes. A member is decompressed in memory."""
        if not file.member:
            return file.disk_path.open("rb")
        if file.disk_path not in self._archives:
            self._archives[file.disk_path] = self.enter_context(zipfile.ZipFile(file.disk_path))
        return self._archives[file.disk_path].open(file.member)


def list_archive(path: Path) -> list[InputFile]:
    """Return the files in the ZIP archive `path`, sorted by name.

    Raises:
        InputError: If the archive is damaged, encrypted, compressed with an unsupported method, or too large.
    """
    with translate_read_errors("a ZIP archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    if len(members) > MAX_ARCHIVE_MEMBERS:
        raise InputError(f"The ZIP archive has {len(members):,} files, and the limit is {MAX_ARCHIVE_MEMBERS:,}.")
    for member in members:
        if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise InputError("The ZIP archive is encrypted. Extract it with its password first.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            raise InputError(f"The ZIP archive uses compression method {member.compress_type}. Extract it first.")
        if member.file_size > MAX_MEMBER_BYTES:
            raise InputError(
                f"A file in the ZIP archive has {member.file_size:,} bytes, and the limit is {MAX_MEMBER_BYTES:,}. "
                "Extract it first."
            )
    return [InputFile(path, name) for name in sorted({member.filename for member in members})]


@contextmanager
def translate_read_errors(format_name: str) -> Iterator[None]:
    """Raise InputError for any failure in the block. Decoders have no common error type for a malformed file.

    Args:
        format_name: The expected format, with its article, such as "a NIfTI image".
    """
    try:
        yield
    except WholeLungError:
        raise
    except MemoryError as error:
        raise InputError("The file cannot be read: the image does not fit in memory.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is truncated, damaged, or not {format_name}"
        raise InputError(f"The file cannot be read: {cause}.") from error
