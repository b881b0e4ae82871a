"""A results directory: a subdirectory for each case, results.csv, and the results that later batches superseded.

No method removes a result that it does not replace with one of the same image and settings. Any other result that
has to make way is moved to a numbered subdirectory of `previous`, which is a results directory itself.
"""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, NewerFormatError, OutputError
from ..file_names import ARCHIVE_DIRECTORY, LABEL_FILE, LUNGS_FILE, METADATA_FILE, TABLE_FILE
from ..image.masks import UserMask
from ..image.volume import Volume
from ..io.images import Scan
from ..pipeline import Result
from ..utils.progress import LogEvent, ProgressCallback, ignore_progress
from .case_files import CaseMetadata, has_all_files, read_case_lungs, read_case_metadata, write_case
from .case_images import CaseImages
from .case_record import CaseRecord
from .corrections import (
    get_corrected_record,
    has_unmeasured_lungs,
    rescore_case,
    restore_automatic_files,
    update_scores,
    write_corrected_lungs,
)
from .decisions import apply_decision
from .report_files import list_report_files
from .review_history import EarlierResult, ReviewHistory, find_valid_corrections, inherit_decision
from .scout_ranges import combine_scout_ranges
from .table import (
    TABLE_IN_USE_MESSAGE,
    ResultsTable,
    apply_group_range,
    is_table_edited,
    is_table_pending,
    read_table,
    write_table,
)


def read_results(results_directory: Path) -> list[CaseRecord]:
    """Return the rows of results.csv, with the decisions and corrections that it may not show yet."""
    records = read_table(results_directory).records
    for name, record in records.items():
        if record.is_ok and (metadata := read_case_metadata(results_directory / name)):
            records[name] = _apply_review(results_directory / name, metadata, record)
    return combine_scout_ranges(records.values())


def read_case_record(results_directory: Path, case_name: str) -> CaseRecord:
    """Return the row of one successful case, without reading the other cases' files. See `require_case_metadata`."""
    metadata = require_case_metadata(results_directory, case_name)
    record = _apply_review(results_directory / case_name, metadata, metadata.record)
    return apply_group_range(results_directory, record)


def require_case_metadata(results_directory: Path, case_name: str) -> CaseMetadata:
    """Return the case.json of a successful case, or raise InputError."""
    is_name = Path(case_name).name == case_name and case_name not in ("", "..")
    if is_name and (metadata := read_case_metadata(results_directory / case_name)):
        return metadata
    raise InputError(f"{results_directory} holds no successful case named {case_name!r}.")


def is_results_directory(directory: Path) -> bool:
    """Return whether a batch has written at least one successful case into `directory`."""
    return (directory / TABLE_FILE).is_file() and any(directory.glob(f"*/{METADATA_FILE}"))


