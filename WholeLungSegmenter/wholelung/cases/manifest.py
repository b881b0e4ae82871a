"""The manifest of a data directory: cases.csv, which gives each case's split and patient."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..io.images import get_image_stem, get_image_suffix
from ..options import SPLITS
from ..utils.csv_files import read_csv
from ..utils.progress import LogEvent, ProgressCallback, ignore_progress

# The spellings of each column without case, spaces and punctuation, in order of preference.
_COLUMN_SPELLINGS = {
    "case": ("case", "caseid", "casename", "cases", "filename", "file", "image", "imageid", "scan", "scanid", "name"),
    "split": ("split", "splits", "datasplit", "set", "subset", "partition"),
    "patient": ("patient", "patientid", "patients", "subject", "subjectid", "patid", "pid", "participantid"),
}
_SPLIT_SPELLINGS = {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "dev": "validation",
    "testing": "test",
}
_TEXT_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# Also what browsers, file managers and hidden extensions make of cases.csv.
_MANIFEST_NAME = re.compile(r"cases?([ _-]*(\(\d+\)|copy|\d))*(\.(csv|tsv|txt))*\.\w+", re.IGNORECASE)


@dataclass(frozen=True)
class ManifestEntry:
    """One case's split and patient ID. Either is empty if the manifest lacks that column."""

    split: str
    patient: str


def find_manifest(directory: Path, progress: ProgressCallback = ignore_progress) -> dict[str, ManifestEntry]:
    """Return the entries of the manifest in `directory` by case name, and log each table that is not used.

    Raises:
        InputError: If the manifest is invalid, is a workbook, or is one of several candidates.
    """
    tables = [path for path in sorted(directory.iterdir()) if _is_table(path)]
    candidates = [path for path in tables if _MANIFEST_NAME.fullmatch(path.name)]
    text_candidates = [path for path in candidates if path.suffix.lower() not in _WORKBOOK_SUFFIXES]
    manifests = [path for path in text_candidates if path.name.lower() == "cases.csv"] or text_candidates
    if len(manifests) > 1:
        names = " and ".join(path.name for path in manifests)
        raise InputError(f"{directory} has several manifests: {names}. Rename the right one to cases.csv.")
    if candidates and not manifests:
        raise InputError(f"{candidates[0]} is a workbook, which cannot be read. Save it as CSV UTF-8, named cases.csv.")
    for path in tables:
        if path not in manifests:
            progress(LogEvent(f"The table {path.name} is not used: splits and patients are read from cases.csv."))
        elif path.name.lower() != "cases.csv":
            progress(LogEvent(f"{path.name} is read as cases.csv."))
    return read_manifest(manifests[0]) if manifests else {}


def read_manifest(path: Path) -> dict[str, ManifestEntry]:
    """Return the entries of the manifest `path` by case name.

    Raises:
        InputError: If a column is missing, a split is unknown, or a case has two different entries.
    """
    try:
        rows = read_csv(path, lambda header: len(_match_columns(header)) > 1)
    except InputError as error:
        raise InputError(f"{error} It needs the column case, and split or patient.") from error
    if not rows:
        raise InputError(f"{path} lists no cases.")
    columns = _match_columns(list(rows[0]))
    entries: dict[str, ManifestEntry] = {}
    for row in rows:
        cells = {meaning: row[column].strip() for meaning, column in columns.items()}
        case_name = _parse_case_name(cells["case"])
        if not case_name:
            continue
        split = cells.get("split", "").lower()
        entry = ManifestEntry(_SPLIT_SPELLINGS.get(split, split), cells.get("patient", ""))
        if "split" in columns and entry.split not in SPLITS:
            raise InputError(f"{path}: the split of {case_name} must be one of {', '.join(SPLITS)}, got {split!r}.")
        if entries.setdefault(case_name, entry) != entry:
            raise InputError(f"{path} lists {case_name} twice, with different values.")
    return entries


def _is_table(path: Path) -> bool:
    if path.name.startswith((".", "~$")):  # Hidden files, and the lock files of open workbooks.
        return False
    suffix = path.suffix.lower()
    return suffix in _TEXT_SUFFIXES + _WORKBOOK_SUFFIXES or (suffix == ".txt" and bool(_MANIFEST_NAME.match(path.name)))


def _match_columns(header: list[str]) -> dict[str, str]:
    """Return the header's name for "case", "split" and "patient", or nothing if no column names the cases."""
    names = {re.sub(r"[\W_]", "", name.lower()): name for name in header}
    columns = {}
    for meaning, spellings in _COLUMN_SPELLINGS.items():
        if matches := [names[spelling] for spelling in spellings if spelling in names]:
            columns[meaning] = matches[0]
    if "case" not in columns and "split" in columns and (identifier := names.get("id") or columns.get("patient")):
        columns["case"] = identifier
    return columns if "case" in columns else {}


def _parse_case_name(cell: str) -> str:
    """A cell may hold a file's name or path, with either separator."""
    path = Path(PureWindowsPath(cell).name)
    return get_image_stem(path) if get_image_suffix(path) else cell
