"""Sampling grids aligned with the patient's axes, and resampling between them.

Every array in the core is ordered [row, depth, column]: rows run from head to feet, depth from
front to back, and columns from the patient's right to left. A frontal image is [row, column],
and a lateral one [row, depth].
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils import lazy_scipy

ROW = 0
DEPTH = 1
COLUMN = 2
RAY_AXES = {"frontal": DEPTH, "lateral": COLUMN}

# Columns: the LPS directions of the row, depth and column axes.
AXES_LPS = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0]])
_SAME_BOUNDS_TOLERANCE_MM = 0.01

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    """The geometry of an array whose axes are the patient's.

    Attributes:
        shape: The sample count along each axis.
        spacing_mm: The distance between samples along each axis.
        origin_mm: The centre of the first sample, in the coordinates of `AXES_LPS`.
    """

    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]

    @classmethod
    def from_centre(cls, centre_mm: np.ndarray, shape: np.ndarray, spacing_mm: np.ndarray) -> "Grid":
        """Return the grid centred on `centre_mm`. Each argument has one value for each axis."""
        origin_mm = centre_mm - (shape - 1) * spacing_mm / 2
        return cls(tuple(map(int, shape)), tuple(spacing_mm.tolist()), tuple(origin_mm.tolist()))

    @property
    def extent_mm(self) -> np.ndarray:
        """The length of each axis, between the outer edges of its first and last samples."""
        return np.multiply(self.shape, self.spacing_mm)

    @property
    def centre_mm(self) -> np.ndarray:
        """The centre of the extent."""
        return np.add(self.origin_mm, (self.extent_mm - self.spacing_mm) / 2)

    @property
    def cell_size(self) -> float:
        """The area of a pixel in mm², or the volume of a voxel in mm³."""
        return float(np.prod(self.spacing_mm))

    @property
    def frontal(self) -> "Grid":
        """The [row, column] plane of a 3D grid."""
        return self.drop_axis(DEPTH)

    def has_same_bounds(self, other: "Grid") -> bool:
        """Return whether both grids cover the same region, whatever their spacing."""
        offsets_mm = np.concatenate([self.centre_mm - other.centre_mm, self.extent_mm - other.extent_mm])
        return bool(np.abs(offsets_mm).max() < _SAME_BOUNDS_TOLERANCE_MM)

    def drop_axis(self, ray_axis: int) -> "Grid":
        """Return the 2D grid of this 3D grid's projection along `ray_axis`."""
        fields: tuple[tuple[Any, ...], ...] = (self.shape, self.spacing_mm, self.origin_mm)
        return Grid(*(values[:ray_axis] + values[ray_axis + 1 :] for values in fields))

    def get_positions_mm(self, axis: int) -> np.ndarray:
        """Return the coordinate of each sample's centre along `axis`."""
        return self.origin_mm[axis] + self.spacing_mm[axis] * np.arange(self.shape[axis])

    def crop_to(self, box: Box) -> "Grid":
        """Return the grid of `array[box]`."""
        index_ranges = [range(size)[axis_slice] for size, axis_slice in zip(self.shape, box, strict=True)]
        return Grid(
            tuple(len(indices) for indices in index_ranges),
            tuple(self.spacing_mm[axis] * indices.step for axis, indices in enumerate(index_ranges)),
            tuple(float(self.get_positions_mm(axis)[indices.start]) for axis, indices in enumerate(index_ranges)),
        )

    def with_shape(self, shape: np.ndarray) -> "Grid":
        """Return a grid of `shape` with the same extent."""
        return Grid.from_centre(self.centre_mm, shape, self.extent_mm / shape)

    def with_spacing(self, spacing_mm: float) -> "Grid":
        """Return an isotropic grid with the same centre that covers at least the same extent."""
        shape = np.ceil(self.extent_mm / spacing_mm - 1e-3)
        return Grid.from_centre(self.centre_mm, shape, np.full(len(shape), spacing_mm))


def get_storage_axes(shape: tuple[int, ...]) -> list[int]:
    """Return the axes of a 3D `shape` that a file or node stores as k, j and i.

    A radiograph is stored as one slice, and a volume as coronal slices.
    """
    slice_axis = shape.index(1) if 1 in shape else DEPTH
    return [slice_axis, *(axis for axis in range(3) if axis != slice_axis)]


def compute_ijk_to_lps(grid: Grid) -> np.ndarray:
    """Return the 4 x 4 index-to-LPS matrix of a 3D grid that is stored in the order of `get_storage_axes`."""
    matrix = np.eye(4)
    matrix[:3, :3] = (AXES_LPS * grid.spacing_mm)[:, get_storage_axes(grid.shape)[::-1]]
    matrix[:3, 3] = AXES_LPS @ grid.origin_mm
    return matrix


def resample_array(values: np.ndarray, source: Grid, target: Grid, outside: float | None = None) -> np.ndarray:
    """Interpolate linearly, averaging where `target` is coarser.

    Args:
        values: An array of `source.shape`.
        source: The grid of `values`.
        target: The grid of the result, with as many axes.
        outside: The value of samples beyond `source`. If None, they get the nearest value.

    Returns:
        A contiguous float32 array of `target.shape`.
    """
    result = values.astype(np.float32, copy=False)
    axes = list(range(values.ndim))
    # Axis 0 needs no transposition, so it is resampled while the array is largest.
    if np.prod(target.shape) > values.size:
        axes.reverse()
    for axis in axes:
        indices = (target.get_positions_mm(axis) - source.origin_mm[axis]) / source.spacing_mm[axis]
        half_width = max(1.0, target.spacing_mm[axis] / source.spacing_mm[axis])
        lines = np.moveaxis(result, axis, 0)
        resampled = _build_tent_weights(indices, half_width, len(lines)) @ lines.reshape(len(lines), -1)
        if outside is not None:
            resampled[(indices < -0.501) | (indices > len(lines) - 0.499)] = outside
        result = np.moveaxis(resampled.reshape(-1, *lines.shape[1:]), 0, axis)
    return np.ascontiguousarray(result)


def find_bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """Return the bounding box of a non-empty `mask`, widened by `margin` samples and clipped to the array."""
    box = []
    for size in mask.shape:
        indices = np.flatnonzero(mask.reshape(size, -1).any(axis=1))
        start = max(int(indices[0]) - margin, 0)
        stop = min(int(indices[-1]) + 1 + margin, size)
        box.append(slice(start, stop))
        mask = np.asarray(mask.any(axis=0))
    return tuple(box)


def _build_tent_weights(indices: np.ndarray, half_width: float, size: int) -> Any:
    """Return the sparse [len(indices), size] matrix that samples a line at the fractional `indices`."""
    radius = int(np.ceil(half_width))
    taps = np.floor(indices)[:, None] + np.arange(1 - radius, radius + 1)
    weights = np.maximum(0, 1 - np.abs(taps - indices[:, None]) / half_width).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    columns = np.clip(taps, 0, size - 1).astype(np.int32)
    row_starts = np.arange(0, weights.size + 1, 2 * radius)
    return lazy_scipy.sparse.csr_array((weights.ravel(), columns.ravel(), row_starts), shape=(len(indices), size))
