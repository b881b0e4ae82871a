"""The X-ray model's accuracy: on real X-rays, and on X-rays simulated from the test split's CTs."""

import argparse
from pathlib import Path

import wholelung
from wholelung.errors import NoLungsError
from wholelung.evaluation.metrics import compute_comparable_dsc, compute_dsc
from wholelung.image.radiograph import Radiograph
from wholelung.inference.model_selection import load_predictor
from wholelung.inference.quality_control import check_mirroring
from wholelung.io.images import read_volume
from wholelung.reference.examination import examine_ct
from xrays import simulate_exposure

from .accuracy import list_test_cases, print_columns, summarise_confidence, summarise_dscs, summarise_lung_measures


def evaluate_real_xrays(directory):
    """Score the directory's test split, or all its images if it has no cases.csv."""
    image_paths = {path.stem: path for path in sorted((directory / "images").iterdir())}
    names = list_test_cases(directory) if (directory / "cases.csv").exists() else list(image_paths)
    predictor = load_predictor(wholelung.BUNDLED_MODELS["xray"])
    dscs = []
    confidences = []
    false_alarm_count = 0
    detection_count = 0
    for name in names:
        try:
            result = wholelung.segment(image_paths[name], mask=directory / "masks" / f"{name}.png")
        except NoLungsError:
            continue
        assert not result.seen_in, name
        dscs.append(compute_comparable_dsc(result.label, result.prediction.mask))
        confidences.append(result.prediction.confidence)
        false_alarm_count += bool(check_mirroring(result.prediction))
        mirrored_xray = Radiograph(result.radiograph.pixels[:, ::-1], result.radiograph.slab)
        detection_count += bool(check_mirroring(predictor.predict(mirrored_xray)))
    return {
        "Images": str(len(names)),
        "Refused": str(len(names) - len(dscs)),
        **summarise_dscs(dscs),
        **summarise_confidence(confidences, dscs, "xray"),
        "Flagged as mirrored": str(false_alarm_count),
        "The same, once mirrored": str(detection_count),
    }


def evaluate_simulated_xrays(ct_directory):
    predictor = load_predictor(wholelung.BUNDLED_MODELS["xray"])
    examinations = []
    predictions = []
    dscs = []
    for name in list_test_cases(ct_directory):
        ct = read_volume(ct_directory / f"{name}.nii.gz")
        examination, _ = examine_ct(ct)
        ray_sum = examination.radiograph
        prediction = predictor.predict(Radiograph(simulate_exposure(ct, ray_sum.grid), ray_sum.slab))
        examinations.append(examination)
        predictions.append(prediction)
        dscs.append(compute_dsc(examination.label, prediction.mask))
    return {"Patients": str(len(dscs)), **summarise_dscs(dscs), **summarise_lung_measures(examinations, predictions)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of CTs with its cases.csv")
    parser.add_argument("xrays", type=Path, nargs="+", help="directories with the subdirectories images and masks")
    arguments = parser.parse_args()
    print_columns([evaluate_real_xrays(directory) for directory in arguments.xrays])
    print()
    print_columns([evaluate_simulated_xrays(arguments.data)])


if __name__ == "__main__":
    main()
