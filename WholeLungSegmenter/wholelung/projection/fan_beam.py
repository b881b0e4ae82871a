"""Projection along the rays of a CT scout: an equiangular fan within each row, and parallel along the table."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..image.grid import COLUMN, DEPTH, ROW, Grid, resample_array
from ..image.volume import AIR_HU, Volume
from ..image.xray import TUBE_SIDES
from ..options import check_choice

# Diagnostic scanners have 500 to 650 mm. An error of 10% moves the lungs' outline by about 1 mm.
DEFAULT_SOURCE_DISTANCE_MM = 570.0
# No scanner's fan is wider than this on either side. Columns beyond it are padding.
_MAX_FAN_ANGLE_RAD = 1.0


@dataclass(frozen=True)
class FanBeam:
    """The geometry of a scout. The isocentre lies in the scout's plane, at its middle column.

    Attributes:
        slab: The scout's 3D grid, which has one sample along the central ray.
        tube_side: The side of the patient on which the source is: one of the view's TUBE_SIDES.
        source_distance_mm: The distance from the source to the isocentre.
    """

    slab: Grid
    tube_side: str
    source_distance_mm: float = DEFAULT_SOURCE_DISTANCE_MM

    def __post_init__(self) -> None:
        if self.slab.shape[DEPTH] > 1 and self.slab.shape[COLUMN] > 1:
            raise InputError(f"slab must be a coronal or sagittal slice, got shape {self.slab.shape}.")
        check_choice("tube_side", self.tube_side, TUBE_SIDES[self.ray_axis])

    @property
    def ray_axis(self) -> int:
        """DEPTH for a frontal scout, and COLUMN for a lateral one."""
        return DEPTH if self.slab.shape[DEPTH] == 1 else COLUMN

    @property
    def fan_axis(self) -> int:
        """The axis of `slab` along the scout's rows."""
        return COLUMN if self.ray_axis == DEPTH else DEPTH

    def compute_angles_rad(self, positions_mm: np.ndarray) -> np.ndarray:
        """Return the angle from the central ray of the scout's columns at `positions_mm`."""
        angles_rad = (positions_mm - self.slab.centre_mm[self.fan_axis]) / self.source_distance_mm
        return np.asarray(angles_rad.clip(-_MAX_FAN_ANGLE_RAD, _MAX_FAN_ANGLE_RAD))

    def compute_ray_positions_mm(self, column_positions_mm: np.ndarray, depths_mm: np.ndarray) -> np.ndarray:
        """Return the [depth, column] coordinates along `fan_axis` at which the columns' rays cross planes.

        Args:
            column_positions_mm: The coordinates of the scout's columns along `fan_axis`.
            depths_mm: The coordinates of the planes along `ray_axis`.
        """
        direction = 1 if self.tube_side == TUBE_SIDES[self.ray_axis][0] else -1
        distances_mm = self.source_distance_mm + direction * (depths_mm - self.slab.centre_mm[self.ray_axis])
        slopes = np.tan(self.compute_angles_rad(column_positions_mm))
        return np.asarray(self.slab.centre_mm[self.fan_axis] + np.outer(distances_mm, slopes))


def project_maximum(volume: Volume, beam: FanBeam) -> tuple[np.ndarray, Grid]:
    """Return the maximum of a non-negative volume along each ray.

    Returns:
        A float32 image in the scout's coordinates, and its 2D grid, which has the rows and the spacing of `volume`.
    """
    return _reduce_rays(volume, beam, np.maximum)


def project_line_integrals(volume: Volume, beam: FanBeam, grid: Grid) -> np.ndarray:
    """Return the integral of `volume` along each ray, in its unit times mm. Outside the volume, the value is 0.

    Args:
        volume: The values to integrate.
        beam: The scout's geometry.
        grid: The 2D grid of the float32 result: the scout's, or any other in its plane.
    """
    sums, plane = _reduce_rays(volume, beam, np.add)
    step_lengths_mm = volume.grid.spacing_mm[beam.ray_axis] / np.cos(beam.compute_angles_rad(plane.get_positions_mm(1)))
    return resample_array(sums * step_lengths_mm, plane, grid, outside=0)


def project_water_thickness(ct: Volume, beam: FanBeam, grid: Grid) -> np.ndarray:
    """Return the thickness of water in mm that attenuates each ray as much as `ct`, which is in HU, on `grid`."""
    density = np.fmax(ct.voxels, AIR_HU, dtype=np.float32) / np.float32(-AIR_HU) + 1
    return project_line_integrals(Volume(density, ct.grid), beam, grid)


def _reduce_rays(volume: Volume, beam: FanBeam, reduce: np.ufunc) -> tuple[np.ndarray, Grid]:
    """Sample each ray linearly in each plane of `volume`, and accumulate the samples from 0 with `reduce`."""
    grid = volume.grid
    spacing_mm = grid.spacing_mm[beam.fan_axis]
    width_mm = min(beam.slab.extent_mm[beam.fan_axis], 2 * _MAX_FAN_ANGLE_RAD * beam.source_distance_mm)
    plane = Grid.from_centre(
        np.array([grid.centre_mm[ROW], beam.slab.centre_mm[beam.fan_axis]]),
        np.array([grid.shape[ROW], np.ceil(width_mm / spacing_mm) + 1]),
        np.array([grid.spacing_mm[ROW], spacing_mm]),
    )
    positions_mm = beam.compute_ray_positions_mm(plane.get_positions_mm(1), grid.get_positions_mm(beam.ray_axis))
    # The planes are [column, row], so that each sample is a contiguous line, with a line of zeros at both ends.
    planes = np.pad(volume.voxels.transpose(beam.ray_axis, beam.fan_axis, ROW), ((0, 0), (1, 1), (0, 0)))
    indices = ((positions_mm - grid.origin_mm[beam.fan_axis]) / spacing_mm + 1).clip(0, planes.shape[1] - 1)
    lower_indices = np.minimum(indices.astype(int), planes.shape[1] - 2)
    upper_weights = (indices - lower_indices).astype(np.float32)[:, :, None]
    result = np.zeros(plane.shape[::-1], np.float32)
    for lines, lower, weights in zip(planes, lower_indices, upper_weights, strict=True):
        reduce(result, lines[lower] * (1 - weights) + lines[lower + 1] * weights, out=result)
    return result.T, plane
