"""The paired comparison of two results tables."""

from dataclasses import dataclass, replace

import numpy as np

from ..results.case_record import CaseRecord
from .cohort import GROUP_TITLES, Cohort, select_group
from .document import Line, Section, build_table
from .group_statistics import get_score_column
from .measures import MEASURES, Measure, get_column_values
from .plots import build_scatter_plot
from .rank_tests import compute_wilcoxon_p
from .statistics import Summary, format_p_value, summarise_values

# The precision of the table's DSC. Rounding to it keeps equal differences tied.
_DSC_DIGITS = 6


@dataclass(frozen=True)
class Comparison:
    """The DSCs of the cases of one group that two tables share.

    Attributes:
        pairs: Each case's record in this directory and in the other.
        difference: This directory's DSC minus the other's. For X-rays it is the comparable DSC.
        p: From Wilcoxon's signed-rank test.
        ahead: "this" or "other" for the directory with the higher mean. Empty for equal means, or under 2 pairs.
    """

    group: str
    pairs: list[tuple[CaseRecord, CaseRecord]]
    difference: Summary
    p: float | None
    ahead: str
    statement: str


def compare_cohorts(cohort: Cohort, other_cohort: Cohort, group: str) -> Comparison:
    """Pair the labelled cases of `group` that both cohorts count by content hash, and test the difference in DSC."""
    column = get_score_column(group)
    score_name = "comparable DSC" if column == "comparable_dsc" else "DSC"
    records, other_records = (
        {record.content_hash: record for record in select_group(counted, group) if getattr(record, column) is not None}
        for counted in (cohort.counted, other_cohort.counted)
    )
    pairs = [(record, other_records[key]) for key, record in records.items() if key in other_records]
    differences = np.subtract(*_get_scores(pairs, column)).round(_DSC_DIGITS)
    difference = summarise_values(differences)
    p = None
    ahead = ""
    if len(pairs) < 2:
        statement = f"Too few cases for a paired test: it needs at least 2, and the directories share {len(pairs)}."
    elif not differences.any():
        statement = f"The {score_name} is the same in all {len(pairs)} shared cases."
    else:
        p = compute_wilcoxon_p(differences)
        ahead = {1: "this", -1: "other", 0: ""}[int(np.sign(differences.sum().round(_DSC_DIGITS)))]
        statement = _describe_lead(pairs, score_name, differences, ahead, p)
    if any(_get_label_settings(record) != _get_label_settings(other) for record, other in pairs):
        statement += " The two directories were scored against different labels."
    if any(record.view != other.view for record, other in pairs):
        statement += " The two directories hold different views."
    return Comparison(group, pairs, difference, p, ahead, statement)


def build_comparison_section(comparison: Comparison) -> Section:
    """Return the comparison's statement, and a table and a plot of its pairs."""
    section = Section(f"{GROUP_TITLES[comparison.group]}: comparison with the other directory")
    section.add_statement("Comparison", comparison.statement)
    score = MEASURES[get_score_column(comparison.group)]
    name = f"{comparison.group}_comparison"
    case_names = [record.case for record, _ in comparison.pairs]
    scores, other_scores = _get_scores(comparison.pairs, score.column)
    measures = [
        Measure(score.column, f"{score.name} here", "", 4),
        Measure(f"other_{score.column}", f"{score.name} there", "", 4),
        Measure("difference", "Difference", "", 4),
    ]
    title = f"{score.name} in the two directories"
    axis_titles = (measures[1].title, measures[0].title)
    if comparison.pairs and comparison.pairs[0][0].model != comparison.pairs[0][1].model:
        record, other = comparison.pairs[0]
        axis_titles = (f"{score.name}, {other.model}", f"{score.name}, {record.model}")
    plot = build_scatter_plot(name, title, axis_titles, case_names, other_scores, scores)
    if plot:
        ends = [min(plot.xs), max(plot.xs)]
        caption = f"Cases above the line have a higher DSC in this directory. {plot.caption}"
        section.plots.append(replace(plot, caption=caption, lines=[Line("Equality", ends, ends, is_dashed=True)]))
        keys = ["case", *(measure.column for measure in measures)]
        columns = (
            case_names,
            scores.tolist(),
            other_scores.tolist(),
            (scores - other_scores).round(_DSC_DIGITS).tolist(),
        )
        rows = [dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True)]
        section.tables.append(build_table(name, "Shared cases", [("case", "Case"), *measures], rows))
    return section


def _get_scores(pairs: list[tuple[CaseRecord, CaseRecord]], column: str) -> list[np.ndarray]:
    return [get_column_values([pair[index] for pair in pairs], column) for index in range(2)]


def _describe_lead(
    pairs: list[tuple[CaseRecord, CaseRecord]], score_name: str, differences: np.ndarray, ahead: str, p: float
) -> str:
    """State the difference from the side of the directory that is ahead, so that its mean is positive."""
    names = [f"{pairs[0][0].model} (this directory)".strip(), f"{pairs[0][1].model} (the other directory)".strip()]
    if ahead == "other":
        names.reverse()
        differences = -differences
    lead = summarise_values(differences)
    assert lead.ci95
    statement = (
        f"Over {len(pairs)} shared cases, {names[0]} is {'ahead of' if ahead else 'level with'} {names[1]}: its mean "
        f"{score_name} is higher by {lead.mean:z.4f} (95% confidence interval {lead.format_interval(4)}; Wilcoxon "
        f"signed-rank test, {format_p_value(p)}). It is higher in {np.sum(differences > 0)} and lower in "
        f"{np.sum(differences < 0)} of the cases."
    )
    return statement + (
        " The interval includes 0, so these cases do not establish a lead." if lead.ci95[0] <= 0 else ""
    )


def _get_label_settings(record: CaseRecord) -> tuple[str, str]:
    return record.label_method, "" if record.label_method == "own" else record.label_version
