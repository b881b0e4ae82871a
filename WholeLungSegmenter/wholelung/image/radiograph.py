"""A 2D projection with its geometry, and the grey scale of a ray sum."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from .grid import COLUMN, Box, Grid, find_bounding_box
from .morphology import dilate_by_one
from .volume import AIR_HU, Volume

# Level -600, width 1600 (Hosogoshi et al., Shimane J Med Sci 2024).
WINDOW_LOW_HU = -1400
WINDOW_HIGH_HU = 200
WHITE = 255
# The percentiles of black, of dense tissue, and of white.
_DISPLAY_PERCENTILES = (1, 97, 99.8)
# Metal and burnt-in lines would otherwise darken the anatomy.
_MAX_WHITE_RATIO = 1.4


def convert_hu_to_grey(windowed_hu: np.ndarray) -> np.ndarray:
    """Map Hounsfield units within the window linearly to grey levels from 0 to `WHITE`."""
    return (windowed_hu - WINDOW_LOW_HU) * np.float32(WHITE / (WINDOW_HIGH_HU - WINDOW_LOW_HU))


@dataclass(frozen=True, eq=False)
class Radiograph:
    """A 2D projection.

    Attributes:
        pixels: [row, column], or [row, depth] for a lateral view. A ray sum has grey levels from 0 to `WHITE`.
        slab: The 3D grid, which has one sample along the rays. For a ray sum, that sample is as long as the rays.
        has_scale: Whether the pixel spacing is known. If not, every length in `slab` is in pixels.
    """

    pixels: np.ndarray
    slab: Grid
    has_scale: bool = True

    @property
    def ray_axis(self) -> int:
        """The axis of `slab` along the rays."""
        return self.slab.shape.index(1)

    @property
    def view(self) -> str:
        """Either "frontal" or "lateral"."""
        return "lateral" if self.ray_axis == COLUMN else "frontal"

    @property
    def grid(self) -> Grid:
        """The 2D grid of `pixels`."""
        return self.slab.drop_axis(self.ray_axis)

    @property
    def water_mm(self) -> np.ndarray:
        """The thickness of water with the same ray sum. Unlike the mean, it ignores the air around the body."""
        mean_hu = self.pixels * np.float32((WINDOW_HIGH_HU - WINDOW_LOW_HU) / WHITE) + WINDOW_LOW_HU
        return (mean_hu - AIR_HU) * np.float32(self.slab.spacing_mm[self.ray_axis] / -AIR_HU)

    @property
    def display_range(self) -> tuple[float, float]:
        """The grey levels to show as black and white. A mean along the ray uses little of the window."""
        sample = self.pixels[:: len(self.pixels) // 100 + 1, ::4]
        # Padding has the lowest value, and may be far darker than air. Resampling mixes it into its neighbours.
        unpadded = sample[~dilate_by_one(sample == sample.min(), (0, 1))]
        values = unpadded if unpadded.size and np.ptp(unpadded) else sample
        black, tissue, white = np.percentile(values, _DISPLAY_PERCENTILES)
        if tissue > black:
            white = min(white, black + _MAX_WHITE_RATIO * (tissue - black))
        return float(black), float(white if white > black else black + 1)

    def find_unpadded_box(self) -> Box:
        """Return the box without the outer rows and columns that have only the lowest value, as padding has."""
        is_image = self.pixels > self.pixels.min()
        return find_bounding_box(is_image) if is_image.any() else np.s_[:, :]

    def image_of(self, pixels: np.ndarray) -> sitk.Image:
        """Return an array with the shape of `self.pixels` as a single-slice 3D image in patient coordinates."""
        return Volume(np.expand_dims(pixels, self.ray_axis), self.slab).to_image()
