"""A patient as a stack of slabs across the rays, from which radiographs of other poses and shapes are summed."""

from collections.abc import Iterable

import numpy as np

from ...image.grid import COLUMN, DEPTH, ROW, Grid, resample_array
from ...image.masks import SIDES
from ...image.morphology import dilate_by_one
from ...image.radiograph import WINDOW_HIGH_HU, Radiograph
from ...image.volume import AIR_HU, Volume
from ...reference.examination import Anatomy, Examination
from ...reference.hidden_lung import find_chest_wall_depths
from ...reference.lung_field import compute_lung_fraction
from .case_file import SLAB_PIXEL_MM
from .real_images import SOURCE_IMAGE_SIZE_PX, resize_to_square

SLAB_COUNT = 12
# Case files store the channels in this order. Thicknesses are in mm and add up along a ray; of a coverage, which is
# in [0, 1], the maximum counts.
CHANNELS = (
    "filled_body",  # The body as a thickness of water, with the lungs' air replaced by water.
    "air",  # The air in the lungs.
    "lung",  # The lungs.
    "right",  # The right lung's coverage.
    "left",  # The left lung's coverage.
    "bone",  # For DRRs: what bone adds above the ray sum's window.
    "organs",  # For DRRs: all that lies inside the chest wall and is not lung.
)
_MAX_BONE_HU = 2000


class _SlabSampler:
    """Reduces volumes to slabs that divide the lungs' depth evenly. The outer two slabs hold all that lies beyond."""

    def __init__(self, lung_mask: np.ndarray, lung_grid: Grid, radiograph: Radiograph) -> None:
        self.ray_axis = radiograph.ray_axis
        self.grid = radiograph.grid.with_spacing(SLAB_PIXEL_MM)
        has_lung = lung_mask.any(axis=(ROW, DEPTH + COLUMN - self.ray_axis))
        lung_depths_mm = lung_grid.get_positions_mm(self.ray_axis)[has_lung]
        self.borders_mm = np.linspace(lung_depths_mm[0], lung_depths_mm[-1] + 0.01, SLAB_COUNT - 1)

    def split_volume(self, values: np.ndarray, grid: Grid) -> list[np.ndarray]:
        border_indices = np.searchsorted(grid.get_positions_mm(self.ray_axis), self.borders_mm)
        return np.split(values, border_indices, self.ray_axis)

    def resample_planes(self, planes: Iterable[np.ndarray], grid: Grid, outside: float | None = 0) -> np.ndarray:
        return np.stack([resample_array(plane, grid.drop_axis(self.ray_axis), self.grid, outside) for plane in planes])

    def integrate_volume(self, values: np.ndarray, grid: Grid, outside: float | None = 0) -> np.ndarray:
        step_mm = grid.spacing_mm[self.ray_axis]
        integrals = (slab.sum(self.ray_axis, np.float32) * step_mm for slab in self.split_volume(values, grid))
        return self.resample_planes(integrals, grid, outside)


def build_slabs(examination: Examination, anatomy: Anatomy, full_ct: Volume | None = None) -> tuple[np.ndarray, float]:
    """Return float16 slabs of shape [slab, channel, row, column], and the depth of an inner slab in mm.

    Unwarped, the slabs reproduce the examination's radiograph and label, even a label that the user has corrected.

    Args:
        full_ct: The unwindowed CT. If given, the channels for DRRs are added.
    """
    lungs = anatomy.lungs
    radiograph = examination.radiograph
    lung_mask = lungs.sides > 0
    sampler = _SlabSampler(lung_mask, lungs.grid, radiograph)

    air_fraction = (lungs.hu / np.float32(AIR_HU)).clip(min=0) * dilate_by_one(lung_mask)
    air_mm = sampler.integrate_volume(air_fraction, lungs.grid)
    water_mm = sampler.integrate_volume(anatomy.ct.voxels - AIR_HU, anatomy.ct.grid, outside=None) / -AIR_HU
    water_mm += (resample_array(radiograph.water_mm, radiograph.grid, sampler.grid) - water_mm.sum(axis=0)) / SLAB_COUNT
    channels = [water_mm + air_mm, air_mm, sampler.integrate_volume(lung_mask, lungs.grid)]

    for side in SIDES:
        fractions = sampler.split_volume(compute_lung_fraction(lungs, side), lungs.grid)
        maxima = (fraction.max(sampler.ray_axis, initial=0) for fraction in fractions)
        coverage = sampler.resample_planes(maxima, lungs.grid) / 255
        coverage[SLAB_COUNT // 2] += 1e-3  # Takes the pixels where the label has lung and the volume has none.
        label_coverage = resample_array(examination.label & side > 0, radiograph.grid, sampler.grid)
        channels.append(coverage * label_coverage / coverage.max(axis=0))

    if full_ct:
        channels.append(_integrate_bone(full_ct, sampler))
        channels.append(sampler.integrate_volume(_find_organs(lung_mask), lungs.grid, outside=None))
    return np.stack(channels, axis=1).astype(np.float16), float(sampler.borders_mm[1] - sampler.borders_mm[0])


def build_negative_views(anatomy: Anatomy, view: str) -> np.ndarray:
    """Return float16 squares that show no chest in `view`, shape [view, row, column].

    They are two axial slices and the ray sum of the other view, which appears twice as the likeliest wrong input.
    """
    ct = anatomy.ct
    middle_row = int(np.abs(ct.grid.get_positions_mm(ROW) - anatomy.lungs.grid.centre_mm[ROW]).argmin())
    other_view = ct.voxels.mean(axis=COLUMN if view == "frontal" else DEPTH)
    images = (other_view, other_view, ct.voxels[middle_row], ct.voxels[-1])
    return np.array([resize_to_square(image / -AIR_HU, SOURCE_IMAGE_SIZE_PX) for image in images], np.float16)


def _integrate_bone(ct: Volume, sampler: _SlabSampler) -> np.ndarray:
    planes = []
    for slab in sampler.split_volume(ct.voxels, ct.grid):
        # Row by row, because a full-resolution copy can take gigabytes.
        excess_rows_hu = (np.fmax(row, WINDOW_HIGH_HU).clip(max=_MAX_BONE_HU) - WINDOW_HIGH_HU for row in slab)
        sums_hu = np.stack([row.sum(sampler.ray_axis - 1, np.float32) for row in excess_rows_hu])
        planes.append(sums_hu * ct.grid.spacing_mm[sampler.ray_axis])
    return sampler.resample_planes(planes, ct.grid, outside=None) / -AIR_HU


def _find_organs(lung_mask: np.ndarray) -> np.ndarray:
    front_indices, back_indices = find_chest_wall_depths(lung_mask)
    depth_indices = np.arange(lung_mask.shape[DEPTH])[:, None]
    return (depth_indices >= front_indices[:, None]) & (depth_indices < back_indices[:, None]) & ~lung_mask
