"""Whole training runs, with small networks on phantoms."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import SimpleITK as sitk
import torch

import phantom
import wholelung
from dicom_writer import PATIENT, write_series
from wholelung.cases.discovery import discover_cases
from wholelung.cases.pseudonyms import compute_patient_pseudonym
from wholelung.cli import main
from wholelung.errors import InputError, ModelError, WholeLungError
from wholelung.model.serialisation import load_model
from wholelung.results.directory import read_results
from wholelung.training.config import PRESETS, TrainingConfig
from wholelung.training.engine import train_model
from wholelung.training.losses import LOSSES
from wholelung.training.run import TrainingRun
from wholelung.utils.csv_files import read_csv
from xrays import write_xray_directory

pytestmark = pytest.mark.usefixtures("small_presets")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_best_model_is_kept_and_tested(patients, tmp_path, preset):
    run = tmp_path / "run"
    options = ["--preset", preset, "--epochs", "6", "--learning-rate", "0.02"]
    assert main(["train", str(patients), "--out", str(run), *options]) == 0

    history = read_csv(run / "history.csv")
    assert float(history[-1]["loss"]) < float(history[0]["loss"])
    scores = [-float(row["validation_loss"]) if preset == "paper" else float(row["validation_dsc"]) for row in history]
    assert load_model(run / "model.pt").training["chosen_epoch"] == scores.index(max(scores)) + 1

    (record,) = read_results(run / "test")
    assert (record.label_method, record.seen_in) == ("sobel" if preset == "paper" else "lungs", "")
    train_case = TrainingRun.open(run).get_cases("train")[0]
    renamed_path = shutil.copy(patients / f"{train_case.name}.nrrd", patients / "renamed.nrrd")
    assert wholelung.segment(renamed_path, model=run / "model.pt").seen_in == "train"


@pytest.mark.parametrize("preset", ["default", "lateral"])
def test_fine_tuning_keeps_weights_and_provenance(patients, tmp_path, preset):
    config = TrainingConfig(preset, start_from="bundled", epochs=1)
    model_path = train_model(patients, tmp_path / "run", config)
    model = load_model(model_path)
    bundled_model = load_model(config.start_model_path)
    assert model.image_splits.items() > bundled_model.image_splits.items()
    assert model.patient_splits.items() > bundled_model.patient_splits.items()
    assert wholelung.segment(wholelung.SAMPLE_CT, model=model_path).dsc > 0.95


def test_only_short_run_from_scratch_has_narrow_network(patients, tmp_path, monkeypatch):
    preset = replace(PRESETS["default"], epochs=1, short_run_widths=(2, 4))
    monkeypatch.setitem(PRESETS, "default", preset)
    assert load_model(train_model(patients, tmp_path / "new", TrainingConfig())).spec.widths == (2, 4)
    config = TrainingConfig(start_from="bundled")
    assert (
        load_model(train_model(patients, tmp_path / "tuned", config)).spec == load_model(config.start_model_path).spec
    )
    assert preset.select_widths(ct_count=10_000) == preset.spec.widths
    assert replace(preset, epochs=2_500).select_widths(ct_count=2) == preset.spec.widths


def test_fine_tuning_on_real_xrays(patients, tmp_path):
    directory = write_xray_directory(tmp_path / "xrays", 3)
    options = ["--preset", "xray", "--start-from", "bundled", "--epochs", "1", "--batch-size", "4"]
    assert main(["train", str(patients), "--out", str(tmp_path / "run"), "--xrays", str(directory), *options]) == 0
    results = [
        wholelung.segment(path, model=tmp_path / "run" / "model.pt", mask=directory / "masks" / path.name)
        for path in (directory / "images").iterdir()
    ]
    assert sorted(result.seen_in for result in results) == ["", "train", "validation"]
    assert min(result.dsc for result in results) > 0.9


def test_model_records_patients_without_naming_them(patients, tmp_path):
    write_series(phantom.build_chest((4, 4, 4), 7), patients / "dicom")
    (dicom_case,) = discover_cases([patients / "dicom"])
    rows = [f"{dicom_case.name},train,", "case0,train,Smith", "case1,validation,", "case2,train,0", "case3,test,Jones"]
    (patients / "cases.csv").write_text("\n".join(["case,split,patient", *rows]))
    model = load_model(train_model(patients, tmp_path / "run", TrainingConfig(epochs=1)))
    assert model.patient_splits == {
        dicom_case.patient_pseudonym: "train",
        compute_patient_pseudonym("Smith"): "train",
        compute_patient_pseudonym("case1"): "validation",
        compute_patient_pseudonym("case2"): "train",
    }
    assert "" not in model.patient_splits
    for path in filter(Path.is_file, (tmp_path / "run").rglob("*")):
        assert PATIENT.encode() not in path.read_bytes()
        assert b"Smith" not in path.read_bytes()


def test_label_warnings_are_reported(patients, tmp_path):
    path = patients / "truncated.nrrd"
    sitk.WriteImage(phantom.build_chest((4, 4, 4), 9)[:, :, 40:], path)
    (warning, *_) = wholelung.segment(path).examination.doubts
    events = []
    train_model(patients, tmp_path / "run", TrainingConfig(epochs=1), events.append)
    assert any("truncated" in event.message and warning in event.message for event in events)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("preset", ["default", "lateral", "xray"])
def test_cuda_model_runs_on_cpu(patients, tmp_path, preset):
    model_path = train_model(patients, tmp_path / "run", TrainingConfig(preset, start_from="bundled", device="cuda"))
    assert wholelung.segment(wholelung.SAMPLE_CT, model=model_path, device="cpu").dsc > 0.9


@pytest.mark.parametrize(
    ("compute_loss", "message"),
    [
        (lambda outputs, batch: torch.empty(2**55), "out of memory.*batch size under 2"),
        (lambda outputs, batch: outputs.mean() * torch.nan, "diverged.*learning_rate under 0.004"),
    ],
    ids=["out_of_memory", "divergence"],
)
def test_failure_names_setting(patients, tmp_path, monkeypatch, compute_loss, message):
    monkeypatch.setitem(LOSSES, "compound", compute_loss)
    with pytest.raises(ModelError, match=message):
        train_model(patients, tmp_path / "run", TrainingConfig(device="cpu"))


def test_invalid_input_fails_before_training(patients, tmp_path):
    run = tmp_path / "run"
    ct_path = patients / "case0.nrrd"
    (tmp_path / "empty").mkdir()
    for data, run_directory, config, message in (
        (tmp_path / "empty", run, TrainingConfig(), "is empty"),
        (tmp_path / "absent", run, TrainingConfig(), "does not exist"),
        (patients, run, TrainingConfig(exclude=("case0", "case1")), "Too few patients"),
        (patients, run, TrainingConfig(exclude=("case9",)), "exclude names case9"),
        (patients, run, TrainingConfig("xray", xrays=str(patients)), "subdirectories images and masks"),
        (patients, ct_path / "run", TrainingConfig(), "cannot be written"),
        (patients, run, TrainingConfig(start_from=str(ct_path)), "damaged"),
        (patients, run, TrainingConfig("paper", start_from="bundled"), "not made with the paper preset"),
    ):
        events = []
        with pytest.raises(WholeLungError, match=message):
            train_model(data, run_directory, config, events.append)
        assert not events


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("epochs", 0),
        ("batch_size", -1),
        ("min_epoch_samples", 0),
        ("learning_rate", 3.0),
        ("seed", -1),
        ("preset", "x"),
    ],
)
def test_config_error_names_parameter_and_value(parameter, value):
    with pytest.raises(InputError, match=f"^{parameter} must .*got {value!r}"):
        TrainingConfig(**{parameter: value})
