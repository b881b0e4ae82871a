"""The content of statistics.json. docs/formats.md defines its keys."""

from dataclasses import asdict

from ..results.case_record import FORMAT_VERSION
from .audit import AuditStudy
from .audit_section import encode_audit
from .case_sections import count_flow
from .cohort import Cohort
from .comparison import Comparison
from .group_statistics import GroupStatistics, compute_group_statistics

# The top-level keys of release 0.3.0, each with its column.
_FACTOR_KEYS = {"effective_diameter": "effective_diameter_mm", "lung_volume": "lung_volume_ml"}
_CT_COLUMNS = ("dsc", "hidden_area_share", "hidden_covered_share", "overscan_top_mm", "overscan_bottom_mm")
_CT_KEYS = _FACTOR_KEYS | {column: column for column in _CT_COLUMNS}
_RADIOGRAPH_KEYS = {f"radiograph_{column}": column for column in ("confidence", "dsc", "comparable_dsc")}


def encode_statistics(
    cohort: Cohort, groups: dict[str, GroupStatistics], comparisons: dict[str, Comparison], studies: list[AuditStudy]
) -> dict[str, object]:
    """Return the statistics as plain values. `comparisons` is empty, or has "ct" and every key of `groups`."""
    cts = groups.get("ct") or compute_group_statistics("ct", [])
    unpaired = [record for record in cohort.counted if record.modality != "ct" and not record.reference_case]
    frontal = [record for record in unpaired if record.view == "frontal"]
    radiographs = compute_group_statistics("xray", frontal or unpaired)
    content: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "cases": len(cts.records),
        "cases_seen_by_model": len(cohort.seen),
        "cases_repeated": len(cohort.repeats),
        "cases_derived": len(cohort.derived),
        "cases_failed": len(cohort.failed),
        "radiographs": len(radiographs.records),
        "dsc_ci95": cts.summaries["dsc"].ci95,
    }
    for keys, statistics in ((_CT_KEYS, cts), (_RADIOGRAPH_KEYS, radiographs)):
        for key, column in keys.items():
            content[f"{key}_mean"] = statistics.summaries[column].mean
            content[f"{key}_sd"] = statistics.summaries[column].sd
    content["spearman"] = {key: asdict(cts.correlations[column]) for key, column in _FACTOR_KEYS.items()}
    if comparisons:
        content["comparison"] = _encode_comparison(comparisons["ct"])
    content["flow"] = count_flow(cohort)
    content["groups"] = {
        group: _encode_group(statistics, comparisons.get(group)) for group, statistics in groups.items()
    }
    if studies:
        content["audit"] = encode_audit(studies)
    return content


def _encode_group(statistics: GroupStatistics, comparison: Comparison | None) -> dict[str, object]:
    volume_error = statistics.volume_error
    content: dict[str, object] = {
        "cases": len(statistics.records),
        "measures": {column: asdict(summary) for column, summary in statistics.summaries.items() if summary.count},
        "spearman": {column: asdict(correlation) for column, correlation in statistics.correlations.items()},
        "volume_error_ml": asdict(volume_error) | {"limits_of_agreement": volume_error.limits_of_agreement},
    }
    return content | {"comparison": _encode_comparison(comparison)} if comparison else content


def _encode_comparison(comparison: Comparison) -> dict[str, object]:
    return asdict(comparison.difference) | {
        "p": comparison.p,
        "ahead": comparison.ahead,
        "statement": comparison.statement,
    }
