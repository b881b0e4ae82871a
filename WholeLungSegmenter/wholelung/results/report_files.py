"""The files of a report. A manifest of their digests tells them from the user's files and edits, which are kept."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError, NewerFormatError, OutputError
from ..file_names import FIGURES_DIRECTORY, REPORT_FILE, REPORT_MANIFEST_FILE, STATISTICS_FILE
from ..utils.filesystem import compute_file_digest, read_versioned_json, rename_to_backup, write_atomically, write_json
from .case_record import FORMAT_VERSION

_MANIFEST_FILE = f"{FIGURES_DIRECTORY}/{REPORT_MANIFEST_FILE}"
# Releases up to 0.3.0 wrote no manifest, but this text into each file.
_FILE_SIGNATURES = {REPORT_FILE: b"<title>Whole-lung segmentation report", STATISTICS_FILE: b'"cases_seen_by_model"'}


def replace_report_files(results_directory: Path, files: Mapping[str, bytes]) -> None:
    """Write a report, and remove the other files of the previous one. A file of the user's is renamed, if in the way.

    Args:
        results_directory: Receives the files.
        files: Each file's content, by its POSIX path relative to `results_directory`.

    Raises:
        OutputError: If a file cannot be written or removed.
    """
    previous_digests = _read_manifest(results_directory)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    # Until the end, the manifest lists both reports, so an interrupted run leaves no file that passes for the user's.
    all_digests = {name: [*previous_digests.get(name, []), digest] for name, digest in digests.items()}
    all_digests = previous_digests | all_digests
    _write_manifest(results_directory, all_digests)
    for name, own_digests in all_digests.items():
        path = results_directory / name
        try:
            digest = compute_file_digest(path) if path.is_file() else None
            if digest and digest not in own_digests and (name in previous_digests or not _has_signature(path)):
                rename_to_backup(path)
            if name not in files:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(f"{path} cannot be replaced: {error.strerror}.") from error
        if name in files and digest != digests[name]:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(files[name])
    _write_manifest(results_directory, {name: [digest] for name, digest in digests.items()})


def list_report_files(results_directory: Path) -> list[str]:
    """Return the relative paths that the directory's report may occupy, without the user's other files."""
    return list(dict.fromkeys((REPORT_FILE, STATISTICS_FILE, *_read_manifest(results_directory), _MANIFEST_FILE)))


def _has_signature(path: Path) -> bool:
    return path.name in _FILE_SIGNATURES and _FILE_SIGNATURES[path.name] in path.read_bytes()


def _read_manifest(results_directory: Path) -> dict[str, list[str]]:
    """Return the digests of each existing file of a report. Other paths in the manifest are ignored."""
    try:
        digests = dict(read_versioned_json(results_directory / _MANIFEST_FILE, FORMAT_VERSION)["files"])
        figure_names = [
            f"{FIGURES_DIRECTORY}/{path.name}" for path in (results_directory / FIGURES_DIRECTORY).iterdir()
        ]
        return {name: list(digests[name]) for name in (*figure_names, *_FILE_SIGNATURES) if name in digests}
    except NewerFormatError:
        raise
    except (InputError, KeyError, TypeError, ValueError):
        return {}


def _write_manifest(results_directory: Path, digests: dict[str, list[str]]) -> None:
    write_json(results_directory / _MANIFEST_FILE, {"format_version": FORMAT_VERSION, "files": digests})
