"""The files of one input: a file, a directory tree or a ZIP archive."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..file_names import OUTPUT_MARKERS
from ..io.images import get_image_suffix
from ..io.input_file import InputFile, list_archive
from ..io.nifti import find_pair_file

_MACOS_METADATA_DIRECTORY = "__MACOSX"


@dataclass
class InputListing:
    """The content of an input.

    Attributes:
        path: The input, as an absolute path.
        files: The files that may be images, with the members of ZIP archives.
        skip_reasons: The files and directories that are not inputs.
        errors: The paths that cannot be listed, each with its message.
    """

    path: Path
    files: list[InputFile] = field(default_factory=list)
    skip_reasons: dict[InputFile, str] = field(default_factory=dict)
    errors: dict[Path, str] = field(default_factory=dict)


def list_input(input_path: str | Path, excluded_directory: Path | None = None) -> InputListing:
    """List `input_path` in a stable order, following links, without the subdirectory `excluded_directory`."""
    # The path is not resolved, since a link's name is the case name. Path.expanduser raises for an unknown user.
    path = Path(os.path.abspath(os.path.expanduser(input_path)))  # noqa: PTH100, PTH111
    listing = InputListing(path)
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        listing.errors[path] = "The file or directory does not exist."
        return listing
    except OSError as error:
        listing.errors[path] = f"The file or directory cannot be read: {error.strerror}."
        return listing
    if stat.S_ISDIR(mode):
        _add_tree(listing, path, excluded_directory)
    elif path.name.upper() == "DICOMDIR":
        listing.path = path.parent
        _add_tree(listing, path.parent, excluded_directory)
    else:
        _add_file(listing, find_pair_file(path, "hdr") or path, stat.S_ISREG(mode))
    return listing


def _add_tree(listing: InputListing, root: Path, excluded_directory: Path | None) -> None:
    """Walk the tree depth first. Before Python 3.12, os.walk is recursive, and it ignores errors."""
    real_root = root.resolve()
    visited = {excluded_directory.resolve()} - {real_root} if excluded_directory else set()
    pending = [(root, real_root)]
    while pending:
        directory, real_directory = pending.pop()
        if real_directory in visited:
            continue
        visited.add(real_directory)
        try:
            with os.scandir(directory) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
        except OSError as error:
            if directory == root:
                listing.errors[root] = f"The directory cannot be read: {error.strerror}."
            else:
                listing.skip_reasons[InputFile(directory)] = f"unreadable directory ({error.strerror})"
            continue
        if OUTPUT_MARKERS.intersection(entry.name for entry in entries):
            listing.skip_reasons[InputFile(directory)] = "directory of results or of a training run"
            continue
        subdirectories = []
        for entry in entries:
            path = directory / entry.name
            try:
                if _is_hidden(entry.name):
                    listing.skip_reasons[InputFile(path)] = "hidden"
                elif entry.is_dir():
                    subdirectories.append((path, path.resolve() if entry.is_symlink() else real_directory / entry.name))
                elif path.suffix.lower() != ".csv":  # Tables of cases are read elsewhere.
                    _add_file(listing, path, entry.is_file())
            except OSError as error:
                listing.skip_reasons[InputFile(path)] = f"unreadable ({error.strerror})"
        pending += reversed(subdirectories)


def _add_file(listing: InputListing, path: Path, is_regular: bool) -> None:
    if not is_regular and get_image_suffix(path):
        listing.errors[path] = "The file does not exist: it is a broken link or a special file."
    elif not is_regular:
        listing.skip_reasons[InputFile(path)] = "broken link or special file"
    elif path.suffix.lower() == ".zip":
        _add_archive(listing, path)
    else:
        listing.files.append(InputFile(path))


def _add_archive(listing: InputListing, path: Path) -> None:
    try:
        members = list_archive(path)
    except InputError as error:
        listing.errors[path] = str(error)
        return
    output_directories = {member.path.parent for member in members if member.path.name in OUTPUT_MARKERS}
    if not members:
        listing.skip_reasons[InputFile(path)] = "empty archive"
    for member in members:
        if any(map(_is_hidden, member.path.parts[len(path.parts) :])):
            listing.skip_reasons[member] = "hidden"
        elif member.path.parent in output_directories:
            listing.skip_reasons[member] = "file of results or of a training run"
        else:
            listing.files.append(member)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == _MACOS_METADATA_DIRECTORY
