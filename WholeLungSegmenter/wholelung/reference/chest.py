"""The first search, on a subsampled CT: which air is in the chest, and where the body's midline is."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import NoLungsError
from ..image.components import Components
from ..image.grid import COLUMN, DEPTH, ROW, Box, find_bounding_box
from ..image.morphology import close_mask, dilate_by_one, dilate_mask
from ..image.volume import Volume
from . import thresholds
from .field_of_view import find_padding, is_field_inside_body

_IN_SLICE_AXES = (DEPTH, COLUMN)


@dataclass(frozen=True, eq=False)
class Chest:
    """The part of a coarse CT that holds the aerated lungs.

    Attributes:
        box: The index ranges in the coarse CT.
        near_lungs: The boolean mask of the voxels in `box` that are close to the lungs and inside the body.
        midline_mm: The position of the body's midline along the columns.
        is_field_inside_body: Whether the field of view is smaller than the chest, as in a cardiac CT.
    """

    box: Box
    near_lungs: np.ndarray
    midline_mm: float
    is_field_inside_body: bool


def find_chest(coarse_ct: Volume) -> Chest:
    """Locate the aerated lungs.

    Raises:
        NoLungsError: If no air space inside the body is as large as a lung.
    """
    strides = [max(1, round(thresholds.SEARCH_SPACING_MM / spacing)) for spacing in coarse_ct.grid.spacing_mm]
    subsampling = tuple(slice(None, None, stride) for stride in strides)
    grid = coarse_ct.grid.crop_to(subsampling)
    hu = np.ascontiguousarray(coarse_ct.voxels[subsampling])
    air = hu < thresholds.AERATED_HU
    enclosed = find_enclosed_voxels(~air, grid.spacing_mm[DEPTH])
    outside = _find_outside_air(air, enclosed, grid.spacing_mm[ROW])
    padding = find_padding(coarse_ct.voxels)
    search_padding = padding[subsampling[DEPTH:]]
    is_small_field = is_field_inside_body(hu, search_padding, grid.spacing_mm[COLUMN])
    if is_small_field:
        # No wall encloses a lung that such a field cuts, so only its parenchyma distinguishes it from outside air.
        sections = Components(air & ~search_padding, _IN_SLICE_AXES)
        parenchyma_fractions = sections.compute_means(hu > thresholds.FOAM_HU)
        outside &= ~sections.select(parenchyma_fractions >= thresholds.MIN_PARENCHYMA_FRACTION)
    lungs = _select_lung_air(air & ~outside, hu, grid.cell_size)
    if (dilate_by_one(lungs) & outside).any():
        lungs = _add_cut_lung(lungs, outside, enclosed, hu)
        outside &= ~lungs
    # The trachea continues into the neck and head, which would stretch the box.
    areas = np.count_nonzero(lungs, axis=_IN_SLICE_AXES)
    first_wide_row = int(np.argmax(areas > thresholds.APEX_AREA_FRACTION * areas.max()))
    lungs[: max(0, first_wide_row - round(thresholds.MAX_APEX_MM / grid.spacing_mm[ROW]))] = False

    search_box = find_bounding_box(lungs, margin=round(thresholds.RECESS_REACH_MM / thresholds.SEARCH_SPACING_MM))
    near_lungs = dilate_mask(lungs[search_box], thresholds.RECESS_REACH_MM, grid.spacing_mm)
    near_lungs &= ~dilate_by_one(outside[search_box], _IN_SLICE_AXES)
    near_lungs |= dilate_by_one(lungs[search_box]) & ~outside[search_box]
    for axis, stride in reversed(list(enumerate(strides))):
        near_lungs = near_lungs.repeat(stride, axis)
    box = tuple(
        slice(indices.start * stride, min(indices.stop * stride, size))
        for indices, stride, size in zip(search_box, strides, coarse_ct.grid.shape, strict=True)
    )
    near_lungs = near_lungs[tuple(slice(indices.stop - indices.start) for indices in box)]
    near_lungs &= ~padding[box[DEPTH:]]

    # Squaring the thickness lets the trunk outweigh an arm.
    thickness = np.count_nonzero(~outside[search_box[ROW]], axis=DEPTH).mean(axis=ROW)
    midline_mm = float(np.average(grid.get_positions_mm(COLUMN), weights=thickness**2))
    return Chest(box, near_lungs, midline_mm, is_small_field)


def find_enclosed_voxels(tissue: np.ndarray, depth_spacing_mm: float) -> np.ndarray:
    """Return the voxels with at least MIN_WALL_MM of the boolean mask `tissue` both in front of and behind them."""
    count_in_front = np.cumsum(tissue, axis=DEPTH, dtype=np.int16)
    count_behind = count_in_front[:, -1:] - count_in_front
    wall_count = math.ceil(thresholds.MIN_WALL_MM / depth_spacing_mm)
    return (count_in_front >= wall_count) & (count_behind >= wall_count)


def find_voxels_above(mask: np.ndarray) -> np.ndarray:
    """Return a boolean 3D mask with all voxels that lie between it and the first row."""
    above = mask.copy()
    # A loop over slices is many times as fast as `logical_or.accumulate`.
    for row in range(len(mask) - 2, -1, -1):
        above[row] |= above[row + 1]
    return above


def _find_outside_air(air: np.ndarray, enclosed: np.ndarray, row_spacing_mm: float) -> np.ndarray:
    """Return the air around the body, and in or above the couch.

    Each slice is classified alone, because in 3D the lungs reach the outside through the mouth. Contact with the
    border is no criterion: a tight field of view cuts the lungs and seals off the air behind the back.
    """
    sections = Components(air, _IN_SLICE_AXES)
    outside = sections.select(sections.compute_means(enclosed) < thresholds.MIN_ENCLOSED_FRACTION)
    # Where a thin wall joins a lung to the outside in some slices, the slices above and below classify it.
    inside = air & ~outside
    between_inside = close_mask(inside, thresholds.MAX_LEAK_MM / 2, (row_spacing_mm, math.inf, math.inf))
    next_to_inside = dilate_by_one(dilate_by_one(inside, [ROW]), [ROW])
    return outside & ~between_inside & ~(enclosed & next_to_inside)


def _add_cut_lung(lungs: np.ndarray, outside: np.ndarray, enclosed: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """Add the sections of lung that a round field of view joins to the padding.

    Without the empty air, such a section is a separate component again. So is a foam cushion, but it touches no lung.
    """
    parenchyma = hu > thresholds.FOAM_HU
    sections = Components(outside & (enclosed | parenchyma), _IN_SLICE_AXES)
    is_lung = sections.compute_means(enclosed) >= thresholds.MIN_CUT_ENCLOSED_FRACTION
    is_lung &= sections.compute_means(parenchyma) >= thresholds.MIN_PARENCHYMA_FRACTION
    spaces = Components(lungs | sections.select(is_lung))
    return spaces.select(spaces.sum_values(lungs) > 0)


def _select_lung_air(inside_air: np.ndarray, hu: np.ndarray, voxel_mm3: float) -> np.ndarray:
    """Return the air space that is most like a lung, and those that are level with it."""
    spaces = Components(inside_air)
    largest_ml = spaces.sizes.max(initial=0) * voxel_mm3 / 1000
    if largest_ml < thresholds.MIN_LUNG_ML:
        raise NoLungsError(
            f"No lungs were found: the largest air space inside the body holds {largest_ml:.0f} ml, "
            f"and a lung holds at least {thresholds.MIN_LUNG_ML} ml."
        )
    parenchyma_counts = spaces.sum_values(hu > thresholds.FOAM_HU)
    scores = spaces.sizes + thresholds.PARENCHYMA_WEIGHT * parenchyma_counts
    first_lung = spaces.select_largest(scores)
    areas = np.count_nonzero(first_lung, axis=_IN_SLICE_AXES)
    rows = np.flatnonzero(areas)
    # In a scan of the neck the lungs are widest in their last slice.
    stop_row = max(rows[0] + round(thresholds.UPPER_LUNG_FRACTION * len(rows)), areas.argmax() + 1)
    is_upper_row = np.zeros((len(areas), 1, 1), bool)
    is_upper_row[rows[0] : stop_row] = True
    is_level = spaces.compute_means(is_upper_row) > thresholds.MIN_LEVEL_FRACTION
    is_second_lung = is_level & (scores > thresholds.MIN_SECOND_LUNG_FRACTION * scores.max())

    # Fluid or airless lung can detach a base or an apex. Unlike gas, either consists of parenchyma.
    parenchyma_ml = parenchyma_counts * voxel_mm3 / 1000
    is_parenchyma = parenchyma_counts > thresholds.MIN_DETACHED_PARENCHYMA_FRACTION * spaces.sizes
    is_base = (parenchyma_ml > thresholds.MIN_LUNG_ML) & (spaces.sum_values(areas[:, None, None] > 0) > 0)
    above_lung = find_voxels_above(first_lung)
    is_apex = parenchyma_ml > thresholds.MIN_DETACHED_ML
    is_apex &= spaces.compute_means(above_lung) > thresholds.MIN_ABOVE_LUNG_FRACTION
    return first_lung | spaces.select(is_second_lung | (is_parenchyma & (is_base | is_apex)))
