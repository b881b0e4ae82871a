"""The over-scan audit: each study's proposed scan range, against the range that was scanned and the CT's lungs.

Positions are superior coordinates in mm. A difference at one end of the range is positive outward, away from the lungs.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..results.case_record import CaseRecord
from ..results.scout_ranges import combine_scout_ranges
from .cohort import Cohort, group_records_by_patient
from .measures import get_column_values

COVERAGE_PERCENT = 95
# The largest of n values exceeds a new one with probability n / (n + 1).
MIN_MARGIN_PATIENTS = COVERAGE_PERCENT // (100 - COVERAGE_PERCENT)
# The sign of the outward direction at each end.
END_SIGNS = {"top": 1, "bottom": -1}


@dataclass(frozen=True)
class AuditStudy:
    """The scouts of one study and frame of reference. docs/report.md defines the fields, which are its CSV columns."""

    patient_number: int
    scouts: str
    reference_case: str
    margin_mm: float
    proposed_top_mm: float
    proposed_bottom_mm: float
    ct_top_mm: float | None
    ct_bottom_mm: float | None
    ct_lung_top_mm: float | None
    ct_lung_bottom_mm: float | None
    top_error_mm: float | None
    bottom_error_mm: float | None
    breath_mismatch_mm: float | None
    remark: str

    @property
    def saved_length_mm(self) -> float | None:
        """The scanned length minus the proposed one."""
        if self.ct_top_mm is None or self.ct_bottom_mm is None:
            return None
        return round(self.ct_top_mm - self.ct_bottom_mm - (self.proposed_top_mm - self.proposed_bottom_mm), 2)


@dataclass(frozen=True)
class Coverage:
    """Whether the proposals contain the lungs, over the studies whose error is known at one end, or at both.

    Attributes:
        largest_margin_mm: The margin that would have covered every study.
        margin_95_mm: The margin that covers 95% of patients. None with fewer than `MIN_MARGIN_PATIENTS`.
    """

    study_count: int
    cut_study_count: int
    patient_count: int
    cut_patient_count: int
    largest_margin_mm: float | None
    margin_95_mm: float | None


def collect_audit_studies(cohort: Cohort) -> list[AuditStudy]:
    """Return a study for each group of scouts with a scan range, apart from excluded and seen scouts."""
    scouts = [
        record
        for record in cohort.records
        if record.scan_top_mm is not None and (record.scout_group or record.reference_case)
    ]
    excluded_names = {record.case for record in cohort.excluded}
    studies = []
    patient_number = 0
    for patient_scouts in group_records_by_patient(scouts):
        if any(record.seen_in for record in patient_scouts):
            continue
        groups = defaultdict(list)
        for record in patient_scouts:
            if record.case not in excluded_names:
                groups[record.scout_group or record.case].append(record)
        patient_number += bool(groups)
        studies += [_build_study(patient_number, records) for records in groups.values()]
    return studies


def compute_coverage(studies: list[AuditStudy], ends: tuple[str, ...]) -> Coverage:
    """Return the coverage at `ends`, which are keys of `END_SIGNS`. A patient counts with their worst study.

    The 95% margin is the order statistic of rank ceil(0.95 (n + 1)) of the n patients' required margins. Whatever
    their distribution, it covers a new patient with a probability of at least 95%.
    """
    errors_mm = np.min([get_column_values(studies, f"{end}_error_mm") for end in ends], axis=0)
    is_known = ~np.isnan(errors_mm)
    required_margins_mm = np.maximum(-errors_mm[is_known], 0)
    is_cut = required_margins_mm > get_column_values(studies, "margin_mm")[is_known]
    patient_numbers = get_column_values(studies, "patient_number")[is_known]
    patient_margins_mm = sorted(
        float(required_margins_mm[patient_numbers == number].max()) for number in set(patient_numbers)
    )
    rank = -(-COVERAGE_PERCENT * (len(patient_margins_mm) + 1) // 100)
    return Coverage(
        study_count=len(is_cut),
        cut_study_count=int(is_cut.sum()),
        patient_count=len(patient_margins_mm),
        cut_patient_count=len(set(patient_numbers[is_cut])),
        largest_margin_mm=max(patient_margins_mm, default=None),
        margin_95_mm=patient_margins_mm[rank - 1] if rank <= len(patient_margins_mm) else None,
    )


def _build_study(patient_number: int, scouts: list[CaseRecord]) -> AuditStudy:
    """The ranges are combined again, so that a scout that the review excluded does not widen the proposal."""
    # A frontal scout shows both domes, so its breath mismatch is preferred.
    first = min(scouts, key=lambda record: (not record.reference_case, record.breath_mismatch_mm is None, record.view))
    combined = combine_scout_ranges(replace(record, scout_group="study") for record in scouts)[0]
    margin_mm = first.margin_mm or 0.0
    limits_mm: dict[str, Any] = {}
    remarks = [] if first.reference_case else ["No CT."]
    for end, sign in END_SIGNS.items():
        proposed_mm = getattr(combined, f"proposed_{end}_mm")
        true_mm = getattr(first, f"ct_lung_{end}_mm")
        error_mm = None
        if true_mm is None:
            remarks += [f"The CT cuts the lung at the {end}."] if first.reference_case else []
        elif all(getattr(record, f"{end}_error_mm") is None for record in scouts):
            remarks.append(f"No scout reaches the lung's {end}.")
        else:
            error_mm = round(sign * (proposed_mm - true_mm) - margin_mm, 2)
            remarks += [f"The proposal cuts the lung at the {end}."] if -error_mm > margin_mm else []
        limits_mm |= {f"proposed_{end}_mm": proposed_mm, f"ct_lung_{end}_mm": true_mm, f"{end}_error_mm": error_mm}
    if any("prediction" in record.corrected.split() for record in scouts):
        remarks.append("A prediction has been edited.")
    return AuditStudy(
        patient_number=patient_number,
        scouts=" ".join(record.case for record in scouts),
        reference_case=first.reference_case,
        margin_mm=margin_mm,
        ct_top_mm=first.ct_top_mm,
        ct_bottom_mm=first.ct_bottom_mm,
        breath_mismatch_mm=first.breath_mismatch_mm,
        remark=" ".join(remarks),
        **limits_mm,
    )
