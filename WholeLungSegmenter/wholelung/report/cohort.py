"""Selection of the rows that count towards the statistics. The unit is the patient, within each kind of image."""

import math
from dataclasses import dataclass

from ..cases.patients import group_by_patient
from ..errors import InputError
from ..results.case_record import CaseRecord
from ..results.decisions import EXCLUDED

# The kinds of image, which are never pooled. The keys name their statistics and their files.
GROUP_TITLES = {
    "ct": "CTs",
    "scout_frontal": "Frontal scouts",
    "scout_lateral": "Lateral scouts",
    "xray": "X-rays",
}


@dataclass(frozen=True)
class Cohort:
    """A partition of a table's `records`. A case is in the first of the other attributes that applies to it.

    Attributes:
        failed: Cases without a result.
        excluded: Cases that the review excluded, and scouts whose label comes from such a CT.
        seen: Cases whose image or patient the model has seen.
        derived: Slab projections such as MinIPs, which misstate the lung volume.
        repeats: For each further case of a patient in a group, the name of the case that represents that patient.
        counted: One case for each patient in each group.
    """

    records: list[CaseRecord]
    failed: list[CaseRecord]
    excluded: list[CaseRecord]
    seen: list[CaseRecord]
    derived: list[CaseRecord]
    repeats: dict[str, str]
    counted: list[CaseRecord]

    @property
    def groups(self) -> list[str]:
        """The keys of `GROUP_TITLES` that have a successful case."""
        present_groups = set(map(get_group, self.records))
        return [group for group in GROUP_TITLES if group in present_groups]

    @property
    def repeated(self) -> list[CaseRecord]:
        """The records of `repeats`."""
        return [record for record in self.records if record.case in self.repeats]

    def get_remarks(self) -> dict[str, str]:
        """Return each case's remark, preceded by any reason for not counting it that the record does not give."""
        reasons = {name: f"the same patient as {other_name}" for name, other_name in self.repeats.items()}
        reasons |= {record.case: "a slab projection, such as a MinIP" for record in self.derived}
        for record in self.excluded:
            reason = f"excluded by review ({record.review_reason.rstrip('.') or 'no reason given'})"
            reasons[record.case] = reason if record.review_status == EXCLUDED else "its CT is excluded by review"
        prefixes = {name: f"Not counted: {reason}." for name, reason in reasons.items()}
        return {record.case: f"{prefixes.get(record.case, '')} {record.remark}".strip() for record in self.records}


def get_group(record: CaseRecord) -> str:
    """Return the record's key in `GROUP_TITLES`, or "" if it failed."""
    if not record.is_ok:
        return ""
    return f"scout_{record.view}" if record.modality == "scout" else record.modality


def select_group(records: list[CaseRecord], group: str) -> list[CaseRecord]:
    """Return the records of one key of `GROUP_TITLES`."""
    return [record for record in records if get_group(record) == group]


def build_cohort(records: list[CaseRecord]) -> Cohort:
    """Partition the rows of a table.

    Raises:
        InputError: If the CTs were computed with different settings.
    """
    _check_same_settings(select_group(records, "ct"))
    excluded_names = {record.case for record in records if record.review_status == EXCLUDED}
    excluded_names |= {record.case for record in records if record.reference_case in excluded_names}
    successful = [record for record in records if record.is_ok]
    included = [record for record in successful if record.case not in excluded_names]
    unseen = [record for record in included if not record.seen_in]
    candidates = [record for record in unseen if not record.derived]
    candidate_names = {record.case for record in candidates}
    repeats: dict[str, str] = {}
    for group in GROUP_TITLES:
        repeats |= _find_repeats(select_group(records, group), candidate_names)
    return Cohort(
        records=records,
        failed=[record for record in records if not record.is_ok],
        excluded=[record for record in successful if record.case in excluded_names],
        seen=[record for record in included if record.seen_in],
        derived=[record for record in unseen if record.derived],
        repeats=repeats,
        counted=[record for record in candidates if record.case not in repeats],
    )


def group_records_by_patient(records: list[CaseRecord]) -> list[list[CaseRecord]]:
    """Return the records of each patient."""
    by_name = {record.case: record for record in records}
    identifiers = {record.case: (record.content_hash, record.dicom_study, record.patient) for record in records}
    return [[by_name[name] for name in names] for names in group_by_patient(identifiers)]


def _check_same_settings(records: list[CaseRecord]) -> None:
    automatic = [record for record in records if record.label_method != "own"]
    for column, compared_records in (
        ("model", records),
        ("view", records),
        ("label_method", automatic),
        ("label_version", automatic),
    ):
        values = sorted({getattr(record, column) for record in compared_records})
        if len(values) > 1:
            raise InputError(
                f"The results mix settings: {column} is {' and '.join(values)}. "
                "Run the batch again, which separates them."
            )


def _find_repeats(records: list[CaseRecord], candidate_names: set[str]) -> dict[str, str]:
    """A seen case represents its patient, or else the candidate with the best reference."""
    repeats: dict[str, str] = {}
    for patient_records in group_records_by_patient(records):
        candidates = [record for record in patient_records if record.case in candidate_names]
        if candidates:
            seen = [record for record in patient_records if record.seen_in]
            chosen = max(seen or candidates, key=_rank_reference)
            repeats |= {record.case: chosen.case for record in candidates if record is not chosen}
    return repeats


def _rank_reference(record: CaseRecord) -> tuple[float, ...]:
    """Prefer a label, then the smallest breath mismatch, then the largest lungs. None depends on the prediction."""
    mismatch_mm = math.inf if record.breath_mismatch_mm is None else abs(record.breath_mismatch_mm)
    return record.dsc is not None, -mismatch_mm, record.lung_volume_ml or 0
