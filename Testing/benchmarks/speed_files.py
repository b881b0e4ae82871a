"""The part of the speed benchmark that works on files: batches, the command line and the report."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import SimpleITK as sitk

import wholelung
from dicom_writer import write_series
from volumes import read_single_scan
from wholelung.cases.discovery import discover_cases
from wholelung.report.writer import write_report
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.table import write_table

from .measure import measure_cost, measure_memory_mb, print_header, print_row, print_time, time_median, time_once

# For the small, the usual and the large CT.
BATCH_CASES = (12, 12, 4)
STUDY_CASES = (10, 100, 1000)
# The child prints its own peak: a count kept by the parent would start from the parent's memory.
_COMMAND_WITH_PEAK = "from wholelung.cli import main; assert not main(); print(open('/proc/self/status').read())"


def save_in_each_format(cts, directory):
    def save_cts(name, compress):
        paths = [directory / f"{index}{name}" for index in range(len(cts))]
        for ct, path in zip(cts, paths, strict=True):
            sitk.WriteImage(ct, path, compress)
        return paths

    return {
        "DICOM": [write_series(ct, directory / f"dicom{index}") for index, ct in enumerate(cts)],
        ".nii.gz": save_cts(".nii.gz", True),
        "compressed NRRD": save_cts("z.nrrd", True),
        "uncompressed NRRD": save_cts(".nrrd", False),
    }


def time_batches(paths_by_format, directory):
    print_row(
        "Reading DICOM", (measure_cost(partial(read_single_scan, series), 3) for series in paths_by_format["DICOM"])
    )
    for name, paths in paths_by_format.items():
        costs = (
            measure_batch_cost(path, case_count, directory) for path, case_count in zip(paths, BATCH_CASES, strict=True)
        )
        print_row(f"A batch of {name}, for each case", costs)


def measure_batch_cost(path, case_count, directory):
    read_s = time_median(lambda: read_with_simpleitk(path), 3)
    seconds = (
        time_median(run_once := lambda: run_batch_of_copies(path, case_count, create_directory(directory)), 3)
        / case_count
    )
    return f"{seconds:.3f} s, {measure_memory_mb(run_once):.0f} MB, **{seconds / read_s:.2f}**"


def read_with_simpleitk(path):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path)


def run_batch_of_copies(path, case_count, output_directory):
    """Each copy is searched for on its own, as that is much of the work on DICOM."""
    cases = [replace(discover_cases([path])[0], name=f"case{index}", origin=str(index)) for index in range(case_count)]
    records = run_batch(cases, output_directory, BatchOptions())
    assert [record.status for record in records] == ["ok"] * case_count
    return records


def create_directory(parent):
    return parent / tempfile.mkdtemp(dir=parent)


def time_help():
    command = [sys.executable, "-m", "wholelung", "--help"]
    print_time("`wholelung --help`", time_median(lambda: subprocess.check_output(command)))


def time_command(files, directory):
    print_row("`wholelung segment`, one .nii.gz", (measure_command_cost(file, directory) for file in files))
    costs = (measure_command_cost(file, directory, is_up_to_date=True) for file in files)
    print_row("The same, with its result up to date", costs)


def measure_command_cost(input_path, directory, *, is_up_to_date=False):
    reused_directory = create_directory(directory) if is_up_to_date else None
    peaks_mb = []

    def segment_input():
        peaks_mb.append(run_command("segment", input_path, "--out", reused_directory or create_directory(directory)))

    return f"{time_median(segment_input, 3):.3f} s, {peaks_mb[-1]:.0f} MB"


def run_command(*arguments):
    """Run `wholelung` in a new process, and return its peak memory in MB."""
    output = subprocess.check_output([sys.executable, "-c", _COMMAND_WITH_PEAK, *arguments])
    return int(output.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e6


def time_many_cases(directory):
    def measure_first_batch_cost(case_count, output_directory):
        timed = []
        memory_mb = measure_memory_mb(
            lambda: timed.append(
                time_once(lambda: run_batch_of_copies(wholelung.SAMPLE_CT, case_count, output_directory))
            )
        )
        return f"{timed[0]:.3f} s, {memory_mb:.0f} MB"

    def measure_report_cost(case_count, output_directory):
        records = run_batch_of_copies(wholelung.SAMPLE_CT, case_count, output_directory)
        write_table(
            output_directory, (replace(record, content_hash=record.case) for record in records), {}
        )  # Or the copies would count once.
        return measure_cost(lambda: write_report(output_directory), 3)

    studies = [(case_count, create_directory(directory)) for case_count in STUDY_CASES]
    print_header("Copies of the sample CT", *map(str, STUDY_CASES))
    print_row("A batch", (measure_first_batch_cost(*study) for study in studies))
    resumed = (measure_cost(partial(run_batch_of_copies, wholelung.SAMPLE_CT, *study), 3) for study in studies)
    print_row("The same, with its results up to date", resumed)
    print_row("Its report", (measure_report_cost(*study) for study in studies))
