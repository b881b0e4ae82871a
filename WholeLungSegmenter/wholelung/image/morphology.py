"""Binary morphology with radii in millimetres.

Shifted-array operations are some thirty times as fast as scipy.ndimage's dilation on these grids.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from .components import Components


def dilate_by_one(mask: np.ndarray, axes: Iterable[int] = (0, 1, 2)) -> np.ndarray:
    """Return a boolean mask with its face neighbours along `axes`."""
    mask = np.ascontiguousarray(mask)
    result = mask.copy()
    source = mask.reshape(-1)
    target = result.reshape(-1)
    for axis in axes:
        stride = math.prod(mask.shape[axis + 1 :])
        planes = result.swapaxes(0, axis)
        # Shifting the flat array is several times as fast. It wraps around into the far border, which is restored.
        first_plane = planes[0].copy()
        target[stride:] |= source[:-stride]
        planes[0] = first_plane
        last_plane = planes[-1].copy()
        target[:-stride] |= source[stride:]
        planes[-1] = last_plane
    return result


def dilate_mask(mask: np.ndarray, radius_mm: float, spacing_mm: Sequence[float]) -> np.ndarray:
    """Dilate a boolean mask by a polyhedron close to a ball.

    Args:
        mask: Any number of dimensions.
        radius_mm: The ball's radius, which is rounded to whole voxels along each axis.
        spacing_mm: The voxel size along each axis. An infinite one leaves that axis out.
    """
    radii = [round(radius_mm / spacing) for spacing in spacing_mm]
    step_count = max(radii)
    for step in range(step_count):
        # An axis with a smaller radius takes part in fewer steps, which are spread evenly.
        axes = [
            axis for axis, radius in enumerate(radii) if (step + 1) * radius // step_count > step * radius // step_count
        ]
        # Crosses alone would give a diamond, and boxes alone a cube, so every third step is a box.
        axis_groups = [[axis] for axis in axes] if step % 3 == 1 else [axes]
        for axis_group in axis_groups:
            mask = dilate_by_one(mask, axis_group)
    return mask


def grow_region(seeds: np.ndarray, is_allowed: np.ndarray, step_count: int) -> np.ndarray:
    """Return the boolean mask `seeds` with all that `step_count` steps between face neighbours in `is_allowed` reach.

    Only the frontier is visited, so a small region takes far less time than repeated dilation would.
    """
    # An empty border keeps a step in the flat array from wrapping around.
    region = np.pad(seeds, 1)
    is_free = np.pad(is_allowed & ~seeds, 1).reshape(-1)
    strides = [math.prod(region.shape[axis + 1 :]) for axis in range(region.ndim)]
    frontier = np.flatnonzero(region)
    for _ in range(step_count):
        reached = []
        for offset in (*strides, *(-stride for stride in strides)):
            neighbours = frontier + offset
            reached.append(neighbours[is_free[neighbours]])
            is_free[reached[-1]] = False
        frontier = np.concatenate(reached)
        region.put(frontier, True)
    return region[(slice(1, -1),) * region.ndim]


def erode_mask(mask: np.ndarray, radius_mm: float, spacing_mm: Sequence[float]) -> np.ndarray:
    """Erode a boolean mask, taking all beyond the array's border as set. The arguments are those of `dilate_mask`."""
    return ~dilate_mask(~mask, radius_mm, spacing_mm)


def open_mask(mask: np.ndarray, radius_mm: float, spacing_mm: Sequence[float]) -> np.ndarray:
    """Remove the parts of a boolean mask that are thinner than the ball. The arguments are those of `dilate_mask`."""
    return dilate_mask(erode_mask(mask, radius_mm, spacing_mm), radius_mm, spacing_mm)


def close_mask(mask: np.ndarray, radius_mm: float, spacing_mm: Sequence[float]) -> np.ndarray:
    """Close a boolean mask, taking all beyond the array's border as unset. The arguments are those of `dilate_mask`."""
    margins = [round(radius_mm / spacing) + 1 for spacing in spacing_mm]
    padded = np.pad(mask, [(margin, margin) for margin in margins])
    closed = erode_mask(dilate_mask(padded, radius_mm, spacing_mm), radius_mm, spacing_mm)
    return closed[tuple(slice(margin, -margin) for margin in margins)]


def keep_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest face-connected component of a boolean mask. An empty mask stays empty."""
    return Components(mask).select_largest()


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Return a boolean mask with every background region that does not reach the array's border."""
    background = Components(~mask)
    return ~background.select(background.find_on_border(range(mask.ndim)))


def extract_boundary(mask: np.ndarray) -> np.ndarray:
    """Return the pixels of a boolean 2D mask that have a face on the background or on the array's border."""
    background = np.pad(~mask, 1, constant_values=True)
    return mask & dilate_by_one(background, (0, 1))[1:-1, 1:-1]
