"""The seam: the surface between the right and left lungs."""

import numpy as np

from ..image.grid import COLUMN, Grid
from . import thresholds

# The column offsets by which a path can move between two depths. Ties go to the earlier one.
_PATH_STEPS = np.array([0, -1, 1, -2, 2])


def find_left_side(hu: np.ndarray, lung: np.ndarray, grid: Grid, midline_mm: float) -> np.ndarray:
    """Return the voxels on the patient's left of the front-to-back path that crosses the least lung in each slice.

    Where the lungs touch, that path follows the junction line, which is too thin to threshold.

    Args:
        hu: The coarse CT, shape [row, depth, column].
        lung: The boolean mask of both lungs, of the same shape.
        grid: The grid of both arrays.
        midline_mm: The position of the body's midline along the columns.
    """
    offsets_mm = grid.get_positions_mm(COLUMN) - midline_mm
    columns = np.flatnonzero(np.abs(offsets_mm) < thresholds.SEAM_HALF_WIDTH_MM)
    if columns.size == 0:
        return np.broadcast_to(offsets_mm > 0, lung.shape)
    band = np.s_[:, :, columns[0] : columns[-1] + 1]
    darkness = (thresholds.SEAM_ZERO_COST_HU - hu[band]) * lung[band]
    # Adjacent slices share one path, which keeps the seam continuous and halves the work.
    pair_darkness = darkness[::2].copy()
    pair_darkness[: len(darkness) // 2] += darkness[1::2]
    # [depth, column, row], so that each step of the search works on contiguous memory.
    cost = np.ascontiguousarray(pair_darkness.transpose(1, 2, 0), np.float32)
    cost += (thresholds.SEAM_OFFSET_COST_HU_PER_MM * np.abs(offsets_mm[columns, None])).astype(np.float32)
    seam_columns = columns[0] + _find_cheapest_paths(cost).T.repeat(2, axis=0)[: len(hu)]
    return np.arange(len(offsets_mm), dtype=np.int16) > seam_columns[:, :, None].astype(np.int16)


def _find_cheapest_paths(cost: np.ndarray) -> np.ndarray:
    """Return the column of each row's path, shape [depth, row], from a cost of shape [depth, column, row].

    A path that moves two columns in one step also pays for the column that it skips.
    """
    margin = _PATH_STEPS.max()
    padded_cost = np.pad(cost, ((0, 0), (margin, margin), (0, 0)), constant_values=np.inf)
    path_cost = padded_cost.copy()
    for depth in range(1, len(cost)):
        previous = path_cost[depth - 1]
        skipped = padded_cost[depth - 1]
        short_step = np.minimum(np.minimum(previous[1:-3], previous[3:-1]), previous[2:-2])
        long_step = np.minimum(previous[:-4] + skipped[1:-3], previous[4:] + skipped[3:-1])
        path_cost[depth, margin:-margin] += np.minimum(short_step, long_step)
    rows = np.arange(cost.shape[2])
    path = np.empty((len(cost), len(rows)), int)
    path[-1] = path_cost[-1].argmin(axis=0)
    for depth in range(len(cost) - 2, -1, -1):
        step_costs = path_cost[depth][path[depth + 1] + _PATH_STEPS[:, None], rows]
        step_costs[3:] += padded_cost[depth][path[depth + 1] + _PATH_STEPS[1:3, None], rows]
        path[depth] = path[depth + 1] + _PATH_STEPS[step_costs.argmin(axis=0)]
    return path - margin
