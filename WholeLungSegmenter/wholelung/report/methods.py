"""The methods paragraph. Each version and setting comes from the rows, so it is the one that produced them."""

from collections.abc import Iterable

import numpy as np
import scipy

from .. import __version__
from ..image.radiograph import WINDOW_HIGH_HU, WINDOW_LOW_HU
from ..results.case_record import CaseRecord
from .audit import AuditStudy
from .case_sections import REMOVAL_STAGES, STAGE_TITLES, count_flow
from .cohort import GROUP_TITLES, Cohort, select_group
from .statistics import format_count

_LABEL_DESCRIPTIONS = {
    "lungs": "the projection of the automatically segmented 3D lungs",
    "sobel": "derived from the Sobel edges of the CT's slices",
    "own": "a supplied or edited mask",
}


def format_methods(cohort: Cohort, studies: list[AuditStudy], *, has_comparison: bool) -> str:
    """Return a paragraph that describes the software, each group's model and labels, and the statistics."""
    successful = [record for record in cohort.records if record.is_ok]
    sentences = [
        f"The whole lung was segmented with WholeLungSegmenter {_join_values(successful, 'version') or __version__}, "
        "which follows Hosogoshi et al. (Shimane J Med Sci 2024;41(3):63-71). A U-Net received the radiograph alone."
    ]
    for group in cohort.groups:
        if records := select_group(cohort.counted, group):
            sentences += _describe_group(group, records)
    if margins := _join_words(f"{record.margin_mm:g}" for record in successful if record.margin_mm is not None):
        sentences.append(f"The scan range was the predicted lungs plus a margin of {margins} mm at each end.")
    flow = count_flow(cohort)
    removals = [f"{STAGE_TITLES[stage]}: {flow[stage]['all']}" for stage in REMOVAL_STAGES if flow[stage]["all"]]
    reasons = f" ({'; '.join(text[0].lower() + text[1:] for text in removals)})" if removals else ""
    sentences.append(
        f"The analysis counted {len(cohort.counted)} of {format_count(len(cohort.records), 'case')}{reasons}."
    )
    if corrected_count := sum(bool(record.corrected) for record in cohort.counted):
        sentences.append(f"The review corrected {corrected_count} of these.")
    sentences.append(
        "Values are given as mean ± standard deviation, and as median with linearly interpolated quartiles. "
        "Confidence intervals of means are from Student's t distribution."
    )
    if any(record.dsc is not None for record in cohort.counted):
        sentences.append(
            "Agreement with the label was measured by the Dice similarity coefficient (DSC) and, where the pixel size "
            "was known, the 95% Hausdorff distance. Correlations are Spearman's, with two-sided p-values."
        )
    if any(record.lung_volume_ml and record.predicted_volume_ml for record in cohort.counted):
        sentences.append("Volumes were compared by Bland-Altman analysis, with limits at the bias ± 1.96 SD.")
    if paired_count := sum(bool(study.reference_case) for study in studies):
        sentences.append(
            f"In {format_count(paired_count, 'study', 'studies')}, the scouts' outermost lung limits were compared "
            "with those of the CT, except at an end where the CT cut the lung. The margin for 95% of n patients was "
            "defined as the order statistic of rank ceil(0.95 (n + 1)) of the margin that each patient required."
        )
    if has_comparison:
        sentences.append("The DSCs of the two sets of results were compared with Wilcoxon's signed-rank test.")
    sentences.append(
        f"The statistics were computed by WholeLungSegmenter {__version__} with NumPy {np.__version__} and SciPy "
        f"{scipy.__version__}."
    )
    return " ".join(sentences)


def _describe_group(group: str, records: list[CaseRecord]) -> list[str]:
    sentences = [
        f"{GROUP_TITLES[group]} (n = {len(records)}) were segmented with the weights {_join_values(records, 'model')}."
    ]
    if group == "ct":
        sentences.append(
            f"Each CT was windowed from {WINDOW_LOW_HU} to {WINDOW_HIGH_HU} HU and averaged along parallel rays into "
            f"a {records[0].view} radiograph."
        )
    for method, description in _LABEL_DESCRIPTIONS.items():
        labelled = [record for record in records if record.label_method == method]
        if not labelled:
            continue
        details = f"n = {len(labelled)}"
        if method != "own":
            details += f", label version {_join_values(labelled, 'label_version')}"
        if any(record.reference_case for record in labelled):
            description += ", taken from the study's CT along the scout's fan rays"
        sentences.append(f"The label was {description} ({details}).")
    if group == "xray" and any(record.comparable_dsc is not None for record in records):
        sentences.append(
            "The comparable DSC ignores the columns between a mask's two lungs, and the pixels below them."
        )
    return sentences


def _join_values(records: list[CaseRecord], column: str) -> str:
    return _join_words(getattr(record, column) for record in records)


def _join_words(words: Iterable[str]) -> str:
    return " and ".join(sorted(set(words) - {""}))
