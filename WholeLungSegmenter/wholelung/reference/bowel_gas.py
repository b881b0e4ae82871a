"""Stomach and bowel gas, which joins a lung's base where the diaphragm is thinner than a voxel."""

import numpy as np

from ..image.components import Components
from ..image.grid import Grid
from ..image.morphology import dilate_by_one
from . import thresholds
from .airway import seal_thin_passages
from .chest import find_voxels_above


def is_pure_gas(air: np.ndarray, hu: np.ndarray) -> bool:
    """Return whether the boolean mask `air` holds no tissue away from its wall. Both arrays have the same 3D shape."""
    strides = np.s_[::2, ::2, ::2]
    core = ~dilate_by_one(~air[strides])
    if not core.any():
        return True
    core_hu = hu[strides][core]
    is_dark = np.mean(core_hu < thresholds.PURE_GAS_HU) > thresholds.MIN_PURE_GAS_FRACTION
    # Severe emphysema is as dark as that, but it keeps some vessels and is not quite as dark as air.
    has_vessels = np.mean(core_hu > thresholds.VESSEL_HU) > thresholds.MIN_VESSEL_FRACTION
    return bool(is_dark and not has_vessels and np.median(core_hu) < thresholds.GAS_MEDIAN_HU)


def find_attached_gas(air: np.ndarray, hu: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the part of an air space that is nearer to a core of gas than to the lung's core.

    Args:
        air: The boolean mask of one side's connected air, shape [row, depth, column].
        hu: The coarse CT, of the same shape.
        grid: Gives the voxel size.
    """
    result = np.zeros_like(air)
    lower_half = np.s_[len(air) // 2 :]
    base = air[lower_half]
    base_hu = hu[lower_half]
    open_air = base & (base_hu < thresholds.OPEN_AIR_HU)
    cores = Components(seal_thin_passages(open_air, grid))
    is_large = cores.sizes * grid.cell_size / 1000 > thresholds.MIN_GAS_CORE_ML
    if len(cores.sizes) < 2:
        return result

    # A core that continues into the upper half is lung.
    is_lung = cores.sum_values(np.arange(len(base))[:, None, None] == 0) > 0
    is_lung[cores.sizes.argmax()] |= not is_lung.any()
    mean_hu = cores.compute_means(base_hu)
    lung_hu = np.average(mean_hu[is_lung], weights=cores.sizes[is_lung])
    is_dark = mean_hu < np.clip(lung_hu - thresholds.GAS_CONTRAST_HU, *thresholds.GAS_MEAN_RANGE_HU)
    is_dark &= mean_hu < lung_hu - thresholds.MIN_GAS_CONTRAST_HU
    is_gas = is_dark & is_large & ~is_lung
    if not is_gas.any():
        return result
    lung = cores.select(is_lung)
    is_gas &= cores.compute_means(find_voxels_above(lung)) < thresholds.MAX_GAS_ABOVE_LUNG_FRACTION
    if not is_gas.any():
        return result

    gas = cores.select(is_gas)
    # Both grow through the dark voxels first, so that they meet in the diaphragm.
    for allowed, reach_mm in ((open_air, thresholds.GAS_REACH_MM), (base, thresholds.GAS_EDGE_MM)):
        for _ in range(round(reach_mm / np.mean(grid.spacing_mm))):
            lung |= dilate_by_one(lung) & allowed & ~gas
            gas |= dilate_by_one(gas) & allowed & ~lung
    result[lower_half] = gas
    return result