class ResultsDirectory:
    """Updates a results directory whose lock the caller holds. `save_case` may run on several threads."""

    def __init__(self, path: Path, progress: ProgressCallback = ignore_progress) -> None:
        self.path = path
        self._progress = progress
        self._lock = threading.Lock()
        self._messages: list[str] = []
        self._archive_paths: dict[Hashable, Path] = {}
        self._history: ReviewHistory | None = None
        self._table = self._read_table()
        self._metadata: dict[str, CaseMetadata] = {}
        # The table may trail the cases after a killed run, or have been edited, so case.json takes precedence.
        for metadata_path in sorted(path.glob(f"*/{METADATA_FILE}")):
            if metadata := read_case_metadata(metadata_path.parent):
                self._metadata[metadata.record.case] = metadata
        self._restore_case_names()
        self.records.update((name, get_corrected_record(metadata)) for name, metadata in self._metadata.items())

    @property
    def records(self) -> dict[str, CaseRecord]:
        """The table's rows by case name."""
        return self._table.records

    def get_input_keys(self) -> dict[str, str]:
        """Return the input key of each stored case that has one."""
        return {name: metadata.input_key for name, metadata in self._metadata.items() if metadata.input_key}

    def find_up_to_date_record(self, case_name: str, input_key: str, fingerprint: str) -> CaseRecord | None:
        """Return the case's row if its files are complete, and were computed from this input in this state."""
        metadata = self._metadata.get(case_name)
        if not metadata or (metadata.input_key, metadata.fingerprint) != (input_key, fingerprint):
            return None
        case_directory = self.path / case_name
        if not has_all_files(case_directory, metadata) or has_unmeasured_lungs(case_directory, metadata):
            return None
        return self._apply_decision(self.records[case_name])

    def rescore_edited_cases(self) -> None:
        """Update the row and the overlay of each case whose files have been edited."""
        for name, metadata in self._metadata.items():
            try:
                self._set_metadata(update_scores(self.path / name, metadata))
            except InputError:  # An image is damaged, so the case is no longer up to date.
                self._metadata[name] = replace(metadata, fingerprint="")

    def archive_cases(self, should_archive: Callable[[CaseRecord], bool]) -> None:
        """Move the selected cases, and the report that describes them, to `previous`.

        `should_archive` receives each row as it was computed, before any correction.
        """
        records = [record for name, record in self.records.items() if should_archive(self._get_automatic_record(name))]
        if not records:
            return
        archive_path = self._archive_records(records)
        for name in list_report_files(self.path):
            _move_path(self.path / name, archive_path / name)

    def save_case(
        self, record: CaseRecord, result: Result, scan: Scan | None = None, input_key: str = "", fingerprint: str = ""
    ) -> CaseRecord:
        """Write a case, and return its row with the decision and corrections of the same image's earlier results.

        A stored result of that name is archived unless it has the same image and label method.

        Args:
            record: The row of `result`.
            result: What was computed.
            scan: Its input, in which corrected 3D lungs are measured.
            input_key: A hash of the input's origin.
            fingerprint: A hash of the input's and its mask's state.
        """
        case_directory = self.path / record.case
        reference_warnings = " ".join(result.examination.doubts) if result.examination else ""
        metadata = CaseMetadata(record, input_key, fingerprint, reference_warnings)
        with self._lock:
            self._archive_other_result(record)
            self._history = self._history or ReviewHistory(self.path / ARCHIVE_DIRECTORY)
            earlier_results = self._history.find_results(metadata)
            if record.case in self._metadata:
                earlier_results.insert(0, EarlierResult(case_directory, self._metadata[record.case]))
        inherit_decision(case_directory, record.content_hash, earlier_results)
        corrections = find_valid_corrections(metadata, result.radiograph, earlier_results)
        metadata = write_case(case_directory, metadata, CaseImages.from_result(result), corrections)
        if LUNGS_FILE in corrections and isinstance(scan, Volume):
            metadata = self._measure_corrected_lungs(metadata, scan, keeps_label=LABEL_FILE in corrections)
        metadata = update_scores(case_directory, metadata)
        with self._lock:
            self._set_metadata(metadata)
            return self._apply_decision(self.records[record.case])

    def add_failure(self, record: CaseRecord) -> bool:
        """Add the row of a failed case, unless a result of that name is stored. Return whether it was added."""
        with self._lock:
            if record.case in self.records and self.records[record.case].is_ok:
                return False
            self.records[record.case] = record
            return True

    def remove_failure(self, case_name: str) -> None:
        """Remove the row of a case if it is a failure, because its input now has a row of another name."""
        with self._lock:
            if case_name in self.records and not self.records[case_name].is_ok:
                del self.records[case_name]

    def write_table(self, last_case_names: Iterable[str] = ()) -> None:
        """Write results.csv, ending with the rows of `last_case_names` in that order, and log what has been moved."""
        with self._lock:
            if is_table_edited(self.path):  # The user may have added a column during the batch.
                self._table.user_cells |= self._read_table().user_cells
            last_records = {name: self.records[name] for name in last_case_names if name in self.records}
            records = [record for name, record in self.records.items() if name not in last_records]
            reviewed_records = map(self._apply_decision, [*records, *last_records.values()])
            if backup_path := write_table(self.path, list(reviewed_records), self._table.user_cells):
                self._messages.append(f"The earlier {TABLE_FILE} is kept as {backup_path.name}.")
            if is_table_pending(self.path):
                self._messages.append(f"{TABLE_IN_USE_MESSAGE} Close it, and run the batch again to update it.")
            messages = dict.fromkeys(self._messages)
            self._messages.clear()
        for message in messages:
            self._progress(LogEvent(message))

    def _get_automatic_record(self, case_name: str) -> CaseRecord:
        return self._metadata[case_name].record if case_name in self._metadata else self.records[case_name]

    def _set_metadata(self, metadata: CaseMetadata) -> None:
        self._metadata[metadata.record.case] = metadata
        self.records[metadata.record.case] = get_corrected_record(metadata)

    def _apply_decision(self, record: CaseRecord) -> CaseRecord:
        """A decision may be saved at any time during a batch, so it is read whenever a row leaves this class."""
        if record.case not in self._metadata:
            return record
        return apply_decision(self.path / record.case, record, record.content_hash)

    def _archive_other_result(self, record: CaseRecord) -> None:
        stored = self._get_automatic_record(record.case) if record.case in self.records else None
        if stored and stored.is_ok and _get_identity(stored) != _get_identity(record):
            self._archive_records([self.records[record.case]])
            if stored.content_hash != record.content_hash:
                self._table.user_cells.pop(record.case, None)

    def _measure_corrected_lungs(self, metadata: CaseMetadata, ct: Volume, *, keeps_label: bool) -> CaseMetadata:
        record = metadata.record
        try:
            lungs = UserMask(read_case_lungs(self.path, record), has_sides=True)
            return write_corrected_lungs(self.path / record.case, metadata, lungs, ct, keeps_label=keeps_label)
        except InputError as error:
            with self._lock:
                self._messages.append(f"The correction of {record.case} is renamed and not used. {error}")
            return restore_automatic_files(self.path / record.case, metadata)

    def _read_table(self) -> ResultsTable:
        try:
            return read_table(self.path)
        except NewerFormatError:
            raise
        except InputError:  # It is missing, or `write_table` will keep it under another name.
            return ResultsTable()

    def _restore_case_names(self) -> None:
        """Match rows by content hash if a spreadsheet has changed their name, as from 007 to 7, or the user has."""
        unlisted_names = {
            metadata.record.content_hash: name for name, metadata in self._metadata.items() if name not in self.records
        }
        for name, record in list(self.records.items()):
            if name not in self._metadata and record.content_hash in unlisted_names:
                del self.records[name]
                self._table.user_cells[unlisted_names[record.content_hash]] = self._table.user_cells.pop(name)

    def _archive_records(self, records: list[CaseRecord]) -> Path:
        """Move cases to one archive for each combination of settings, and return the archive that got the most."""
        groups = defaultdict(list)
        for record in records:
            groups[record.version, record.model].append(record)
        for settings, group in sorted(groups.items(), key=lambda item: len(item[1])):
            if settings not in self._archive_paths:
                paths = (self.path / ARCHIVE_DIRECTORY / str(number) for number in itertools.count(1))
                self._archive_paths[settings] = next(path for path in paths if not path.exists())
            archive_path = self._archive_paths[settings]
            archived = read_table(archive_path).records if archive_path.exists() else {}
            # The table is written first, so that a killed run leaves each row in at least one table.
            write_table(archive_path, [*archived.values(), *map(self._apply_decision, group)], self._table.user_cells)
            for record in group:
                if record.is_ok:
                    _move_path(self.path / record.case, archive_path / record.case)
                    if self._history:
                        self._history.add_result(archive_path / record.case)
                del self.records[record.case]
                self._metadata.pop(record.case, None)
            self._messages.append(f"Results of other settings or of a changed input were moved to {archive_path}.")
        return archive_path


def _apply_review(case_directory: Path, metadata: CaseMetadata, record: CaseRecord) -> CaseRecord:
    with suppress(InputError):  # The row outlives a damaged image.
        rescored = rescore_case(case_directory, metadata)
        if rescored or record.corrected:
            record = (rescored or metadata).record
    return apply_decision(case_directory, record, metadata.record.content_hash)


def _get_identity(record: CaseRecord) -> tuple[str, str]:
    return record.content_hash, record.label_method


def _move_path(source: Path, destination: Path) -> None:
    try:
        if source.exists():
            destination.parent.mkdir(exist_ok=True)
            source.rename(destination)
    except OSError as error:
        raise OutputError(f"{source} cannot be moved to {destination.parent}: {error.strerror}.") from error
