"""The reference network's view of a chest: where its box lies, and what it finds there."""

from dataclasses import dataclass

import numpy as np

from ..image.grid import COLUMN, DEPTH, ROW, Grid, resample_array
from ..image.volume import Volume
from . import thresholds
from .chest import Chest

# The box around the chest is resampled to this shape, whatever the patient's size.
INPUT_SHAPE = (48, 40, 56)


@dataclass(frozen=True, eq=False)
class TissueMap:
    """The network's input and its probabilities. All arrays have the shape `INPUT_SHAPE`.

    Attributes:
        grid: The grid of the arrays.
        hu: The CT.
        lung: The probability of lung, aerated or not.
        fluid: The probability of pleural fluid.
        air: The probability of pleural air.
        left: The probability that a voxel inside the pleura is on the side of the higher column indices.
        mirror_logit: The logit that the anatomy's right and left are swapped.
    """

    grid: Grid
    hu: np.ndarray
    lung: np.ndarray
    fluid: np.ndarray
    air: np.ndarray
    left: np.ndarray
    mirror_logit: float

    @property
    def cavity(self) -> np.ndarray:
        """The probability that a voxel is inside the pleura."""
        return np.asarray(self.lung + self.fluid + self.air)


def fit_network_grid(lung_grid: Grid, chest: Chest) -> Grid:
    """Return the grid of the network's box, for lungs whose bounding box is `lung_grid`.

    The box also has room for airless lung: it is symmetric about the midline, and has a chest's proportions.
    """
    centre_mm = lung_grid.centre_mm
    extent_mm = lung_grid.extent_mm
    extent_mm[COLUMN] += 2 * abs(centre_mm[COLUMN] - chest.midline_mm)
    centre_mm[COLUMN] = chest.midline_mm
    if chest.is_field_inside_body:
        extent_mm[COLUMN] = max(extent_mm[COLUMN], thresholds.TYPICAL_LUNG_WIDTH_MM)
    extent_mm[ROW] = max(extent_mm[ROW], thresholds.MIN_HEIGHT_TO_WIDTH_RATIO * extent_mm[COLUMN])
    extent_mm[DEPTH] = max(extent_mm[DEPTH], thresholds.MIN_DEPTH_TO_WIDTH_RATIO * extent_mm[COLUMN])
    shape = np.array(INPUT_SHAPE)
    return Grid.from_centre(centre_mm, shape, extent_mm / thresholds.LUNG_SPAN_FRACTIONS / shape)


def classify_tissue(coarse_ct: Volume, grid: Grid, *, with_mirror_image: bool = False) -> TissueMap:
    """Run the reference network on `grid`. `with_mirror_image` averages it with a pass over the mirrored CT."""
    from ..inference.scheduling import map_on_cpu
    from .network import LEFT_SIDE, LUNG, predict_tissue

    box = find_enclosing_box(coarse_ct.grid, grid)
    hu = resample_array(coarse_ct.voxels[box], coarse_ct.grid.crop_to(box), grid)
    outputs = map_on_cpu(predict_tissue, [hu, hu[:, :, ::-1].copy()] if with_mirror_image else [hu])
    probabilities, mirror_logit = outputs[0]
    if with_mirror_image:
        mirrored_probabilities, mirrored_logit = outputs[1]
        mirrored_probabilities[LEFT_SIDE] = 1 - mirrored_probabilities[LEFT_SIDE]
        probabilities = (probabilities + mirrored_probabilities[..., ::-1]) / 2
        mirror_logit = (mirror_logit - mirrored_logit) / 2
    lung, fluid, air, left = probabilities[LUNG:]
    return TissueMap(grid, hu, lung, fluid, air, left, mirror_logit)


def find_enclosing_box(grid: Grid, *regions: Grid) -> tuple[slice, ...]:
    """Return the index ranges of `grid` that cover the extents of all `regions`, as far as `grid` reaches."""
    low_mm = np.min([region.centre_mm - region.extent_mm / 2 for region in regions], axis=0)
    high_mm = np.max([region.centre_mm + region.extent_mm / 2 for region in regions], axis=0)
    starts = np.ceil((low_mm - grid.origin_mm) / grid.spacing_mm).clip(0, np.subtract(grid.shape, 1))
    stops = np.ceil((high_mm - grid.origin_mm) / grid.spacing_mm).clip(starts + 1, grid.shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
