"""Synthetic disease in a clear chest, for which the class of every voxel is known.

The numbers in this module are the ranges of the random parameters: lengths in mm and attenuations in HU.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...image.grid import DEPTH, ROW
from ...image.radiograph import WINDOW_HIGH_HU
from ...image.volume import AIR_HU, LOWEST_HU
from .sampling import NETWORK_SPACING_MM, ChestSample, FieldSampler

_WATER_DENSITY = -AIR_HU
# Directions as (row, depth, column) in which disease tends to lie: apex, base, back, lower lobe, upper lobe, front.
_LOBAR_DIRECTIONS = np.array([(-1, 0, 0), (1, 0, 0), (0, 1, 0), (0.6, 0.8, 0), (-0.6, -0.8, 0), (0.6, -0.8, 0)])


def synthesise_disease(chest: ChestSample, sampler: FieldSampler) -> tuple[Tensor, Tensor]:
    """Add random disease and scanner effects to `chest`, in place.

    Returns:
        The CT in HU, shape [row, depth, column], and each voxel's fractions of background, lung, pleural fluid and
        pleural air, shape [4, row, depth, column].
    """
    fluid = torch.zeros_like(chest.density)
    air = torch.zeros_like(chest.density)
    is_phantom = sampler.sample_bernoulli(0.05)
    if is_phantom:
        _replace_with_phantom(chest, sampler)
    _vary_soft_tissue(chest, sampler)
    _vary_aeration(chest, sampler)
    if sampler.sample_bernoulli(0.35):
        _add_bowel_gas(chest, sampler)
    if not is_phantom and sampler.sample_bernoulli(0.85):
        if sampler.sample_bernoulli(0.18):
            _add_diffuse_opacity(chest, sampler)
        for _ in range(sampler.generator.choice(4, p=(0.17, 0.48, 0.25, 0.1))):
            _add_lesion(chest, sampler)
        if sampler.sample_bernoulli(0.27):
            fluid = _add_effusion(chest, sampler)
        if sampler.sample_bernoulli(0.16):
            air = _add_pneumothorax(chest, sampler, 1 - fluid)
    fractions = torch.stack([1 - fluid - air, fluid, air]) * chest.cavity
    hu = _simulate_scanner(chest.density, sampler)
    if sampler.sample_bernoulli(0.12):
        in_field = _sample_field_of_view(sampler)
        hu = LOWEST_HU + in_field * (hu - LOWEST_HU)
        fractions *= in_field
    return hu, torch.cat([1 - fractions.sum(dim=0, keepdim=True), fractions]).clamp(0, 1)


def _compute_partial_volume(distance_mm: Tensor, edge_mm: float = 1.5 * NETWORK_SPACING_MM) -> Tensor:
    """Return the partial volume of a region from its signed distance, which is positive inside."""
    return (distance_mm / edge_mm + 0.5).clamp(0, 1)


def _sample_sides(chest: ChestSample, sampler: FieldSampler, bilateral_probability: float) -> Tensor:
    """Return a weight that is 1 in and around one lung or both, and 0 in the other."""
    if sampler.sample_bernoulli(bilateral_probability):
        return torch.ones_like(chest.density)
    side = chest.right if sampler.sample_bernoulli(0.5) else chest.left
    return side / chest.cavity.clamp(min=1e-6)


def _subtract_quantile(field_mm: Tensor, weights: Tensor, fraction: float) -> Tensor:
    """Shift a field so that it is positive in `fraction` of the total of `weights`."""
    values, order = field_mm[::3, ::3, ::3].flatten().sort(descending=True)
    cumulative = weights[::3, ::3, ::3].flatten()[order].cumsum(0)
    return field_mm - values[torch.searchsorted(cumulative, cumulative[-1:] * fraction)]


def _sample_ramp_mm(sampler: FieldSampler, direction: np.ndarray, max_bump_mm: float) -> Tensor:
    ramp_mm = sampler.positions_mm @ sampler.to_tensor(direction / np.linalg.norm(direction))
    amplitude_mm = max(0, sampler.sample_uniform(-0.4, 1)) * max_bump_mm
    return ramp_mm + amplitude_mm * sampler.sample_noise(sampler.sample_uniform(25, 90))


def _fill_region(chest: ChestSample, sampler: FieldSampler, opacity: Tensor, value_hu: Tensor | float) -> None:
    """Replace the fraction `opacity` of the lung's air, and in some samples its vessels too, by `value_hu`."""
    density = value_hu + _WATER_DENSITY
    vessel_contrast = max(0, sampler.sample_uniform(-1, 1))
    tissue_change = vessel_contrast * chest.lung_density * (1 - density / _WATER_DENSITY)
    change = opacity * (chest.cavity * density + tissue_change - chest.lung_density)
    rim_opacity = opacity * (1 if sampler.sample_bernoulli(0.9) else sampler.sample_uniform(0, 1))
    chest.density = chest.density + change + rim_opacity * chest.rim_air * density * sampler.sample_uniform(0.9, 1.05)
    # Real disease leaves no seam at the pleura, so the seam that synthesis leaves is masked by a random one.
    seam_hu = sampler.sample_uniform(-12, 25) + sampler.sample_uniform(0, 25) * sampler.sample_noise(20)
    chest.density = chest.density + opacity * 4 * chest.cavity * (1 - chest.cavity) * seam_hu
    chest.lung_density = chest.lung_density + change
    chest.rim_air = chest.rim_air * (1 - rim_opacity)


