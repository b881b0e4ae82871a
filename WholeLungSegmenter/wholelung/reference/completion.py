"""The step from aerated lungs to anatomical lungs: add airless lung, and remove pleural air.

The thresholds place the surface of aerated lung more exactly than the network's coarse grid can. So the network changes
the lungs only around seeds: regions of some size in which it disagrees with the thresholds.
"""

from dataclasses import replace

import numpy as np

from ..image.components import Components
from ..image.grid import DEPTH, Grid, find_bounding_box, resample_array
from ..image.masks import LEFT, RIGHT
from ..image.morphology import dilate_by_one, dilate_mask, open_mask
from ..image.volume import Volume
from . import thresholds
from .aerated_lungs import fill_vessels
from .chest import Chest, find_enclosed_voxels, find_voxels_above
from .lungs import Lungs, PleuralFindings
from .tissue import TissueMap, classify_tissue, find_enclosing_box, fit_network_grid


def complete_lungs(coarse_ct: Volume, chest: Chest, aerated: Lungs) -> Lungs:
    """Return the lungs as the anatomy defines them, with the network's findings.

    Args:
        coarse_ct: The coarse CT.
        chest: Its result of `find_chest`.
        aerated: Its result of `find_aerated_lungs`.
    """
    if np.count_nonzero(aerated.sides) * aerated.grid.cell_size / 1000 < thresholds.MIN_LUNG_ML:
        return aerated  # Too little to fit the network's box to.
    lung_grid = aerated.grid.crop_to(find_bounding_box(aerated.sides > 0))
    # Airless lung can reach beyond the first box, so the box is fitted again to what each pass finds.
    for pass_index in range(thresholds.REFIT_PASS_COUNT + 1):
        is_last_pass = pass_index == thresholds.REFIT_PASS_COUNT
        tissue = classify_tissue(coarse_ct, fit_network_grid(lung_grid, chest), with_mirror_image=is_last_pass)
        is_aerated = aerated.to_volume().resample_nearest(tissue.grid) > 0
        seeds = _find_seeds(tissue, is_aerated, coarse_ct.grid)
        if not (seeds.any() or _find_pleural_air(tissue, is_aerated).any()):
            return replace(aerated, is_mirrored=_is_mirrored(tissue))
        lung_grid = tissue.grid.crop_to(find_bounding_box(seeds | is_aerated))
    return _apply_tissue_map(coarse_ct, aerated, tissue, is_aerated, seeds)


def _is_mirrored(tissue: TissueMap) -> bool:
    return tissue.mirror_logit > thresholds.MIN_MIRROR_LOGIT


def _find_seeds(tissue: TissueMap, is_aerated: np.ndarray, scan_grid: Grid) -> np.ndarray:
    """Return the voxels of the pleural cavity that the thresholds missed, on the network's grid."""
    cavity = tissue.cavity > 0.5
    # Beside aerated lung, a voxel that holds air is the lung's own partial volume.
    is_missed = ~is_aerated & ((tissue.hu > thresholds.AIRLESS_HU) | ~dilate_by_one(is_aerated))
    is_in_scan = np.zeros_like(cavity)
    is_in_scan[find_enclosing_box(tissue.grid, scan_grid)] = True
    candidates = Components(cavity & is_missed & is_in_scan)
    volumes_ml = candidates.sizes * tissue.grid.cell_size / 1000
    low_hu, high_hu = thresholds.FAT_RANGE_HU
    is_fat_pad = candidates.compute_means((tissue.hu > low_hu) & (tissue.hu < high_hu)) > 0.5
    is_fat_pad &= volumes_ml < thresholds.MAX_FAT_PAD_ML
    return candidates.select((volumes_ml >= thresholds.MIN_SEED_ML) & ~is_fat_pad)


def _find_pleural_air(tissue: TissueMap, is_aerated: np.ndarray) -> np.ndarray:
    """Return the air spaces that are a pneumothorax, on the network's grid."""
    spaces = Components((tissue.air > 0.5) & is_aerated)
    is_large = spaces.sizes * tissue.grid.cell_size / 1000 >= thresholds.MIN_PLEURAL_AIR_ML
    # Pleural air rises to the chest wall, so air with lung both in front and behind is a bulla.
    is_between_lung = find_enclosed_voxels(is_aerated & ~spaces.mask, tissue.grid.spacing_mm[DEPTH])
    return spaces.select(is_large & (spaces.compute_means(is_between_lung) < thresholds.MAX_BETWEEN_LUNG_FRACTION))


