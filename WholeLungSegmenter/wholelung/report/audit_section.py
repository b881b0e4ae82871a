"""The report's section for the over-scan audit."""

import functools
import itertools
from dataclasses import asdict, replace

import numpy as np

from ..reference.scout_label import MAX_BREATH_MISMATCH_MM
from .audit import END_SIGNS, MIN_MARGIN_PATIENTS, AuditStudy, Coverage, compute_coverage
from .cohort import Cohort
from .document import Plot, Section, Table, build_table
from .measures import Measure, get_column_values, index_measures
from .plots import build_bland_altman_plot, build_scatter_plot
from .statistics import Summary, format_count, summarise_values

_MEASURES = index_measures(
    Measure("top_error_mm", "Error at the top", "mm", 1),
    Measure("bottom_error_mm", "Error at the bottom", "mm", 1),
    Measure("absolute_top_error_mm", "Absolute error at the top", "mm", 1),
    Measure("absolute_bottom_error_mm", "Absolute error at the bottom", "mm", 1),
    Measure("breath_mismatch_mm", "Breath mismatch", "mm", 1),
    Measure("absolute_breath_mismatch_mm", "Absolute breath mismatch", "mm", 1),
    Measure("scanned_above_lung_mm", "Scanned above the lungs", "mm", 1),
    Measure("scanned_below_lung_mm", "Scanned below the lungs", "mm", 1),
    Measure("saved_length_mm", "Length that the proposal saves", "mm", 1),
)
_STUDY_COLUMNS: list[Measure | tuple[str, str]] = [
    ("patient_number", "Patient"),
    ("scouts", "Scouts"),
    ("reference_case", "CT"),
    Measure("margin_mm", "Margin", "", 0),
    Measure("proposed_top_mm", "Proposed top", "", 1),
    Measure("proposed_bottom_mm", "Proposed bottom", "", 1),
    Measure("ct_top_mm", "Scanned top", "", 1),
    Measure("ct_bottom_mm", "Scanned bottom", "", 1),
    Measure("ct_lung_top_mm", "Lung top", "", 1),
    Measure("ct_lung_bottom_mm", "Lung bottom", "", 1),
    Measure("top_error_mm", "Top error", "", 1),
    Measure("bottom_error_mm", "Bottom error", "", 1),
    Measure("breath_mismatch_mm", "Breath mismatch", "", 1),
    Measure("saved_length_mm", "Saved", "", 1),
    ("remark", "Remark"),
]
_COVERAGE_ENDS = {"top": ("top",), "bottom": ("bottom",), "both": ("top", "bottom")}
_SUBSET_TITLES = {"all": "All studies", "matched": f"Breath mismatch within {MAX_BREATH_MISMATCH_MM:g} mm"}
_DEFINITIONS = (
    "The error is the predicted lung limit, without the margin, against the CT's. It is positive outward, so a "
    "negative error falls short of the lung. An end at which the CT itself cuts the lung has no error. The breath "
    "mismatch is positive if the diaphragm is lower on the scout than in the CT, and no model can foresee it. The "
    "saved length assumes that only the lungs were requested, so exclude the CTs that had to cover more."
)


def build_audit_section(studies: list[AuditStudy], cohort: Cohort) -> Section:
    """Return the table of `studies`, which has at least one, and the statistics of those that have a CT."""
    section = Section("Over-scan audit")
    subsets = _split_subsets(studies)
    paired = subsets["all"]
    section.add_statement(
        "Studies",
        f"{format_count(len(studies), 'study', 'studies')} with a proposed range. With a CT: {len(paired)}, of "
        f"{format_count(len({study.patient_number for study in paired}), 'patient')}. "
        f"{_SUBSET_TITLES['matched']}: {len(subsets['matched'])}.",
    )
    if failed_count := sum(record.modality == "scout" for record in cohort.failed):
        section.add_statement("Note", f"Scouts that failed, and so propose no range: {failed_count}.")
    rows = [vars(study) | {"saved_length_mm": study.saved_length_mm} for study in studies]
    section.tables.append(build_table("audit_studies", "Studies (mm, superior coordinates)", _STUDY_COLUMNS, rows))
    if not paired:
        return section
    coverage = compute_coverage(paired, _COVERAGE_ENDS["both"])
    section.add_statement("Cut lung", _describe_cuts(paired))
    section.add_statement("Margin for 95% of patients", _describe_margin(coverage))
    section.paragraphs.append(_DEFINITIONS)
    for key, subset in subsets.items():
        if subset:
            section.lines.append((_SUBSET_TITLES[key], format_count(len(subset), "study", "studies")))
        summaries = {_MEASURES[column]: summary for column, summary in _summarise_studies(subset).items()}
        section.add_summaries(f"audit_measures_{key}", _SUBSET_TITLES[key], summaries, has_intervals=False)
    section.tables.append(_build_coverage_table(subsets))
    section.plots += filter(None, _build_plots(paired))
    return section


