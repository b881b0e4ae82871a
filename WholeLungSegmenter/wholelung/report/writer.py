"""The report of a results directory: report.html, statistics.json and the directory of figures and tables."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..file_names import FIGURES_DIRECTORY, REPORT_FILE, STATISTICS_FILE
from ..results.directory import read_results
from ..results.report_files import replace_report_files
from ..utils.csv_files import encode_csv
from .audit import collect_audit_studies
from .audit_section import build_audit_section
from .case_sections import build_cases_section, build_flow_section
from .cohort import Cohort, build_cohort, select_group
from .comparison import build_comparison_section, compare_cohorts
from .document import Section
from .examples import DOTS_PER_INCH
from .group_section import build_group_section
from .group_statistics import GroupStatistics, compute_group_statistics
from .html_page import render_page
from .methods import format_methods
from .statistics_file import encode_statistics
from .svg import render_plot_svg


@dataclass(frozen=True)
class Report:
    """A report that has been written to `path`. `groups` has the statistics of each of the cohort's groups."""

    path: Path
    cohort: Cohort
    groups: dict[str, GroupStatistics]
    sections: list[Section]

    def format_lines(self) -> list[tuple[str, str]]:
        """Return the name and the text of each result. A section's title precedes its results, with an empty text."""
        return [line for section in self.sections if section.lines for line in ((section.title, ""), *section.lines)]


def write_report(results_directory: Path, compare_with: Path | None = None) -> Report:
    """Write the report of `results_directory`, with a paired comparison if `compare_with` names another one.

    Raises:
        WholeLungError: If a table is missing, damaged or mixes settings, or a file cannot be written.
    """
    cohort = build_cohort(read_results(results_directory))
    groups = {group: compute_group_statistics(group, select_group(cohort.counted, group)) for group in cohort.groups}
    comparisons = {}
    if compare_with:
        other_cohort = build_cohort(read_results(compare_with))
        comparisons = {group: compare_cohorts(cohort, other_cohort, group) for group in ("ct", *groups)}

    sections = [build_flow_section(cohort)]
    for group, statistics in groups.items():
        sections.append(build_group_section(results_directory, statistics))
        if comparisons:
            sections.append(build_comparison_section(comparisons[group]))
    if studies := collect_audit_studies(cohort):
        sections.append(build_audit_section(studies, cohort))
    methods = format_methods(cohort, studies, has_comparison=any(item.p is not None for item in comparisons.values()))
    sections += [Section("Methods", paragraphs=[methods]), build_cases_section(cohort)]

    statistics_content = encode_statistics(cohort, groups, comparisons, studies)
    files = {f"{FIGURES_DIRECTORY}/{name}": content for name, content in _render_files(sections)}
    files[f"{FIGURES_DIRECTORY}/methods.txt"] = f"{methods}\n".encode()
    files[STATISTICS_FILE] = json.dumps(statistics_content, indent=1, allow_nan=False).encode()
    files[REPORT_FILE] = render_page(sections).encode()
    replace_report_files(results_directory, files)
    return Report(results_directory / REPORT_FILE, cohort, groups, sections)


def _render_files(sections: list[Section]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of the file of each table and figure."""
    for section in sections:
        for table in section.tables:
            yield f"{table.name}.csv", encode_csv(list(table.rows[0]), table.rows)
        for plot in section.plots:
            yield f"{plot.name}.svg", render_plot_svg(plot).encode()
        for illustration in section.illustrations:
            if isinstance(illustration.content, str):
                yield f"{illustration.name}.svg", illustration.content.encode()
            else:
                png = io.BytesIO()
                illustration.content.save(png, "PNG", dpi=(DOTS_PER_INCH, DOTS_PER_INCH), compress_level=1)
                yield f"{illustration.name}.png", png.getvalue()
