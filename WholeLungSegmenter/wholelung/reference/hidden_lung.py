"""Hidden lung: the part of the frontal field that lies behind the heart, the mediastinum or the diaphragm."""

import numpy as np

from ..image.grid import DEPTH, ROW, Grid, resample_array
from ..image.masks import HiddenLung
from .lungs import Lungs
from .thresholds import MIN_OCCLUDING_THICKNESS_MM


def find_hidden_lung(lungs: Lungs, label: np.ndarray, grid: Grid) -> HiddenLung:
    """Return the part of the frontal `label`, shape [row, column] on `grid`, whose rays also cross organs."""
    lung = lungs.sides > 0
    front_depths, back_depths = find_chest_wall_depths(lung)
    lung_counts = lung.sum(axis=DEPTH, dtype=np.int16)
    organ_counts = (back_depths - front_depths).clip(min=0) - lung_counts
    organs_mm = organ_counts * lungs.grid.spacing_mm[DEPTH]
    volume_fraction = float(lung_counts[organs_mm >= MIN_OCCLUDING_THICKNESS_MM].sum() / lung_counts.sum())
    is_occluded = resample_array(organs_mm, lungs.grid.frontal, grid) >= MIN_OCCLUDING_THICKNESS_MM
    return HiddenLung.from_occlusion(label, is_occluded, volume_fraction)


def find_chest_wall_depths(lung: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Locate the chest wall, which lines the lungs and continues straight down from them and across between them.

    Args:
        lung: The boolean mask of both lungs, shape [row, depth, column].

    Returns:
        The first depth index inside the wall and the first one beyond it, each of shape [row, column].
    """
    has_lung = lung.any(axis=DEPTH)
    depth_count = lung.shape[DEPTH]
    wall_offsets = []
    for oriented_lung in (lung, lung[:, ::-1]):
        lung_offsets = np.where(has_lung, oriented_lung.argmax(axis=DEPTH), depth_count)
        offsets = np.minimum.accumulate(lung_offsets, axis=ROW)
        from_right = np.minimum.accumulate(offsets, axis=1)
        from_left = np.minimum.accumulate(offsets[:, ::-1], axis=1)[:, ::-1]
        wall_offsets.append(np.maximum(from_right, from_left))
    return wall_offsets[0], depth_count - wall_offsets[1]
