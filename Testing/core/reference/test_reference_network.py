"""The reference network, its synthetic data and its training command."""

import numpy as np
import pytest
import torch

from wholelung.cli import main
from wholelung.errors import ModelError
from wholelung.image.hashing import compute_content_hash
from wholelung.image.volume import Volume
from wholelung.io.images import read_volume
from wholelung.projection.ray_sum import project_ct
from wholelung.reference.labeller import find_lungs
from wholelung.reference.network import (
    LUNG,
    PLEURAL_AIR,
    PLEURAL_FLUID,
    WEIGHTS_PATH,
    SliceConvolution,
    read_network,
)
from wholelung.training.reference_network.optimisation import generate_batches
from wholelung.training.reference_network.sampling import build_source_maps


def test_weights_under_3_mb():
    assert WEIGHTS_PATH.stat().st_size < 3_000_000


@pytest.mark.parametrize("stride", [1, 2])
def test_slice_convolution_equals_conv3d(stride):
    convolution = SliceConvolution(3, 4, stride)
    features = torch.randn(1, 3, 5, 6, 7)
    expected = torch.conv3d(features, convolution.weight, convolution.bias, stride, padding=1)
    torch.testing.assert_close(convolution(features), expected)


def test_damaged_weights_are_refused(tmp_path):
    (tmp_path / "reference.pt").write_bytes(WEIGHTS_PATH.read_bytes()[:1000])
    with pytest.raises(ModelError, match="not a file of the reference network"):
        read_network(tmp_path / "reference.pt")


def test_synthetic_classes_match_attenuation(chest):
    _, coarse_ct = project_ct(Volume.from_image(chest))
    sides = find_lungs(coarse_ct).to_volume().resample_nearest(coarse_ct.grid)
    torch.manual_seed(0)
    batches = generate_batches([torch.from_numpy(build_source_maps(coarse_ct, sides))], batch_size=24, seed=0)
    hu, fractions, left_fraction, _ = (tensor.numpy() for tensor in next(batches))
    np.testing.assert_allclose(fractions.sum(axis=1), 1, atol=1e-3)
    assert -10 < np.median(hu[fractions[:, PLEURAL_FLUID] > 0.99]) < 25
    assert np.median(hu[fractions[:, PLEURAL_AIR] > 0.99]) < -975
    is_lung = fractions[:, LUNG] > 0.99
    assert 0.05 < np.mean(hu[is_lung] > 0) < 0.5
    assert left_fraction[..., -20:][is_lung[..., -20:]].mean() > 0.99


def test_command_trains_on_train_split_only(patients, tmp_path):
    (patients / "cases.csv").write_text("case,split\ncase0,train\ncase1,train\ncase2,validation\ncase3,test\n")
    output_path = tmp_path / "reference.pt"
    options = ["--out", str(output_path), "--steps", "2", "--exclude", "case1", "--start-from", str(WEIGHTS_PATH)]
    assert main(["train-reference", str(patients), *options]) == 0
    network, content_hashes = read_network(output_path)
    initial_network, initial_hashes = read_network(WEIGHTS_PATH)
    case_hash = compute_content_hash(read_volume(patients / "case0.nrrd").voxels)
    assert set(content_hashes) == {*initial_hashes, case_hash}
    assert 0 < (network.stem.weight - initial_network.stem.weight).abs().max() < 0.05


@pytest.mark.parametrize(
    ("options", "cause"), [([], "train split"), (["--steps", "0"], "step_count"), (["--exclude", "x"], "no such case")]
)
def test_command_refuses_invalid_input(patients, tmp_path, capsys, options, cause):
    assert main(["train-reference", str(patients), "--out", str(tmp_path / "reference.pt"), *options]) == 1
    assert cause in capsys.readouterr().err