def _add_lesion(chest: ChestSample, sampler: FieldSampler) -> None:
    """Add a mass, patches, or a consolidated lobe, band or recess."""
    generator = sampler.generator
    kind = generator.choice(["mass", "lobe", "band", "patches", "recess"], p=(0.27, 0.37, 0.08, 0.1, 0.18))
    sides = _sample_sides(chest, sampler, 0 if kind == "mass" else 0.3)
    lung = sides * chest.cavity
    direction = generator.choice(_LOBAR_DIRECTIONS) + generator.normal(0, generator.choice([0.05, 0.3, 1]), 3)
    if kind == "mass":
        centre_mm = sampler.sample_position_mm(lung / (3 + chest.pleura_distance_mm))
        distance_mm = sampler.sample_ellipsoid_mm(
            centre_mm, generator.uniform(13, 54) * generator.uniform(0.75, 1.3, 3)
        )
    elif kind == "lobe":
        fraction = 1 if sampler.sample_bernoulli(0.04) else 0.03 + 0.6 * sampler.sample_uniform(0, 1) ** 1.5
        distance_mm = _subtract_quantile(_sample_ramp_mm(sampler, direction, 25), lung, fraction)
    elif kind == "recess":
        ramp_mm = _sample_ramp_mm(sampler, generator.normal((1, 0.3, 0), (0, 0.4, 0.2)), 15)
        distance_mm = _subtract_quantile(ramp_mm, lung, sampler.sample_uniform(0.02, 0.16))
    elif kind == "band":
        ramp_mm = _subtract_quantile(_sample_ramp_mm(sampler, direction, 15), lung, sampler.sample_uniform(0.1, 0.9))
        distance_mm = sampler.sample_uniform(4, 28) - ramp_mm.abs()
    else:
        field_mm = 25 * sampler.sample_noise(sampler.sample_uniform(20, 60))
        field_mm -= sampler.sample_uniform(0, 1) * chest.pleura_distance_mm
        distance_mm = _subtract_quantile(field_mm, lung, sampler.sample_uniform(0.1, 0.5))
    opacity = sides * _compute_partial_volume(distance_mm, generator.choice([6, 8, 20]))
    if sampler.sample_bernoulli(0.3):  # Air bronchograms, cavities and aerated lobules.
        residual_air = sampler.sample_noise(generator.choice([5, 9, 15])) - sampler.sample_uniform(0, 1)
        opacity = opacity * (1 - residual_air.clamp(0, 1))
    # A necrotic mass can be as dark as fluid. Consolidation is brighter, most of all with contrast medium.
    value_hu = sampler.sample_uniform(22, 55) if sampler.sample_bernoulli(0.7) else sampler.sample_uniform(40, 110)
    if sampler.sample_bernoulli(0.15):
        value_hu = (
            sampler.sample_uniform(-5, 25) if kind not in ("lobe", "recess") else sampler.sample_uniform(-120, 25)
        )
    texture_hu = max(0, sampler.sample_uniform(-12, 28)) * sampler.sample_noise(sampler.sample_uniform(7, 30))
    _fill_region(chest, sampler, opacity, value_hu + texture_hu)


