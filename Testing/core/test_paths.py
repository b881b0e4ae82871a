"""Names outside ASCII and unwritable directories, on the command line and in the worker."""

import os
import shutil
import subprocess
import sys

import pytest
import SimpleITK as sitk

import wholelung
from dicom_writer import build_series, compress_dataset, write_datasets
from volumes import get_small_ct
from wholelung.cli import main
from wholelung.jobs import BatchRequest
from wholelung.results.batch import BatchOptions
from wholelung.results.directory import read_results
from wholelung.utils.filesystem import lock_directory
from wholelung.worker import JobFinishedEvent, decode_event, write_job_request

NAME = "Müller 肺"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The directory of a user named NAME, which holds the user directory and the temporary directory as on Windows."""
    directory = tmp_path / NAME
    (directory / "Temp").mkdir(parents=True)
    monkeypatch.setenv("WHOLELUNG_HOME", str(directory / ".wholelung"))
    for variable in ("TEMP", "TMP"):
        monkeypatch.setenv(variable, str(directory / "Temp"))
    monkeypatch.delenv("PYTHONUTF8", raising=False)
    return directory


@pytest.fixture
def inputs(home, tmp_path):
    """A directory with a CT in each format that ITK reads or decodes, and a NIfTI file."""
    directory = home / f"{NAME} data"
    datasets = build_series(get_small_ct())
    for dataset in datasets:
        compress_dataset(dataset, "RLE", None)
    write_datasets(datasets, directory / f"{NAME} series")
    for index, suffix in enumerate((".nrrd", ".mha", ".nii.gz")):
        sitk.WriteImage(get_small_ct(index + 1), tmp_path / f"ct{suffix}")
        (tmp_path / f"ct{suffix}").rename(directory / f"{NAME} {index}{suffix}")
    return directory


def test_command_line(home, inputs):
    model_path = shutil.copy(wholelung.BUNDLED_MODEL, home / f"{NAME}.pt")
    output_directory = home / f"{NAME} results"
    command = [sys.executable, "-m", "wholelung", "segment", inputs, "--out", output_directory, "--model", model_path]
    # The encoding of a pipe on a Western European Windows.
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"4 of 4 cases succeeded" in subprocess.check_output(command, cwd=home, env=environment)
    assert {f"{NAME} {index}" for index in range(3)} < {record.case for record in read_results(output_directory)}
    assert b"4 of 4 cases are up to date" in subprocess.check_output(command, cwd=home, env=environment)
    assert main(["report", str(output_directory)]) == 0
    assert NAME in (output_directory / "report.html").read_text(encoding="utf-8")


def test_worker(home, inputs):
    job_directory = home / "Temp" / "job"
    with lock_directory(job_directory):
        write_job_request(job_directory, BatchRequest([inputs], home / f"{NAME} results", BatchOptions()))
        output = subprocess.check_output([sys.executable, "-m", "wholelung.worker", job_directory], cwd=home)
    event = decode_event(output.splitlines()[-1])
    assert isinstance(event, JobFinishedEvent)
    assert [record.status for record in event.result] == ["ok"] * 4


@pytest.mark.usefixtures("small_presets")
def test_training(home, inputs):
    run_directory = home / f"{NAME} run"
    assert main(["train", str(inputs), "--out", str(run_directory), "--epochs", "1"]) == 0
    assert wholelung.segment(inputs / f"{NAME} 0.nrrd", model=run_directory / "model.pt").model.startswith("model-")


@pytest.mark.parametrize("command", ["segment", "train"])
def test_unwritable_output_fails(patients, capsys, command):
    assert main([command, str(patients), "--out", str(patients / "case0.nrrd" / NAME)]) == 1
    assert "cannot be written" in capsys.readouterr().err