def encode_audit(studies: list[AuditStudy]) -> dict[str, object]:
    """Return the audit's part of statistics.json."""
    return {
        key: {
            "studies": len(subset),
            "measures": {column: asdict(summary) for column, summary in _summarise_studies(subset).items()},
            "coverage": {name: asdict(compute_coverage(subset, ends)) for name, ends in _COVERAGE_ENDS.items()},
        }
        for key, subset in _split_subsets(studies).items()
    }


def _split_subsets(studies: list[AuditStudy]) -> dict[str, list[AuditStudy]]:
    paired = [study for study in studies if study.reference_case]
    is_matched = np.abs(get_column_values(paired, "breath_mismatch_mm")) <= MAX_BREATH_MISMATCH_MM
    return {"all": paired, "matched": list(itertools.compress(paired, is_matched))}


def _compute_measures(studies: list[AuditStudy]) -> dict[str, np.ndarray]:
    """Return each study's value for each key of `_MEASURES`."""
    get_values = functools.partial(get_column_values, studies)
    values = {"saved_length_mm": get_values("saved_length_mm")}
    for column in ("top_error_mm", "bottom_error_mm", "breath_mismatch_mm"):
        values |= {column: get_values(column), f"absolute_{column}": np.abs(get_values(column))}
    values["scanned_above_lung_mm"] = get_values("ct_top_mm") - get_values("ct_lung_top_mm")
    values["scanned_below_lung_mm"] = get_values("ct_lung_bottom_mm") - get_values("ct_bottom_mm")
    return values


def _summarise_studies(studies: list[AuditStudy]) -> dict[str, Summary]:
    """A patient's studies are not independent, so the summaries have no confidence interval."""
    values = _compute_measures(studies)
    return {column: replace(summarise_values(values[column]), ci95=None) for column in _MEASURES}


def _describe_cuts(studies: list[AuditStudy]) -> str:
    coverages = {end: compute_coverage(studies, (end,)) for end in END_SIGNS}
    counts = (f"at the {end} in {value.cut_study_count} of {value.study_count}" for end, value in coverages.items())
    ct_cut_count = sum(None in (study.ct_lung_top_mm, study.ct_lung_bottom_mm) for study in studies)
    return (
        f"The proposal would have cut lung {' and '.join(counts)} studies. The CT itself cut lung in {ct_cut_count} "
        f"of {len(studies)}."
    )


def _describe_margin(coverage: Coverage) -> str:
    if coverage.margin_95_mm is not None:
        return (
            f"A margin of {coverage.margin_95_mm:.1f} mm covers both ends in 95% of patients, estimated from "
            f"{coverage.patient_count}."
        )
    statement = (
        f"Too few patients to estimate the margin that covers 95%: it needs at least {MIN_MARGIN_PATIENTS} with both "
        f"lung limits, got {coverage.patient_count}."
    )
    if coverage.largest_margin_mm is not None:
        statement += f" Their studies needed up to {coverage.largest_margin_mm:.1f} mm."
    return statement


def _build_coverage_table(subsets: dict[str, list[AuditStudy]]) -> Table:
    columns: list[Measure | tuple[str, str]] = [
        ("subset", "Subset"),
        ("end", "End"),
        ("study_count", "Studies"),
        ("cut_study_count", "Cut"),
        ("patient_count", "Patients"),
        ("cut_patient_count", "Cut in any study"),
        Measure("largest_margin_mm", "Margin for all", "mm", 1),
        Measure("margin_95_mm", "Margin for 95%", "mm", 1),
    ]
    rows = [
        {"subset": _SUBSET_TITLES[key], "end": name, **asdict(compute_coverage(subset, ends))}
        for key, subset in subsets.items()
        for name, ends in _COVERAGE_ENDS.items()
        if subset
    ]
    return build_table("audit_coverage", "Proposals that would have cut lung", columns, rows)


def _build_plots(studies: list[AuditStudy]) -> list[Plot | None]:
    """Table positions differ arbitrarily between studies, so a limit is plotted as its distance from the CT's end."""
    values = _compute_measures(studies)
    names = [study.scouts for study in studies]
    plots = []
    for end, column in (("bottom", "scanned_below_lung_mm"), ("top", "scanned_above_lung_mm")):
        true_limits_mm = -values[column]
        plots.append(
            build_bland_altman_plot(
                f"audit_{end}_bland_altman",
                f"Lung {end}, Bland-Altman plot",
                (f"Mean limit, outward from the CT's {end} (mm)", _MEASURES[f"{end}_error_mm"].title),
                "mm",
                names,
                true_limits_mm + values[f"{end}_error_mm"],
                true_limits_mm,
            )
        )
    columns = ("breath_mismatch_mm", "bottom_error_mm")
    axis_titles = (_MEASURES[columns[0]].title, _MEASURES[columns[1]].title)
    title = "Error at the bottom against breath mismatch"
    plots.append(
        build_scatter_plot(
            "audit_error_against_breath", title, axis_titles, names, values[columns[0]], values[columns[1]]
        )
    )
    return plots
