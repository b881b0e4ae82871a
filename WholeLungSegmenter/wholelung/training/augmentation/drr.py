"""From thicknesses to a simulated X-ray: disease, the beam, the detector, post-processing and external objects.

Images have shape [sample, 1, row, column].
"""

import math

import torch
from torch import Tensor

from ...model.spec import standardise_intensity
from .batch_random import BatchRandom
from .image_operations import blur_image, build_pixel_indices, normalise_image

# Water attenuates 0.023 per mm at 50 keV and 0.017 at 100 keV (NIST's tables of Hubbell and Seltzer).
_WATER_ATTENUATION_RANGE_PER_MM = (0.016, 0.024)
# How much more bone attenuates at a low tube voltage than its CT number indicates.
_BONE_GAIN_RANGE = (0.5, 4.0)
_SCATTER_TO_PRIMARY_RANGE = (0.02, 1.2)
# Each band's width in pixels, and the range of the gain that multi-scale contrast enhancement adds to it.
_ENHANCEMENT_BANDS = ((32, (-0.3, 1.2)), (8, (-0.3, 1.2)), (2, (-0.6, 1.5)))
_SCATTER_FREE_PROBABILITY = 0.2
_DEVICE_PROBABILITY = 0.5
_MARKER_PROBABILITY = 0.5


def sample_patchy_consolidation(air_mm: Tensor, probability: float, random: BatchRandom) -> Tensor:
    """Return the part of `air_mm`, the air along each ray, that disease replaces. It is likelier at the bases."""
    rows, _ = build_pixel_indices(air_mm)
    logits = random.sample_smooth_noise((5, 6), air_mm)
    logits = logits + 0.6 * random.sample_smooth_noise((16, 16), air_mm)
    logits = logits + 0.5 * random.sample_smooth_noise((56, 56), air_mm)
    logits = logits + (rows / air_mm.shape[2] - 0.5) * random.sample_uniform(0, 4)
    logits = logits + random.sample_uniform(-2, 1)
    consolidation_mm = air_mm * logits.sigmoid() * random.sample_uniform(0.3, 1)
    return consolidation_mm * random.sample_bernoulli(probability)


def simulate_drr(water_mm: Tensor, bone_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return the negative logarithm of the detector's signal. Some samples have no scatter, like a CT scout.

    Args:
        water_mm: The windowed ray sum, as a thickness of water.
        bone_mm: What bone adds above the window, in the same unit.
    """
    thickness_mm = water_mm + bone_mm * random.sample_uniform(*_BONE_GAIN_RANGE)
    primary = (-thickness_mm * random.sample_uniform(*_WATER_ATTENUATION_RANGE_PER_MM)).exp()
    geometric_mean = primary.log().mean(dim=(2, 3), keepdim=True).exp()
    scatter = blur_image(primary.minimum(4 * geometric_mean), 32).clamp(min=0)
    scatter = scatter * random.sample_log_uniform(*_SCATTER_TO_PRIMARY_RANGE)
    signal = (primary + scatter * ~random.sample_bernoulli(_SCATTER_FREE_PROBABILITY)) / geometric_mean
    quantum_noise = random.sample_normal(*water_mm.shape[1:]) * signal.rsqrt().clamp(max=3)
    quantum_noise = quantum_noise * random.sample_uniform(0, 0.02)
    saturation_level = random.sample_log_uniform(6, 200)
    return quantum_noise - signal.minimum(saturation_level).log()


def augment_xray_appearance(image: Tensor, field_mask: Tensor, random: BatchRandom) -> Tensor:
    """Add devices, contrast enhancement, a tone curve, noise and markers, and standardise for the network.

    Args:
        image: In any unit, with dense parts bright.
        field_mask: Boolean. Pixels outside it become the collimator's uniform border.
    """
    image = normalise_image(image)
    image = image + random.sample_bernoulli(_DEVICE_PROBABILITY) * sample_devices(image, random)
    for width_px, gain_range in _ENHANCEMENT_BANDS:
        detail = image - blur_image(image, width_px)
        image = image + detail * random.sample_uniform(*gain_range) * random.sample_bernoulli(0.6)
    image = normalise_image(image + random.sample_smooth_noise((2, 3), image) * random.sample_uniform(0, 0.4))
    image = normalise_image(((image - random.sample_uniform(-1, 1)) * random.sample_log_uniform(0.1, 0.9)).tanh())
    image = image + random.sample_normal(*image.shape[1:]) * random.sample_uniform(0, 1) ** 3 * 0.15
    image = torch.where(_sample_marker_mask(image, random), random.sample_uniform(-3, 4), image)
    image = torch.where(field_mask, image, random.sample_uniform(-3, 3))
    return standardise_intensity(image) * random.sample_log_uniform(0.8, 1.25)


def sample_texture(image: Tensor, random: BatchRandom) -> Tensor:
    """Return shapes and textures of `image`'s size that resemble no anatomy."""
    octaves = [random.sample_smooth_noise((size, size), image) for size in (3, 6, 14, 40)]
    patterns = (torch.cat(octaves, dim=1) * random.sample_log_uniform(0.5, 40, len(octaves))).tanh()
    return (patterns * random.sample_uniform(0, 1, len(octaves)) ** 3).sum(dim=1, keepdim=True)


def sample_devices(image: Tensor, random: BatchRandom) -> Tensor:
    """Return cables and tubes as arcs, and an implant as a disc on the first arc."""
    count = 5
    rows, columns = build_pixel_indices(image)
    radii_px = random.sample_log_uniform(15, 300, count)
    angles = random.sample_uniform(0, 2 * math.pi, count)
    row_offsets = rows - random.sample_uniform(0, image.shape[2], count)
    column_offsets = columns - random.sample_uniform(0, image.shape[3], count)
    distances_px = torch.hypot(row_offsets - radii_px * angles.sin(), column_offsets - radii_px * angles.cos())
    arcs = (1 - (distances_px - radii_px).abs() / random.sample_uniform(0.7, 2.2, count)).clamp(min=0)
    implant_mask = torch.hypot(row_offsets[:, :1], column_offsets[:, :1]) < random.sample_uniform(3, 14)
    cables = arcs * random.sample_uniform(0.1, 0.9, count) * random.sample_bernoulli(0.6, count)
    implant = implant_mask * random.sample_uniform(0.3, 2) * random.sample_bernoulli(0.4)
    return cables.sum(dim=1, keepdim=True) + implant


def _sample_marker_mask(image: Tensor, random: BatchRandom) -> Tensor:
    """Return speckled boxes, which is how letters look at this pixel size."""
    count = 2
    rows, columns = build_pixel_indices(image)
    row_distances = (rows - random.sample_uniform(0, image.shape[2], count)).abs()
    row_mask = row_distances < random.sample_uniform(2, 6, count)
    column_distances = (columns - random.sample_uniform(0, image.shape[3], count)).abs()
    column_mask = column_distances < random.sample_log_uniform(2, 25, count)
    stroke_mask = random.sample_smooth_noise((96, 128), image) > random.sample_uniform(-1, 0.5)
    box_masks = row_mask & column_mask & random.sample_bernoulli(_MARKER_PROBABILITY, count)
    return box_masks.any(dim=1, keepdim=True) & stroke_mask
