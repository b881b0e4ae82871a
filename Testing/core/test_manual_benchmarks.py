"""The commands behind the manual's figures run, on phantoms and with short schedules. No figure is judged."""

import re
import runpy
import shlex
import shutil
import sys

import pytest
import SimpleITK as sitk

import manual
import phantom
import scouts
import wholelung
import xrays
from benchmarks import scout_accuracy, speed, speed_files, speed_images, speed_study, speed_targets
from wholelung.cli import main
from wholelung.model.serialisation import load_model

pytestmark = [
    pytest.mark.usefixtures("small_presets"),
    # The phantoms differ only in their noise.
    pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning"),
]
SPLITS = ["train"] * 3 + ["validation"] + ["test"] * 3


@pytest.fixture(autouse=True)
def placeholder_directories(tmp_path, monkeypatch):
    """Create the directories that the manual's commands name, and work beside them."""
    monkeypatch.chdir(tmp_path)
    xrays.write_xray_directory(tmp_path / "XRAYS", len(SPLITS))
    (tmp_path / "DATA").mkdir()
    for seed in range(len(SPLITS)):
        sitk.WriteImage(phantom.build_chest((5, 5, 5), seed), f"DATA/case{seed}.nii.gz")
    for directory, prefix in (("DATA", "case"), ("XRAYS", "xray")):
        rows = [f"{prefix}{index},{split}" for index, split in enumerate(SPLITS)]
        (tmp_path / directory / "cases.csv").write_text("\n".join(["case,split", *rows]))


@pytest.fixture
def run_snippet(monkeypatch, capsys):
    """Return a function that runs the commands under a heading of the model card, and returns their output."""

    def run_commands(heading):
        text = re.sub(r"--epoch-samples \d+", "--epoch-samples 2", manual.get_snippet("model-card.md", heading))
        text = re.sub("ADULTS|CHILDREN|OTHERS", "XRAYS", text).replace("BEST_SHAPES", "SHAPES")
        for line in re.sub(r"--epochs \d+", "--epochs 1", text).splitlines():
            words = shlex.split(line)
            if words[0] == "wholelung":
                assert main(words[1:]) == 0, line
            else:
                monkeypatch.setattr(sys, "argv", words[2:])
                monkeypatch.delitem(sys.modules, words[2], raising=False)
                runpy.run_module(words[2], run_name="__main__")
        return capsys.readouterr().out

    return run_commands


def test_training_commands(run_snippet, tmp_path):
    (tmp_path / "SHAPES").mkdir()
    sitk.WriteImage(wholelung.segment("DATA/case0.nii.gz").lungs.to_volume().to_image(), "SHAPES/shape.nrrd")
    shutil.copytree(wholelung.BUNDLED_MODEL.parent, "RELEASE")
    run_snippet("Training")
    for kind in wholelung.BUNDLED_MODELS:
        assert load_model(tmp_path / kind / "model.pt").spec.kind == kind


def test_accuracy(run_snippet):
    assert "| Patients | 3 | 3 |" in run_snippet("Accuracy")


def test_cross_validation(run_snippet):
    assert "| Patients | 3 |" in run_snippet("Cross-validation")


def test_xray_accuracy(run_snippet):
    assert "| Images | 3 | 3 | 3 |" in run_snippet("Real X-rays")


def test_scout_accuracy(monkeypatch, capsys, tmp_path):
    scouts.write_study(scouts.get_coarse_sample_ct(), tmp_path / "STUDIES")
    (tmp_path / "DATA" / "cases.csv").write_text("case,split\ncase0,test")
    words = manual.get_snippet("scouts.md", "Measuring the accuracy").split()
    assert words[2] == scout_accuracy.__name__
    monkeypatch.setattr(sys, "argv", words[2:])
    monkeypatch.setattr("benchmarks.measure.MAX_REPEATS", 1)
    scout_accuracy.main()
    output = capsys.readouterr().out
    assert "| Frontal, with a CT | 1 | 0 |" in output
    assert "| Lateral, edge-enhanced | 1 |" in output


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads its memory from /proc")
def test_speed(monkeypatch, capsys):
    sitk.WriteImage(scouts.get_coarse_sample_ct(), "ct.nrrd")  # The scout model finds no lungs in a phantom.
    words = manual.get_snippet("benchmarks.md", "Running the benchmark").replace("CT", "ct.nrrd").split()
    assert words[2] == speed.__name__
    monkeypatch.setattr(sys, "argv", words[2:])
    monkeypatch.setattr(speed, "SLICER", None)
    monkeypatch.setattr(speed, "build_ct_sizes", lambda typical_ct: [typical_ct])
    monkeypatch.setattr("benchmarks.measure.MAX_REPEATS", 1)
    monkeypatch.setattr(speed_files, "BATCH_CASES", (1,))
    monkeypatch.setattr(speed_files, "STUDY_CASES", (1, 3))
    monkeypatch.setattr(speed_study, "PATIENT_COUNTS", (2,))
    monkeypatch.setattr(speed_images, "XRAY_SIDES_PX", (512,))
    monkeypatch.setattr(speed_targets, "ROUND_COUNT", 1)
    monkeypatch.setattr(speed_targets, "DICOM_CASE_COUNT", 1)
    speed.main()
    output = capsys.readouterr().out
    assert "times as fast | at least 20 |" in output
    assert re.search(r"^\| Its report( \| [\d.]+ s, \d+ MB){2} \|$", output, re.MULTILINE)
