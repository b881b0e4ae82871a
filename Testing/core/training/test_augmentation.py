"""The augmentations, and the batch generators that combine them."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from training_samples import build_random, load_slab_buffer, preprocess_image
from wholelung.training.augmentation import appearance, crop, drr, warp
from wholelung.training.augmentation.warp import project_warped_slabs
from wholelung.training.config import PRESETS
from wholelung.training.data.batch_generators import TrainingBatch, mirror_randomly
from wholelung.training.data.slab_buffer import SlabBuffer
from wholelung.training.trainer import BATCH_GENERATORS

FRONTAL_GEOMETRY = crop.RAY_SUM_GEOMETRIES["frontal"]


def test_distributions():
    random = build_random(4000)
    assert random.sample_bernoulli(0.3).float().mean() == pytest.approx(0.3, abs=0.03)
    assert random.sample_normal(1, std=2).std() == pytest.approx(2, abs=0.1)
    factors = random.sample_log_uniform(0.1, 10)
    assert 0.1 <= factors.min() < factors.max() <= 10
    assert factors.median() == pytest.approx(1, abs=0.15)


def test_sampled_positions_lie_in_mask():
    mask = torch.zeros(2, 1, 32, 48, dtype=torch.bool)
    mask[0, 0, 8:16, 30:40] = True
    rows, columns, is_valid = build_random(2).sample_positions(mask, 20)
    assert mask[0, 0, rows[0], columns[0]].all()
    assert is_valid[0].all()
    assert not is_valid[1].any()


def test_unit_scale_crop_reproduces_source(monkeypatch):
    monkeypatch.setattr(crop, "_MAX_ROLL_DEG", 0)
    source = torch.rand(1, 1, 140, 200)
    points_px = crop.sample_control_points(FRONTAL_GEOMETRY, torch.ones(1, 2, 1, 1), build_random(1))
    points_px += torch.tensor([79.5, 99.5])[:, None, None]
    points = crop.normalise_points(points_px, torch.tensor([140, 200])[:, None, None])
    assert_close(
        crop.resample_crop(source, points, FRONTAL_GEOMETRY)[:, :, :140], source[..., 4:196], atol=1e-3, rtol=0
    )
    assert crop.compute_source_mask(points, FRONTAL_GEOMETRY)[0, 0].all(dim=1).tolist() == [True] * 140 + [False] * 20


@pytest.mark.parametrize("slab_independence", [0, 1])
def test_elastic_deformation_slab_independence(slab_independence):
    geometry = replace(FRONTAL_GEOMETRY, slab_independence=slab_independence)
    displacements_px = crop.sample_elastic_deformation(12, geometry, build_random(16))
    assert 1 < displacements_px.std() < 6
    assert (displacements_px.std(dim=1).mean() > 1) == bool(slab_independence)


def test_truncation_keeps_centre():
    masks = appearance.truncate_field_of_view(torch.ones(200, 1, 40, 60, dtype=torch.bool), build_random(200))
    assert masks[:, :, 10:30, 10:50].all()
    assert 0.4 < masks.flatten(1).all(dim=1).float().mean() < 0.8


def test_drr_increases_with_thickness():
    water_mm = torch.tensor([100.0, 180, 260]).repeat_interleave(64).expand(16, 1, 64, -1)
    image = drr.simulate_drr(water_mm, torch.zeros_like(water_mm), build_random(16))
    assert (image[..., 32::64].mean(dim=2).diff() > 0).all()


def test_consolidation_is_bounded_by_air():
    air_mm = torch.rand(32, 1, 64, 64) * 100
    consolidation_mm = drr.sample_patchy_consolidation(air_mm, 0.4, build_random(32))
    assert ((consolidation_mm >= 0) & (consolidation_mm <= air_mm)).all()
    assert 0 < consolidation_mm.flatten(1).any(dim=1).sum() < 32


@pytest.mark.parametrize(("preset_name", "swaps_sides"), [("default", True), ("lateral", False)])
def test_mirroring_swaps_frontal_sides_only(preset_name, swaps_sides):
    spec = PRESETS[preset_name].spec
    image = torch.tensor([1.0, 0]).expand(16, 1, 1, 2)
    target = torch.cat([image * (name == "right") for name in spec.outputs], dim=1)
    batch = mirror_randomly(TrainingBatch(image, target, target), spec, build_random(16))
    is_mirrored = batch.image[:, 0, 0, 1] == 1
    assert 0 < is_mirrored.sum() < 16
    assert torch.equal(batch.target.sum(dim=1, keepdim=True), batch.image)
    assert torch.equal(batch.target[:, spec.outputs.index("left")].flatten(1).any(dim=1), is_mirrored & swaps_sides)
    assert torch.equal(batch.weight, batch.target)


def test_sample_is_independent_of_slot_size_and_previous_case(chest):
    short_case = preprocess_image(chest[20:, :, 30:], "default")
    long_case = preprocess_image(chest, "default")
    slabs = SlabBuffer([short_case, long_case], 2, "cpu")
    slabs.load_cases([long_case] * 2)
    slabs.load_cases([short_case] * 2)
    expected = project_warped_slabs(load_slab_buffer(short_case, 2), FRONTAL_GEOMETRY, build_random(2))
    assert_close(project_warped_slabs(slabs, FRONTAL_GEOMETRY, build_random(2)), expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("preset_name", ["default", "lateral"])
def test_consolidation_removes_air_and_keeps_label(chest, preset_name):
    slabs = load_slab_buffer(preprocess_image(chest, preset_name))
    geometry = crop.RAY_SUM_GEOMETRIES[PRESETS[preset_name].spec.view]
    clear = project_warped_slabs(slabs, replace(geometry, consolidation_probability=0), build_random(8))
    diseased = project_warped_slabs(slabs, replace(geometry, consolidation_probability=1), build_random(8))
    assert 0.6 < diseased.pop("air").sum() / clear.pop("air").sum() < 0.97
    assert_close(diseased, clear, atol=0, rtol=0)


@pytest.mark.parametrize("preset_name", ["default", "lateral"])
def test_effusion_removes_air_and_label(chest, preset_name):
    slabs = load_slab_buffer(preprocess_image(chest, preset_name))
    geometry = replace(crop.RAY_SUM_GEOMETRIES[PRESETS[preset_name].spec.view], consolidation_probability=0)
    clear = project_warped_slabs(slabs, replace(geometry, effusion_probability=0), build_random(8))
    diseased = project_warped_slabs(slabs, replace(geometry, effusion_probability=1), build_random(8))
    assert torch.equal(diseased["filled_body"], clear["filled_body"])
    assert (diseased["air"] <= clear["air"]).all()
    lung_fraction = float(diseased["lung"].sum() / clear["lung"].sum())
    assert diseased["air"].sum() / clear["air"].sum() == pytest.approx(lung_fraction, abs=0.02)
    assert 0.6 < lung_fraction < 0.98
    lung_mask = diseased["right"].maximum(diseased["left"]) > 0.5
    assert (diseased["lung"][lung_mask] > 0).float().mean() > 0.99
    assert lung_mask[diseased["lung"] > 30].all()


@pytest.mark.parametrize("preset_name", ["default", "lateral", "xray", "scout", "scout-lateral"])
def test_batch_needs_no_host_synchronisation(chest, preset_name):
    """The meta device holds no values, so it rejects every read by the host, and any tensor left on the CPU."""
    preset = PRESETS[preset_name]
    cases = [preprocess_image(chest, preset_name)] * 2
    random = build_random(2)
    random.device = torch.device("meta")
    random.with_batch_size = lambda batch_size: random
    generator = BATCH_GENERATORS[preset.batch_generator](preset.spec, cases, 2, "meta")
    generator.load_cases(cases)
    batch = generator.generate_batch(random)
    assert {tensor.device.type for tensor in batch} == {"meta"}
    assert batch.target.shape[:2] == (2, len(preset.spec.outputs))


def test_slab_by_slab_projection_equals_gpu_grouping(chest, monkeypatch):
    slabs = load_slab_buffer(preprocess_image(chest, "xray"), 4)
    geometry = replace(FRONTAL_GEOMETRY, effusion_probability=1, consolidation_probability=1)
    expected = project_warped_slabs(slabs, geometry, build_random(4))
    gpu_ranges = warp._split_slab_range(torch.device("cuda"))
    assert len(gpu_ranges) == 1
    monkeypatch.setattr(warp, "_split_slab_range", lambda device: gpu_ranges)
    assert_close(project_warped_slabs(slabs, geometry, build_random(4)), expected, atol=1e-3, rtol=0)
