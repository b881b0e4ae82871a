"""The part of the speed benchmark that has targets. Each time alternates with the one that it is compared with."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import wholelung
from dicom_writer import write_series
from wholelung.results.directory import read_results

from . import measure
from .measure import print_row, time_median, time_once
from .paper_pipeline import run_paper_pipeline
from .speed_files import create_directory, read_with_simpleitk, run_batch_of_copies, run_command
from .speed_images import segment_on_cpu

ROUND_COUNT = 3
DICOM_CASE_COUNT = 12
_TIME_TORCH_IMPORT = "import time; start = time.perf_counter(); import torch; print(time.perf_counter() - start)"
_TIME_SEGMENT = """if True:
    import statistics, sys, timeit, SimpleITK, wholelung
    ct = SimpleITK.ReadImage(sys.argv[1])
    times = timeit.repeat(lambda: wholelung.segment(ct, device="cpu"), number=1, repeat=2 + int(sys.argv[2]))
    print(statistics.median(times[2:]))
"""


def print_comparison(name, measure_s, reference_name, measure_reference_s, target, *, is_speedup=False):
    """Print the medians of two functions that return seconds, and their ratio."""
    rounds = [(measure_s(), measure_reference_s()) for _ in range(ROUND_COUNT)]
    seconds, reference_s = map(statistics.median, zip(*rounds, strict=True))
    ratio = f"{reference_s / seconds:.1f} times as fast" if is_speedup else f"{seconds / reference_s:.2f}"
    print_row(name, (f"{seconds:.3f} s", f"{reference_name}, {reference_s:.3f} s", ratio, target))


def compare_with_paper(ct):
    run_paper_pipeline(ct)
    print_comparison(
        "`wholelung.segment`, a loaded CT",
        partial(time_median, partial(segment_on_cpu, ct)),
        "the paper's pipeline",
        partial(time_once, partial(run_paper_pipeline, ct)),
        "at least 20",
        is_speedup=True,
    )


def compare_with_baseline(ct_path, baseline):
    def time_segment(package_parent):
        environment = os.environ | {"PYTHONPATH": str(package_parent)}
        return read_seconds(_TIME_SEGMENT, ct_path, str(measure.MAX_REPEATS), env=environment)

    print_comparison(
        "The same, in a new process",
        partial(time_segment, Path(wholelung.__file__).parents[1]),
        "the baseline release",
        partial(time_segment, (baseline / "WholeLungSegmenter").resolve(strict=True)),
        "at most 1",
    )


def compare_with_idle(ct):
    time_segment = partial(time_median, partial(segment_on_cpu, ct))

    def time_beside_busy_process():
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
            try:
                time.sleep(0.2)
                return time_segment()
            finally:
                busy_process.kill()

    print_comparison("The same, beside one busy process", time_beside_busy_process, "idle", time_segment, "at most 2")


def compare_dicom_work(ct, directory):
    series = write_series(ct, create_directory(directory))

    def time_batch():
        run_batch = partial(run_batch_of_copies, series, DICOM_CASE_COUNT, create_directory(directory))
        return time_once(run_batch) / DICOM_CASE_COUNT

    time_reading = partial(time_median, partial(read_with_simpleitk, series), 3)
    print_comparison("A DICOM batch, for each case", time_batch, "reading with SimpleITK", time_reading, "at most 1.5")
    segment_series = partial(run_command, "segment", series, "--out", create_directory(directory))
    print_comparison(
        "`wholelung segment`, a DICOM series that is up to date",
        partial(time_median, segment_series, 3),
        "importing torch",
        partial(read_seconds, _TIME_TORCH_IMPORT),
        "at most 0.5",
    )


def time_default_training(data_directory, directory):
    run_directory = create_directory(directory)
    start_s = time.perf_counter()
    peak_mb = run_command("train", data_directory, "--out", run_directory, "--device", "cpu")
    cost = f"{time.perf_counter() - start_s:.0f} s, {peak_mb:.0f} MB"
    test_dsc = statistics.mean(record.dsc for record in read_results(run_directory / "test"))
    print_row(f"Default training, to a test DSC of {test_dsc:.4f}", (cost, "", "", "0.975 in 300 s and 2000 MB"))


def read_seconds(code, *arguments, **options):
    """Run `code` in a new interpreter, and return the number that it prints."""
    return float(subprocess.check_output([sys.executable, "-c", code, *arguments], **options))
