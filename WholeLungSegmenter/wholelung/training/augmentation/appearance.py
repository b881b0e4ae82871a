"""Changes to a patient or a scan that leave the label unchanged.

Images have shape [sample, 1, row, column], and hold thicknesses in mm of water unless stated otherwise.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...model.unet import apply_box_filter
from ..data.case_file import SLAB_PIXEL_MM
from .batch_random import BatchRandom
from .image_operations import blur_image, build_pixel_indices

_GAS_PROBABILITY = 0.6
_OPACITY_PROBABILITY = 0.3
_FAT_PROBABILITY = 0.5
_THICK_SLICE_PROBABILITY = 0.2
_TRUNCATION_PROBABILITY = 0.15
# Warping blurs, and reconstruction kernels differ. Without a random gain on fine detail, the network reads a sharp
# edge as more lung, and loses 0.011 DSC on sharper scans.
_DETAIL_GAIN_RANGE = (-0.25, 1.0)


class _ArmPose(NamedTuple):
    probability: float
    max_inset_fraction: float  # Of the image's width, from its side.
    max_angle_rad: float


# In the lateral view, an arm can cross the chest anywhere and at any angle.
_ARM_POSES = {"frontal": _ArmPose(0.1, 0.12, 0.2), "lateral": _ArmPose(0.25, 0.5, 1.3)}


def augment_anatomy(water_mm: Tensor, lung_mm: Tensor, view: str, random: BatchRandom) -> Tensor:
    """Vary the lung's density, and add bowel gas, opacities, fat and arms.

    Args:
        water_mm: The ray sum.
        lung_mm: The length of lung along each ray.
        view: "frontal" or "lateral".
    """
    # A shallower breath packs the same tissue into less lung.
    water_mm = water_mm + lung_mm * random.sample_uniform(-0.07, 0.10)

    has_gas = random.sample_bernoulli(_GAS_PROBABILITY)
    water_mm = water_mm - has_gas * _sample_bowel_gas(lung_mm, random).minimum(water_mm * 0.45)

    has_opacities = random.sample_bernoulli(_OPACITY_PROBABILITY)
    opacities_mm = _sample_ellipsoids(lung_mm > 20, random, max_count=3, radius_range_mm=(8, 45))
    water_mm = water_mm + has_opacities * opacities_mm.minimum(lung_mm * 0.75)

    water_mm = water_mm + random.sample_bernoulli(_FAT_PROBABILITY) * _sample_fat(water_mm, random)
    return water_mm + _sample_arms(water_mm, _ARM_POSES[view], random)


def augment_acquisition(water_mm: Tensor, random: BatchRandom) -> Tensor:
    """Vary the sharpness and the slice thickness, and add a couch and noise."""
    detail_mm = water_mm - apply_box_filter(water_mm, radius=1)
    water_mm = water_mm + detail_mm * random.sample_uniform(*_DETAIL_GAIN_RANGE)
    for rows_per_slice in (2, 3):
        slices = functional.avg_pool2d(water_mm, (rows_per_slice, 1), ceil_mode=True)
        upsampled = functional.interpolate(slices, scale_factor=(rows_per_slice, 1), mode="bilinear")
        has_thick_slices = random.sample_bernoulli(_THICK_SLICE_PROBABILITY / 2)
        water_mm = torch.where(has_thick_slices, upsampled[:, :, : water_mm.shape[2]], water_mm)
    # The couch, and air that is not exactly -1000 HU, add to whole columns.
    couch_mm = random.sample_smooth_noise((1, 12), water_mm) * random.sample_uniform(0, 3)
    couch_mm = couch_mm + random.sample_uniform(-5, 10)
    noise_mm = random.sample_smooth_noise((80, 96), water_mm) * random.sample_uniform(0, 1.5)
    return water_mm + couch_mm + noise_mm


def truncate_field_of_view(scan_mask: Tensor, random: BatchRandom) -> Tensor:
    """Return the boolean `scan_mask`, sometimes less its top, its bottom or both of its sides."""
    rows, columns = build_pixel_indices(scan_mask)
    height, width = scan_mask.shape[2:]
    truncations = random.sample_bernoulli(_TRUNCATION_PROBABILITY, 3) * random.sample_uniform(0, 1, 3)
    top, bottom, side = truncations.split(1, dim=1)
    row_mask = (rows >= top * height / 4) & (rows < height - bottom * height / 4)
    column_mask = (columns - (width - 1) / 2).abs() < width / 2 - side * width / 6
    return scan_mask & row_mask & column_mask


def _sample_bowel_gas(lung_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return gas 30 or 70 mm under the diaphragm's dome: in front of the posterior recess, or below it."""
    shallow_mm = _shift_down(lung_mm, distance_mm=30)
    deep_mm = _shift_down(lung_mm, distance_mm=70)
    is_under_dome = (torch.where(random.sample_bernoulli(0.5), shallow_mm, deep_mm) > 90) & (lung_mm < 60)
    gas_mm = _sample_ellipsoids(is_under_dome, random, max_count=5, radius_range_mm=(8, 38))
    return gas_mm * (1 - lung_mm / 120).clamp(min=0)


