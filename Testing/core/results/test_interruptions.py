"""Killed runs and full disks leave only complete files, and a rerun completes."""

import subprocess
import sys

import pytest

import phantom
from wholelung.cli import main
from wholelung.results.case_files import read_case_images
from wholelung.results.directory import read_results


def count_complete_cases(directory):
    records = read_results(directory)
    for record in records:
        assert read_case_images(directory, record).prediction.any()
    return len(records)


def test_killed_batch_keeps_finished_cases(tmp_path):
    arguments = [
        "segment",
        str(phantom.write_patients(tmp_path / "data", 20)),
        "--out",
        str(output_directory := tmp_path / "out"),
    ]
    with subprocess.Popen([sys.executable, "-m", "wholelung", *arguments], stdout=subprocess.PIPE, text=True) as batch:
        next(line for line in batch.stdout if "DSC" in line)
        batch.kill()
    assert 0 < count_complete_cases(output_directory) < 20
    (output_directory / "case19").mkdir(exist_ok=True)
    (output_directory / "case19" / ".tmp-00000000.nrrd").touch()
    assert main(arguments) == 0
    assert count_complete_cases(output_directory) == 20
    assert not list(output_directory.rglob(".tmp-*")) + list(output_directory.rglob("kept-*"))


@pytest.mark.parametrize("missing_bytes", [100, 50_000])
def test_full_disk_stops_batch(patients, tmp_path, capsys, missing_bytes):
    resource = pytest.importorskip("resource", reason="this system cannot limit a file's size")
    output_directory = tmp_path / "out"
    assert main(["segment", str(patients / "case0.nrrd"), "--out", str(output_directory)]) == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = (output_directory / "case0" / "radiograph.nrrd").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - missing_bytes, limits[1]))
    try:
        status = main(["segment", str(patients), "--out", str(output_directory)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert "cannot be written" in capsys.readouterr().err
    assert count_complete_cases(output_directory) == 1
    assert main(["segment", str(patients), "--out", str(output_directory)]) == 0
    assert count_complete_cases(output_directory) == 4
