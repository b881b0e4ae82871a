"""review.json: whether the user has accepted or excluded a case.

It is the only file of a case that a batch never rewrites, so a decision needs no lock and can be saved during a run.
"""

from dataclasses import replace
from pathlib import Path

from ..errors import InputError, NewerFormatError
from ..file_names import DECISION_FILE
from ..utils.filesystem import read_versioned_json, write_json
from .case_record import FORMAT_VERSION, CaseRecord

ACCEPTED = "accepted"
EXCLUDED = "excluded"
_STATUSES = (ACCEPTED, EXCLUDED, "")


def read_decision(case_directory: Path, content_hash: str) -> tuple[str, str] | None:
    """Return the status and the reason, or None if no decision was saved for the image with `content_hash`.

    A damaged file may have held an exclusion, so it counts as one.
    """
    path = case_directory / DECISION_FILE
    if not path.exists():
        return None
    try:
        content = read_versioned_json(path, FORMAT_VERSION)
        if content["status"] in _STATUSES:
            return (content["status"], str(content["reason"])) if content["content_hash"] == content_hash else None
    except NewerFormatError:
        raise
    except (InputError, KeyError):
        pass
    return EXCLUDED, f"{DECISION_FILE} is damaged. Review the case again."


def write_decision(case_directory: Path, content_hash: str, status: str, reason: str) -> None:
    """Save a decision about the image with `content_hash`.

    Raises:
        InputError: If `status` is unknown, or an exclusion has no reason.
        OutputError: If the file cannot be written. The earlier decision is then unchanged.
    """
    if status not in _STATUSES:
        raise InputError(f"status must be {ACCEPTED!r}, {EXCLUDED!r} or '', got {status!r}.")
    reason = " ".join(reason.split())
    if status == EXCLUDED and not reason:
        raise InputError("reason must say why the case is excluded, got an empty string.")
    content = {"format_version": FORMAT_VERSION, "content_hash": content_hash, "status": status, "reason": reason}
    write_json(case_directory / DECISION_FILE, content)


def apply_decision(case_directory: Path, record: CaseRecord, content_hash: str) -> CaseRecord:
    """Return `record` with the saved decision about the image with `content_hash`."""
    status, reason = read_decision(case_directory, content_hash) or ("", "")
    if (status, reason) == (record.review_status, record.review_reason):
        return record
    return replace(record, review_status=status, review_reason=reason)
