"""From results back to their inputs, through the private input registry."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ..cases.builders import get_origin_path
from ..cases.discovery import find_cases
from ..cases.input_case import InputCase
from ..cases.pseudonyms import compute_short_hash
from ..cases.registry import read_registry_entries
from ..errors import InputError
from ..file_names import LABEL_FILE, LUNGS_FILE, RADIOGRAPH_FILE
from ..image.hashing import compute_content_hash
from ..image.masks import UserMask
from ..image.volume import Volume
from ..io.images import Scan
from ..utils.filesystem import compute_file_digest
from ..utils.progress import LogEvent, ProgressCallback, ignore_progress
from .case_files import read_case_file
from .case_record import CaseRecord
from .decisions import EXCLUDED
from .directory import read_results, require_case_metadata

_RERUN_ADVICE = "Run the batch again on the input where it is now. Decisions and corrections are kept."


class SourceFinder:
    """Finds the inputs of one results directory. It reads the registry, and lists each input directory, only once."""

    def __init__(self, results_directory: Path) -> None:
        self._results_directory = results_directory
        self._origins_by_key = {}
        self._origins_by_name = defaultdict(list)
        for name, origin in read_registry_entries():
            self._origins_by_key[compute_short_hash(origin)] = origin
            self._origins_by_name[name].append(origin)
        self._cases_by_path: dict[Path, dict[str, InputCase]] = {}

    def get_origin(self, record: CaseRecord) -> str:
        """Return where a successful case was read from, or "" if it is unknown. This may identify the patient."""
        input_key = require_case_metadata(self._results_directory, record.case).input_key
        if input_key:
            return self._origins_by_key.get(input_key, "")
        origins = self._origins_by_name[record.case]  # Formats 1 and 2 have no input key.
        return origins[-1] if origins else ""

    def find_case(self, record: CaseRecord) -> InputCase:
        """Return the input of a successful case, under the case's name and without a mask.

        Raises:
            InputError: If the input is unknown, has moved, or holds another image now.
        """
        origin = self.get_origin(record)
        if not origin:
            raise InputError(f"The source of {record.case} is not in this computer's input registry. {_RERUN_ADVICE}")
        path = get_origin_path(origin)
        if not path.is_absolute():
            raise InputError(f"The source of {record.case} is the loaded volume {origin}, not a file.")
        fingerprint = require_case_metadata(self._results_directory, record.case).fingerprint
        cause = "has been moved or deleted"
        for search_path in _list_search_paths(path):
            if not (case := self._list_cases(search_path).get(origin)):
                break
            try:
                if case.fingerprint == fingerprint or is_source_scan(self._results_directory, record, case.read_scan()):
                    return replace(case, name=record.case, patient_pseudonym=record.patient, is_incidental=False)
                cause = "has changed since the batch"
            except InputError as error:
                cause = f"cannot be read ({error})"
        raise InputError(f"The source of {record.case}, {origin}, {cause}. {_RERUN_ADVICE}")

    def _list_cases(self, path: Path) -> dict[str, InputCase]:
        if path not in self._cases_by_path:
            self._cases_by_path[path] = {case.origin: case for case in find_cases([path], None)[0]}
        return self._cases_by_path[path]


def find_source_case(results_directory: Path, record: CaseRecord) -> InputCase:
    """Return the input of one successful case. See `SourceFinder.find_case`."""
    return SourceFinder(results_directory).find_case(record)


def is_source_scan(results_directory: Path, record: CaseRecord, scan: Scan) -> bool:
    """Return whether a case was computed from these values and, for a CT, in this position."""
    if not isinstance(scan, Volume):
        return compute_content_hash(scan.pixels) == record.content_hash
    slab = read_case_file(results_directory / record.case / RADIOGRAPH_FILE).grid
    return slab.has_same_bounds(scan.grid) and compute_content_hash(scan.voxels) == record.content_hash


def collect_reviewed_cases(
    results_directory: Path,
    view: str = "frontal",
    progress: ProgressCallback = ignore_progress,
    *,
    with_scouts: bool = False,
) -> list[InputCase]:
    """Return the CTs of a results directory that are not excluded, each with its correction or own mask as its mask.

    Slab projections are omitted. So is a case whose source cannot be found, with a log event.

    Args:
        results_directory: A batch's output.
        view: The view to be trained. A corrected label applies to its own view only.
        progress: Receives the log events.
        with_scouts: Whether to add the scouts that have a CT, and are neither excluded nor corrected. Training labels
            a scout from its CT again.

    Raises:
        InputError: If no case remains.
    """
    records = [
        record
        for record in read_results(results_directory)
        if record.is_ok and (record.modality == "ct" or (with_scouts and record.reference_case))
    ]
    finder = SourceFinder(results_directory)
    cases = []
    cause = ""
    for record in filter(_is_trainable, records):
        try:
            cases.append(_attach_mask(finder.find_case(record), results_directory, record, view))
        except InputError as error:
            cause = str(error)
            progress(LogEvent(f"{record.case} is left out. {cause}"))
    if not cases:
        raise InputError(f"The results directory {results_directory} has no usable CT that is not excluded. {cause}")
    mask_count = sum(bool(case.mask_path or case.loaded_mask) for case in cases)
    progress(LogEvent(f"Reviewed cohort: {len(cases)} of {len(records)} cases, {mask_count} with a mask of yours."))
    return cases


def _is_trainable(record: CaseRecord) -> bool:
    is_corrected_scout = record.modality != "ct" and record.has_corrected_reference
    return not (record.review_status == EXCLUDED or record.derived or is_corrected_scout)


def _attach_mask(case: InputCase, results_directory: Path, record: CaseRecord, view: str) -> InputCase:
    if record.modality != "ct" or record.label_method != "own":
        return case
    lungs_path = results_directory / record.case / LUNGS_FILE
    # Only the automatic labeller gives 3D lungs a version.
    has_own_lungs = not record.label_version and lungs_path.is_file()
    if record.view == view and ("label" in record.corrected.split() or not has_own_lungs):
        return replace(case, mask_path=lungs_path.with_name(LABEL_FILE))
    if not has_own_lungs:
        return case
    lungs = UserMask(read_case_file(lungs_path), has_sides=True)
    return replace(case, loaded_mask=lungs, signature=case.signature + compute_file_digest(lungs_path))


def _list_search_paths(path: Path) -> list[Path]:
    """Return the paths whose discovery may yield the input at `path`, which may lie inside a ZIP archive."""
    if not path.exists():
        return [parent for parent in path.parents if parent.is_file()]
    # The files of a DICOM series may be spread over sibling directories.
    return [path, path.parent] if path.is_dir() else [path]
