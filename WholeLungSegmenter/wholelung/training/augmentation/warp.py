"""A radiograph of a new anatomy: each slab of a patient is moved and deformed separately, then all are summed."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..data.case_file import SLAB_PIXEL_MM
from ..data.slab_buffer import SlabBuffer
from ..data.slabs import SLAB_COUNT
from .batch_random import BatchRandom
from .crop import (
    CONTROL_SHAPE,
    CropGeometry,
    compute_source_mask,
    normalise_points,
    sample_angle,
    sample_control_points,
    sample_elastic_deformation,
    sample_scales,
    upsample_to_crop,
    upsample_to_slabs,
)
from .disease import LungCoordinates, sample_consolidation, sample_effusion

_MAX_YAW_DEG = 10
_MAX_PITCH_DEG = 13
_MAX_TRANSLATION_MM = 45
# Some crops are centred on any row of the scan, so that the network learns what is not lung.
_RANDOM_ROW_PROBABILITY = 0.12
_BREATHING_STD_MM = 10
_LOCAL_BREATHING_STD_MM = 10
_BREATHING_RAMP_MM = 90
# Ripples in the lungs' surface, and a gain for each slab, keep the network from memorising its patients.
_RIPPLE_STD_MM = 2.5
_SLAB_GAIN_RANGE = (0.75, 1.25)
# A slab counts towards the label while an effusion leaves this fraction of it.
_MIN_REMAINING_FRACTION = 0.25
_COVERAGE_CHANNELS = ("right", "left")


def project_warped_slabs(slabs: SlabBuffer, geometry: CropGeometry, random: BatchRandom) -> dict[str, Tensor]:
    """Return each of the slabs' CHANNELS as [sample, 1, row, column], and "scan_mask": the pixels within the scan."""
    scales = sample_scales(geometry, 3, random)
    depth_scale = scales[:, 2:]
    # Control points have shape [sample, slab, 2, *CONTROL_SHAPE].
    body_px = _sample_body_points(slabs, scales[:, :2], geometry, random)
    lungs_px = body_px + _sample_ripples(geometry, random)
    lungs_px[:, :, 0] += _sample_breathing((body_px[:, :, 0] - slabs.lung_centre_px[:, :1]) * SLAB_PIXEL_MM, random)
    body_gains = random.sample_uniform(*_SLAB_GAIN_RANGE, SLAB_COUNT) * depth_scale
    coordinates = _compute_lung_coordinates(lungs_px, slabs, geometry.view)
    render_effusion = sample_effusion(coordinates, geometry, random)
    lung_gains = random.sample_uniform(*_SLAB_GAIN_RANGE, SLAB_COUNT) * depth_scale
    render_consolidation = sample_consolidation(coordinates, geometry, random)
    resample_body = _build_resampler(slabs.body, body_px, slabs, geometry)
    resample_lungs = _build_resampler(slabs.lungs, lungs_px, slabs, geometry)

    channels = {
        name: torch.zeros(random.batch_size, 1, *geometry.shape, device=random.device)
        for name in (*slabs.body_names, *slabs.lung_names)
    }
    for slab_range in _split_slab_range(random.device):
        for name, values in zip(slabs.body_names, resample_body(slab_range), strict=True):
            channels[name] += values.mul_(body_gains[:, slab_range]).sum(dim=1, keepdim=True)
        remaining_fraction = render_effusion(slab_range)
        max_coverage = remaining_fraction / _MIN_REMAINING_FRACTION
        gains = remaining_fraction.mul_(lung_gains[:, slab_range])
        for name, values in zip(slabs.lung_names, resample_lungs(slab_range), strict=True):
            if name == "air":
                values.addcmul_(values, render_consolidation(slab_range), value=-1)
            if name in _COVERAGE_CHANNELS:
                channels[name].clamp_(min=values.clamp_(max=max_coverage).amax(dim=1, keepdim=True))
            else:
                channels[name] += values.mul_(gains).sum(dim=1, keepdim=True)

    if "organs" in channels:  # The thickness that hides lung does not depend on the image's scale.
        channels["organs"] = channels["organs"] / depth_scale
    channels["scan_mask"] = compute_source_mask(normalise_points(body_px[:, SLAB_COUNT // 2], slabs.shape), geometry)
    return channels


def _split_slab_range(device: torch.device) -> list[slice]:
    """Return one range on a GPU, to limit kernel launches, and one for each slab on a CPU, to limit page faults."""
    return [slice(index, index + 1) for index in range(SLAB_COUNT)] if device.type == "cpu" else [slice(None)]


def _sample_body_points(slabs: SlabBuffer, scales: Tensor, geometry: CropGeometry, random: BatchRandom) -> Tensor:
    depths_px = _build_slab_offsets(random.device) * slabs.slab_depth_px
    # The sign is the side of the source. A scanner's source is always near its shortest distance.
    proximity = random.sample_uniform(-1, 1)
    if geometry.is_fan_beam:
        proximity = proximity.sign() * 0.8 + proximity * 0.2
    divergence = 1 + depths_px * proximity * (SLAB_PIXEL_MM / geometry.min_source_distance_mm)
    slopes = torch.cat([sample_angle(_MAX_PITCH_DEG, random), sample_angle(_MAX_YAW_DEG, random)], dim=1).tan()
    row_divergence = torch.ones_like(divergence) if geometry.is_fan_beam else divergence
    points_px = sample_control_points(geometry, scales, random)[:, None] * torch.stack([row_divergence, divergence], 2)
    points_px += _sample_crop_centre(slabs.lung_centre_px, slabs.shape[:, :1], geometry, random)[:, None]
    points_px += depths_px[:, :, None] * slopes[:, None]
    return points_px + sample_elastic_deformation(SLAB_COUNT, geometry, random)


def _build_slab_offsets(device: torch.device) -> Tensor:
    """Return each slab's distance from the lungs' centre in slabs, shape [slab, 1, 1]."""
    return torch.arange(SLAB_COUNT, device=device)[:, None, None] - (SLAB_COUNT - 1) / 2


def _compute_lung_coordinates(points_px: Tensor, slabs: SlabBuffer, view: str) -> LungCoordinates:
    rows, columns = ((points_px - slabs.lung_centre_px[:, None]) / slabs.lung_radii_px[:, None]).unbind(dim=2)
    depths = (_build_slab_offsets(points_px.device) / (SLAB_COUNT / 2 - 1)).expand_as(rows)
    return LungCoordinates(rows, depths, columns) if view == "frontal" else LungCoordinates(rows, columns, depths)


def _build_resampler(
    values: Tensor, points_px: Tensor, slabs: SlabBuffer, geometry: CropGeometry
) -> Callable[[slice], tuple[Tensor, ...]]:
    """Return a function from a range of slabs to each channel's crops, shape [sample, slab, row, column]."""
    points = normalise_points(points_px, slabs.slot_shape)
    # A sample fills only a part of its slot, whose border must extend outwards.
    last_points = normalise_points(slabs.shape - 1, slabs.slot_shape)[:, None]

    def resample_slabs(slab_range: slice) -> tuple[Tensor, ...]:
        sampling_grid = upsample_to_crop(points[:, slab_range], geometry).clamp_(max=last_points)
        sampling_grid = sampling_grid.flatten(0, 1).permute(0, 2, 3, 1)
        sources = values[:, slab_range].flatten(0, 1)
        crops = functional.grid_sample(sources, sampling_grid, padding_mode="border", align_corners=False)
        return crops.unflatten(0, (len(values), -1)).unbind(dim=2)

    return resample_slabs


def _sample_crop_centre(
    lung_centre_px: Tensor, row_count: Tensor, geometry: CropGeometry, random: BatchRandom
) -> Tensor:
    centre_px = lung_centre_px + random.sample_uniform(-1, 1, 2) * _MAX_TRANSLATION_MM / SLAB_PIXEL_MM
    random_row = random.sample_uniform(0, 1) * row_count
    lung_row = centre_px[:, :1] + geometry.caudal_offset_mm / SLAB_PIXEL_MM
    centre_px[:, :1] = torch.where(random.sample_bernoulli(_RANDOM_ROW_PROBABILITY), random_row, lung_row)
    return centre_px


def _sample_breathing(rows_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return row displacements in pixels of the lung bases alone, so that the ribs do not reveal a recess's depth."""
    displacements_mm = random.sample_normal(1, 1, 1, 1, std=_BREATHING_STD_MM)
    displacements_mm = displacements_mm + random.sample_normal(1, 3, 1, 7, std=_LOCAL_BREATHING_STD_MM)
    ramp = (rows_mm / _BREATHING_RAMP_MM).clamp(0, 1)
    return upsample_to_slabs(displacements_mm, SLAB_COUNT)[:, 0] / SLAB_PIXEL_MM * ramp


def _sample_ripples(geometry: CropGeometry, random: BatchRandom) -> Tensor:
    std_mm = _RIPPLE_STD_MM * geometry.slab_independence
    ripples_mm = upsample_to_slabs(random.sample_normal(2, SLAB_COUNT // 2, *CONTROL_SHAPE, std=std_mm), SLAB_COUNT)
    return ripples_mm.transpose(1, 2) / SLAB_PIXEL_MM
