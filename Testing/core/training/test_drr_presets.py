"""The samples, losses and validation images of the presets for X-rays and scouts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import phantom
from training_samples import build_random, load_slab_buffer, preprocess_image
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.grid import resample_array
from wholelung.model.unet import build_network, transfer_weights
from wholelung.training.augmentation import crop
from wholelung.training.augmentation.warp import project_warped_slabs
from wholelung.training.config import PRESETS
from wholelung.training.data.batch_generators import TrainingBatch
from wholelung.training.data.drr_batch_generator import DrrBatchGenerator
from wholelung.training.data.fixed_drr import render_fixed_drr
from wholelung.training.losses import compute_compound_loss, compute_smooth_compound_loss


def test_fan_beam_diverges_across_patient_only(chest):
    slabs = load_slab_buffer(preprocess_image(chest, "scout"))
    geometry = replace(crop.FAN_BEAM_GEOMETRIES["frontal"], min_source_distance_mm=200, effusion_probability=0)
    fan, cone, parallel = (
        project_warped_slabs(slabs, variant, build_random(8))["lung"]
        for variant in (geometry, replace(geometry, is_fan_beam=False), replace(geometry, min_source_distance_mm=1e9))
    )

    def compute_row_change(lung_mm):
        return (lung_mm.sum(dim=3) - parallel.sum(dim=3)).abs().sum()

    assert (fan - parallel).abs().max() > 10
    assert compute_row_change(fan) < compute_row_change(cone)


def test_handedness_target_follows_mirroring():
    spec = PRESETS["scout"].spec
    cases = [preprocess_image(phantom.build_chest((4, 4, 4), lungs=[phantom.RIGHT_LUNG]), "scout")] * 12
    generator = DrrBatchGenerator(spec, cases, len(cases), "cpu")
    generator.load_cases(cases)
    areas = dict(zip(spec.outputs, generator.generate_batch(build_random(12)).target.sum(dim=(2, 3)).T, strict=True))
    assert areas["unmirrored"].any()
    assert areas["mirrored"].any()
    assert torch.equal(areas["unmirrored"] > 0, areas["right"] > areas["left"])
    assert torch.equal(areas["mirrored"] > 0, areas["left"] > areas["right"])


@pytest.mark.parametrize("kind", ["xray", "scout", "scout-lateral"])
def test_fixed_drr_repeats_and_matches_label(chest, kind):
    case = preprocess_image(chest, kind)
    drr = render_fixed_drr(case, kind)
    np.testing.assert_array_equal(render_fixed_drr(case, kind).radiograph.pixels, drr.radiograph.pixels)
    images = case.load_images()
    grid = images.radiograph.grid
    # Divergent rays magnify the nearer lung of a lateral view by about 15%.
    assert compute_dsc(drr.label, resample_array(images.label > 0, grid, grid.with_spacing(2)) > 0.5) > 0.9


def test_unknown_outline_is_penalised_for_raggedness_not_position():
    def compute_penalty(bottom_rows):
        outputs = (bottom_rows - torch.arange(64.0)[:, None]).expand(1, 3, 64, 64)
        batch = TrainingBatch(outputs[:, :1], torch.zeros_like(outputs), torch.zeros_like(outputs))
        return float(compute_smooth_compound_loss(outputs, batch) - compute_compound_loss(outputs, batch))

    assert compute_penalty(torch.tensor(20.0)) == pytest.approx(0, abs=1e-3)
    assert compute_penalty(torch.tensor(40.0)) == pytest.approx(0, abs=1e-3)
    assert compute_penalty(30 + torch.arange(64) % 6.0) > 0.02


def test_transferred_weights_keep_shared_outputs():
    source_spec, target_spec = (replace(PRESETS[name].spec, widths=(4, 8)) for name in ("default", "scout"))
    source, target = (build_network(spec).eval() for spec in (source_spec, target_spec))
    transfer_weights(source, source_spec, target, target_spec)
    image = torch.rand(1, 1, 16, 16)
    expected = dict(zip(source_spec.outputs, source(image)[0], strict=True))
    for name, output in zip(target_spec.outputs, target(image)[0], strict=True):
        torch.testing.assert_close(output, expected.get(name, torch.zeros(16, 16)))
