"""Interrupted runs, and runs of earlier format versions."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import phantom
from dicom_writer import write_series
from wholelung.cases.discovery import discover_cases
from wholelung.cli import main
from wholelung.errors import InputError, OutputError
from wholelung.model.serialisation import load_model
from wholelung.training.config import PRESETS, TrainingConfig
from wholelung.training.engine import resume_training, train_model
from wholelung.training.run import TrainingRun, find_unfinished_run
from wholelung.utils.csv_files import read_csv
from wholelung.utils.progress import EpochEvent, StepEvent
from xrays import write_xray_directory

pytestmark = pytest.mark.usefixtures("small_presets")
STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def train_one_epoch(data, run, config):
    def interrupt_second_epoch(event):
        if isinstance(event, StepEvent) and event.message.startswith("Epoch 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(data, run, config, interrupt_second_epoch)


def read_epochs(run):
    return [int(row["epoch"]) for row in read_csv(run / "history.csv")]


def test_resumed_run_equals_uninterrupted_run(patients, run, tmp_path):
    expected_path = train_model(patients, tmp_path / "uninterrupted", TrainingConfig(device="cpu"))
    train_one_epoch(patients, run, TrainingConfig(device="cpu"))
    assert find_unfinished_run(run) == run
    shutil.rmtree(patients)

    events = []
    resumed_path = resume_training(run, "cpu", events.append)
    assert next(event for event in events if isinstance(event, StepEvent)).message == "Epoch 2 of 3"
    assert (run / "history.csv").read_text() == (expected_path.parent / "history.csv").read_text()
    torch.testing.assert_close(*(load_model(path).network.state_dict() for path in (resumed_path, expected_path)))
    assert find_unfinished_run(run) is None


def test_existing_run_is_not_overwritten(patients, run):
    train_one_epoch(patients, run, TrainingConfig())
    with pytest.raises(OutputError, match="other settings"):
        train_model(patients, run, TrainingConfig(seed=1))
    with pytest.raises(OutputError, match="other data"):
        train_model(phantom.write_patients(patients.with_name("more"), 5), run, TrainingConfig())
    model_bytes = train_model(patients, run, TrainingConfig()).read_bytes()
    with pytest.raises(OutputError, match="never overwritten"):
        train_model(patients, run, TrainingConfig())
    assert (run / "model.pt").read_bytes() == model_bytes


def test_run_resumes_after_preset_has_changed(patients, run, monkeypatch):
    train_one_epoch(patients, run, TrainingConfig())
    monkeypatch.setitem(
        PRESETS, "default", replace(PRESETS["default"], epochs=5, batch_size=1, short_run_widths=(2, 4))
    )
    with pytest.raises(OutputError, match="other settings"):
        train_model(patients, run, TrainingConfig(epochs=5))
    assert load_model(train_model(patients, run, TrainingConfig())).spec.widths == (4, 8)
    assert read_epochs(run) == [1, 2, 3]


def test_resumed_run_counts_dicom_study_once(patients, run):
    for seed in (7, 8):
        write_series(phantom.build_chest((4, 4, 4), seed), patients / "dicom", StudyInstanceUID="1.2.3")
    rows = [f"{case.name},test" for case in discover_cases([patients / "dicom"])]
    (patients / "cases.csv").write_text("\n".join(["case,split", "case0,train", "case1,validation", *rows]))
    train_one_epoch(patients, run, TrainingConfig(epochs=2))
    events = []
    resume_training(run, progress=events.append)
    assert len(read_csv(run / "test" / "results.csv")) == 2
    assert "(n = 1)" in events[-1].message


@pytest.mark.parametrize("version", sorted(path.name for path in STORED_DIRECTORY.iterdir()))
def test_stored_run_resumes(run, version):
    shutil.copytree(STORED_DIRECTORY / version / "run", run)
    history = read_csv(run / "history.csv")
    assert load_model(resume_training(run, "cpu")).spec.widths == (4, 8)
    assert read_csv(run / "history.csv")[:-1] == history


def test_format_2_xray_stack_resumes(patients, run, tmp_path):
    config = TrainingConfig("xray", batch_size=4, xrays=str(write_xray_directory(tmp_path / "xrays", 4)), device="cpu")
    train_one_epoch(patients, run, config)
    expected_run = shutil.copytree(run, tmp_path / "expected")
    resume_training(expected_run, "cpu")

    entries = [entry for entry in TrainingRun.open(run).entries if entry.case.modality == "xray"]
    pixels, masks = zip(*(entry.case.load_arrays() for entry in entries), strict=True)
    splits = [entry.split for entry in entries]
    hashes = [entry.case.content_hash for entry in entries]
    np.savez_compressed(run / "pairs" / "xrays.npz", pixels=pixels, mask=masks, split=splits, content_hash=hashes)
    for entry in entries:
        entry.case.path.unlink()
    content = json.loads((run / "run.json").read_text())
    content["settings"] |= {"xrays": "pairs/xrays.npz", "least_epoch_samples": 4}
    cases = [
        {"case": case["case"], "split": case["split"], "content_hash": case["content_hash"], "pair": case["file"]}
        for case in content["cases"]
        if case["modality"] == "ct"
    ]
    (run / "run.json").write_text(json.dumps(content | {"format_version": 2, "cases": cases}))

    train_model(patients, run, config)
    assert (run / "history.csv").read_text() == (expected_run / "history.csv").read_text()


def test_damaged_run_is_named(run):
    run.mkdir()
    (run / "run.json").write_text('{"format_version": 3}')
    assert find_unfinished_run(run) is None
    with pytest.raises(InputError, match="is damaged"):
        resume_training(run)


def test_full_disk_keeps_last_checkpoint(patients, run):
    resource = pytest.importorskip("resource", reason="this system cannot limit a file's size")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoints = []

    def fill_disk(event):
        if isinstance(event, EpochEvent):
            checkpoints.append((run / "checkpoint.pt").read_bytes())
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(checkpoints[0]) - 100, limits[1]))

    try:
        with pytest.raises(OutputError, match="cannot be written"):
            train_model(patients, run, TrainingConfig(), fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints == [(run / "checkpoint.pt").read_bytes()]
    train_model(patients, run, TrainingConfig())
    assert read_epochs(run) == [1, 2, 3]


def test_killed_run_resumes(patients, run):
    arguments = [
        "train",
        str(patients),
        "--out",
        str(run),
        "--epochs",
        "3",
        "--epoch-samples",
        "4",
        "--batch-size",
        "2",
    ]
    command = [sys.executable, "-m", "wholelung", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Epoch 1"))
        process.kill()
    assert not TrainingRun.open(run).is_finished
    assert main(arguments) == 0
    assert read_epochs(run) == [1, 2, 3]
