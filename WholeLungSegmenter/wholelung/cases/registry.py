"""The private table that maps case names back to inputs.

It is outside every output directory, so that shared results contain no path that names a patient.
"""

import csv
import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..utils.csv_files import escape_formula, find_latest_csv, read_csv, write_csv
from ..utils.filesystem import get_user_directory, make_private_directory
from .input_case import InputCase

logger = logging.getLogger(__name__)

_COLUMNS = ("case", "input")
_FILE_MODE = 0o600


def get_input_registry_path() -> Path:
    """Return the path of the registry."""
    return get_user_directory() / "inputs.csv"


def read_input_registry() -> dict[str, str]:
    """Return the latest origin of each case name."""
    return dict(read_registry_entries())


def register_inputs(cases: Iterable[InputCase]) -> None:
    """Append the cases that the registry lacks. Appending keeps the rows of concurrent runs."""
    path = get_input_registry_path()
    make_private_directory(path.parent)
    stored_entries = read_registry_entries()
    known_entries = set(stored_entries)
    new_entries = [(case.name, case.origin) for case in cases if (case.name, case.origin) not in known_entries]
    is_resaved = False
    with suppress(OSError):  # If the file is open in Excel, `write_csv` keeps the rows. It reports any other cause.
        content = path.read_bytes() if path.exists() else b""
        # Another program may have saved it in a form to which rows cannot be appended.
        is_resaved = bool(content) and not (content.startswith(",".join(_COLUMNS).encode()) and content.endswith(b"\n"))
        if not is_resaved and find_latest_csv(path) == path:
            _append_entries(path, new_entries)
            return
    rows = (dict(zip(_COLUMNS, entry, strict=True)) for entry in stored_entries + new_entries)
    write_csv(path, _COLUMNS, rows, keep_existing=is_resaved)
    with suppress(OSError):  # Some filesystems have no permissions.
        find_latest_csv(path).chmod(_FILE_MODE)


def _append_entries(path: Path, entries: list[tuple[str, str]]) -> None:
    path.touch(mode=_FILE_MODE)
    with path.open("a", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        if not file.tell():
            writer.writerow(_COLUMNS)
        writer.writerows(map(escape_formula, entry) for entry in entries)


def read_registry_entries() -> list[tuple[str, str]]:
    """Return the case name and the origin of each entry, oldest first."""
    path = find_latest_csv(get_input_registry_path())
    try:
        rows = read_csv(path, set(_COLUMNS).issubset) if path.exists() else []
    except InputError as error:
        logger.warning("%s", error)
        return []
    return [(row["case"], row["input"]) for row in rows]
