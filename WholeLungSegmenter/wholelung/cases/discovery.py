"""Turning any mix of files, directories and archives into named cases and skipped files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, OutputError
from ..file_names import RESERVED_CASE_NAMES
from ..io.dicom_index import DicomIndex, index_dicom
from ..io.images import find_companion_files, get_image_stem, get_image_suffix
from ..io.input_file import InputFile
from ..io.raster import is_raster_file
from ..utils.csv_files import write_csv
from ..utils.filesystem import get_user_directory, make_private_directory
from ..utils.progress import LogEvent, ProgressCallback, ignore_progress
from .builders import build_failed_case, build_file_case, build_radiograph_case, build_series_case
from .input_case import InputCase
from .listing import InputListing, list_input
from .pseudonyms import compute_short_hash

SKIPPED_FILES_NAME = "skipped.csv"
# Most filesystems allow 255 bytes, and a clashing name gets a suffix.
_MAX_NAME_BYTES = 200
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")
_DATA_FILE_SUFFIX = re.compile(r"\.(z?raw|img|dat|bin)(\.gz)?$", re.IGNORECASE)
_SKIP_REASONS_AMONG_CTS = {
    "localizer": "localizer without a usable geometry",
    "CT capture": "dose report or screen capture",
}


def discover_cases(
    inputs: Iterable[str | Path | InputCase],
    progress: ProgressCallback = ignore_progress,
    excluded_directory: Path | None = None,
) -> list[InputCase]:
    """Return a case for each image file, DICOM CT scan and DICOM radiograph, without reading their pixels.

    An input that holds none is a case too, which fails with the cause. In an input that holds CTs, scouts and
    other radiographs are incidental. Skipped files are listed in the user directory.

    Args:
        inputs: Files, directories, ZIP archives, and cases that are built already.
        progress: Receives the count of skipped files for each reason.
        excluded_directory: A subdirectory that is not searched, such as that of the masks.
    """
    cases, skip_reasons = find_cases(inputs, excluded_directory)
    if skip_reasons:
        progress(LogEvent(f"Skipped files: {_format_counts(skip_reasons.values())}. {_save_skips(skip_reasons)}"))
    return cases


def find_single_case(path: Path) -> InputCase:
    """Return the only case in `path`, or raise InputError.

    Incidental images, slab projections and lateral scouts count only if there is nothing else.
    """
    cases, _ = find_cases([path], None)
    cases = [case for case in cases if not case.is_incidental] or cases
    cases = [case for case in cases if not case.is_derived] or cases
    cases = [case for case in cases if case.kind != "scout-lateral"] or cases
    if len(cases) != 1:
        raise InputError(
            f"{path} holds {len(cases)} CT scans or radiographs, as files, series or acquisitions of a series. "
            "Name one of them, or run them as a batch."
        )
    return cases[0]


def find_cases(
    inputs: Iterable[str | Path | InputCase], excluded_directory: Path | None
) -> tuple[list[InputCase], dict[InputFile, str]]:
    """Return the cases, and the reason for each file that belongs to none."""
    items = [item if isinstance(item, InputCase) else list_input(item, excluded_directory) for item in inputs]
    listings = [item for item in items if isinstance(item, InputListing)]
    all_files = list(dict.fromkeys(file for listing in listings for file in listing.files))
    image_files = _group_image_files(all_files)
    companion_files = {file for files in image_files.values() for file in files}
    index = index_dicom(file for file in all_files if file not in companion_files)
    skip_reasons = {file: reason for listing in listings for file, reason in listing.skip_reasons.items()}
    skip_reasons.update(index.skip_reasons)

    ct_files = {file for series in index.series for file in series.files}
    ct_files.update(file for file in image_files if not is_raster_file(file.path))
    files_apart_from_cts = _find_files_apart_from(ct_files, listings)
    cases = []
    for item in items:
        if isinstance(item, InputCase):
            cases.append(item)
            continue
        for file in filter(image_files.__contains__, item.files):
            is_incidental = is_raster_file(file.path) and file not in files_apart_from_cts
            cases.append(build_file_case(image_files[file], is_incidental))
    uid_counts = Counter((series.series_uid, series.files[0].path.parent) for series in index.series)
    for series in index.series:
        cases.append(build_series_case(series, uid_counts[series.series_uid, series.files[0].path.parent] == 1))
    cases += _build_radiograph_cases(index, listings, ct_files, skip_reasons)
    for listing in listings:
        cases += _build_failed_cases(listing, skip_reasons)
    return _assign_unique_names(cases), skip_reasons


def _group_image_files(files: list[InputFile]) -> dict[InputFile, list[InputFile]]:
    """Return each non-DICOM image file with all the files that it is read from, itself first."""
    archived_data_files = defaultdict(list)
    for file in files:
        if file.member and _DATA_FILE_SUFFIX.search(file.member):
            archived_data_files[file.disk_path, _DATA_FILE_SUFFIX.sub("", file.member)].append(file)
    groups = {}
    for file in files:
        suffix = get_image_suffix(file.path)
        if suffix and file.member:
            groups[file] = [file, *archived_data_files[file.disk_path, file.member[: -len(suffix)]]]
        elif suffix:
            groups[file] = [file, *map(InputFile, find_companion_files(file.path))]
    return groups


def _find_files_apart_from(other_files: set[InputFile], listings: list[InputListing]) -> set[InputFile]:
    """Return the files of the inputs that hold none of `other_files`."""
    return {file for listing in listings if other_files.isdisjoint(listing.files) for file in listing.files}


def _build_radiograph_cases(
    index: DicomIndex, listings: list[InputListing], ct_files: set[InputFile], skip_reasons: dict[InputFile, str]
) -> list[InputCase]:
    """Return the cases of the DICOM radiographs, and add those that only accompany a CT to `skip_reasons`."""
    projection_files = {item.file for item in index.radiographs if item.kind in ("xray", "localizer")}
    files_apart_from_cts = _find_files_apart_from(ct_files, listings)
    files_apart_from_scans = _find_files_apart_from(ct_files | projection_files, listings)
    cases = []
    for radiograph in index.radiographs:
        # A capture beside real scans is usually a scanned form or a report.
        requested_files = files_apart_from_cts if radiograph.file in projection_files else files_apart_from_scans
        is_incidental = radiograph.file not in requested_files
        if is_incidental and not radiograph.scout_kind and radiograph.kind in _SKIP_REASONS_AMONG_CTS:
            skip_reasons[radiograph.file] = _SKIP_REASONS_AMONG_CTS[radiograph.kind]
        else:
            cases.append(build_radiograph_case(radiograph, is_incidental))
    return cases


def _build_failed_cases(listing: InputListing, skip_reasons: dict[InputFile, str]) -> list[InputCase]:
    """Return a case for each path that cannot be listed, or for an input whose files are all skipped."""
    errors = listing.errors
    reasons = [skip_reasons.get(file) for file in (*listing.files, *listing.skip_reasons)]
    # Duplicates are copies of what another input holds.
    if not errors and all(reasons) and "duplicate" not in reasons:
        if reasons:
            message = f"No CT, scout or frontal radiograph was found. Files: {_format_counts(filter(None, reasons))}."
        else:
            message = "No CT or radiograph was found: the directory is empty."
        errors = {listing.path: message}
    cases = []
    for path, message in errors.items():
        # The name of a directory or an archive may be a patient's.
        name = get_image_stem(path) if get_image_suffix(path) else f"input-{compute_short_hash(str(path))}"
        cases.append(build_failed_case(name, str(path), message))
    return cases


def _format_counts(reasons: Iterable[str]) -> str:
    return "; ".join(f"{count} {reason}" for reason, count in Counter(reasons).most_common())


def _save_skips(skip_reasons: dict[InputFile, str]) -> str:
    """List the skipped files in the user directory, since their paths may name patients. Return a log sentence."""
    path = get_user_directory() / SKIPPED_FILES_NAME
    rows = [{"file": str(file.path), "reason": reason} for file, reason in skip_reasons.items()]
    try:
        make_private_directory(path.parent)
        write_csv(path, ("file", "reason"), rows)
    except OutputError as error:
        return f"They cannot be listed. {error}"
    return f"They are listed in {SKIPPED_FILES_NAME} in the user directory."


def _assign_unique_names(cases: Sequence[InputCase]) -> list[InputCase]:
    """Append a hash of the origin to each name that clashes, so that no name depends on the order of the inputs.

    An incidental image, such as a preview beside its CT, does not rename the CT.
    """
    distinct_cases = {(case.name, case.origin): case for case in cases}.values()
    cases = [replace(case, name=_sanitise_name(case.name)) for case in distinct_cases]
    name_counts = Counter(case.name.casefold() for case in cases) + Counter(RESERVED_CASE_NAMES)
    incidental_counts = Counter(case.name.casefold() for case in cases if case.is_incidental)
    named_cases = []
    for case in cases:
        key = case.name.casefold()
        use_count = name_counts[key] - (0 if case.is_incidental else incidental_counts[key])
        name = case.name if use_count == 1 else f"{case.name}-{compute_short_hash(case.origin)[:6]}"
        named_cases.append(replace(case, name=name))
    return named_cases


def _sanitise_name(name: str) -> str:
    """Return a name that is valid for a directory."""
    truncated_name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    return _CONTROL_CHARACTERS.sub("_", truncated_name).strip(". ") or "case"
