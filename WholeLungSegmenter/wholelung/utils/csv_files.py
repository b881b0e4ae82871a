"""CSV files: read as spreadsheets save them, and written so that no spreadsheet runs a cell as a formula.

Windows cannot replace a file that Excel has open. The new content then waits in a pending file beside it, until a later
write succeeds. The pending file's suffix is not .csv, so that a spreadsheet does not lock it too.
"""

import csv
import io
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import FileInUseError, InputError
from .filesystem import rename_to_backup, write_atomically

logger = logging.getLogger(__name__)

_PENDING_SUFFIX = ".pending"
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"
_MAX_LINES_BEFORE_HEADER = 30


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], *, keep_existing: bool = False
) -> Path | None:
    """Write `rows` atomically, in UTF-8. If `path` is in use, write its pending file instead, and log a warning.

    Args:
        path: The CSV file. `find_latest_csv` tells where the rows are afterwards.
        columns: The header.
        rows: None, and a column that a row lacks, become empty cells.
        keep_existing: Whether to rename the existing file, which holds the user's edits, instead of replacing it.

    Returns:
        The new path of the existing file, if it was renamed.
    """
    content = encode_csv(columns, rows)
    pending_path = _get_pending_path(path)
    was_pending = pending_path.exists()
    if was_pending:  # It takes precedence, so it must not be older than `path` if the process is killed.
        _write_bytes(pending_path, content)
    backup_path = None
    try:
        backup_path = rename_to_backup(path) if keep_existing else None
        _write_bytes(path, content)
        pending_path.unlink(missing_ok=True)
    except FileInUseError as error:
        if not was_pending:
            _write_bytes(pending_path, content)
            logger.warning("%s Its new content is in %s.", error, pending_path.name)
    return backup_path


def encode_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return the content that `write_csv` writes."""
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(map(escape_formula, columns))
    writer.writerows([escape_formula(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def find_latest_csv(path: Path) -> Path:
    """Return the file that holds what `write_csv` last wrote for `path`: its pending file, or else `path`."""
    pending_path = _get_pending_path(path)
    return pending_path if pending_path.exists() else path


def read_csv(path: Path, is_header: Callable[[list[str]], bool] = any) -> list[dict[str, str]]:
    """Return the non-empty rows below the header, each by column name.

    Args:
        path: A file with commas, semicolons, tabs or bars between its columns.
        is_header: Tells the header's cells from those of any title or `sep=` line above it.

    Raises:
        InputError: If the file is unreadable, or has no such header.
    """
    try:
        data = path.read_bytes()
        lines = io.StringIO(data.decode(json.detect_encoding(data), errors="replace"), newline="").readlines()
        for index, line in enumerate(lines[:_MAX_LINES_BEFORE_HEADER]):
            delimiter = max(_DELIMITERS, key=line.count)
            rows = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
            header = [_unescape_formula(name.strip()) for name in next(rows)]
            if is_header(header):
                return [build_row(header, cells) for cells in rows if any(map(str.strip, cells))]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV file: {error}.") from error
    raise InputError(f"{path} has no header with the expected columns.")


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def _get_pending_path(path: Path) -> Path:
    return path.with_name(path.name + _PENDING_SUFFIX)


def _write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    """Apostrophes are skipped, so that escaping can be reversed. A plain negative number is no formula."""
    has_prefix = text.lstrip("'").startswith(_FORMULA_PREFIXES)
    return has_prefix and not text.removeprefix("-").replace(".", "", 1).isdecimal()


def build_row(header: Sequence[str], cells: list[str]) -> dict[str, str]:
    """Return a row's unescaped cells by column name. Missing cells are empty."""
    padded_cells = itertools.chain(map(_unescape_formula, cells), itertools.repeat(""))
    return dict(zip(header, padded_cells, strict=False))