def _add_diffuse_opacity(chest: ChestSample, sampler: FieldSampler) -> None:
    """Add ground glass, oedema or fibrosis, which tend to be worse at the back and under the pleura."""
    opacity = sampler.sample_uniform(0.1, 0.75) + sampler.sample_uniform(0, 0.4) * sampler.sample_noise(50)
    opacity += sampler.sample_uniform(0, 0.004) * sampler.positions_mm[..., DEPTH]
    opacity += sampler.sample_uniform(0, 0.4) * torch.exp(-chest.pleura_distance_mm / 12)
    opacity *= 1 + sampler.sample_uniform(0, 0.4) * sampler.sample_noise(sampler.generator.choice([5, 8]))
    _fill_region(chest, sampler, opacity.clamp(0, 1) * _sample_sides(chest, sampler, 0.6), 35)


def _add_effusion(chest: ChestSample, sampler: FieldSampler) -> Tensor:
    """Add fluid at the back of the pleural cavity, and return the fraction of the cavity that it takes."""
    sides = _sample_sides(chest, sampler, 0.35)
    direction = np.array([sampler.sample_uniform(-0.05, 0.4), 1, sampler.sample_uniform(-0.12, 0.12)])
    meniscus_mm = max(0, sampler.sample_uniform(-20, 60)) * torch.exp(-chest.pleura_distance_mm / 14)
    fraction = 0.03 + 0.55 * sampler.sample_uniform(0, 1) ** 2
    distance_mm = _subtract_quantile(
        _sample_ramp_mm(sampler, direction, 8) + meniscus_mm, sides * chest.cavity, fraction
    )
    if sampler.sample_bernoulli(0.4):  # The fluid compresses the adjacent lung.
        thickness_mm = sampler.sample_uniform(3, 20) * (1 + 1.5 * sampler.sample_noise(50))
        _fill_region(
            chest, sampler, sides * _compute_partial_volume(distance_mm + thickness_mm), sampler.sample_uniform(35, 100)
        )
    fluid = sides * _compute_partial_volume(distance_mm)
    texture_hu = sampler.sample_uniform(0, 7) * sampler.sample_noise(15)
    _fill_region(chest, sampler, fluid, sampler.sample_uniform(-5, 20) + texture_hu)
    return fluid


def _add_pneumothorax(chest: ChestSample, sampler: FieldSampler, available: Tensor) -> Tensor:
    """Add air at the front or the top of the pleural cavity, and return the fraction of the cavity that it takes."""
    sides = _sample_sides(chest, sampler, 0.05)
    direction = sampler.generator.normal((-0.2, -0.8, 0), (0.6, 0.3, 0.3))
    ramp_weight = sampler.sample_uniform(0.05, 1) ** 2
    field_mm = ramp_weight * _sample_ramp_mm(sampler, direction, 15) - (1 - ramp_weight) * chest.pleura_distance_mm
    fraction = sampler.sample_uniform(0.06, 0.65)
    distance_mm = _subtract_quantile(field_mm, sides * chest.cavity, fraction)
    if sampler.sample_bernoulli(0.5):  # The collapsed lung is denser.
        _fill_region(
            chest,
            sampler,
            sides * _compute_partial_volume(distance_mm.neg()) * fraction * sampler.sample_uniform(0, 1),
            35,
        )
    air = sides * available * _compute_partial_volume(distance_mm, 5)
    chest.density = chest.density + air * (chest.cavity * sampler.sample_uniform(-8, 12) - chest.lung_density)
    return air


def _vary_aeration(chest: ChestSample, sampler: FieldSampler) -> None:
    """Darken the parenchyma as in emphysema, which keeps the vessels, or brighten it as in expiration."""
    if sampler.sample_bernoulli(0.25):
        loss = sampler.sample_uniform(30, 220) * (1 + sampler.sample_uniform(0, 1) * sampler.sample_noise(40))
        removable = (chest.lung_density - chest.cavity * sampler.sample_uniform(18, 60)).clamp(min=0)
        change = -torch.minimum(removable, chest.cavity * loss.clamp(min=0))
    else:
        change = (chest.cavity * _WATER_DENSITY - chest.lung_density) * max(0, sampler.sample_uniform(-0.2, 0.2))
    chest.density = chest.density + change
    chest.lung_density = chest.lung_density + change


def _vary_soft_tissue(chest: ChestSample, sampler: FieldSampler) -> None:
    """Vary the contrast of fat and of enhanced or bony tissue, as build, oedema and contrast medium do."""
    hu = chest.density - _WATER_DENSITY
    outside_lung = (1 - 4 * chest.cavity - 8 * chest.rim_air).clamp(min=0)
    fat = (hu - 30).clamp(-130, 0) * _compute_partial_volume(hu + 250, 200)
    change = sampler.sample_uniform(-0.6, 0.2) * fat + sampler.sample_uniform(-0.35, 0.35) * (hu - 40).clamp(min=0)
    change += _compute_partial_volume(hu, 60) * sampler.sample_uniform(0, 25) * sampler.sample_noise(70)
    chest.density = chest.density + outside_lung * change


