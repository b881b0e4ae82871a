import dataclasses
import os
from pathlib import Path

import pytest

import phantom
import wholelung
from wholelung.training.config import PRESETS


@pytest.fixture(autouse=True)
def isolate_user_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("WHOLELUNG_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("PYTHONPATH", str(Path(wholelung.__file__).parents[1]))


@pytest.fixture(scope="session")
def data_directory():
    if not (directory := os.environ.get("WHOLELUNG_DATA")):
        pytest.skip("WHOLELUNG_DATA does not name the directory of real scans")
    return Path(directory)


@pytest.fixture(scope="session")
def chest():
    return phantom.build_chest()


@pytest.fixture
def patients(tmp_path):
    return phantom.write_patients(tmp_path / "patients", 4)


@pytest.fixture
def small_presets(monkeypatch):
    """The real engine, with networks and epochs small enough for a test."""
    for name, preset in list(PRESETS.items()):
        overrides = {"spec": dataclasses.replace(preset.spec, widths=(4, 8)), "min_epoch_samples": 4, "batch_size": 2}
        monkeypatch.setitem(PRESETS, name, dataclasses.replace(preset, epochs=3, short_run_widths=None, **overrides))
