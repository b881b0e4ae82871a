"""Each ray-sum model's accuracy on the test split, as a column of a Markdown table."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import stats

from wholelung import BUNDLED_MODELS
from wholelung.evaluation.metrics import compute_dsc
from wholelung.evaluation.scan_range import find_scan_range
from wholelung.image.masks import SIDES
from wholelung.image.volume import Volume
from wholelung.inference.model_selection import load_predictor
from wholelung.inference.quality_control import LOW_CONFIDENCE
from wholelung.io.images import read_volume
from wholelung.pipeline import Result, segment_volume
from wholelung.projection.paper import build_paper_radiograph, compute_coronal_slabs
from wholelung.projection.ray_sum import project_ct
from wholelung.reference.examination import examine_ct
from wholelung.reference.lung_field import project_lungs
from wholelung.report.statistics import format_p_value, summarise_values
from wholelung.utils.csv_files import read_csv

from .altered_cts import add_bowel_gas, sharpen_ct
from .measure import print_row
from .painted_lesions import DENSE_LESIONS, LesionPainter

OTHER_ALTERATIONS = ("an effusion", "gas under the diaphragm", "a sharper, noisier scan")


@dataclass(frozen=True)
class CaseEvaluation:
    """One model's result on one CT, its DSC against the Sobel label, and its DSC after each alteration."""

    result: Result
    sobel_dsc: float | None
    altered_dscs: dict[str, float]


def generate_altered_cts(ct, lungs, side):
    """Yield each alteration's name, the altered CT and its true lungs. A one-sided lesion is in the lung on `side`."""
    painter = LesionPainter(ct, lungs, side)
    for name, paint_lesion in DENSE_LESIONS.items():
        yield name, paint_lesion(painter), lungs
    effusion_ct, fluid_mask = painter.paint_effusion()
    remaining_sides = lungs.sides * ~Volume(fluid_mask, ct.grid).resample_nearest(lungs.grid)
    yield "an effusion", effusion_ct, replace(lungs, sides=remaining_sides)
    yield "gas under the diaphragm", add_bowel_gas(ct, lungs), lungs
    yield "a sharper, noisier scan", sharpen_ct(ct), lungs


def evaluate_case(ct, predictors, side):
    """Return a CaseEvaluation for each of `predictors`, none of which may have seen `ct`."""
    results = [segment_volume(ct, predictor) for predictor in predictors]
    assert not any(result.seen_in for result in results)
    sobel_label = examine_ct(ct, "sobel")[0].label
    evaluations = []
    for result in results:
        sobel_dsc = compute_dsc(sobel_label, result.prediction.mask) if result.radiograph.view == "frontal" else None
        evaluations.append(CaseEvaluation(result, sobel_dsc, {}))

    for name, altered_ct, true_lungs in generate_altered_cts(ct, results[0].lungs, side):
        for predictor, evaluation in zip(predictors, evaluations, strict=True):
            if predictor.model.spec.projection == "paper":
                radiograph = build_paper_radiograph(compute_coronal_slabs(altered_ct))
            else:
                radiograph, _ = project_ct(altered_ct, evaluation.result.radiograph.ray_axis)
            true_label = project_lungs(true_lungs, radiograph)
            evaluation.altered_dscs[name] = compute_dsc(true_label, predictor.predict(radiograph).mask)
    return evaluations


def evaluate_models(data_directory, model_paths):
    """Return a table column for each model. `model_paths` maps each case name to the list of models for it."""
    rows = []
    for index, (name, paths) in enumerate(model_paths.items()):
        ct = read_volume(data_directory / f"{name}.nii.gz")
        rows.append(evaluate_case(ct, [load_predictor(path) for path in paths], SIDES[index % 2]))
    return [summarise_evaluations(evaluations) for evaluations in zip(*rows, strict=True)]


