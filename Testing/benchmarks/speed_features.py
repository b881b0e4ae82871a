"""The part of the speed benchmark for diseased lungs, scouts and the review of a case."""

from functools import partial

import numpy as np
import SimpleITK as sitk

from scouts import write_study
from wholelung.cases.discovery import find_single_case
from wholelung.image.masks import UserMask
from wholelung.image.volume import Volume
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_files import read_case_images, read_case_lungs
from wholelung.results.review import save_decision, save_label_correction, save_lungs_correction

from .measure import measure_cost, print_row
from .painted_lesions import LesionPainter
from .speed_files import create_directory, measure_command_cost
from .speed_images import segment_on_cpu


def time_diseased_lungs(typical_ct, build_sizes):
    painter = LesionPainter(Volume.from_image(typical_ct), segment_on_cpu(typical_ct).lungs)
    painted_cts = {
        "clear lungs": painter.ct,
        "both lower lobes airless": painter.paint_lower_lobes(),
        "an effusion": painter.paint_effusion()[0],
        "a pneumothorax": painter.paint_pneumothorax()[0],
    }
    orientation = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(typical_ct.GetDirection())
    for name, painted_ct in painted_cts.items():
        cts = build_sizes(sitk.DICOMOrient(painted_ct.to_image(), orientation))
        print_row(f"`wholelung.segment`, {name}", (measure_cost(partial(segment_on_cpu, ct), 3) for ct in cts))


def time_scouts(cts, directory):
    studies = [create_directory(directory) for _ in cts]
    for ct, study in zip(cts, studies, strict=True):
        write_study(ct, study)
    print_row(
        "`wholelung.segment`, alone", (measure_cost(partial(segment_on_cpu, study / "scouts")) for study in studies)
    )
    costs = (
        measure_cost(partial(segment_on_cpu, study / "scouts", ct=ct), 3)
        for study, ct in zip(studies, cts, strict=True)
    )
    print_row("The same, with its loaded CT", costs)

    def run_study(study):
        records = run_batch([study], create_directory(directory), BatchOptions(device="cpu"))
        assert sum(bool(record.reference_case) for record in records) == 1, records

    print_row("A batch of their DICOM study", (measure_cost(partial(run_study, study), 3) for study in studies))
    print_row("`wholelung segment`, that study", (measure_command_cost(study, directory) for study in studies))


def time_review(dicom_directories, directory):
    columns = [measure_review_costs(series, create_directory(directory)) for series in dicom_directories]
    for name in columns[0]:
        print_row(name, (costs[name] for costs in columns))


def measure_review_costs(series, results_directory):
    (record,) = run_batch([series], results_directory, BatchOptions(device="cpu"))
    case = (results_directory, record.case)
    label = np.roll(read_case_images(results_directory, record).label, 1, axis=0)
    lungs = read_case_lungs(results_directory, record)
    lungs = UserMask(Volume(np.roll(lungs.voxels, 1, axis=0), lungs.grid))
    ct = find_single_case(series).read_ct()
    actions = {
        "Reading its images": partial(read_case_images, results_directory, record),
        "Saving a decision": partial(save_decision, *case, "accepted"),
        "Saving a corrected label": partial(save_label_correction, *case, label),
        "Saving corrected 3D lungs": partial(save_lungs_correction, *case, lungs, ct),
    }
    return {name: measure_cost(action, 3) for name, action in actions.items()}
