"""The one pass over a CT's full-resolution voxels: it yields the ray sum and a coarse copy."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..image.grid import COLUMN, DEPTH, ROW, Grid, resample_array
from ..image.radiograph import WINDOW_HIGH_HU, Radiograph, convert_hu_to_grey
from ..image.volume import LOWEST_HU, Volume

COARSE_SPACING_MM = 2.2
_MAX_PIXEL_HEIGHT_MM = 1.5
# Enough voxels to amortise Python's overhead, and few enough to stay in the processor's cache.
_CHUNK_VOXELS = 500_000


def project_ct(ct: Volume, ray_axis: int = DEPTH) -> tuple[Radiograph, Volume]:
    """Window a CT and reduce it. Padding and NaN count as air.

    Args:
        ct: The CT in HU.
        ray_axis: DEPTH for the frontal view, or COLUMN for the lateral view.

    Returns:
        The mean along `ray_axis`, and the coarse CT: int16 means of blocks of about COARSE_SPACING_MM.
    """
    shape = np.array(ct.grid.shape)
    spacing_mm = np.array(ct.grid.spacing_mm)
    block = np.clip(np.round(COARSE_SPACING_MM / spacing_mm), 1, shape).astype(int)
    ray_sum_hu = np.empty(ct.grid.drop_axis(ray_axis).shape, np.float32)
    coarse_hu = np.empty(-(-shape // block), np.int16)
    chunk_rows = block[ROW] * max(1, round(_CHUNK_VOXELS / (ct.voxels[0].size * block[ROW])))
    # Whole arrays as bounds: numpy vectorises array-to-array comparisons, and not those with a scalar.
    work_type = np.result_type(ct.voxels.dtype, np.int16)
    lower_bounds = np.full(shape[1:], LOWEST_HU, work_type)
    upper_bounds = np.full(shape[1:], WINDOW_HIGH_HU, work_type)
    sum_type = np.int16 if work_type == np.int16 and block[DEPTH] * -LOWEST_HU < 2**15 else np.float32

    def reduce_chunk(first_row: int) -> None:
        rows = slice(first_row, first_row + chunk_rows)
        windowed = np.fmax(ct.voxels[rows], lower_bounds, order="C")
        np.minimum(windowed, upper_bounds, out=windowed)
        sums = _sum_blocks(windowed.astype(sum_type, copy=False), DEPTH, block[DEPTH]).astype(np.float32, copy=False)
        if ray_axis == DEPTH:
            ray_sum_hu[rows] = sums.sum(axis=DEPTH) - np.float32(-shape[DEPTH] % block[DEPTH]) * windowed[:, -1]
        else:
            ray_sum_hu[rows] = windowed.sum(axis=COLUMN, dtype=np.float32)
        sums = _sum_blocks(_sum_blocks(sums, ROW, block[ROW]), COLUMN, block[COLUMN])
        coarse_hu[first_row // block[ROW] :][: len(sums)] = sums / np.float32(block.prod())

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(reduce_chunk, range(0, shape[ROW], chunk_rows)))

    coarse_origin_mm = np.add(ct.grid.origin_mm, (block - 1) * spacing_mm / 2)
    coarse_grid = Grid(coarse_hu.shape, tuple((block * spacing_mm).tolist()), tuple(coarse_origin_mm.tolist()))
    mean_grey = convert_hu_to_grey(ray_sum_hu / np.float32(shape[ray_axis]))
    return build_radiograph(mean_grey, ct.grid, ray_axis), Volume(coarse_hu, coarse_grid)


def build_radiograph(mean_grey: np.ndarray, ct_grid: Grid, ray_axis: int = DEPTH) -> Radiograph:
    """Return the radiograph of `mean_grey`, a CT's mean grey level along `ray_axis`.

    Thick slices are divided into several rows, so that outlines have no steps.
    """
    shape = np.array(ct_grid.shape)
    shape[ROW] *= np.ceil(ct_grid.spacing_mm[ROW] / _MAX_PIXEL_HEIGHT_MM - 1e-3)
    shape[ray_axis] = 1
    slab = ct_grid.with_shape(shape)
    return Radiograph(resample_array(mean_grey, ct_grid.drop_axis(ray_axis), slab.drop_axis(ray_axis)), slab)


def _sum_blocks(values: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Return the sums of `size` neighbours along `axis`. A short last block repeats its last sample."""
    if size == 1:
        return values
    lines = np.moveaxis(values, axis, 0)
    addends = lines[::size]
    sums = np.empty_like(addends)
    for offset in range(1, size):
        part = lines[offset::size]
        np.add(addends[: len(part)], part, out=sums[: len(part)])
        np.add(addends[len(part) :], lines[-1], out=sums[len(part) :])
        addends = sums
    return np.moveaxis(sums, 0, axis)
