"""Stacking CT slices into a volume. ITK's series reader ignores tilt, uneven spacing and gaps."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..image.stored_grid import StoredGrid
from ..image.volume import AIR_HU, LOWEST_HU, MIN_SLICES, Volume, check_size
from .dicom_pixels import PixelData, extract_stored_values, read_pixel_cells
from .dicom_values import ValueMapping
from .input_file import FileOpener, InputFile, translate_read_errors

# Positions that are rounded to 0.1 mm differ by less, and clinical slices are further apart.
SAME_POSITION_MM = 0.06
_EVEN_SPACING_TOLERANCE_MM = 0.2
# A missing slice doubles one step.
_GAP_RATIO = 1.6
# The in-plane distance from the stack's axis that rounding to whole millimetres can cause.
_MAX_IN_PLANE_OFFSET_MM = 1.5
_MAX_UPSAMPLING_FACTOR = 4


@dataclass(frozen=True, eq=False)
class CtSlice:
    """One frame of a CT series.

    Attributes:
        pixel_data: The pixel data of its file.
        frame_index: Its index within that.
        mapping: From stored values to Hounsfield units.
        position_mm: The LPS position of its first pixel.
        steps_mm: The [2, 3] LPS steps to the next column and to the next row.
        instance_number: InstanceNumber, or 0.
        acquisition_values: The attributes that tell the acquisitions and reconstructions of a series apart.
    """

    pixel_data: PixelData
    frame_index: int
    mapping: ValueMapping
    position_mm: np.ndarray
    steps_mm: np.ndarray
    instance_number: int
    acquisition_values: tuple[str | float, ...]

    @property
    def file(self) -> InputFile:
        return self.pixel_data.file


class SliceReader:
    """Reads slices, and decodes a multi-frame file once for consecutive frames."""

    def __init__(self, opener: FileOpener) -> None:
        self._read_cells = functools.lru_cache(maxsize=2)(functools.partial(read_pixel_cells, opener=opener))

    def read_hu(self, ct_slice: CtSlice) -> np.ndarray:
        """Return [row, column] Hounsfield units as int16 or float32, with padding as air, or raise InputError."""
        pixel_data = ct_slice.pixel_data
        if pixel_data.samples_per_pixel > 1:
            raise InputError("The DICOM series holds colour images, such as renderings, and not Hounsfield units.")
        if ct_slice.frame_index >= pixel_data.shape[0]:
            raise InputError(f"A DICOM file describes more frames than its NumberOfFrames, {pixel_data.shape[0]}.")
        cells = self._read_cells(pixel_data)[ct_slice.frame_index]
        stored = extract_stored_values(cells, pixel_data)
        mapping = ct_slice.mapping
        values_hu = mapping.map_values(stored)
        if mapping.padding_range:
            padding_cells = np.array(mapping.padding_range).astype(cells.dtype)
            padding_hu = mapping.map_values(extract_stored_values(padding_cells, pixel_data))
            if padding_hu.max() > AIR_HU:
                values_hu[mapping.find_padding(cells, stored)] = LOWEST_HU
        return values_hu


def read_series(slices: Sequence[CtSlice]) -> Volume:
    """Stack parallel slices of one size, given in any order. Unevenly spaced slices are interpolated.

    Raises:
        InputError: If the slices are too few, repeat a position, leave a gap, are misaligned or cannot be read.
    """
    plane_shape = slices[0].pixel_data.shape[1:]
    check_size((len(slices), *plane_shape), MIN_SLICES)
    _check_rescale(slices)
    slices, levels_mm = _sort_slices(slices)
    check_stack(slices, levels_mm)
    indices = _compute_sample_indices(levels_mm)
    check_size((len(indices), *plane_shape))

    with translate_read_errors("a valid DICOM image"), FileOpener() as opener:
        reader = SliceReader(opener)
        voxels = np.empty((len(indices), *plane_shape), np.int16)
        for output_index, index in enumerate(indices):
            plane = reader.read_hu(slices[int(index)])
            weight = index % 1
            if weight:
                plane = plane.astype(np.float32)
                plane += weight * (reader.read_hu(slices[int(index) + 1]) - plane)
            if plane.dtype != np.int16:
                voxels = voxels.astype(np.float32, copy=False)
            voxels[output_index] = plane
    return Volume.from_array(voxels, compute_series_grid(slices).ijk_to_lps)


def compute_series_grid(slices: Sequence[CtSlice]) -> StoredGrid:
    """Return the evenly spaced grid on which `read_series` stacks valid `slices`, in ascending order of level."""
    slices, levels_mm = _sort_slices(slices)
    plane_count = len(_compute_sample_indices(levels_mm))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :2] = _compute_median_steps_mm(slices).T
    ijk_to_lps[:3, 2] = (slices[-1].position_mm - slices[0].position_mm) / (plane_count - 1)
    ijk_to_lps[:3, 3] = slices[0].position_mm
    return StoredGrid((plane_count, *slices[0].pixel_data.shape[1:]), ijk_to_lps)


def compute_levels_mm(slices: Sequence[CtSlice]) -> np.ndarray:
    """Return the coordinate of each of the parallel `slices` along their normal."""
    normal = np.cross(*_compute_median_steps_mm(slices))
    return np.asarray(np.array([ct_slice.position_mm for ct_slice in slices]) @ (normal / np.linalg.norm(normal)))


def check_stack(slices: Sequence[CtSlice], levels_mm: np.ndarray) -> None:
    """Raise InputError unless `slices`, at the ascending `levels_mm`, sample one volume without a gap."""
    if len(slices) < 2:
        return
    steps_mm = np.diff(levels_mm)
    if steps_mm.min() < SAME_POSITION_MM:
        raise InputError(
            "The DICOM series has different slices at one position, as from several phases, and no attribute such as "
            "AcquisitionNumber tells them apart. Put each phase in a directory of its own."
        )
    # A change of spacing lasts for several slices, whereas a gap is longer than the steps around it.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(steps_mm, 2, mode="reflect"), 5)
    is_gap = steps_mm > _GAP_RATIO * np.median(windows, axis=1)
    if is_gap.any() and not _is_rounded_to_millimetres(levels_mm):
        raise InputError(
            f"The DICOM series has a gap of {steps_mm[is_gap].max():.1f} mm, where its slices are "
            f"{np.median(steps_mm):.1f} mm apart. Files are missing or damaged."
        )
    positions_mm = np.array([ct_slice.position_mm for ct_slice in slices])
    fractions = (levels_mm - levels_mm[0]) / np.ptp(levels_mm)
    axis_positions_mm = positions_mm[0] + np.outer(fractions, positions_mm[-1] - positions_mm[0])
    offset_mm = np.linalg.norm(positions_mm - axis_positions_mm, axis=1).max()
    if offset_mm > _MAX_IN_PLANE_OFFSET_MM:
        raise InputError(
            f"The slices of the DICOM series are shifted against each other by up to {offset_mm:.1f} mm within their "
            "plane, according to ImagePositionPatient, so they do not form one volume."
        )


def _sort_slices(slices: Sequence[CtSlice]) -> tuple[list[CtSlice], np.ndarray]:
    """Return the slices and their levels, in ascending order of level."""
    levels_mm = compute_levels_mm(slices)
    return [slices[index] for index in np.argsort(levels_mm)], np.sort(levels_mm)


def _compute_median_steps_mm(slices: Sequence[CtSlice]) -> np.ndarray:
    return np.asarray(np.median([ct_slice.steps_mm for ct_slice in slices], axis=0))


def _check_rescale(slices: Sequence[CtSlice]) -> None:
    intercepts = [ct_slice.mapping.intercept for ct_slice in slices if not ct_slice.mapping.lookup_table]
    if None in intercepts and any(intercepts):
        raise InputError(
            f"{intercepts.count(None)} of the {len(slices)} DICOM slices have no valid RescaleIntercept, so their "
            "Hounsfield units are unknown."
        )


def _is_rounded_to_millimetres(levels_mm: np.ndarray) -> bool:
    """Return whether evenly spaced levels were rounded, so that two step lengths alternate throughout."""
    steps_mm = np.diff(levels_mm)
    if not np.allclose(steps_mm, steps_mm.round()) or round(np.ptp(steps_mm)) != 1:
        return False
    long_step_fraction = np.mean(steps_mm > steps_mm.min() + 0.5)
    even_levels_mm = np.linspace(levels_mm[0], levels_mm[-1], len(levels_mm))
    return bool(long_step_fraction > 0.15 and np.abs(even_levels_mm - levels_mm).max() <= 1)


def _compute_sample_indices(levels_mm: np.ndarray) -> np.ndarray:
    """Return the fractional slice index of each plane of an evenly spaced volume."""
    slice_count = len(levels_mm)
    even_levels_mm = np.linspace(levels_mm[0], levels_mm[-1], slice_count)
    is_even = np.abs(even_levels_mm - levels_mm).max() <= _EVEN_SPACING_TOLERANCE_MM
    if is_even or _is_rounded_to_millimetres(levels_mm):
        return np.arange(slice_count, dtype=float)
    plane_count = min(round(np.ptp(levels_mm) / np.diff(levels_mm).min()) + 1, _MAX_UPSAMPLING_FACTOR * slice_count)
    return np.asarray(np.interp(np.linspace(levels_mm[0], levels_mm[-1], plane_count), levels_mm, range(slice_count)))
