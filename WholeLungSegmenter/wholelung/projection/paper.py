"""The paper's own route to the radiograph: 8-bit windowing, 3 mm coronal slabs, then their mean."""

import numpy as np

from ..image.grid import DEPTH, ROW, resample_array
from ..image.radiograph import WINDOW_HIGH_HU, WINDOW_LOW_HU, Radiograph, convert_hu_to_grey
from ..image.volume import Volume
from .ray_sum import build_radiograph

_SLAB_MM = 3.0


def compute_coronal_slabs(ct: Volume) -> Volume:
    """Return coronal slabs of 8-bit grey levels. As in the paper, padding becomes 0, which is darker than air."""
    shape = np.array(ct.grid.shape)
    shape[DEPTH] = max(1, round(ct.grid.extent_mm[DEPTH] / _SLAB_MM))
    grid = ct.grid.with_shape(shape)
    slabs = np.empty(shape, np.uint8)
    for row in range(shape[ROW]):
        box = np.s_[row : row + 1, :, :]
        windowed_hu = np.fmax(ct.voxels[box].astype(np.float32), WINDOW_LOW_HU).clip(max=WINDOW_HIGH_HU)
        grey = convert_hu_to_grey(windowed_hu).round()
        slabs[box] = resample_array(grey, ct.grid.crop_to(box), grid.crop_to(box)).round()
    return Volume(slabs, grid)


def build_paper_radiograph(slabs: Volume) -> Radiograph:
    """Return the mean of the slabs that `compute_coronal_slabs` returns."""
    return build_radiograph(slabs.voxels.mean(axis=DEPTH, dtype=np.float32), slabs.grid)
