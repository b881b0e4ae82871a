"""A real CT with one property changed that leaves its label unchanged, to measure what that change costs."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wholelung.image.masks import LEFT, RIGHT
from wholelung.image.volume import AIR_HU, Volume


class GasPocket(NamedTuple):
    """A sphere under the dome of one side's diaphragm."""

    side: int
    caudal_offset_mm: float
    leftward_offset_mm: float
    radius_mm: float


GAS_POCKETS = (GasPocket(LEFT, 35, 0, 35), GasPocket(LEFT, 60, 35, 20), GasPocket(RIGHT, 75, -10, 20))
DIAPHRAGM_THICKNESS_MM = 5
SHARPENING_SIGMA_MM = 2
NOISE_STD_HU = 40


def add_bowel_gas(ct, lungs):
    """Add a stomach bubble and loops of bowel gas, which the paper's model takes for lung."""
    sides = lungs.to_volume().resample_nearest(ct.grid)
    voxels = ct.voxels.copy()
    is_beyond_diaphragm = ndimage.distance_transform_edt(sides == 0, ct.grid.spacing_mm) > DIAPHRAGM_THICKNESS_MM
    positions_mm = np.meshgrid(*map(ct.grid.get_positions_mm, range(3)), indexing="ij", sparse=True)
    for pocket in GAS_POCKETS:
        lung_mask = sides == pocket.side
        depth, column = np.argwhere(lung_mask).mean(axis=0)[1:].astype(int)
        dome_row = np.flatnonzero(lung_mask[:, depth - 5 : depth + 5, column - 5 : column + 5].any(axis=(1, 2)))[-1]
        centre_mm = ct.grid.origin_mm + np.multiply((dome_row, depth, column), ct.grid.spacing_mm)
        centre_mm += (pocket.caudal_offset_mm, 0, pocket.leftward_offset_mm)
        squared_distances_mm2 = sum((positions_mm[axis] - centre_mm[axis]) ** 2 for axis in range(3))
        voxels[(squared_distances_mm2 < pocket.radius_mm**2) & is_beyond_diaphragm] = AIR_HU
    return Volume(voxels, ct.grid)


def sharpen_ct(ct):
    """Double the fine detail and add noise, as thin slices and a lung kernel do."""
    voxels = ct.voxels.clip(min=AIR_HU).astype(np.float32)
    detail = voxels - ndimage.gaussian_filter(voxels, np.divide(SHARPENING_SIGMA_MM, ct.grid.spacing_mm))
    noise = np.random.default_rng(0).normal(0, NOISE_STD_HU, voxels.shape)
    return Volume((voxels + detail + noise).astype(np.int16), ct.grid)
