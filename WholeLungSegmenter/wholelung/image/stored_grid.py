"""Grids in a file's own axis order, which may be oblique or sheared, and nearest-neighbour sampling between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# A sample halfway between two voxels takes the same one whatever the rounding, as in `Volume.resample_nearest`.
_ROUNDING_OFFSET = 0.501
# A drift of under this many voxels across a plane is rounding in a header.
_NEGLIGIBLE_DRIFT = 1e-4


@dataclass(frozen=True, eq=False)
class StoredGrid:
    """The [k, j, i] shape of a stored image, and its 4 x 4 index-to-LPS matrix in millimetres."""

    shape: tuple[int, ...]
    ijk_to_lps: np.ndarray

    def get_plane_positions_mm(self) -> np.ndarray:
        """Return the LPS position of the first pixel of each plane, shape [k, 3]."""
        return np.asarray(self.ijk_to_lps[:3, 3] + np.outer(range(self.shape[0]), self.ijk_to_lps[:3, 2]))


def sample_planes(
    mask_kji: np.ndarray, mask_to_lps: np.ndarray, grid: StoredGrid, positions_mm: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the nearest voxel of a mask for each pixel of some planes, and 0 outside the mask.

    Args:
        mask_kji: A uint8 array.
        mask_to_lps: Its 4 x 4 index-to-LPS matrix.
        grid: Gives the [j, i] shape and the directions of each plane.
        positions_mm: The LPS position of each plane's first pixel, shape [plane, 3].
    """
    # With a border of zeros, clipped indices give 0 outside the mask.
    padded = np.pad(mask_kji, 1)
    lps_to_kji = np.linalg.inv(mask_to_lps)[2::-1]
    column_steps, row_steps = (lps_to_kji[:, :3] @ grid.ijk_to_lps[:3, :2]).T
    row_count, column_count = grid.shape[1:]
    # In a plane that is aligned with the mask, each index is constant or varies along one axis only.
    offsets = [
        _compute_offsets(row_step, row_count)[:, None] + _compute_offsets(column_step, column_count)
        for row_step, column_step in zip(row_steps, column_steps, strict=True)
    ]
    strides = np.divide(padded.strides, padded.itemsize).astype(np.intp)
    for position_mm in positions_mm:
        starts = lps_to_kji @ [*position_mm, 1] + 1 + _ROUNDING_OFFSET
        terms = [
            (start + offset).clip(0, size - 1).astype(np.intp) * stride
            for start, offset, size, stride in zip(starts, offsets, padded.shape, strides, strict=True)
        ]
        yield np.broadcast_to(padded.ravel("K").take(sum(sorted(terms, key=np.size))), grid.shape[1:])


def _compute_offsets(step: float, count: int) -> np.ndarray:
    return np.arange(count if abs(step) * count > _NEGLIGIBLE_DRIFT else 1) * step