def _apply_tissue_map(
    coarse_ct: Volume, aerated: Lungs, tissue: TissueMap, is_aerated: np.ndarray, seeds: np.ndarray
) -> Lungs:
    near_seeds = dilate_mask(seeds, thresholds.SEED_REACH_MM, tissue.grid.spacing_mm)
    pleural_air = _find_pleural_air(tissue, is_aerated)
    near_pleural_air = dilate_mask(pleural_air, thresholds.SEED_REACH_MM, tissue.grid.spacing_mm)
    changed_grid = tissue.grid.crop_to(find_bounding_box(near_seeds | is_aerated))
    box = find_enclosing_box(coarse_ct.grid, aerated.grid, changed_grid)
    grid = coarse_ct.grid.crop_to(box)
    hu = np.ascontiguousarray(coarse_ct.voxels[box])
    sides = aerated.to_volume().resample_nearest(grid).copy()
    is_beyond_field = ~is_aerated.any(axis=DEPTH, keepdims=True)
    is_airless = (near_seeds | is_beyond_field) & ~is_aerated & (tissue.hu > thresholds.AIRLESS_HU)
    voxel_ml = tissue.grid.cell_size / 1000

    findings = {}
    for side, is_on_side in ((RIGHT, tissue.left <= 0.5), (LEFT, tissue.left > 0.5)):
        lung = sides == side
        fluid_probability = _estimate_fluid_probability(tissue, seeds & is_on_side)
        is_basal_fluid = _find_basal_fluid(tissue, seeds & is_on_side, is_aerated)
        fluid_probability = np.where(is_basal_fluid, tissue.lung + tissue.fluid, fluid_probability)
        lung_probability = tissue.lung + tissue.fluid - fluid_probability
        # Positive where a voxel is inside the pleura, and more probably lung than fluid or air.
        lung_margin = np.minimum(
            _compute_cavity_margin(tissue.cavity * is_on_side), lung_probability - fluid_probability - tissue.air
        )
        added = _upsample_region(lung_margin, near_seeds & is_on_side, tissue.grid, grid) & (sides == 0)
        if added.any():
            added = _refine_added_lung(lung, added, hu, grid) & (sides == 0)
            sides[added] = side
        removed = _upsample_region(tissue.air - tissue.lung, near_pleural_air, tissue.grid, grid) & lung
        if removed.any():
            removed = _refine_pleural_air(lung, removed, hu, grid)
            sides[removed] = 0
        is_fluid = seeds & is_on_side & (fluid_probability > lung_probability)
        error_probability = np.where(lung_margin > 0, 1 - tissue.lung, tissue.lung)
        findings[side] = PleuralFindings(
            added_ml=np.count_nonzero(added) * grid.cell_size / 1000,
            uncertain_ml=float(error_probability[is_airless & is_on_side & ~is_fluid].sum() * voxel_ml),
            uncertain_field_fraction=_measure_uncertain_field(tissue.cavity * is_on_side, is_aerated),
            fluid_ml=np.count_nonzero(is_fluid) * voxel_ml,
            air_ml=np.count_nonzero(removed) * grid.cell_size / 1000,
        )
    if not sides.any():  # A lung that has collapsed entirely leaves nothing to measure, so the air stays, flagged.
        return replace(aerated, findings=findings)
    return Lungs(sides, hu, grid, findings=findings, is_mirrored=_is_mirrored(tissue))


def _estimate_fluid_probability(tissue: TissueMap, seeds: np.ndarray) -> np.ndarray:
    """Weigh the network's probability of fluid with the attenuation of all that it suspects among one side's `seeds`.

    The network judges mostly by shape, and a layer of consolidation has the shape of an effusion.
    """
    is_suspected = seeds & (tissue.fluid > thresholds.SUSPECTED_FLUID_PROBABILITY)
    interior_hu = tissue.hu[is_suspected & ~dilate_by_one(~seeds)]
    if interior_hu.size == 0:
        return tissue.fluid
    log_ratio = (thresholds.MAX_FLUID_HU - np.median(interior_hu)) / thresholds.FLUID_SCALE_HU
    weighted_fluid = tissue.fluid * np.exp(log_ratio.clip(*thresholds.FLUID_LOG_RATIO_RANGE))
    return np.asarray((tissue.lung + tissue.fluid) * weighted_fluid / (tissue.lung + weighted_fluid + 1e-9))


