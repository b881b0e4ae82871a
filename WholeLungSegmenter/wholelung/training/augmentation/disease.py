"""Disease in three dimensions. Consolidation replaces the lung's air and stays lung; pleural fluid displaces lung.

Each disease is sampled at the control points, and rendered for a range of slabs as [sample, slab, row, column].
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.slabs import SLAB_COUNT
from .batch_random import BatchRandom
from .crop import CropGeometry, upsample_to_crop, upsample_to_slabs

# Lengths are in the units of LungCoordinates, of which one is about 100 mm.
_INNER_SLAB_DEPTH = 2 / (SLAB_COUNT - 2)
_SHARP_EDGE_WIDTH = 0.04
_MAX_EFFUSION_DEPTH = 0.8
_EFFUSION_GRADIENT_RANGE = (0.4, 1.6)
_LOWER_LOBE_PROBABILITY = 0.45
_MASS_PROBABILITY = 0.25
_MASS_RADIUS_RANGE = (0.25, 0.7)
_BAND_PROBABILITY = 0.2
_BAND_THICKNESS_RANGE = (0.15, 0.6)
_BORDER_OFFSET_RANGE = (-0.25, 0.7)
_BILATERAL_PROBABILITY = 0.4
# The fraction of the air that is replaced. From about 1 upwards the lesion is as dense as soft tissue.
_DENSITY_RANGE = (0.3, 2.0)
_MAX_DENSITY_RANGE = (0.95, 1.08)

RenderSlabs = Callable[[slice], Tensor]


class LungCoordinates(NamedTuple):
    """The position of each control point, from -1 to 1 across the bounding box of both lungs.

    Each tensor has shape [sample, slab, *CONTROL_SHAPE].
    """

    caudal: Tensor
    posterior: Tensor
    leftward: Tensor


def sample_effusion(coordinates: LungCoordinates, geometry: CropGeometry, random: BatchRandom) -> RenderSlabs:
    """Sample the fraction of the lung that pleural fluid leaves. It lies at the back, and deepens towards the base."""
    severities = random.sample_uniform(0, 1, 2) ** 2 * random.sample_bernoulli(geometry.effusion_probability, 2)
    gradient = coordinates.caudal * random.sample_uniform(*_EFFUSION_GRADIENT_RANGE)
    profile = (1 + gradient + _sample_noise((1, 4, 5), 0.25, random)).clamp(min=0)
    fluid_depth = _select_side(severities, coordinates) * _MAX_EFFUSION_DEPTH * profile
    distance_from_back = (1 - _INNER_SLAB_DEPTH / 2 - coordinates.posterior).clamp(min=0)
    edge_width = _INNER_SLAB_DEPTH if geometry.view == "frontal" else _SHARP_EDGE_WIDTH
    remaining_fraction = 1 + (distance_from_back - fluid_depth) / edge_width
    return lambda slab_range: upsample_to_crop(remaining_fraction[:, slab_range], geometry).clamp_(0, 1)


def sample_consolidation(coordinates: LungCoordinates, geometry: CropGeometry, random: BatchRandom) -> RenderSlabs:
    """Sample the fraction of the lung's air that a lesion replaces, from ground glass to soft tissue.

    The lesion is a mass, a band, or all that lies beyond a curved border, such as a lobe or a dependent layer.
    """
    lateral = 2 * coordinates.leftward.abs() - 1
    positions = torch.stack([coordinates.caudal, coordinates.posterior, lateral], dim=1)
    is_lower_lobe = random.sample_bernoulli(_LOWER_LOBE_PROBABILITY)
    is_mass = random.sample_bernoulli(_MASS_PROBABILITY) & ~is_lower_lobe
    is_band = random.sample_bernoulli(_BAND_PROBABILITY) & ~is_lower_lobe & ~is_mass
    # The border's normal points into the lesion. A lower lobe lies behind and below the oblique fissure.
    normal = random.sample_normal(3, 1, 1, 1)
    normal[:, 0] += 0.2 + 2.3 * is_lower_lobe
    normal[:, 1] += 0.5 + 1.5 * is_lower_lobe
    normal[:, 2] *= 0.5
    normal = normal / normal.norm(dim=1, keepdim=True).clamp(min=1e-6)

    border_offset = random.sample_uniform(*_BORDER_OFFSET_RANGE) - 0.4 * is_band
    depth_past_border = (positions * normal).sum(dim=1) - border_offset
    mass_centre = normal * random.sample_uniform(0.3, 1)[:, None]
    depth_in_mass = random.sample_uniform(*_MASS_RADIUS_RANGE) - (positions - mass_centre).norm(dim=1)
    depth = torch.where(is_mass, depth_in_mass, depth_past_border)
    depth = depth + _sample_noise((4, 6, 7), 0.2, random) * random.sample_uniform(0, 1) ** 2

    # A border that is oblique to the rays crosses each slab gradually.
    ray_component = normal[:, 1 if geometry.view == "frontal" else 2].abs()
    edge_width = random.sample_log_uniform(_SHARP_EDGE_WIDTH / 2, 0.15) + ray_component * _INNER_SLAB_DEPTH
    half_thickness = torch.where(is_band, random.sample_uniform(*_BAND_THICKNESS_RANGE) / 2, 5) / edge_width
    centred_depth = depth / edge_width - half_thickness

    is_right = random.sample_bernoulli(0.5)
    is_affected = torch.cat([is_right, ~is_right], dim=1) | random.sample_bernoulli(_BILATERAL_PROBABILITY)
    is_affected &= random.sample_bernoulli(geometry.consolidation_probability)
    density = random.sample_uniform(*_DENSITY_RANGE).minimum(random.sample_uniform(*_MAX_DENSITY_RANGE))
    densities = _select_side(density * is_affected, coordinates)

    def render_slabs(slab_range: slice) -> Tensor:
        distance = upsample_to_crop(centred_depth[:, slab_range], geometry).abs_()
        lesion_fraction = distance.neg_().add_(half_thickness + 0.5).clamp_(0, 1)
        return lesion_fraction.mul_(upsample_to_crop(densities[:, slab_range], geometry))

    return render_slabs


def _select_side(side_values: Tensor, coordinates: LungCoordinates) -> Tensor:
    """Return at each control point the value of its lung, from `side_values` of shape [sample, 2, 1, 1]."""
    right_value, left_value = side_values.split(1, dim=1)
    return right_value.lerp(left_value, (coordinates.leftward * 16).sigmoid())


def _sample_noise(control_shape: tuple[int, int, int], std: float, random: BatchRandom) -> Tensor:
    return upsample_to_slabs(random.sample_normal(1, *control_shape, std=std), SLAB_COUNT)[:, 0]
