"""The label: the projection of the 3D lungs onto a radiograph's grid."""

import numpy as np

from ..image.grid import Grid, find_bounding_box, resample_array
from ..image.masks import SIDES, combine_sides
from ..image.morphology import dilate_by_one, fill_holes
from ..image.radiograph import Radiograph
from ..utils import lazy_scipy
from . import thresholds
from .lungs import Lungs

_FULL = 255


def compute_lung_fraction(lungs: Lungs, side: int) -> np.ndarray:
    """Return each voxel's partial volume of one lung as uint8, from 0 to 255. It places the edge within a voxel."""
    fraction = np.zeros(lungs.sides.shape, np.uint8)
    lung = lungs.sides == side
    if not lung.any():
        return fraction
    box = find_bounding_box(lung, margin=1)
    lung = np.ascontiguousarray(lung[box])
    # Only the surface needs the CT: the lung's outermost voxels, and their neighbours outside both lungs.
    core = ~dilate_by_one(~lung)
    surface = np.flatnonzero((lung & ~core) | (dilate_by_one(lung) & (lungs.sides[box] == 0)))
    darkness_hu = thresholds.AERATED_HU + thresholds.EDGE_RANGE_HU // 2 - lungs.hu[box].take(surface)
    air_fraction = (darkness_hu // round(thresholds.EDGE_RANGE_HU / _FULL)).clip(0, _FULL)
    box_fraction = core.view(np.uint8) * np.uint8(_FULL)
    min_fraction = lung.take(surface) * np.uint8(thresholds.MIN_LUNG_PARTIAL_VOLUME)
    box_fraction.put(surface, np.maximum(air_fraction, min_fraction).astype(np.uint8))
    fraction[box] = box_fraction
    return fraction


def project_lungs(lungs: Lungs, radiograph: Radiograph) -> np.ndarray:
    """Return the side mask on the radiograph's grid: 1 where a ray crosses the right lung, 2 the left, 3 both."""
    plane = lungs.grid.drop_axis(radiograph.ray_axis)
    peak_fractions = (compute_lung_fraction(lungs, side).max(axis=radiograph.ray_axis) for side in SIDES)
    return combine_sides(*(threshold_peak_fraction(fraction, plane, radiograph.grid) for fraction in peak_fractions))


def threshold_peak_fraction(peak_fraction: np.ndarray, plane: Grid, grid: Grid) -> np.ndarray:
    """Return one lung's boolean field on `grid`, given the maximum of its fraction along each ray on `plane`."""
    sigmas = np.divide(thresholds.OUTLINE_SMOOTHING_MM, plane.spacing_mm)
    smoothed = lazy_scipy.ndimage.gaussian_filter(peak_fraction, sigmas, output=np.float32)
    return fill_holes(resample_array(smoothed, plane, grid, outside=0) > _FULL / 2)


def assign_nearest_side(field: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Give each pixel of the boolean 2D mask `field` the side of the nearest pixel of the side mask `label`."""
    rows, columns = lazy_scipy.ndimage.distance_transform_edt(label == 0, return_distances=False, return_indices=True)
    return label[rows, columns] * field
