"""From thicknesses to a simulated CT scout, with the post-processing of several vendors.

Images have shape [sample, 1, row, column].
"""

import torch
from torch import Tensor
from torch.nn import functional

from ...model.spec import standardise_intensity
from ...model.unet import apply_box_filter
from .batch_random import BatchRandom
from .drr import sample_devices
from .image_operations import build_pixel_indices, normalise_image

# Scouts are taken at 80 to 140 kV, where bone attenuates this many times as much as its CT number indicates.
_BONE_GAIN_RANGE = (0.6, 2.6)
# Siemens subtracts most of a blurred copy. GE, Canon and Philips subtract little or none.
_EDGE_ENHANCEMENT_PROBABILITY = 0.55
_EDGE_RADII_PX = (1, 2, 4, 7)
_EDGE_GAIN_RANGE = (1.0, 9.0)
_TABLE_EDGE_COUNT = 6
_DEVICE_PROBABILITY = 0.4


def simulate_scout(water_mm: Tensor, bone_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return the scanner's line integrals, which have no scatter, in mm of water.

    Args:
        water_mm: The windowed ray sum, as a thickness of water.
        bone_mm: What bone adds above the window, in the same unit.
    """
    thickness_mm = water_mm + bone_mm * random.sample_uniform(*_BONE_GAIN_RANGE) + _sample_table(water_mm, random)
    # Warping blurs the ribs and vessels.
    thickness_mm = thickness_mm + (thickness_mm - apply_box_filter(thickness_mm, 1)) * random.sample_uniform(-0.3, 1.5)
    noise_mm = random.sample_normal(*water_mm.shape[1:]) * (thickness_mm.clamp(0, 450) / 200).exp()
    row_noise_mm = random.sample_normal(1, water_mm.shape[2], 1) * random.sample_uniform(0, 1) ** 4
    return thickness_mm + noise_mm * random.sample_uniform(0, 0.8) ** 2 + row_noise_mm


def augment_scout_appearance(image: Tensor, field_mask: Tensor, random: BatchRandom) -> Tensor:
    """Add cables, a tone curve and edge enhancement, and standardise for the network.

    Args:
        image: In any unit, with dense parts bright.
        field_mask: Boolean. Pixels outside it become padding, which inference raises to the image's lowest level.
    """
    image = normalise_image(image)
    device_gain = random.sample_bernoulli(_DEVICE_PROBABILITY) * random.sample_uniform(0.1, 0.8)
    image = image + device_gain * sample_devices(image, random)
    image = image + image.clamp(-2, 2) * image * random.sample_uniform(-0.15, 0.1)
    # Each blurred copy is made from the last, so together they span kernels of about 3 to 20 mm.
    band_weights = random.sample_uniform(0, 1, len(_EDGE_RADII_PX)) ** 3 + 1e-3
    band_weights = band_weights / band_weights.sum(dim=1, keepdim=True)
    blurred_copies = [image]
    for radius_px in _EDGE_RADII_PX:
        blurred_copies.append(apply_box_filter(blurred_copies[-1], radius_px))
    detail = image - (torch.cat(blurred_copies[1:], dim=1) * band_weights).sum(dim=1, keepdim=True)
    gain = random.sample_log_uniform(*_EDGE_GAIN_RANGE) * random.sample_bernoulli(_EDGE_ENHANCEMENT_PROBABILITY)
    image = normalise_image(image + gain * detail)
    image = image.clamp(random.sample_uniform(-3.5, -1.8), random.sample_uniform(1.6, 3.5))
    image = torch.where(field_mask, image, image.amin(dim=(2, 3), keepdim=True))
    # A frame at inference may hold more air, or more abdomen, than this crop.
    return (standardise_intensity(image) + random.sample_uniform(-0.08, 0.1)) * random.sample_log_uniform(0.7, 1.3)


def _sample_table(water_mm: Tensor, random: BatchRandom) -> Tensor:
    """Return the table's shell and rails: steps and thin lines that run along all rows."""
    _, columns = build_pixel_indices(water_mm)
    offsets_px = columns - random.sample_uniform(0, water_mm.shape[3], _TABLE_EDGE_COUNT)
    steps_mm = offsets_px.sigmoid() * random.sample_uniform(-6, 6, _TABLE_EDGE_COUNT)
    lines_mm = functional.relu(1 - offsets_px.abs() / 1.5) * random.sample_uniform(0, 14, _TABLE_EDGE_COUNT)
    return ((steps_mm + lines_mm) * random.sample_bernoulli(0.3, _TABLE_EDGE_COUNT)).sum(dim=1, keepdim=True)
