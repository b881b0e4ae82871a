"""The report's section for one kind of image."""

from pathlib import Path

from .cohort import GROUP_TITLES
from .document import Plot, Section
from .examples import build_examples
from .group_statistics import GroupStatistics, get_factor_values
from .measures import MEASURES, Measure, get_column_values
from .plots import build_bland_altman_plot, build_distribution_plot, build_scatter_plot

_VOLUME_ERROR = Measure("volume_error_ml", "Predicted minus CT lung volume", "ml", 1)


def build_group_section(results_directory: Path, statistics: GroupStatistics) -> Section:
    """Return the tables and figures for which the group's cases have values. Images come from `results_directory`."""
    group = statistics.group
    section = Section(GROUP_TITLES[group])
    if not statistics.records:
        section.add_statement("Note", "No case counts towards the statistics. The flow of cases gives the reasons.")
        return section
    section.lines.append(("Cases", str(len(statistics.records))))
    summaries = {MEASURES[column]: summary for column, summary in statistics.summaries.items()}
    title = "Table 1. Measures" if group == "ct" else "Measures"
    section.add_summaries(f"{group}_measures", title, summaries | {_VOLUME_ERROR: statistics.volume_error})
    score = MEASURES[statistics.score_column]
    if statistics.summaries[score.column].count:
        interval = statistics.summaries[score.column].format_interval(score.digits)
        section.lines.append((f"Mean {_format_lower_case(score)}, 95% confidence interval", interval))
    else:
        section.add_statement("Note", "These images have no label, so they have no DSC. The confidence estimates it.")
    if group == "xray" and statistics.summaries["dsc"].count:
        section.paragraphs.append(
            "Most masks stop at the diaphragm's dome and at the spine, which lowers the plain DSC of a correct "
            "prediction. The comparable DSC ignores those areas."
        )
    if examples := build_examples(results_directory, statistics):
        section.illustrations.append(examples)
    section.plots += filter(None, _build_plots(statistics))
    section.lines += [(plot.title.removeprefix("Figure 5. "), plot.caption) for plot in section.plots if plot.lines]
    for text, count in _count_remarkable_cases(statistics).items():
        if count:
            section.add_statement("Note", f"{text}: {count}.")
    return section


def _build_plots(statistics: GroupStatistics) -> list[Plot | None]:
    group = statistics.group
    records = statistics.records
    case_names = [record.case for record in records]
    score = MEASURES[statistics.score_column]
    scores = get_column_values(records, score.column)
    plots = []
    for column, correlation in statistics.correlations.items():
        factor = MEASURES[column]
        name = f"{group}_{score.column}_against_{column}"
        title = f"{'Figure 5. ' if group == 'ct' else ''}{score.name} against {_format_lower_case(factor)}"
        values = get_factor_values(records, column)
        plots.append(
            build_scatter_plot(name, title, (factor.title, score.title), case_names, values, scores, correlation)
        )
    plots.append(
        build_bland_altman_plot(
            f"{group}_volume_bland_altman",
            "Lung volume, Bland-Altman plot",
            ("Mean of predicted and CT volume (ml)", "Predicted minus CT volume (ml)"),
            "ml",
            case_names,
            get_column_values(records, "predicted_volume_ml"),
            get_column_values(records, "lung_volume_ml"),
        )
    )
    has_scores = statistics.summaries[score.column].count > 0
    for column in [score.column] if has_scores else ["confidence", "hidden_area_share", "predicted_volume_ml"]:
        values = get_column_values(records, column)
        plots.append(build_distribution_plot(f"{group}_{column}_distribution", MEASURES[column], case_names, values))
    return plots


def _count_remarkable_cases(statistics: GroupStatistics) -> dict[str, int]:
    records = statistics.records
    return {
        "Counted, with a warning": sum(bool(record.message) for record in records),
        "Counted, with corrected 3D lungs or a corrected label": sum(
            record.corrected not in ("", "prediction") for record in records
        ),
        "Counted, with an edited prediction, whose DSC is not the model's": sum(
            "prediction" in record.corrected.split() for record in records
        ),
        "Counted as a patient of its own, because no patient ID is known": sum(
            not record.patient for record in records
        ),
        "Counted, with a supplied or edited label": sum(record.label_method == "own" for record in records),
        "Counted, except in the correlation with the diameter, because the field of view cuts the body": sum(
            record.body_cut == "yes" and record.modality == "ct" for record in records
        ),
    }


def _format_lower_case(measure: Measure) -> str:
    """Return the measure's name as it is written within a sentence."""
    return measure.name if measure.name.isupper() else measure.name[0].lower() + measure.name[1:]
