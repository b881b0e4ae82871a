import numpy as np
import pytest
import SimpleITK as sitk
import torch

import wholelung
from package import ROOT
from wholelung.errors import ModelError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.masks import LEFT, RIGHT
from wholelung.image.radiograph import Radiograph
from wholelung.inference.device import Device, select_device
from wholelung.inference.model_selection import ModelSelector, load_predictor
from wholelung.inference.predictor import Predictor
from wholelung.model.metadata import peek_model_spec
from wholelung.model.serialisation import load_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(scope="module")
def sample():
    return wholelung.segment(wholelung.SAMPLE_CT, device="cpu")


def test_bundled_model_segments_unseen_sample(sample):
    assert sample.dsc > 0.966
    assert sample.seen_in == ""
    for side in (RIGHT, LEFT):
        assert compute_dsc(sample.examination.label & side, sample.prediction.mask & side) > 0.95
    assert sample.prediction.volume_ml == pytest.approx(sample.examination.lung_volume_ml, rel=0.15)


def test_image_matches_file_and_model_is_cached(sample):
    assert wholelung.segment(sitk.ReadImage(wholelung.SAMPLE_CT), device="cpu").dsc == sample.dsc
    assert load_predictor() is load_predictor()


def test_prediction_uses_radiograph_alone(sample):
    radiograph = sample.examination.radiograph
    saved = Radiograph(radiograph.pixels.copy(), radiograph.slab)
    np.testing.assert_array_equal(load_predictor(device="cpu").predict(saved).mask, sample.prediction.mask)


def test_bundled_file_sizes():
    assert sum(path.stat().st_size for path in wholelung.BUNDLED_MODEL.parent.glob("*.pt")) <= 14e6
    assert wholelung.SAMPLE_CT.stat().st_size <= 3e6


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"format": "wholelung-model", "spec": Payload()}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="not a WholeLungSegmenter model"):
        load_model(tmp_path / "model.pt")
    assert peek_model_spec(tmp_path / "model.pt") is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": "other"}, "not a WholeLung"),
        ({"format_version": 99}, "newer"),
        ({"weights": {}}, "damaged"),
        ({"steps": []}, "damaged"),
    ],
)
def test_invalid_model_is_refused(tmp_path, change, cause):
    torch.save(torch.load(wholelung.BUNDLED_MODEL, weights_only=True) | change, tmp_path / "model.pt")
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "model.pt")


def test_corrupt_weights_are_detected(tmp_path):
    data = bytearray(wholelung.BUNDLED_MODEL.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "model.pt").write_bytes(data)
    with pytest.raises(ModelError, match="damaged"):
        load_model(tmp_path / "model.pt")


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this machine has an Apple GPU")
def test_missing_device_is_refused_and_failing_device_falls_back(sample):
    with pytest.raises(ModelError, match="no Apple GPU"):
        select_device("mps")
    predictor = Predictor(load_model(wholelung.BUNDLED_MODEL), Device("mps", "Apple GPU"))
    np.testing.assert_array_equal(predictor.predict(sample.examination.radiograph).mask, sample.prediction.mask)
    assert "mps failed" in predictor.device.description


@needs_gpu
@pytest.mark.parametrize("kind", wholelung.BUNDLED_MODELS)
def test_cuda_matches_cpu(kind):
    model = wholelung.BUNDLED_MODELS[kind]
    on_gpu, on_cpu = (wholelung.segment(wholelung.SAMPLE_CT, model=model, device=name) for name in ("cuda", "cpu"))
    assert "(CUDA)" in on_gpu.device
    assert on_gpu.dsc == pytest.approx(on_cpu.dsc, abs=0.001)


def test_specification_and_name_without_loading(tmp_path):
    for path in (wholelung.BUNDLED_MODELS["lateral"], *ROOT.glob("Testing/stored/*/run/model.pt")):
        model = load_model(path)
        assert peek_model_spec(path) == model.spec
        assert ModelSelector(path).get_model_names()[0] == model.name
    (tmp_path / "model.pt").write_text("no archive")
    with pytest.raises(ModelError, match="damaged"):
        ModelSelector(tmp_path / "model.pt")