def summarise_evaluations(evaluations):
    results = [evaluation.result for evaluation in evaluations]
    examinations = [result.examination for result in results]
    predictions = [result.prediction for result in results]
    dscs = np.array([result.dsc for result in results])
    sobel_dscs = np.array([evaluation.sobel_dsc for evaluation in evaluations if evaluation.sobel_dsc is not None])
    hausdorff_distances_mm = np.array([result.scores.hd95_mm for result in results], float)
    dscs_by_size = dscs[np.argsort([examination.body.effective_diameter_mm for examination in examinations])]
    third_count = round(len(dscs) / 3)
    size_effect = dscs_by_size[-third_count:].mean() - dscs_by_size[:third_count].mean()

    def compute_altered_dsc(*names):
        return np.mean([evaluation.altered_dscs[name] for evaluation in evaluations for name in names])

    return {
        "Patients": str(len(dscs)),
        **summarise_dscs(dscs),
        "DSC against the Sobel label": summarise_values(sobel_dscs).format_mean(4) if sobel_dscs.size else "",
        "95% Hausdorff distance, mean": f"{hausdorff_distances_mm.mean():.1f} mm",
        "Largest third of patients less the smallest": f"{size_effect:+.4f}",
        "DSC with a dense lesion, mean": f"{compute_altered_dsc(*DENSE_LESIONS):.4f}",
        **{f"Lesion: {name}": f"{compute_altered_dsc(name):.4f}" for name in DENSE_LESIONS},
        **{f"DSC with {name}": f"{compute_altered_dsc(name):.4f}" for name in OTHER_ALTERATIONS},
        **summarise_lung_measures(examinations, predictions),
        **summarise_confidence([prediction.confidence for prediction in predictions], dscs, results[0].radiograph.view),
    }


def summarise_dscs(dscs):
    summary = summarise_values(np.array(dscs))
    return {
        "DSC, mean ± SD": summary.format_mean(4),
        "Its 95% confidence interval": summary.format_interval(4),
        "Lowest DSC": f"{min(dscs):.4f}",
    }


def summarise_lung_measures(examinations, predictions):
    """Compare each prediction's hidden lung, extent and volume with its CT's."""
    hidden_recalls = []
    volume_errors = []
    shortfalls_mm = []
    for examination, prediction in zip(examinations, predictions, strict=True):
        if examination.hidden:
            hidden_recalls.append(np.mean(prediction.mask[examination.hidden.mask] > 0))
        if prediction.thickness:
            volume_errors.append(abs(prediction.volume_ml / examination.lung_volume_ml - 1))
        expected = find_scan_range(examination.label, examination.radiograph.grid)
        predicted = find_scan_range(prediction.mask, examination.radiograph.grid)
        if predicted:
            top_shortfall_mm = expected.lung_top_mm - predicted.lung_top_mm
            shortfalls_mm.append((top_shortfall_mm, predicted.lung_bottom_mm - expected.lung_bottom_mm))
        else:
            shortfalls_mm.append((np.nan, np.nan))
    top_error_mm, bottom_error_mm = np.abs(shortfalls_mm).mean(axis=0)
    return {
        "Hidden lung that is covered": f"{np.mean(hidden_recalls):.1%}" if hidden_recalls else "",
        "Lung top, mean absolute error": f"{top_error_mm:.1f} mm",
        "Lung bottom, mean absolute error": f"{bottom_error_mm:.1f} mm",
        "Margin that holds every lung": f"{np.max(shortfalls_mm):.0f} mm",
        "Lung volume, mean error": f"{np.mean(volume_errors):.1%}" if volume_errors else "",
    }


def summarise_confidence(confidences, dscs, model_kind):
    correlation = stats.spearmanr(confidences, dscs)
    is_flagged = np.less(confidences, LOW_CONFIDENCE[model_kind])
    groups = (np.array(dscs)[is_flagged], np.array(dscs)[~is_flagged])
    group_texts = [f"{group.mean():.3f} (n = {group.size})" if group.size else "none" for group in groups]
    return {
        "Confidence against DSC, Spearman's r": f"{correlation.statistic:.2f} ({format_p_value(correlation.pvalue)})",
        "DSC when flagged as unsure, and when not": ", ".join(group_texts),
    }


def print_columns(columns):
    for row_name in columns[0]:
        print_row(row_name, (column[row_name] for column in columns))


def list_test_cases(data_directory):
    return [row["case"] for row in read_csv(data_directory / "cases.csv") if row["split"] == "test"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of CTs with its cases.csv")
    parser.add_argument("models", type=Path, nargs="*", help="to compare with the bundled frontal and lateral models")
    arguments = parser.parse_args()
    model_paths = [BUNDLED_MODELS["frontal"], BUNDLED_MODELS["lateral"], *arguments.models]
    print_columns(evaluate_models(arguments.data, dict.fromkeys(list_test_cases(arguments.data), model_paths)))


if __name__ == "__main__":
    main()
