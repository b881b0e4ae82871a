"""What users stored with each format version still opens. The examples come from phantoms."""

import shutil
from pathlib import Path

import pytest

import phantom
import wholelung
from wholelung.cli import main
from wholelung.report.writer import write_report
from wholelung.results.directory import read_results
from wholelung.utils.csv_files import read_csv

VERSIONS = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda directory: directory.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_stored_model_reproduces_results(stored):
    rows = {row["case"]: row for row in read_csv(stored / "results" / "results.csv")}
    for seed in range(3):
        result = wholelung.segment(phantom.build_chest((8, 8, 8), seed), model=stored / "run" / "model.pt")
        assert result.dsc == pytest.approx(float(rows[f"case{seed}"]["dsc"]), abs=0.01)
        assert result.seen_in == rows[f"case{seed}"]["seen_in"]


def test_stored_results_give_report(stored):
    cohort = write_report(stored / "results").cohort
    assert (len(cohort.counted), len(cohort.seen), len(cohort.failed)) == (1, 2, 1)


def test_new_batch_archives_stored_results_whole(stored, patients):
    directory = stored / "results"
    records = read_results(directory)
    files = {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*")}
    assert main(["segment", str(patients), "--out", str(directory)]) == 0
    archive = directory / "previous" / "1"
    assert read_results(archive) == records
    assert {name: (archive / name).read_bytes() for name in files} == files
    assert {record.version for record in read_results(directory)} == {wholelung.__version__}
