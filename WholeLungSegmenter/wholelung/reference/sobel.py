"""The paper's label: a ray sum of Sobel edges, with its manual steps made automatic."""

import numpy as np

from ..image.grid import DEPTH, Grid, resample_array
from ..image.masks import SIDES
from ..image.morphology import dilate_mask, fill_holes, keep_largest_component
from ..image.radiograph import WHITE, convert_hu_to_grey
from ..image.volume import Volume
from ..utils import lazy_scipy
from . import thresholds
from .chest import find_enclosed_voxels
from .lung_field import assign_nearest_side


def compute_sobel_label(slabs: Volume, lung_field: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the paper's label as a side mask.

    Args:
        slabs: The result of `compute_coronal_slabs`.
        lung_field: The projected 3D lungs. They decide only which areas are deleted, and which lung is which.
        grid: The grid of `lung_field` and of the result.
    """
    lung_distance_mm = lazy_scipy.ndimage.distance_transform_edt(lung_field == 0, grid.spacing_mm)
    # A ray crosses lung if its sum exceeds one edge of full strength.
    has_edges = (_sum_edges(slabs, grid) > WHITE) & (lung_distance_mm <= thresholds.SOBEL_MAX_DISTANCE_MM)
    sigmas = np.divide(thresholds.SOBEL_SMOOTHING_MM, grid.spacing_mm)
    sides = assign_nearest_side(
        lazy_scipy.ndimage.gaussian_filter(has_edges.astype(np.float32), sigmas) > 0.5, lung_field
    )
    field = np.zeros(grid.shape, bool)
    for side in SIDES:
        field |= fill_holes(keep_largest_component(sides & side > 0))
    return assign_nearest_side(field, lung_field)


def _sum_edges(slabs: Volume, grid: Grid) -> np.ndarray:
    """Return the 8-bit Sobel edges of the air inside the body, summed over the slabs."""
    air = slabs.voxels < convert_hu_to_grey(np.array(thresholds.SOBEL_AIR_HU))
    outside = air & ~find_enclosed_voxels(~air, slabs.grid.spacing_mm[DEPTH])
    inside_air = air & ~dilate_mask(outside, thresholds.SOBEL_SKIN_MM, slabs.grid.spacing_mm)
    plane = slabs.grid.frontal.with_spacing(thresholds.SOBEL_PIXEL_MM)
    edge_sum = np.zeros(plane.shape, np.float32)
    for depth in range(slabs.grid.shape[DEPTH]):
        grey = resample_array(slabs.voxels[:, depth], slabs.grid.frontal, plane)
        air_fraction = resample_array(inside_air[:, depth], slabs.grid.frontal, plane)
        edges = np.hypot(lazy_scipy.ndimage.sobel(grey, 0), lazy_scipy.ndimage.sobel(grey, 1)).clip(max=WHITE)
        edge_sum += edges * air_fraction
    return resample_array(edge_sum, plane, grid)