def _find_basal_fluid(tissue: TissueMap, seeds: np.ndarray, is_aerated: np.ndarray) -> np.ndarray:
    """Return the neighbourhood of the seeds that lie under the lung and are as dark as fluid.

    The network takes fluid under the lung, or in a recess, for a consolidated base.
    """
    components = Components(seeds)
    is_fluid = components.compute_means(find_voxels_above(is_aerated)) < thresholds.MIN_ABOVE_LUNG_FRACTION
    low_hu, high_hu = thresholds.BASAL_FLUID_RANGE_HU
    interior = ~dilate_by_one(~seeds)
    is_in_range = interior & (tissue.hu > low_hu) & (tissue.hu < high_hu)
    is_fluid &= 2 * components.sum_values(is_in_range) > components.sum_values(interior)
    neighbourhood = dilate_mask(components.select(is_fluid), thresholds.SEED_REACH_MM, tissue.grid.spacing_mm)
    return neighbourhood & ~components.select(~is_fluid)


def _measure_uncertain_field(cavity_probability: np.ndarray, is_aerated: np.ndarray) -> float:
    """Return the expected misclassified area beyond the aerated lungs' frontal field, as a fraction of that field."""
    field = np.asarray(is_aerated.any(axis=DEPTH))
    peak = cavity_probability.max(axis=DEPTH)[~dilate_by_one(field, (0, 1))]
    peak = peak[peak > thresholds.NEGLIGIBLE_PROBABILITY]
    return float(np.minimum(peak, 1 - peak).sum() / np.count_nonzero(field))


def _compute_cavity_margin(cavity_probability: np.ndarray) -> np.ndarray:
    """Return an array that is positive inside the pleura.

    An airless recess is thinner than the network's voxels, so its probability stays under one half. On each frontal
    ray that has no higher probability, the voxels near the ray's peak count.
    """
    peak = cavity_probability.max(axis=DEPTH, keepdims=True)
    limit = (thresholds.RECESS_PEAK_FRACTION * peak).clip(thresholds.MIN_RECESS_PROBABILITY, 0.5)
    return np.asarray(cavity_probability - limit)


def _refine_added_lung(lung: np.ndarray, added: np.ndarray, hu: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the mask `added` without pockets of gas, and with the gap between it and `lung` closed."""
    box = find_bounding_box(added, margin=round(thresholds.CLOSING_MM / min(grid.spacing_mm)))
    spaces = Components(added[box] & (hu[box] < thresholds.OPEN_AIR_HU))
    gas = spaces.select(spaces.compute_means(hu[box] < thresholds.GAS_MEDIAN_HU) > thresholds.MIN_POCKET_GAS_FRACTION)
    refined = np.zeros_like(added)
    is_near = dilate_mask(added[box], thresholds.CLOSING_MM, grid.spacing_mm)
    refined[box] = fill_vessels(lung[box] | added[box], grid) & is_near
    if gas.any():
        refined[box] &= ~dilate_mask(gas, thresholds.GAS_EDGE_MM, grid.spacing_mm)
    return refined


def _upsample_region(margin: np.ndarray, region: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Return the mask on `target` of where `margin` is positive within the mask `region`. Both lie on `source`."""
    mask = np.zeros(target.shape, bool)
    if (margin[region] > 0).any():
        box = find_enclosing_box(target, source.crop_to(find_bounding_box(region & (margin > 0), margin=1)))
        mask[box] = resample_array(np.where(region, margin, -0.5), source, target.crop_to(box), outside=-1) > 0
    return mask


def _refine_pleural_air(lung: np.ndarray, pleural_air: np.ndarray, hu: np.ndarray, grid: Grid) -> np.ndarray:
    """Extend the mask `pleural_air` over what is too thin for the network: its edges, and the shell at the wall."""
    remainder = lung & ~pleural_air
    if not remainder.any():
        return pleural_air
    air_hu = np.median(hu[pleural_air])
    lung_hu = np.median(hu[remainder])
    if lung_hu - air_hu > thresholds.MIN_PLEURAL_AIR_CONTRAST_HU:
        is_dark = lung & (hu < air_hu + thresholds.MIN_PLEURAL_AIR_CONTRAST_HU / 2)
        spaces = Components(open_mask(is_dark, thresholds.REMNANT_RADIUS_MM, grid.spacing_mm))
        pleural_air = pleural_air | spaces.select(spaces.sum_values(pleural_air) > 0)
    is_thin = lung & ~open_mask(lung & ~pleural_air, thresholds.REMNANT_RADIUS_MM, grid.spacing_mm)
    return np.asarray(pleural_air | (is_thin & dilate_mask(pleural_air, thresholds.SEED_REACH_MM, grid.spacing_mm)))