def _shift_down(image: Tensor, distance_mm: float) -> Tensor:
    row_count = round(distance_mm / SLAB_PIXEL_MM)
    return functional.pad(image, (0, 0, row_count, -row_count))


def _sample_fat(water_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return an uneven layer over the body, which also widens it."""
    coverage = blur_image((water_mm / 120).clamp(0, 1), 16).clamp(0, 1).sqrt()
    return coverage * random.sample_uniform(0, 70) * (1 + 0.25 * random.sample_smooth_noise((4, 5), water_mm))


def _sample_arms(water_mm: Tensor, pose: _ArmPose, random: BatchRandom) -> Tensor:
    """Return the thickness of up to two cylinders."""
    count = 2
    height, width = water_mm.shape[2:]
    rows, columns = build_pixel_indices(water_mm)
    insets_px = random.sample_uniform(0, pose.max_inset_fraction * width, count)
    axis_columns = torch.where(random.sample_bernoulli(0.5, count), insets_px, width - insets_px)
    angles = random.sample_uniform(-1, 1, count) * pose.max_angle_rad
    axis_rows = random.sample_uniform(0.3, 0.9, count) * height
    distances_mm = ((columns - axis_columns) * angles.cos() - (rows - axis_rows) * angles.sin()) * SLAB_PIXEL_MM
    radii_mm = random.sample_uniform(25, 50, count)
    chords_mm = 2 * (radii_mm**2 - distances_mm**2).clamp(min=0).sqrt()
    return (chords_mm * random.sample_bernoulli(pose.probability, count)).sum(dim=1, keepdim=True)


def _sample_ellipsoids(
    centre_mask: Tensor, random: BatchRandom, max_count: int, radius_range_mm: tuple[float, float]
) -> Tensor:
    """Return the total thickness of irregular ellipsoids, each centred on a pixel of `centre_mask`."""
    centre_rows, centre_columns, has_centre = random.sample_positions(centre_mask, max_count)
    radii_mm = random.sample_uniform(*radius_range_mm, max_count)
    row_radii_mm = radii_mm * random.sample_uniform(0.7, 1.3, max_count)
    column_radii_mm = radii_mm * random.sample_uniform(0.7, 1.3, max_count)
    depth_radii_mm = radii_mm * random.sample_uniform(0.7, 1.3, max_count)

    rows, columns = build_pixel_indices(centre_mask)
    rows = rows + 2 * random.sample_smooth_noise((14, 16), centre_mask)
    columns = columns + 2 * random.sample_smooth_noise((14, 16), centre_mask)
    row_terms = (rows - centre_rows).mul_(SLAB_PIXEL_MM / row_radii_mm).square_()
    column_terms = (columns - centre_columns).mul_(SLAB_PIXEL_MM / column_radii_mm).square_()
    diameters_mm = 2 * depth_radii_mm * has_centre * random.sample_bernoulli(0.65, max_count)
    return (1 - row_terms).sub_(column_terms).clamp_(min=0).sqrt_().mul_(diameters_mm).sum(dim=1, keepdim=True)
