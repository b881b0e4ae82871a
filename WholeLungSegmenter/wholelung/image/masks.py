"""Lung masks. A side mask is a uint8 array of the bits RIGHT and LEFT; a ray that crosses both lungs has both."""

from dataclasses import dataclass

import numpy as np

from .volume import Volume

RIGHT = 1
LEFT = 2
SIDES = (RIGHT, LEFT)
_SUBSAMPLED_SIZE_PX = 256


@dataclass(frozen=True, eq=False)
class HiddenLung:
    """The part of a frontal lung field behind the heart, the mediastinum and the diaphragm.

    Attributes:
        mask: Boolean, on the radiograph's grid.
        area_share: The hidden fraction of the lung field's area.
        volume_share: The hidden fraction of the lung volume. None without a CT.
    """

    mask: np.ndarray
    area_share: float
    volume_share: float | None = None

    @classmethod
    def from_occlusion(
        cls, lung_field: np.ndarray, is_occluded: np.ndarray, volume_share: float | None = None
    ) -> "HiddenLung":
        """Intersect a lung field with the boolean mask of the rays that cross an organ. Both are [row, column]."""
        mask = (lung_field > 0) & is_occluded
        area_share = int(np.count_nonzero(mask)) / max(int(np.count_nonzero(lung_field)), 1)
        return cls(mask, area_share, volume_share)


@dataclass(frozen=True, eq=False)
class UserMask:
    """A lung mask that the user supplies in place of the automatic label.

    Attributes:
        volume: A label map whose background is 0. A single slice is a corrected label, or the mask of an X-ray.
        is_raster: Whether it comes from a raster file, which has no patient coordinates.
        warnings: What had to be assumed about its values.
        has_sides: Whether it is a result's 3D lungs, which hold RIGHT and LEFT. Otherwise sides are found in the CT.
    """

    volume: Volume
    is_raster: bool = False
    warnings: tuple[str, ...] = ()
    has_sides: bool = False

    @property
    def is_3d(self) -> bool:
        return min(self.volume.grid.shape) > 1


def combine_sides(right_mask: np.ndarray, left_mask: np.ndarray) -> np.ndarray:
    """Return the side mask of two boolean masks of equal shape."""
    return right_mask.view(np.uint8) * np.uint8(RIGHT) | left_mask.view(np.uint8) * np.uint8(LEFT)


def split_at_mediastinum(lung_field: np.ndarray) -> np.ndarray:
    """Return the side mask of a boolean frontal field, split at the emptiest column of the middle half of its area."""
    column_heights = np.count_nonzero(lung_field, axis=0)
    first, last = np.searchsorted(column_heights.cumsum(), np.multiply([0.25, 0.75], column_heights.sum()))
    is_left = np.arange(len(column_heights)) > first + column_heights[first : last + 1].argmin()
    return combine_sides(lung_field & ~is_left, lung_field & is_left)


def subsample_mask(mask: np.ndarray) -> np.ndarray:
    """Return a strided view of a 2D mask that is still fine enough to compare the areas of its parts."""
    stride = max(1, min(mask.shape) // _SUBSAMPLED_SIZE_PX)
    return mask[::stride, ::stride]
