"""The trachea and main bronchi, which hold air and are not lung."""

import numpy as np

from ..image.components import Components
from ..image.grid import COLUMN, DEPTH, ROW, Grid
from ..image.morphology import dilate_mask, erode_mask, grow_region
from . import thresholds


def find_airway(hu: np.ndarray, air: np.ndarray, grid: Grid, midline_mm: float) -> np.ndarray:
    """Return the mask of the central airway with its wall. It is empty if no trachea is in view.

    Args:
        hu: The coarse CT around the chest, shape [row, depth, column].
        air: The boolean mask of the air inside the body, of the same shape.
        grid: The grid of both arrays.
        midline_mm: The position of the body's midline along the columns.
    """
    airway = np.zeros_like(air)
    columns = np.flatnonzero(np.abs(grid.get_positions_mm(COLUMN) - midline_mm) < thresholds.AIRWAY_HALF_WIDTH_MM)
    if columns.size == 0:
        return airway
    box = np.s_[: round(thresholds.AIRWAY_HEIGHT_FRACTION * len(hu)) + 1, :, columns[0] : columns[-1] + 1]
    lumen = seal_thin_passages(air[box] & (hu[box] < thresholds.BRONCHUS_HU), grid)
    region = _find_trachea(hu[box], lumen, grid.crop_to(box), midline_mm)
    wide_air_core = erode_mask(air[box], thresholds.MAX_BRONCHUS_RADIUS_MM, grid.spacing_mm)
    narrow_lumen = lumen & ~dilate_mask(wide_air_core, thresholds.WIDE_AIR_REACH_MM, grid.spacing_mm)
    region = grow_region(region, narrow_lumen, round(thresholds.BRONCHUS_LENGTH_MM / np.mean(grid.spacing_mm)))
    airway[box] = dilate_mask(region, thresholds.AIRWAY_WALL_MM, grid.spacing_mm)
    return airway


def seal_thin_passages(air: np.ndarray, grid: Grid) -> np.ndarray:
    """Erode a boolean mask by about one voxel, which separates air spaces that only a thin passage joins."""
    spacing_mm = np.maximum(grid.spacing_mm, thresholds.SEAL_MIN_SPACING_MM).tolist()
    return erode_mask(air, thresholds.SEAL_EROSION_MM, spacing_mm)


def _find_trachea(hu: np.ndarray, lumen: np.ndarray, grid: Grid, midline_mm: float) -> np.ndarray:
    """Return the longest dark tube of small cross-sections near the midline."""
    sections = Components(lumen, (DEPTH, COLUMN))
    is_off_midline = np.abs(grid.get_positions_mm(COLUMN) - midline_mm) > thresholds.MAX_TRACHEA_OFFSET_MM
    is_tubular = sections.sizes * grid.drop_axis(ROW).cell_size < thresholds.MAX_LUMEN_MM2
    is_tubular &= sections.compute_means(is_off_midline) < thresholds.MAX_OFFSET_FRACTION
    is_tubular &= ~sections.find_on_border([COLUMN])
    tubes = Components(sections.select(is_tubular))

    # The following arrays have one value for each voxel of the tubes.
    section_sizes = sections.expand_values(sections.sizes)[sections.expand_values(is_tubular)]
    tube_indices = tubes.expand_values(np.arange(len(tubes.sizes)))
    rows = np.flatnonzero(tubes.mask) // lumen[0].size
    darkness = np.square(thresholds.BRONCHUS_HU - hu[tubes.mask], dtype=float)
    # Noise breaks a lung into many small sections in each slice, where the trachea has one.
    tube_slice_indices = tube_indices * len(lumen) + rows
    section_counts = np.bincount(tube_slice_indices, 1 / section_sizes)[tube_slice_indices]
    voxel_scores = darkness * (1 - rows / len(lumen)) / section_counts

    trachea = tubes.select_largest(np.bincount(tube_indices, voxel_scores))
    if trachea.any() and np.median(hu[trachea]) < thresholds.TRACHEA_HU:
        return trachea
    return np.zeros_like(trachea)