def _add_bowel_gas(chest: ChestSample, sampler: FieldSampler) -> None:
    """Add gas under the diaphragm, as close to the lung as a thin diaphragm allows."""
    lung_above = chest.cavity.cumsum(ROW)
    is_below_lung = (lung_above > 3) & (lung_above[-1] - lung_above + chest.cavity < 0.05)
    is_under_dome = is_below_lung & (is_below_lung.cumsum(ROW) < 8) & (lung_above > 15)
    centre_mm = sampler.sample_position_mm(is_under_dome.float())
    distance_mm = sampler.sample_ellipsoid_mm(
        centre_mm, sampler.sample_uniform(14, 50) * sampler.generator.uniform(0.7, 1.3, 3)
    )
    if sampler.sample_bernoulli(0.4):  # The level of the stomach's fluid.
        distance_mm = torch.minimum(distance_mm, centre_mm[0, DEPTH] + 10 - sampler.positions_mm[..., DEPTH])
    chest.density = chest.density * (1 - _compute_partial_volume(distance_mm) * is_below_lung)


def _replace_with_phantom(chest: ChestSample, sampler: FieldSampler) -> None:
    """Make the body uniform, as in a geometric phantom. Without a rib cage, nothing suggests airless lung."""
    generator = sampler.generator
    positions_mm = sampler.positions_mm
    body_radii_mm = np.array([1e4, generator.uniform(90, 140), generator.uniform(135, 190)])
    body = _compute_partial_volume(100 * (1 - (positions_mm / sampler.to_tensor(body_radii_mm)).norm(dim=-1)))
    if sampler.sample_bernoulli(0.7):
        lungs = []
        for sign in (-1, 1):
            centre_mm = generator.normal((0, 0, sign * 70), (15, 6, 4))
            radii_mm = generator.uniform((60, 45, 40), (115, 85, 60))
            lung = _compute_partial_volume(sampler.sample_ellipsoid_mm(sampler.to_tensor(centre_mm), radii_mm))
            lungs.append(lung * body * sampler.sample_bernoulli(0.9))
        chest.right = lungs[0]
        chest.left = lungs[1] * (1 - lungs[0])
        chest.lung_density = chest.cavity * sampler.sample_uniform(100, 300)
    spine_offsets_mm = positions_mm[..., DEPTH:] - sampler.to_tensor(np.array([generator.uniform(50, 80), 0]))
    spine = _compute_partial_volume(sampler.sample_uniform(-5, 22) - spine_offsets_mm.norm(dim=-1))
    density = _WATER_DENSITY + sampler.sample_uniform(0, 60) + WINDOW_HIGH_HU * spine
    chest.density = (body - chest.cavity).clamp(min=0) * density + chest.lung_density
    chest.rim_air = torch.zeros_like(body)


def _simulate_scanner(density: Tensor, sampler: FieldSampler) -> Tensor:
    """Return HU with thick slices or sharper edges, noise and a calibration error."""
    blurred = functional.pad(density[None, None], (0, 0, 0, 0, 1, 1), mode="replicate")[0, 0]
    blurred = (blurred[:-2] + blurred[2:]) / 2
    density = torch.lerp(density, blurred, sampler.sample_uniform(-0.25, 0.3))
    noise_hu = max(0, sampler.sample_uniform(-4, 12)) * sampler.sample_noise(NETWORK_SPACING_MM)
    air_offset_hu = sampler.sample_uniform(-10, 15) * (1 - density / _WATER_DENSITY)
    return (density + AIR_HU + noise_hu + air_offset_hu + sampler.sample_uniform(-4, 4)).clamp(max=WINDOW_HIGH_HU)


def _sample_field_of_view(sampler: FieldSampler) -> Tensor:
    """Return the fraction of each voxel inside a reconstruction circle, from cardiac to slightly tight."""
    centre_mm = sampler.to_tensor(sampler.generator.normal(0, 12, 2))
    radius_mm = (sampler.positions_mm[:1, ..., DEPTH:] - centre_mm).norm(dim=-1)
    return _compute_partial_volume(sampler.sample_uniform(75, 150) - radius_mm)
