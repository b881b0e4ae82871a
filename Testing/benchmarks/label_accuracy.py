"""Measures the reference label: with painted lesions, on clear and mirrored scans, and against clinical contours."""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.masks import SIDES
from wholelung.image.volume import Volume
from wholelung.io.images import read_volume
from wholelung.io.masks import read_mask
from wholelung.reference.examination import examine_ct
from wholelung.reference.lung_field import project_lungs
from wholelung.reference.user_mask import project_user_mask
from wholelung.utils.csv_files import read_csv

from .altered_cts import sharpen_ct
from .measure import print_header, print_row
from .painted_lesions import AERATED_LESIONS, DENSE_LESIONS, PLEURAL_LESIONS, LesionPainter

MIN_DSC = 0.985
MAX_VOLUME_ERROR = 0.05


@dataclass(frozen=True)
class Outcome:
    dsc: float
    volume_error: float
    is_flagged: bool

    @property
    def is_correct(self):
        return self.dsc >= MIN_DSC and abs(self.volume_error) <= MAX_VOLUME_ERROR


def list_ct_paths(data_directory, *splits):
    cases = [row["case"] for row in read_csv(data_directory / "ct" / "cases.csv") if row["split"] in splits]
    return [data_directory / "ct" / f"{case}.nii.gz" for case in cases]


def compare_label(ct, clear, expected_lungs):
    """Compare the label of `ct` with `expected_lungs`. Only a warning that `clear` lacks counts as a flag."""
    examination, _ = examine_ct(ct)
    expected_ml = sum(expected_lungs.measure_volume_ml(side) for side in SIDES)
    dsc = compute_dsc(examination.label, project_lungs(expected_lungs, clear.radiograph))
    return Outcome(dsc, examination.lung_volume_ml / expected_ml - 1, len(examination.doubts) > len(clear.doubts))


def measure_lesions(ct, clear, lungs, side, is_sharpened):
    """Yield the name and the Outcome of each lesion, painted in the lung on `side`."""
    painter = LesionPainter(ct, lungs, side)
    for name, paint in (DENSE_LESIONS | AERATED_LESIONS | PLEURAL_LESIONS).items():
        if name in PLEURAL_LESIONS:
            painted_ct, region = paint(painter)
            is_lung = ~Volume(region, ct.grid).resample_nearest(lungs.grid)
            expected_lungs = replace(lungs, sides=lungs.sides * is_lung)
        else:
            painted_ct = paint(painter)
            expected_lungs = lungs
        painted_ct = sharpen_ct(painted_ct) if is_sharpened else painted_ct
        yield name, compare_label(painted_ct, clear, expected_lungs)


def compute_contour_dscs(data_directory, ct_paths):
    """Return the projected DSC of the label against each CT's clinical contours, for the CTs that have them."""
    dscs = []
    for ct_path in ct_paths:
        contour_path = data_directory / "lung-contours" / ct_path.name
        if contour_path.exists():
            examination, _ = examine_ct(read_volume(ct_path))
            contour_label = project_user_mask(read_mask(contour_path), examination.label, examination.radiograph)
            dscs.append(compute_dsc(examination.label, contour_label))
    return dscs


def print_outcomes(name, outcomes):
    cells = (
        f"{sum(outcome.is_correct for outcome in outcomes)} of {len(outcomes)}",
        str(sum(outcome.is_flagged for outcome in outcomes)),
        str(sum(not (outcome.is_correct or outcome.is_flagged) for outcome in outcomes)),
        f"{np.mean([outcome.dsc for outcome in outcomes]):.3f}",
        f"{np.mean([abs(outcome.volume_error) for outcome in outcomes]):.1%}",
    )
    print_row(name, cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of real scans")
    parser.add_argument("--split", nargs="+", default=["test"])
    parser.add_argument("--sharpen", action="store_true", help="add edge enhancement and noise after painting")
    arguments = parser.parse_args()
    ct_paths = list_ct_paths(arguments.data, *arguments.split)
    outcomes = defaultdict(list)
    flagged_count = 0
    mirrored_count = 0
    for index, path in enumerate(ct_paths):
        ct = read_volume(path)
        clear, anatomy = examine_ct(ct)
        flagged_count += bool(clear.doubts)
        mirrored_count += examine_ct(Volume(ct.voxels[:, :, ::-1], ct.grid))[1].lungs.is_mirrored
        for name, outcome in measure_lesions(ct, clear, anatomy.lungs, SIDES[index % 2], arguments.sharpen):
            outcomes[name].append(outcome)

    print_header("Lesion", "Correct", "Flagged", "Wrong and not flagged", "Mean DSC", "Mean volume error")
    for name, lesion_outcomes in outcomes.items():
        print_outcomes(name, lesion_outcomes)
    print_outcomes("all dense lesions", [outcome for name in DENSE_LESIONS for outcome in outcomes[name]])
    print(f"\nUnaltered scans with a warning: {flagged_count} of {len(ct_paths)}")
    print(f"Mirrored scans recognised: {mirrored_count} of {len(ct_paths)}")
    dscs = compute_contour_dscs(arguments.data, list_ct_paths(arguments.data, "train", "validation", "test"))
    print(f"Projected DSC against {len(dscs)} clinical contours: mean {np.mean(dscs):.3f}, lowest {min(dscs):.3f}")


if __name__ == "__main__":
    main()
