"""results.csv: a row for each case, with any columns that the user has added."""

import csv
import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import FileInUseError, InputError
from ..file_names import TABLE_FILE
from ..utils.csv_files import build_row, encode_csv, escape_formula, find_latest_csv, read_csv, write_csv
from ..utils.filesystem import compute_file_digest, write_atomically
from .case_record import CaseRecord
from .record_schema import COLUMNS, decode_record, encode_record
from .scout_ranges import combine_scout_ranges

TABLE_IN_USE_MESSAGE = f"{TABLE_FILE} is open in another program, or read-only."
# Holds the SHA-256 of the table as it was written, which tells whether the user has edited it since.
_DIGEST_FILE = ".results.sha256"
_REQUIRED_COLUMNS = {"case", "status", "format_version"}


@dataclass
class ResultsTable:
    """The content of results.csv, by case name.

    Attributes:
        user_cells: For each case, its cells in the columns that the user has added.
    """

    records: dict[str, CaseRecord] = field(default_factory=dict)
    user_cells: dict[str, dict[str, str]] = field(default_factory=dict)


def read_table(results_directory: Path) -> ResultsTable:
    """Read results.csv of any released format version.

    Raises:
        InputError: If it is missing, damaged, or from a newer release.
    """
    path = results_directory / TABLE_FILE
    if not path.exists():
        raise InputError(f"{results_directory} holds no results.csv. Run a batch into it first.")
    table = _read_table_file(find_latest_csv(path))
    if is_table_pending(results_directory) and is_table_edited(results_directory):
        with suppress(InputError):  # `write_table` will keep the file under another name.
            table.user_cells |= _read_table_file(path).user_cells
    return table


def _read_table_file(path: Path) -> ResultsTable:
    table = ResultsTable()
    try:
        for row in read_csv(path, _REQUIRED_COLUMNS.issubset):
            if row["status"]:  # Other rows are the user's, such as a row of means.
                if Path(row["case"]).name != row["case"] or row["case"] in ("", ".."):
                    raise ValueError(f"case must be a directory name, got {row['case']!r}")
                table.records[row["case"]] = decode_record(row, path)
                table.user_cells[row["case"]] = {name: row[name] for name in row if name and name not in COLUMNS}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. Running the batch again restores it.") from error
    return table


def write_table(
    results_directory: Path, records: Iterable[CaseRecord], user_cells: dict[str, dict[str, str]]
) -> Path | None:
    """Write results.csv. If the existing file is not the one that was last written, rename it and return its path.

    While another program holds the file open, the rows go to its pending file, which `read_table` prefers.
    """
    user_columns = dict.fromkeys(name for cells in user_cells.values() for name in cells)
    rows = (encode_record(record) | user_cells.get(record.case, {}) for record in combine_scout_ranges(records))
    path = results_directory / TABLE_FILE
    backup_path = write_csv(path, [*COLUMNS, *user_columns], rows, keep_existing=is_table_edited(results_directory))
    if not is_table_pending(results_directory):
        _write_digest(results_directory)
    return backup_path


def replace_table_row(results_directory: Path, record: CaseRecord) -> bool:
    """Replace one row, and those of its scout group, without decoding the others. Return whether that was possible."""
    if not _is_table_current(results_directory):
        return False
    path = results_directory / TABLE_FILE
    header, *rows = _split_cells(path.read_bytes())
    rows_by_name = {cells[0]: cells for cells in rows}
    if tuple(header[: len(COLUMNS)]) != COLUMNS or escape_formula(record.case) not in rows_by_name:
        return False
    changed_rows = map(encode_record, _combine_with_group(record, rows))
    for cells in _split_cells(encode_csv(COLUMNS, changed_rows))[1:]:
        rows_by_name[cells[0]][: len(cells)] = cells
    try:
        with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
    except FileInUseError:
        return False
    _write_digest(results_directory)
    return True


def apply_group_range(results_directory: Path, record: CaseRecord) -> CaseRecord:
    """Return a scout's row with the range that it and the other scouts of its group in results.csv propose."""
    if not record.scout_group:
        return record
    with suppress(InputError):  # Without a usable table, the scout has its own range.
        if _is_table_current(results_directory):
            header, *rows = _split_cells((results_directory / TABLE_FILE).read_bytes())
            if tuple(header[: len(COLUMNS)]) == COLUMNS:
                return _combine_with_group(record, rows)[0]
        other_records = (other for other in read_table(results_directory).records.values() if other.case != record.case)
        return combine_scout_ranges([record, *other_records])[0]
    return record


def _is_table_current(results_directory: Path) -> bool:
    """Return whether results.csv is exactly what was last written, so that it needs no tolerant parsing."""
    exists = (results_directory / TABLE_FILE).is_file()
    return exists and not is_table_pending(results_directory) and not is_table_edited(results_directory)


def _split_cells(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


def _combine_with_group(record: CaseRecord, rows: list[list[str]]) -> list[CaseRecord]:
    """Return `record` and the other scouts of its group. `rows` start with the cells of COLUMNS."""
    group_index = COLUMNS.index("scout_group")
    group_rows = (cells for cells in rows if record.scout_group and cells[group_index] == record.scout_group)
    scouts = (decode_record(build_row(COLUMNS, cells), TABLE_FILE) for cells in group_rows)
    return combine_scout_ranges([record, *(scout for scout in scouts if scout.case != record.case)])


def _write_digest(results_directory: Path) -> None:
    with write_atomically(results_directory / _DIGEST_FILE) as temporary_path:
        temporary_path.write_text(compute_file_digest(results_directory / TABLE_FILE), encoding="ascii")


def is_table_pending(results_directory: Path) -> bool:
    """Return whether the last `write_table` could not replace results.csv."""
    return find_latest_csv(results_directory / TABLE_FILE).name != TABLE_FILE


def is_table_edited(results_directory: Path) -> bool:
    """Return whether results.csv exists, and differs from what `write_table` last wrote."""
    path = results_directory / TABLE_FILE
    digest_path = results_directory / _DIGEST_FILE
    if not path.is_file():
        return False
    return not digest_path.is_file() or digest_path.read_bytes() != compute_file_digest(path).encode()
