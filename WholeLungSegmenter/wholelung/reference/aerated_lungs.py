"""The aerated lungs with their vessels, found by thresholds. Without torch, they are the label."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..errors import NoLungsError
from ..evaluation.plausibility import ADULT_VOLUME_ML
from ..image.components import Components
from ..image.grid import COLUMN, Grid, find_bounding_box
from ..image.masks import combine_sides
from ..image.morphology import close_mask, fill_holes, keep_largest_component
from ..image.volume import Volume
from . import thresholds
from .airway import find_airway
from .bowel_gas import find_attached_gas, is_pure_gas
from .chest import Chest, find_voxels_above
from .lungs import Lungs
from .sides import find_left_side


def find_aerated_lungs(coarse_ct: Volume, chest: Chest) -> Lungs:
    """Segment the aerated lungs in the box of `chest`.

    Raises:
        NoLungsError: If the body holds no air other than the airway and bowel gas.
    """
    hu = np.ascontiguousarray(coarse_ct.voxels[chest.box])
    grid = coarse_ct.grid.crop_to(chest.box)
    air = (hu < thresholds.AERATED_HU) & chest.near_lungs
    airway = find_airway(hu, air, grid, chest.midline_mm)
    air &= ~airway
    is_left = find_left_side(hu, air, grid, chest.midline_mm)
    with ThreadPoolExecutor(2) as pool:
        right_lung, left_lung = pool.map(
            lambda is_on_side: _segment_side(air & is_on_side, hu, grid, chest.midline_mm) & ~airway,
            (~is_left, is_left),
        )
    lung = right_lung | left_lung
    if not lung.any():
        raise NoLungsError("No lungs were found: the air inside the body lies only in the airway.")
    volume_ml = np.count_nonzero(lung) * grid.cell_size / 1000
    if volume_ml < ADULT_VOLUME_ML[0] and is_pure_gas(air & lung, hu):
        raise NoLungsError(f"No lungs were found: the body's {volume_ml:.0f} ml of air hold no tissue, like bowel gas.")
    return Lungs(combine_sides(right_lung, left_lung & ~right_lung), hu, grid)


def fill_vessels(lung: np.ndarray, grid: Grid) -> np.ndarray:
    """Add to the boolean mask of one lung its vessels, small lesions at the pleura, and all that it surrounds."""
    box = find_bounding_box(lung)
    filled = np.zeros_like(lung)
    filled[box] = fill_holes(close_mask(lung[box], thresholds.CLOSING_MM, grid.spacing_mm))
    return filled


def _segment_side(air: np.ndarray, hu: np.ndarray, grid: Grid, midline_mm: float) -> np.ndarray:
    """Return one lung with its vessels, from the air of its side."""
    lung = np.zeros_like(air)
    if not air.any():
        return lung
    box = find_bounding_box(air)
    spaces = Components(np.ascontiguousarray(air[box]))
    aerated = spaces.select_largest()
    gas = find_attached_gas(aerated, hu[box], grid)
    if gas.any():
        aerated = keep_largest_component(aerated & ~gas)
    lung[box] = aerated | _find_detached_lung(spaces, aerated, hu[box], grid.crop_to(box), midline_mm)
    return fill_vessels(lung, grid)


def _find_detached_lung(
    spaces: Components, main_space: np.ndarray, hu: np.ndarray, grid: Grid, midline_mm: float
) -> np.ndarray:
    """Return the smaller air spaces that are lung, which fluid or airless lung separates from `main_space`."""
    volumes_ml = spaces.sizes * grid.cell_size / 1000
    is_candidate = volumes_ml >= thresholds.MIN_DETACHED_ML
    is_candidate[volumes_ml.argmax()] = False
    if not is_candidate.any():
        return np.zeros_like(main_space)
    offsets_mm = np.abs(grid.get_positions_mm(COLUMN) - midline_mm)
    is_candidate &= spaces.compute_means(offsets_mm) > thresholds.MAX_TRACHEA_OFFSET_MM
    is_above_lung = spaces.compute_means(find_voxels_above(main_space)) > thresholds.MIN_ABOVE_LUNG_FRACTION
    # Lower down, only its size and its parenchyma distinguish lung from bowel gas.
    has_parenchyma = spaces.compute_means(hu > thresholds.PURE_GAS_HU) > thresholds.MIN_DETACHED_PARENCHYMA_FRACTION
    return spaces.select(is_candidate & (is_above_lung | (has_parenchyma & (volumes_ml > thresholds.MIN_LUNG_ML))))
