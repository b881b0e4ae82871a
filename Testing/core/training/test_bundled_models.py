"""The bundled radiograph models on real scans."""

import numpy as np
import pytest

import wholelung
from benchmarks import xray_accuracy
from benchmarks.label_accuracy import list_ct_paths
from wholelung.model.serialisation import load_model
from wholelung.training.config import TrainingConfig
from wholelung.training.data.dataset import prepare_dataset


def compute_test_dscs(data_directory, view):
    return [wholelung.segment(path, view=view).dsc for path in list_ct_paths(data_directory, "test")]


def test_frontal_model_accuracy(data_directory):
    dscs = compute_test_dscs(data_directory, "frontal")
    assert np.mean(dscs) >= 0.98
    assert min(dscs) > 0.96


def test_lateral_model_accuracy(data_directory):
    assert min(compute_test_dscs(data_directory, "lateral")) > 0.96


@pytest.mark.parametrize(("name", "image_count"), [("radiographs", 37), ("radiographs-paediatric", 35)])
def test_xray_model_accuracy(data_directory, name, image_count):
    figures = xray_accuracy.evaluate_real_xrays(data_directory / name)
    assert (figures["Images"], figures["Refused"]) == (str(image_count), "0")
    assert float(figures["Lowest DSC"]) > 0.95
    assert int(figures["Flagged as mirrored"]) <= 1
    assert int(figures["The same, once mirrored"]) >= 0.95 * image_count


def test_models_have_seen_no_test_case(data_directory):
    """The X-rays are checked by their benchmark, and the scouts' patients by theirs."""
    entries = prepare_dataset(data_directory / "ct", TrainingConfig())
    for kind, path in wholelung.BUNDLED_MODELS.items():
        model = load_model(path)
        for entry in entries:
            expected_split = None if entry.split == "test" else entry.split
            assert model.image_splits.get(entry.case.content_hash) == expected_split, (kind, entry.case.name)
            assert {model.patient_splits.get(patient) for patient in entry.case.patient_pseudonyms} == {expected_split}
