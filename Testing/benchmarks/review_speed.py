"""Times the review of 1,000 cases: saving in the core and, if Slicer is found, the Batch tab."""

import argparse
import itertools
import os
import random
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from application.launch import SLICER, runInSlicer
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.case_files import read_case_metadata, write_case_metadata
from wholelung.results.directory import read_results
from wholelung.results.review import save_decision, update_results_table

from .measure import print_header, print_time, time_median

CASE_COUNT = 1000


def write_study(ct_paths, directory):
    """Segment a few CTs, and copy their results under new names and with random DSCs."""
    records = run_batch(ct_paths, directory, BatchOptions())
    generator = random.Random(0)
    for index, record in zip(range(len(records), CASE_COUNT), itertools.cycle(records)):
        case_directory = shutil.copytree(directory / record.case, directory / f"case-{index:04}")
        metadata = read_case_metadata(case_directory)
        dsc = round(generator.uniform(0.9, 0.99), 6)
        write_case_metadata(case_directory, replace(metadata, record=replace(metadata.record, dsc=dsc)))
    update_results_table(directory)


def time_review(ct_paths, directory):
    results_directory = directory / "results"
    write_study(ct_paths, results_directory)
    print_header(f"Work on {CASE_COUNT} cases", "Time", "")
    print_time("`read_results`", time_median(lambda: read_results(results_directory)))
    record = save_decision(results_directory, "case-0500", "accepted")
    print_time("Saving a decision", time_median(lambda: save_decision(results_directory, record.case, "accepted")))
    print_time("Writing it into `results.csv`", time_median(lambda: update_results_table(results_directory, record)))
    if SLICER:
        output = runInSlicer(Path(__file__).with_name("review_in_slicer.py"), directory, results_directory).stdout
        print("\n".join(line for line in output.splitlines() if line.startswith("|")) or output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cts", nargs="+", type=Path, help="chest CTs, such as one of 512 x 512 x 133")
    ct_paths = parser.parse_args().cts
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["WHOLELUNG_HOME"] = temporary
        time_review(ct_paths, Path(temporary))


if __name__ == "__main__":
    main()
