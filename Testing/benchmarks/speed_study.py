"""The part of the speed benchmark that works on a finished batch: the export, and the report of a mixed cohort."""

import os
import shutil
from dataclasses import replace
from functools import partial

import numpy as np

import wholelung
from dicom_writer import write_series
from exports import STUDY
from wholelung.export.writer import export_results
from wholelung.options import EXPORT_FORMATS
from wholelung.report.writer import write_report
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.table import write_table

from .measure import measure_cost, print_header, print_row

PATIENT_COUNTS = (10, 100, 1000)


def time_exports(cts, directory):
    """Print a row for each format, with a cell for the DICOM series of each CT."""
    results_directories = [directory / f"export-results{index}" for index in range(len(cts))]
    for index, (ct, results_directory) in enumerate(zip(cts, results_directories, strict=True)):
        run_batch([write_series(ct, directory / f"export-series{index}", **STUDY)], results_directory, BatchOptions())

    def export_case(results_directory, file_format):
        (case,) = export_results(results_directory, directory / "export", file_format, overwrite=True)
        assert not case.error, case.error

    for file_format in EXPORT_FORMATS:
        costs = (measure_cost(partial(export_case, path, file_format), 3) for path in results_directories)
        print_row(f"As `{file_format}`", costs)


def write_mixed_results(directory, patient_count):
    """Write a CT and two scouts for each patient. Their files are links to one case, and their rows are perturbed."""
    (original,) = run_batch([wholelung.SAMPLE_CT], directory, BatchOptions())
    random = np.random.default_rng(0)
    records = []
    for index in range(patient_count):
        ct = replace(original, case=f"ct{index}", content_hash=f"ct{index}", patient=f"patient{index}")
        for column in ("dsc", "effective_diameter_mm", "lung_volume_ml", "predicted_volume_ml", "confidence"):
            ct = replace(ct, **{column: getattr(ct, column) * random.uniform(0.9, 1)})
        records.append(ct)
        for view in ("frontal", "lateral"):
            top_error_mm, bottom_error_mm, mismatch_mm = random.normal(0, 8, 3).tolist()
            scout = replace(
                ct,
                case=f"{view}{index}",
                content_hash=f"{view}{index}",
                modality="scout",
                view=view,
                scout_group=ct.case,
                reference_case=ct.case,
                ct_top_mm=ct.lung_top_mm + 40,
                ct_bottom_mm=ct.lung_bottom_mm - 60,
                ct_lung_top_mm=ct.lung_top_mm - top_error_mm,
                ct_lung_bottom_mm=ct.lung_bottom_mm + bottom_error_mm,
                top_error_mm=top_error_mm,
                bottom_error_mm=bottom_error_mm,
                breath_mismatch_mm=mismatch_mm,
            )
            records.append(scout)
    for record in records:
        shutil.copytree(directory / original.case, directory / record.case, copy_function=os.link)
    write_table(directory, records, {})
    return directory


def time_reports(directory):
    print_header("Patients, each with a CT and two scouts", *map(str, PATIENT_COUNTS))
    paths = (write_mixed_results(directory / f"mixed{count}", count) for count in PATIENT_COUNTS)
    print_row("The report, with its audit", (measure_cost(partial(write_report, path), 3) for path in paths))
